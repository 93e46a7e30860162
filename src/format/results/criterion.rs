//! The two files in which criterion keeps a benchmark's name and its samples.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Results, Round};
use crate::format::json;

pub const NAME_FILE: &str = "benchmark.json";
pub const SAMPLE_FILE: &str = "sample.json";
/// The folder of a benchmark's latest results. Those beside it are baselines.
pub const LATEST: &str = "new";

#[derive(Deserialize)]
struct Name {
    full_id: String,
}

#[derive(Deserialize)]
struct Samples {
    iters: Vec<f64>,
    /// Nanoseconds for all of a sample's iterations.
    times: Vec<f64>,
}

pub fn add(results: &mut Results, name_file: &str, sample_file: &str) -> Result<()> {
    let name: Name = json::decode(name_file, "criterion result")?;
    rounds(sample_file)?.into_iter().for_each(|round| results.add(&name.full_id, round));
    Ok(())
}

pub fn rounds(sample_file: &str) -> Result<Vec<Round>> {
    let Samples { iters, times } = json::decode(sample_file, "criterion result")?;
    ensure!(iters.len() == times.len(), "has {} counts of iterations for {} times", iters.len(), times.len());
    Ok(iters.iter().zip(times).map(|(&count, time)| Round::of_wall_time(time / count, Some(count as u64))).collect())
}
