static inline __attribute__((always_inline)) void step(volatile int *counter) {
    __asm__ volatile("nop; nop; nop; nop; nop; nop; nop; nop"); ++*counter;
}
__attribute__((noinline)) void work(volatile int *counter) {
	step(counter);
}
int main(void) {
    volatile int counter = 0; work(&counter);
    return counter;
}
