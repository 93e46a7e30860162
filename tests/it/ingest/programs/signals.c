#include <signal.h>
#include <stdlib.h>

#include "spin.h"

APART void in_handler(void) { SPIN(100); }

APART void handler(int number) {
    in_handler();
    _Exit(number != SIGILL);
}

/* The fault is at its first byte, so one byte earlier is another function. */
__attribute__((naked)) APART void interrupted(void) { __asm__("ud2"); }

APART void outer(void) {
    interrupted();
    RETURN_HERE;
}

int main(void) {
    signal(SIGILL, handler);
    outer();
    return 1;
}
