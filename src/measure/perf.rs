//! Runs `perf record`.

pub use crate::sampler::perf::{Perf, explain};
