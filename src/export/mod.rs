//! Runs as files for other tools.

pub mod csv;
#[cfg(feature = "datafusion")]
pub mod dataset;
pub mod datasette;
pub mod delimited;
pub mod dot;
pub mod file;
pub mod folded;
pub mod gcda;
pub mod lcov;
pub mod pprof;
pub mod rows;
mod stacks;
