//! JMH's JSON: a list of benchmarks, each with a score for every iteration of every fork.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Results, Round, nanoseconds};
use crate::format::json;
use crate::model::Metric;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Benchmark {
    benchmark: String,
    mode: String,
    #[serde(default)]
    params: BTreeMap<String, String>,
    primary_metric: Scores,
    #[serde(default)]
    secondary_metrics: BTreeMap<String, Scores>,
}

/// A score is a number, or the text `NaN`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scores {
    score: Value,
    score_unit: String,
    /// The mode `sample` has histograms instead.
    #[serde(default)]
    raw_data: Vec<Vec<Value>>,
}

impl Scores {
    fn all(&self) -> Vec<Option<f64>> {
        let raw = self.raw_data.iter().flatten().map(Value::as_f64).collect_vec();
        if raw.is_empty() { vec![self.score.as_f64()] } else { raw }
    }
}

pub fn parse(text: &str) -> Result<Results> {
    let benchmarks: Vec<Benchmark> = json::decode(text, "result file of JMH")?;
    let has_several_modes = !benchmarks.iter().map(|benchmark| &benchmark.mode).all_equal();
    let mut results = Results::new("jmh");
    for Benchmark { benchmark, mode, params, primary_metric, secondary_metrics } in &benchmarks {
        let params = params.iter().map(|(key, value)| format!("{key}={value}"));
        let name =
            [benchmark.clone()].into_iter().chain(params).chain(has_several_modes.then(|| mode.clone())).join("/");
        // Throughput is turned into the time of one operation, so that every mode gives the same metric.
        let unit = &primary_metric.score_unit;
        let (is_rate, time) =
            unit.strip_prefix("ops/").map_or((false, unit.trim_end_matches("/op")), |time| (true, time));
        let scale = nanoseconds(time).with_context(|| format!("gives {name} the unknown unit {unit}"))?;
        let allocation = secondary_metrics.iter().find(|(key, _)| key.ends_with("gc.alloc.rate.norm"));
        let allocated = allocation.map(|(_, scores)| scores.all()).unwrap_or_default();
        for (position, score) in primary_metric.all().into_iter().enumerate() {
            let Some(score) = score.filter(|score| *score > 0.0) else {
                results.failures.push((name.clone(), "one of its iterations has no score".to_owned()));
                continue;
            };
            let mut round = Round::of_wall_time(if is_rate { scale / score } else { scale * score }, None);
            round
                .values
                .extend(allocated.get(position).copied().flatten().map(|bytes| (Metric::ALLOCATED_BYTES, bytes)));
            results.add(&name, round);
        }
    }
    Ok(results)
}
