// Sums a grid by rows and by columns. The second order misses the cache at every step.
//
//   gcc -O2 -g -fno-omit-frame-pointer -fdebug-prefix-map="$PWD"=. grid.c -o grid
//   perf record -g -e cpu-clock:u -F 2000 --buildid-mmap ./grid
#include <stdio.h>

enum { SIDE = 2048 };
static int grid[SIDE][SIDE];

__attribute__((noinline)) static void fill(int seed) {
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            grid[row][column] = row ^ column ^ seed;
}

__attribute__((noinline)) static long sum_by_rows(void) {
    long sum = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            sum += grid[row][column];
    return sum;
}

__attribute__((noinline)) static long sum_by_columns(void) {
    long sum = 0;
    for (int column = 0; column < SIDE; column++)
        for (int row = 0; row < SIDE; row++)
            sum += grid[row][column];
    return sum;
}

int main(void) {
    long total = 0;
    for (int round = 0; round < 12; round++) {
        fill(round);
        total += sum_by_rows() + sum_by_columns();
    }
    printf("%ld\n", total);
    return 0;
}
