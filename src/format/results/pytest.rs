//! pytest-benchmark's JSON: statistics of each test's rounds, and in most files the rounds too.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{Results, Round, SECOND};
use crate::format::json;
use crate::model::Metric;

#[derive(Deserialize)]
struct File {
    benchmarks: Vec<Benchmark>,
    datetime: Option<String>,
    #[serde(default)]
    machine_info: Value,
    #[serde(default)]
    commit_info: Value,
}

#[derive(Deserialize)]
struct Benchmark {
    fullname: String,
    #[serde(default)]
    options: Value,
    stats: Stats,
}

/// Times are seconds for one iteration.
#[derive(Deserialize)]
struct Stats {
    /// `--benchmark-save` leaves it out.
    data: Option<Vec<f64>>,
    mean: f64,
    rounds: u64,
    iterations: u64,
}

pub fn parse(text: &str) -> Result<Results> {
    let file: File = json::decode(text, "result file of pytest-benchmark")?;
    let mut results = Results::new("pytest-benchmark");
    // Before version 5, the time is in UTC and does not say so.
    results.recorded_at = file.datetime.and_then(|time| time.parse().or_else(|_| format!("{time}Z").parse()).ok());
    results.arch = file.machine_info["machine"].as_str().map(str::to_owned);
    let is_committed = file.commit_info["dirty"] == false;
    let commit = file.commit_info["id"].as_str().filter(|id| is_committed && hex::decode(id).is_ok());
    results.commit = commit.map(str::to_owned);
    for Benchmark { fullname, options, stats } in file.benchmarks {
        let is_cpu_clock = options["timer"].as_str().is_some_and(|timer| timer.ends_with("process_time"));
        let metric = if is_cpu_clock { Metric::CPU_TIME } else { Metric::WALL_TIME };
        let (times, iterations) = match stats.data {
            Some(times) => (times, stats.iterations),
            None => (vec![stats.mean], stats.iterations.saturating_mul(stats.rounds)),
        };
        for seconds in times {
            let values = vec![(metric.clone(), seconds * SECOND)];
            results.add(&fullname, Round { iterations: Some(iterations), values });
        }
    }
    Ok(results)
}
