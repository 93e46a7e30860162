//! The lines of `perf stat -j`. A decimal comma makes them invalid JSON, so they are read pair by pair.

use std::sync::LazyLock;

use regex::Regex;

use super::number::plain;
use super::{Reading, metric_name, pattern, time_ns};

const SCOPES: [&str; 7] = ["core", "die", "socket", "node", "cache", "cluster", "thread"];
const LAYOUT_KEYS: [&str; 6] = ["interval", "cpu", "aggregate-number", "counters", "cgroup", "metric-threshold"];

pub fn readings(line: &str) -> Option<Vec<Reading>> {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""([^"]*)" *: *(?:"([^"]*)"|(-?[0-9]+(?:[.,][0-9]+)?))"#));
    let pairs = PAIR
        .captures_iter(line)
        .filter_map(|pair| Some((pair.get(1)?.as_str(), pair.get(2).or(pair.get(3))?.as_str())));
    let pairs: Vec<_> = pairs.collect();
    let field = |name: &str| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
    let mut reading = Reading {
        time_ns: field("interval").and_then(time_ns),
        scope: field("cpu")
            .map(|number| format!("cpu{number}"))
            .or(SCOPES.into_iter().find_map(field).map(str::to_owned)),
        ..Reading::default()
    };
    field("cgroup").filter(|cgroup| !cgroup.is_empty()).into_iter().for_each(|cgroup| reading.in_cgroup(cgroup));
    let metric = field("metric-unit").and_then(|unit| reading.top_down(unit, field("metric-value").and_then(plain)));
    if let Some((event, value)) = field("event").zip(field("counter-value")).filter(|_| line.ends_with('}')) {
        (reading.event, reading.unit) = (event.to_owned(), field("unit").unwrap_or_default().to_owned());
        (reading.value, reading.running_pct) = (plain(value), field("pcnt-running").and_then(plain));
        return Some([reading].into_iter().chain(metric).collect());
    } else if field("metric-unit").is_some() {
        return Some(Vec::from_iter(metric));
    }
    let metrics = pairs.iter().filter(|(key, _)| !SCOPES.contains(key) && !LAYOUT_KEYS.contains(key));
    let metrics: Vec<_> = metrics.map(|(name, value)| reading.with_metric(metric_name(name), plain(value))).collect();
    metrics
        .iter()
        .any(|metric| ["tma_", "insn", "GHz"].iter().any(|word| metric.event.contains(word)))
        .then_some(metrics)
}
