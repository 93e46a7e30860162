//! Google Benchmark's JSON: a row for each repetition of a benchmark, and rows of statistics over those.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{Results, Round, bytes_per_second, nanoseconds};
use crate::format::json;
use crate::model::Metric;

/// The numbers in a row that describe it. Any others are the benchmark's own counters.
const NOT_COUNTERS: &str =
    "family_index per_family_instance_index repetitions repetition_index threads total_allocated_bytes net_heap_growth";

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    context: Value,
    benchmarks: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    run_name: Option<String>,
    aggregate_name: Option<String>,
    #[serde(alias = "skip_message")]
    error_message: Option<String>,
    iterations: Option<u64>,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

pub fn parse(text: &str) -> Result<Results> {
    let file: File = json::decode(text, "result file of Google Benchmark")?;
    let mut results = Results::new("google-benchmark");
    results.recorded_at = file.context["date"].as_str().and_then(|date| date.parse().ok());
    for row in &file.benchmarks {
        let name = row.run_name.as_ref().unwrap_or(&row.name);
        match (&row.error_message, row.aggregate_name.as_deref()) {
            (Some(reason), _) => results.failures.push((name.clone(), reason.clone())),
            (None, None) => results.add(name, row.round()?),
            // With --benchmark_report_aggregates_only, the mean is all that is left of the repetitions.
            (None, Some("mean")) if !results.benchmarks.contains_key(name) => {
                results.add(name, Round { iterations: None, ..row.round()? });
            }
            (None, Some(_)) => {}
        }
    }
    Ok(results)
}

impl Row {
    fn round(&self) -> Result<Round> {
        let (name, unit) = (&self.name, self.time_unit.as_deref().unwrap_or("ns"));
        let scale = nanoseconds(unit).with_context(|| format!("gives {name} the unknown time unit {unit}"))?;
        let mut values = Vec::new();
        for (metric, time) in [(Metric::CPU_TIME, self.cpu_time), (Metric::WALL_TIME, self.real_time)] {
            let time = time.with_context(|| format!("gives {name} no {}", metric.name))?;
            values.push((metric, time * scale));
        }
        let counters = self.others.iter().filter(|(key, _)| !NOT_COUNTERS.split(' ').any(|other| other == *key));
        values.extend(counters.filter_map(|(key, value)| Some((counter(key), value.as_f64()?))));
        Ok(Round { iterations: self.iterations, values })
    }
}

fn counter(key: &str) -> Metric {
    match key {
        "bytes_per_second" => bytes_per_second(),
        "items_per_second" => Metric::new(key, "items/s"),
        "allocs_per_iter" => Metric::ALLOCATIONS,
        "max_bytes_used" => Metric::PEAK_MEMORY,
        _ => Metric::new(key, "count"),
    }
}
