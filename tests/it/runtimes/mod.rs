//! Go, Java, JavaScript and Python, and the profilers that are not perf.

pub mod callgrind;
mod corpus;
pub mod json;
mod languages;
mod meanings;
mod memory;
mod names;
mod newest_perf;
mod producers;
