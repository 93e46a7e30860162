// Each local function is inlined into `inlining` and also kept whole, as `taken` holds its address.
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#define BODY { sink = __LINE__; }
#define BOTH inline __attribute__((always_inline))
volatile int sink;

namespace shapes {
struct Point { int x; };
enum class Kind { round };
static BOTH void scoped(const Point &, Kind) BODY
}
typedef struct { int x; } Plain;

static BOTH void bare() BODY
static BOTH void integers(unsigned long, short, unsigned char, long long, const std::size_t) BODY
static BOTH void pointers(const char *, char *const *, void *__restrict, volatile int *) BODY
static BOTH void callbacks(int (*)(int, char), void (&)(void)) BODY
static BOTH void library(const std::vector<long> &, std::pair<int, unsigned> &&) BODY
static BOTH void text(const std::string &) BODY
static BOTH void named_by_typedef(Plain *) BODY
static BOTH void arrays(int (&)[3], char (*)[2][4]) BODY
static BOTH void members(int shapes::Point::*) BODY
static BOTH void null(std::nullptr_t) BODY
template <typename T> static BOTH T generic(T value) { sink = __LINE__; return value; }
template <typename T, int N> static BOTH void counted(const T *) BODY

namespace {
struct Local {
    BOTH void method(double) const BODY
    BOTH void operator()(bool) BODY
    static BOTH void shared(Local &) BODY
};
BOTH void hidden(Local *) BODY
}

template <typename T> void keep(T function) { static volatile T kept; kept = function; }

void taken() {
    keep(shapes::scoped), keep(bare), keep(integers), keep(pointers), keep(callbacks), keep(library), keep(text);
    keep(named_by_typedef), keep(arrays), keep(members), keep(null), keep(generic<unsigned long>);
    keep(counted<shapes::Point, 3>), keep(generic<const char *>);
    keep(&Local::method), keep(&Local::operator()), keep(Local::shared), keep(hidden);
}

extern "C" __attribute__((noinline)) void inlining(const std::vector<long> &numbers, const std::string &words) {
    Local local;
    int three[3];
    shapes::scoped({}, {}), bare(), integers(0, 0, 0, 0, 0), pointers(0, 0, 0, 0), callbacks(0, taken);
    library(numbers, {}), text(words), named_by_typedef(0), arrays(three, 0), members(0), null(nullptr);
    generic(0ul), generic<const char *>(0), counted<shapes::Point, 3>(0);
    local.method(0), local(true), Local::shared(local), hidden(0);
}

int main() { taken(); }
