//! What the history of a benchmark is worked out from: its runs, and its paired comparisons.
//!
//! A dataset keeps these with the history, so that an export need not read the earlier runs again.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::points::{self, Fitness, RunFacts};
use crate::compare::OrderedMap;
use crate::model::{Event, Metric, Unit};
use crate::snapshot::{EXECUTIONS, Snapshot};
use crate::store::identity::ComparisonKey;

/// SQL's condition for every benchmark.
pub const ALL: &str = "1";

/// These explain one measurement, and vary too much with the machine to be followed over commits.
const DETAILS: [Metric; 8] = [
    Metric::ELAPSED_TIME,
    Metric::BLOCKED_TIME,
    Metric::USER_TIME,
    Metric::SYSTEM_TIME,
    Metric::MINOR_FAULTS,
    Metric::MAJOR_FAULTS,
    Metric::VOLUNTARY_SWITCHES,
    Metric::INVOLUNTARY_SWITCHES,
];

pub type ByBenchmark = BTreeMap<Option<String>, Measurements>;

/// Those of one benchmark, each list oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurements {
    pub runs: Vec<MeasuredRun>,
    pub comparisons: Vec<PairedComparison>,
}

/// A run that stands for a commit.
#[derive(Serialize, Deserialize)]
pub struct MeasuredRun {
    pub facts: RunFacts,
    pub events: Vec<String>,
    /// By metric, its unit and value.
    pub values: BTreeMap<String, (String, f64)>,
}

#[derive(Serialize, Deserialize)]
pub struct PairedComparison {
    pub name: String,
    pub testbed: Option<String>,
    pub branch: Option<String>,
    /// The base's and the head's.
    pub commits: [Option<String>; 2],
    pub saved_at: Option<String>,
    pub runs: Vec<String>,
    pub changes: Vec<MetricChange>,
}

#[derive(Serialize, Deserialize)]
pub struct MetricChange {
    pub metric: String,
    pub unit: String,
    /// The base's and the head's.
    pub values: [Option<f64>; 2],
    pub pct: Option<f64>,
    pub bounds_pct: [Option<f64>; 2],
}

impl Measurements {
    pub fn add(&mut self, more: Self) {
        self.runs.extend(more.runs);
        self.runs.sort_by(|a, b| a.facts.order().cmp(&b.facts.order()));
        self.comparisons.extend(more.comparisons);
        self.comparisons.sort_by(|a, b| (&a.saved_at, &a.name, &a.testbed).cmp(&(&b.saved_at, &b.name, &b.testbed)));
    }

    /// Of each testbed and commit, the runs that stand for it best.
    pub fn fittest_runs(&self) -> impl Iterator<Item = &MeasuredRun> {
        let fitness = self.runs.iter().map(|run| ((&run.facts.testbed, &run.facts.commit), run.facts.fitness));
        let best = fitness.into_grouping_map().min();
        self.runs.iter().filter(move |run| run.facts.fitness == best[&(&run.facts.testbed, &run.facts.commit)])
    }
}

/// The metric that the sum of an event's weights is.
pub fn metric_of_event(event: &str) -> String {
    if Event::CPU_TIME.contains(&event) { Metric::CPU_TIME.name.into() } else { Event::common_name(event).to_owned() }
}

fn is_detail(metric: &str) -> bool {
    DETAILS.iter().any(|detail| detail.name == metric)
}

/// `wanted` is SQL's condition on the column `benchmark`. From a dataset, only the runs that are chosen or listed count.
pub fn read(snapshot: &Snapshot<'_>, wanted: &str) -> Result<ByBenchmark> {
    let mut found = ByBenchmark::new();
    for run in runs(snapshot, wanted)? {
        found.entry(run.facts.benchmark.clone()).or_default().runs.push(run);
    }
    for (key, comparison) in comparisons(snapshot, wanted)? {
        found.entry(key.benchmark).or_default().comparisons.push(comparison);
    }
    Ok(found)
}

