//! Read-only SQL over the relations: the engines, the named queries, and the choice of runs.

pub mod named;
pub mod owner;
pub mod selector;
pub mod sqlite;
