//! The files of GCC's and clang's counting profilers: `.gcno` holds flow graphs, `.gcda` their counters.

mod combine;
mod counters;
mod flow;
mod framing;
mod gcda;
mod gcno;
mod histogram;
pub mod imports;
mod lines;
mod merge;
mod summary;
#[cfg(test)]
mod tests;

pub use counters::{Kind, Observation};
pub use flow::{Flow, solve};
pub use framing::{HEADER_BYTES, stamp};
pub use gcda::Counts;
pub use gcno::Graph;
pub use lines::{Line, count_lines};
pub use merge::{Weighted, merge, rebuild_histograms};

use anyhow::{Context, Result};

/// Sums are worked out in 128 bits, and must fit a counter again.
pub fn counter(wide: i128) -> Result<i64> {
    i64::try_from(wide).ok().context("a count overflows 64 bits")
}