fn runs(snapshot: &Snapshot<'_>, wanted: &str) -> Result<Vec<MeasuredRun>> {
    let wanted = format!("commit_sha IS NOT NULL AND {wanted}");
    let fit = points::runs_where(snapshot, &wanted)?.into_iter().filter(|run| run.fitness != Fitness::Unfit);
    let new =
        |facts: RunFacts| (facts.name.clone(), MeasuredRun { facts, events: Vec::new(), values: BTreeMap::new() });
    let mut runs: OrderedMap<String, MeasuredRun> = fit.map(new).collect();
    if runs.is_empty() {
        return Ok(Vec::new());
    }
    snapshot.choose(&runs.keys().cloned().collect_vec());
    let of_runs = format!("run IN (SELECT run FROM runs WHERE {wanted})");
    let select = |sql: String| snapshot.select::<(String, String, String, f64)>(&sql, []);
    let events = [
        select(format!("SELECT run, event, unit, 1e0 * weight FROM events WHERE {of_runs} ORDER BY run, event"))?,
        select(format!(
            "SELECT run, '{EXECUTIONS}', '{EXECUTIONS}', total(line_executions) FROM coverage_files WHERE {of_runs} GROUP BY 1"
        ))?,
    ]
    .concat();
    for (run, event, ..) in &events {
        runs.get_mut(run).into_iter().for_each(|run| run.events.push(event.clone()));
    }
    // `observations` is large, as it has every round of every comparison, and the runs of a profiler have no rows there.
    let observed = if runs.values().all(|run| !run.events.is_empty()) {
        Vec::new()
    } else {
        select(
            "SELECT run, metric, unit, avg(value) FROM observations WHERE comparison IS NULL GROUP BY 1, 2, 3".into(),
        )?
    };
    let counted = select(format!(
        "SELECT run, metric, unit, value FROM run_metrics WHERE metric IN ('cpu_time', 'wall_time', 'peak_memory') AND {of_runs}"
    ))?;
    // Where two of these have a metric of one run, the first counts.
    for (run, name, unit, value) in observed.into_iter().chain(events).chain(counted) {
        let (metric, (unit, factor)) = (metric_of_event(&name), Unit::named(&unit).canonical());
        if let Some(run) = runs.get_mut(&run).filter(|_| !is_detail(&metric) && (value * factor).is_finite()) {
            run.values.entry(metric).or_insert((unit.to_string(), value * factor));
        }
    }
    Ok(runs.into_values().collect())
}

fn comparisons(snapshot: &Snapshot<'_>, wanted: &str) -> Result<OrderedMap<ComparisonKey, PairedComparison>> {
    let mut found = OrderedMap::default();
    let sql = format!(
        "SELECT comparison, benchmark, testbed, branch, base_commit, head_commit, saved_at FROM comparisons
         WHERE paired = 1 AND {wanted} ORDER BY saved_at, comparison, testbed"
    );
    snapshot.each_row(&sql, [], |row| {
        let (name, _, testbed, branch, base, head, saved_at): (_, Option<String>, _, _, _, _, _) = row.try_into()?;
        let (commits, runs, changes) = ([base, head], Vec::new(), Vec::new());
        let comparison = PairedComparison { name, testbed, branch, commits, saved_at, runs, changes };
        found.insert(ComparisonKey::try_from(row)?, comparison);
        Ok(())
    })?;
    if found.is_empty() {
        return Ok(found);
    }
    let sql = format!("SELECT comparison, benchmark, testbed, run FROM comparison_runs WHERE {wanted}");
    snapshot.each_row(&sql, [], |row| {
        if let Some(comparison) = found.get_mut(&ComparisonKey::try_from(row)?) {
            comparison.runs.push(row.get(3)?);
        }
        Ok(())
    })?;
    let sql = format!(
        "SELECT comparison, benchmark, testbed, metric, coalesce(unit, ''), base_value, head_value, delta_pct, low_pct, high_pct
         FROM comparison_metrics WHERE {wanted}"
    );
    snapshot.each_row(&sql, [], |row| {
        let (metric, unit): (String, String) = (row.get(3)?, row.get(4)?);
        if let Some(comparison) = found.get_mut(&ComparisonKey::try_from(row)?).filter(|_| !is_detail(&metric)) {
            let (values, pct, bounds_pct) = ([row.get(5)?, row.get(6)?], row.get(7)?, [row.get(8)?, row.get(9)?]);
            comparison.changes.push(MetricChange { metric, unit, values, pct, bounds_pct });
        }
        Ok(())
    })?;
    Ok(found)
}
