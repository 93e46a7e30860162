//! Runs for other tools: as files, or on a server.

pub mod csv;
#[cfg(feature = "datafusion")]
mod dataset;
pub mod datasette;
pub mod delimited;
pub mod dot;
pub mod file;
pub mod folded;
pub mod gcda;
pub mod lcov;
pub mod pipe;
mod postgres;
pub mod pprof;
pub mod request;
pub mod rows;
pub mod sharing;
mod stacks;
