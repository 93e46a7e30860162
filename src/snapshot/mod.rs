//! Which runs a command reads, and how they are filtered.

pub mod filter;
pub mod selector;
