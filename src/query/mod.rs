//! Users' SQL: the named queries, and their parameters.

pub mod arguments;
pub mod named;
