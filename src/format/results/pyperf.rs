//! pyperf's JSON: benchmarks, their processes, and each process's values. Metadata applies to all that is below it.

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::{Results, Round, SECOND};
use crate::format::json;
use crate::model::Metric;

#[derive(Deserialize)]
struct File {
    benchmarks: Vec<Benchmark>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Benchmark {
    runs: Vec<Process>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Process {
    /// A process that only calibrates has none.
    #[serde(default)]
    values: Vec<f64>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    name: Option<String>,
    unit: Option<String>,
    loops: Option<u64>,
    inner_loops: Option<u64>,
}

pub fn parse(text: &str) -> Result<Results> {
    let file: File = json::decode(text, "result file of pyperf")?;
    let mut results = Results::new("pyperf");
    for benchmark in &file.benchmarks {
        for process in &benchmark.runs {
            let levels = [&process.metadata, &benchmark.metadata, &file.metadata];
            let name = levels.iter().find_map(|level| level.name.as_ref()).context("has a benchmark without a name")?;
            let (metric, scale) = match levels.iter().find_map(|level| level.unit.as_deref()) {
                None | Some("second") => (Metric::WALL_TIME, SECOND),
                Some("byte") => (Metric::PEAK_MEMORY, 1.0),
                Some("integer") => (Metric::new("value", "count"), 1.0),
                Some(unit) => bail!("gives {name} the unknown unit {unit}"),
            };
            let inner_loops = levels.iter().find_map(|level| level.inner_loops).unwrap_or(1);
            let loops = levels.iter().find_map(|level| level.loops).filter(|_| metric == Metric::WALL_TIME);
            let iterations = loops.map(|loops| loops.saturating_mul(inner_loops));
            for value in &process.values {
                results.add(name, Round { iterations, values: vec![(metric.clone(), value * scale)] });
            }
        }
    }
    Ok(results)
}
