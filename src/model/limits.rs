//! Bounds on input, far above real use. `docs/limits.md` lists them for users.

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// A packed profile may unpack to this much, and to more only within `UNPACK_RATIO`.
pub const UNPACKED_FREELY: u64 = GIB;
pub const UNPACK_RATIO: u64 = 1000;
/// A profile that must be held in memory whole, such as pprof.
pub const WHOLE_PROFILE: u64 = 512 * MIB;
/// Strings, functions, locations and mappings of a pprof profile, together.
pub const PPROF_ENTRIES: usize = 8_000_000;
/// Strings, stacks and kinds of allocation of a heaptrack file, together; or the nodes of a massif tree.
pub const HEAP_ENTRIES: usize = 50_000_000;
/// A packed binary or debug section, unpacked.
pub const UNPACKED_BINARY: u64 = 4 * GIB;
/// One record or metadata section of a recording.
pub const RECORD: u64 = 256 * MIB;
/// One line of a text profile.
pub const LINE: usize = 16 * MIB as usize;
/// A function's name. Longer ones are cut.
pub const NAME: usize = 64 << 10;
/// Frames of one stack. Deeper ones are cut, and counted.
pub const STACK_DEPTH: usize = 1 << 16;
/// Frames of all distinct lists of callers, in a profile that stores its stacks as a tree.
pub const CALLER_FRAMES: usize = 200_000_000;
/// Inlined calls at one address.
pub const INLINE_DEPTH: usize = 1024;
pub const EVENTS: usize = 4096;
/// Counters of one run, each scope apart.
pub const COUNTER_SERIES: usize = 1_000_000;
pub const COUNTER_INTERVALS: usize = 4_000_000;
/// Reports in one file of counters, each of which becomes a run.
pub const COUNTER_REPORTS: usize = 10_000;
/// Benchmarks in one result file, each of which becomes a run.
pub const RESULT_BENCHMARKS: usize = 100_000;
pub const ARCHIVE_ENTRIES: usize = 1_000_000;
/// Layers of compression and archives around a profile.
pub const NESTING: usize = 4;
pub const SOURCE_FILE: u64 = 64 * MIB;
/// A function that is decoded whole.
pub const FUNCTION_BYTES: u64 = 16 * MIB;

/// How much `packed` bytes of a profile may unpack to.
pub fn unpacked(packed: u64) -> u64 {
    packed.saturating_mul(UNPACK_RATIO).max(UNPACKED_FREELY)
}
