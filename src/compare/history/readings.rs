//! Sorts what was measured of a benchmark as a whole by testbed and metric.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::chain::LogChange;
use super::measurements::{Measurements, MetricChange, PairedComparison};
use super::points::{RunFacts, is_main_line};
use crate::model::Set;

/// What one metric of a benchmark read at one commit, in one run or on one side of a comparison.
pub struct Reading<'a> {
    /// A comparison's side counts as a run of its commit.
    pub run: RunFacts,
    pub is_of_comparison: bool,
    pub unit: &'a str,
    /// `None` where an earlier format stored only the change.
    pub value: Option<f64>,
}

#[derive(Default)]
pub struct Readings<'a> {
    pub readings: Vec<Reading<'a>>,
    /// The base's commit, the head's, and the change between them.
    pub paired: Vec<([&'a String; 2], LogChange)>,
}

/// By testbed and metric.
pub type ByMetric<'a> = BTreeMap<(&'a Option<String>, &'a String), Readings<'a>>;

pub fn gather(measurements: &Measurements) -> ByMetric<'_> {
    let (mut gathered, mut compared_runs) = (ByMetric::new(), Set::default());
    for comparison in &measurements.comparisons {
        // `diff --save` on the runs of `ab` measures nothing new, and may have filtered them.
        if comparison.runs.iter().all(|run| !compared_runs.contains(run)) {
            add_comparison(comparison, &mut gathered);
        }
        compared_runs.extend(&comparison.runs);
    }
    // The runs of a paired comparison only say where the time went. Its rounds say how much that was.
    for run in measurements.fittest_runs().filter(|run| !compared_runs.contains(&run.facts.name)) {
        for (metric, (unit, value)) in &run.values {
            let reading = Reading { run: run.facts.clone(), is_of_comparison: false, unit, value: Some(*value) };
            gathered.entry((&run.facts.testbed, metric)).or_default().readings.push(reading);
        }
    }
    gathered
}

fn add_comparison<'a>(comparison: &'a PairedComparison, gathered: &mut ByMetric<'a>) {
    let PairedComparison { testbed, branch, commits, saved_at, changes, .. } = comparison;
    // What the head of a main line was compared with is on that line too.
    let branches = [branch.as_ref().filter(|branch| is_main_line(branch)), branch.as_ref()];
    for MetricChange { metric, unit, values, pct, bounds_pct: [low, high] } in changes {
        let Readings { readings, paired } = gathered.entry((testbed, metric)).or_default();
        for ((commit, branch), &value) in commits.iter().zip(branches).zip(values).filter(|((it, _), _)| it.is_some()) {
            let run = RunFacts::of_side(commit.clone(), branch.cloned(), saved_at.clone());
            readings.push(Reading { run, is_of_comparison: true, unit, value });
        }
        // Too few rounds for bounds say little, and their errors would add up along the chain. Those of values do not.
        let change = pct.and_then(|pct| LogChange::of_percent(pct, low.zip(*high)));
        let change = change.filter(|change| change.margin.is_some() || values.contains(&None));
        paired.extend(commits.iter().flatten().collect_array().zip(change));
    }
}
