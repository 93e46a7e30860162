//! A database's relations as Arrow batches, for DataFusion, Parquet and Python.
// Python alone neither filters a scan nor plans one.
#![cfg_attr(not(feature = "datafusion"), allow(dead_code))]

pub mod columns;
mod frames;
mod lookup;
#[cfg(feature = "python")]
pub mod result;
mod samples;
pub mod scan;
mod select;
