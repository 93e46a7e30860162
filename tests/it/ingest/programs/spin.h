#include <time.h>

/* Repeats a statement for so many milliseconds of CPU time, however busy the machine is. */
#define FOR_MILLISECONDS(length) for (clock_t end = clock() + (length) * (CLOCKS_PER_SEC / 1000); clock() < end;)
#define SPIN(length) FOR_MILLISECONDS(length) for (volatile int turn = 0; turn < 200000; turn = turn + 1)
#define APART __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define RETURN_HERE __asm__ volatile("")
