//! The result files of benchmark harnesses. Each becomes the same thing: benchmarks, each with rounds of values.

mod bencher;
pub mod criterion;
pub mod go;
mod google;
mod hyperfine;
mod jmh;
mod pyperf;
mod pytest;

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use regex::Regex;
use serde_json::Value;

use super::json;
use crate::model::Metric;

/// The values of `runs.format` that result files give.
pub const FORMATS: [&str; 8] =
    ["go-benchmark", "google-benchmark", "criterion", "pytest-benchmark", "pyperf", "jmh", "hyperfine", "bencher"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    GoText,
    /// Any of the harnesses that write one JSON file.
    Json,
    CriterionFolder,
}

/// One measurement of a benchmark.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Round {
    /// Where this is known, the values are those of one iteration.
    pub iterations: Option<u64>,
    pub values: Vec<(Metric, f64)>,
}

impl Round {
    pub fn value(&self, metric: &Metric) -> Option<f64> {
        self.values.iter().find(|(known, _)| known == metric).map(|(_, value)| *value)
    }

    fn of_wall_time(nanoseconds: f64, iterations: Option<u64>) -> Self {
        Self { iterations, values: vec![(Metric::WALL_TIME, nanoseconds)] }
    }
}

#[derive(Debug, Default)]
pub struct Results {
    /// The value of `runs.format`.
    pub format: &'static str,
    /// By benchmark, in the file's order.
    pub benchmarks: IndexMap<String, Vec<Round>>,
    /// The benchmarks that the harness reported as failed or skipped, each with its reason.
    pub failures: Vec<(String, String)>,
    /// The numbers of the lines that start like a result and are none.
    pub rejected_lines: Vec<u64>,
    pub recorded_at: Option<jiff::Timestamp>,
    pub arch: Option<String>,
    pub commit: Option<String>,
}

impl Results {
    pub fn new(format: &'static str) -> Self {
        Self { format, ..Self::default() }
    }

    fn add(&mut self, benchmark: &str, round: Round) {
        self.benchmarks.entry(benchmark.to_owned()).or_default().push(round);
    }

    /// Refuses what no harness can have measured.
    pub fn validated(self) -> Result<Self> {
        match self.failures.first() {
            _ if !self.benchmarks.is_empty() => {}
            Some((benchmark, reason)) => bail!("holds no results, as {benchmark} did not run: {reason}"),
            None => bail!("holds no results of any benchmark"),
        }
        for (benchmark, rounds) in &self.benchmarks {
            ensure!(!benchmark.trim().is_empty(), "has a benchmark without a name");
            for (metric, value) in rounds.iter().flat_map(|round| &round.values) {
                let is_possible = value.is_finite() && (*value >= 0.0 || metric.unit != Metric::WALL_TIME.unit);
                ensure!(is_possible, "gives {benchmark} an impossible {} of {value}", metric.name);
            }
        }
        Ok(self)
    }
}

/// The form of a text that starts with these lines. Keys have no order, so the kind of JSON is told later.
pub fn form(lines: &[String]) -> Option<Form> {
    /// A result file has both keys of one pair.
    const KEYS: [[&str; 2]; 7] = [
        ["context", "benchmarks"],
        ["benchmarks", "cpu_time"],
        ["machine_info", "benchmarks"],
        ["benchmarks", "fullname"],
        ["benchmarks", "runs"],
        ["results", "command"],
        ["benchmark", "primaryMetric"],
    ];
    let has = |key: &&str| {
        let quoted = format!("\"{key}\"");
        let mut mentions = lines.iter().flat_map(|line| line.split(&quoted).skip(1));
        mentions.any(|rest| rest.trim_start().starts_with(':'))
    };
    let is_json = lines.iter().find_map(|line| line.trim_start().chars().next()).is_some_and(|c| "{[".contains(c));
    if is_json && (KEYS.iter().any(|pair| pair.iter().all(has)) || bencher::recognises(lines)) {
        Some(Form::Json)
    } else {
        go::recognises(lines).then_some(Form::GoText)
    }
}

pub fn parse_json(text: &str) -> Result<Results> {
    let text = &without_non_numbers(text);
    let document: Value = json::decode(text, "result file")?;
    let has = |pointer: &str| document.pointer(pointer).is_some();
    match () {
        () if document.is_array() => jmh::parse(text),
        () if has("/machine_info") || has("/benchmarks/0/stats") => pytest::parse(text),
        () if has("/benchmarks/0/runs") => pyperf::parse(text),
        () if document["benchmarks"].is_array() => google::parse(text),
        () if document["results"].is_array() => hyperfine::parse(text),
        () => bencher::parse(text),
    }
}

/// Google Benchmark and Python write the result of a division by zero as a word that JSON does not have.
fn without_non_numbers(text: &str) -> Cow<'_, str> {
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(":\s*)-?(?:NaN|Infinity)\b"#).expect("the pattern is a constant"));
    WORDS.replace_all(text, "${1}null")
}

const SECOND: f64 = 1e9;

/// How many nanoseconds one of `unit` is.
pub fn nanoseconds(unit: &str) -> Option<f64> {
    Some(match unit {
        "ps" => 1e-3,
        "ns" => 1.0,
        "us" | "µs" => 1e3,
        "ms" => 1e6,
        "s" | "sec" => SECOND,
        "m" | "min" => 60.0 * SECOND,
        "h" | "hr" => 3600.0 * SECOND,
        _ => return None,
    })
}

fn bytes_per_second() -> Metric {
    Metric::new("throughput", "bytes/s")
}
