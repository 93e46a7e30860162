#include "spin.h"

static inline unsigned mix(unsigned hash, unsigned byte) {
    return (hash ^ byte) * 16777619u;
}

APART unsigned descend(int depth, unsigned hash) {
    if (depth > 0) {
        hash = descend(depth - 1, hash);
        RETURN_HERE;
        return hash;
    }
    for (unsigned byte = 0; byte < 200000; byte++)
        hash = mix(hash, byte);
    return hash;
}

volatile unsigned sink;
volatile int depth = 6;

int main(void) {
    FOR_MILLISECONDS(150) sink = descend(depth, sink);
}
