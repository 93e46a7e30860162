//! Queries, output formats, and the exports of whole relations.

pub mod bi_tools;
#[cfg(feature = "datafusion")]
mod dataset;
#[cfg(feature = "datafusion")]
mod engines;
pub mod fixture;
mod manual;
mod named;
mod output;
mod shell;
mod sql;
mod trino;
