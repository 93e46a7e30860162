#include <algorithm>
#include <map>
#include <vector>

#include "spin.h"

namespace sorting {

struct Random {
    unsigned long state = 1;
    unsigned next() { return (state = state * 6364136223846793005ul + 1) >> 40; }
};

template <typename Key> APART long count(const std::vector<Key> &keys) {
    std::map<Key, int> counts;
    for (const Key &key : keys) counts[key % 512]++;
    return counts.size();
}

APART long descend(int depth, Random &random) {
    if (depth > 0) {
        long found = descend(depth - 1, random);
        RETURN_HERE;
        return found;
    }
    std::vector<unsigned> keys(5000);
    std::generate(keys.begin(), keys.end(), [&] { return random.next(); });
    std::sort(keys.begin(), keys.end(), [](unsigned a, unsigned b) { return a > b; });
    return count(keys) + keys[0];
}

} // namespace sorting

volatile long sink;
volatile int depth = 6;

int main() {
    sorting::Random random;
    FOR_MILLISECONDS(250) sink = sorting::descend(depth, random);
}
