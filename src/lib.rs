//! Turns CPU profiles into SQL tables.

mod binary;
mod cli;
mod compare;
mod disasm;
mod export;
mod format;
mod import;
mod index;
mod model;
mod query;
mod report;
mod store;
mod symbolize;
mod unwind;

pub use cli::run_command_line;
