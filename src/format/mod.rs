//! Bytes to records, for each format. Nothing here knows of SQL or opens a path.

pub mod bytes;
pub mod callgrind;
pub mod cpuprofile;
pub mod detect;
pub mod dhat;
pub mod firefox;
pub mod folded;
pub mod gcov;
pub mod heaptrack;
pub mod jfr;
pub mod jit;
pub mod json;
pub mod massif;
pub mod oprofile;
pub mod perf;
pub mod perf_script;
pub mod perf_stat;
pub mod pprof;
pub mod results;
pub mod sar;
pub mod simpleperf;
pub mod speedscope;
pub mod text;
pub mod valgrind_frame;

/// How much of a file is looked at to tell its format.
pub const HEAD: u64 = 256 << 10;

/// Runs the same cases of a property every time.
#[cfg(test)]
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
