//! From a build-id to a binary's code, symbols and lines.

pub mod files;
pub mod packed;
mod search;
pub mod sources;

pub use search::SearchPaths;
