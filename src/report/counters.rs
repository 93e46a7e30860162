//! A run's counters and metrics, and the findings that the named queries make of them.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::text::units::{amount, sparkline};
use crate::compare::counters::METRIC;
use crate::model::counters::ALL;
use crate::model::{Table, Value, suggestion};
use crate::query::{arguments, named};
use crate::snapshot::Snapshot;

/// The start of the names of the queries that are rules.
const FINDING: &str = "finding-";
const LONGEST_SPARKLINE: usize = 40;
const MOST_EVIDENCE: usize = 3;

/// A counter or metric, as the mean of the runs that have it.
pub struct Total {
    source: String,
    name: String,
    scope: String,
    kind: String,
    unit: String,
    value: f64,
    running_pct: Option<f64>,
}

pub struct Finding {
    rule: &'static str,
    meaning: String,
    /// Each counter or metric with its scope, value and unit.
    evidence: Vec<(String, String, f64, String)>,
}

pub fn totals(snapshot: &Snapshot<'_>, runs: &[String]) -> Result<Vec<Total>> {
    let sql = "SELECT ?2, metric, ?3, 'gauge', unit, value, NULL FROM run_metrics WHERE run = ?1
               UNION ALL SELECT source, counter, scope, kind, unit, value, running_pct FROM counter_totals WHERE run = ?1";
    snapshot.choose(runs);
    let mut found: IndexMap<_, Vec<(f64, Option<f64>)>> = IndexMap::new();
    for run in runs {
        for (source, name, scope, kind, unit, value, running_pct) in snapshot.select(sql, [run, METRIC, ALL])? {
            found.entry((source, name, scope, kind, unit)).or_default().push((value, running_pct));
        }
    }
    let total = |((source, name, scope, kind, unit), values): (_, Vec<(f64, Option<f64>)>)| {
        let value = values.iter().map(|(value, _)| value).sum::<f64>() / values.len() as f64;
        Total {
            source,
            name,
            scope,
            kind,
            unit,
            value,
            running_pct: values.iter().filter_map(|it| it.1).reduce(f64::min),
        }
    };
    Ok(found.into_iter().map(total).collect())
}

/// `thresholds` are parameters of the rules, each as `RULE.NAME`.
pub fn findings(snapshot: &Snapshot<'_>, runs: &[String], thresholds: &[(String, String)]) -> Result<Vec<Finding>> {
    let rules = named::names().into_iter().filter(|name| name.starts_with(FINDING)).collect_vec();
    let parts = |key: &str| {
        key.split_once('.')
            .map(|(rule, name)| (format!("{FINDING}{}", rule.trim_start_matches(FINDING)), name.to_owned()))
    };
    for (key, _) in thresholds {
        let is_known = parts(key).is_some_and(|(rule, _)| rules.contains(&rule.as_str()));
        ensure!(is_known, "--param {key} is not FINDING.NAME; {}", suggestion(key, "findings", &rules));
    }
    let mut findings = Vec::new();
    for rule in rules {
        let (query, mut evidence) = (named::find(rule)?, Vec::new());
        let own =
            thresholds.iter().filter_map(|(key, value)| Some((parts(key).filter(|it| it.0 == rule)?.1, value.clone())));
        for run in runs {
            let given = own.clone().chain([("run".to_owned(), run.clone())]).collect_vec();
            let sql =
                format!("SELECT counter, scope, value, unit FROM ({})", arguments::bind(&query, &given, snapshot)?);
            evidence.extend(snapshot.select::<(String, String, f64, String)>(&sql, [])?);
        }
        let evidence =
            evidence.into_iter().unique_by(|(counter, scope, ..)| (counter.clone(), scope.clone())).collect_vec();
        findings.extend((!evidence.is_empty()).then_some(Finding { rule, meaning: query.description, evidence }));
    }
    Ok(findings)
}

