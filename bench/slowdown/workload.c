/* Compresses and restores made-up text with libbzip2: the same work on every run. */
#include <stdlib.h>
#include <string.h>

#include "bzlib.h"

enum { SIZE = 1800000, WORDS = 4096, LONGEST = 12 };

static unsigned next_random(void) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return state >> 33;
}

static void make_text(char *text) {
    static char words[WORDS][LONGEST];
    for (int word = 0; word < WORDS; word++)
        for (int letter = 2 + next_random() % (LONGEST - 3); letter >= 0; letter--)
            words[word][letter] = 'a' + next_random() % 26;
    for (char *at = text; at < text + SIZE - LONGEST; *at++ = ' ')
        at = stpcpy(at, words[next_random() % (1 + next_random() % WORDS)]);
}

int main(void) {
    static char text[SIZE], packed[SIZE], restored[SIZE];
    unsigned packed_size = SIZE, restored_size = SIZE;
    make_text(text);
    if (BZ2_bzBuffToBuffCompress(packed, &packed_size, text, SIZE, 2, 0, 0) != BZ_OK) return EXIT_FAILURE;
    if (BZ2_bzBuffToBuffDecompress(restored, &restored_size, packed, packed_size, 0, 0) != BZ_OK) return EXIT_FAILURE;
    return memcmp(text, restored, SIZE) ? EXIT_FAILURE : EXIT_SUCCESS;
}
