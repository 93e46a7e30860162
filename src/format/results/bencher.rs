//! The Bencher Metric Format: JSON that maps each benchmark to its measures, and each measure to a value.

use std::sync::LazyLock;

use std::collections::BTreeMap;

use anyhow::Result;
use regex::Regex;
use serde::Deserialize;

use super::{Results, Round, SECOND};
use crate::format::json;
use crate::model::Metric;

#[derive(Deserialize)]
struct Measure {
    value: f64,
}

/// Its keys are the user's, so only the shape of its start tells it.
pub fn recognises(lines: &[String]) -> bool {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"^\s*(\{\s*"([^"\\]|\\.)*"\s*:\s*){2}\{\s*"(lower_|upper_)?value"\s*:"#;
        Regex::new(pattern).expect("the pattern is a constant")
    });
    START.is_match(&lines.concat())
}

pub fn parse(text: &str) -> Result<Results> {
    let file: BTreeMap<String, BTreeMap<String, Measure>> = json::decode(text, "file in the Bencher Metric Format")?;
    let mut results = Results::new("bencher");
    for (benchmark, measures) in file.iter().filter(|(_, measures)| !measures.is_empty()) {
        let values = measures.iter().map(|(name, measure)| value(name, measure.value)).collect();
        results.add(benchmark, Round { iterations: None, values });
    }
    Ok(results)
}

/// The file has no units. Those of Bencher's built-in measures are fixed.
fn value(measure: &str, number: f64) -> (Metric, f64) {
    match measure.to_lowercase().replace([' ', '-'], "_").as_str() {
        "latency" => (Metric::WALL_TIME, number),
        "throughput" => (Metric::new("items_per_second", "items/s"), number),
        "build_time" => (Metric::new("build_time", Metric::WALL_TIME.unit), number * SECOND),
        "file_size" => (Metric::new("file_size", "bytes"), number),
        other => (Metric::new(other, "count"), number),
    }
}
