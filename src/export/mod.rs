//! Runs as files for other tools.

pub mod csv;
pub mod datasette;
pub mod delimited;
pub mod dot;
pub mod file;
pub mod folded;
pub mod gcda;
pub mod lcov;
pub mod pprof;
pub mod rows;