fn spelt(value: f64, unit: &str) -> String {
    match unit {
        "nanoseconds" | "bytes" | "count" | "cycles" | "instructions" => amount(value, unit),
        "kB" => amount(value * 1024.0, "bytes"),
        "percent" => format!("{value:.1}%"),
        "1/s" => format!("{}/s", amount(value, unit)),
        _ => format!("{} {unit}", amount(value, unit)),
    }
}

impl Finding {
    pub fn sentence(&self) -> String {
        let evidence = self.evidence.iter().take(MOST_EVIDENCE).map(|(counter, scope, value, unit)| {
            let of = if scope == ALL { String::new() } else { format!(" of {scope}") };
            format!("{counter}{of} is {}", spelt(*value, unit))
        });
        let more =
            self.evidence.len().checked_sub(MOST_EVIDENCE).filter(|more| *more > 0).map(|more| format!("{more} more"));
        format!("{} Evidence: {}. ({})", self.meaning, evidence.chain(more).join(", "), self.rule)
    }
}

/// Findings are rows too: their source is the rule, and the rest is the evidence.
pub fn for_programs(totals: &[Total], findings: &[Finding]) -> Table {
    let mut table = Table::new(&["source", "counter", "scope", "kind", "unit", "value", "running_pct"]);
    let row = |texts: [&str; 5], value: f64, running_pct: Option<f64>| {
        texts.map(Value::from).into_iter().chain([value.into(), running_pct.into()]).collect()
    };
    table.rows.extend(
        totals.iter().map(|it| row([&it.source, &it.name, &it.scope, &it.kind, &it.unit], it.value, it.running_pct)),
    );
    for Finding { rule, evidence, .. } in findings {
        table.rows.extend(
            evidence.iter().map(|(name, scope, value, unit)| row([rule, name, scope, "finding", unit], *value, None)),
        );
    }
    table
}

/// The sparklines are of the latest run. Unless `shows_all`, a counter's scopes give way to its value for all of them.
pub fn for_people(snapshot: &Snapshot<'_>, runs: &[String], totals: &[Total], shows_all: bool) -> Result<Table> {
    let mut table = Table::new(&["counter", "scope", "value", "running_pct", "over time"]);
    let is_metric = |name: &str| totals.iter().any(|total| total.source == METRIC && total.name == name);
    for ((source, name), scopes) in totals.iter().fold(IndexMap::<_, Vec<_>>::new(), |mut groups, total| {
        groups.entry((&total.source, &total.name)).or_default().push(total);
        groups
    }) {
        let whole = scopes.iter().find(|total| total.scope == ALL).filter(|_| !shows_all);
        let is_summed = !shows_all && whole.is_none() && scopes[0].kind == "count" && scopes.len() > MOST_EVIDENCE;
        let shown = whole.map_or(&scopes[..if is_summed { 1 } else { scopes.len() }], std::slice::from_ref);
        for total in shown.iter().filter(|_| source == METRIC || !is_metric(name)) {
            let value = if is_summed { scopes.iter().map(|total| total.value).sum() } else { total.value };
            if value == 0.0 && !shows_all && source == crate::model::counters::SAR {
                continue;
            }
            let sql = "SELECT sum(iif(kind = 'count', value / interval_ns, value)) FROM counters
                       WHERE run = ? AND source = ? AND counter = ? AND (scope = ? OR ?) AND interval_ns > 0 GROUP BY time_ns ORDER BY time_ns";
            let levels: Vec<f64> =
                snapshot.column(sql, (&runs[runs.len() - 1], source, name, &total.scope, is_summed))?;
            table.rows.push(vec![
                name.as_str().into(),
                if is_summed { format!("sum of {}", scopes.len()) } else { total.scope.clone() }.into(),
                spelt(value, &total.unit).into(),
                total.running_pct.filter(|share| *share < 100.0).into(),
                (levels.len() > 1).then(|| sparkline(&levels, LONGEST_SPARKLINE)).into(),
            ]);
        }
    }
    let used = table.columns.iter().enumerate().filter(|(at, _)| table.rows.iter().any(|row| row[*at] != Value::Null));
    Ok(table.project(&used.map(|(_, name)| name.as_str()).collect_vec()))
}
