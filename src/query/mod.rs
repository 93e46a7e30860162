//! Read-only SQL over the relations: the engines, the named queries, and the choice of runs.

pub mod arguments;
#[cfg(feature = "datafusion")]
pub mod datafusion;
pub mod engine;
mod missing;
pub mod named;
pub mod owner;
pub mod selector;
pub mod sqlite;
pub mod text;
pub mod trino;
