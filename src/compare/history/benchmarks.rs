//! Each benchmark's metrics from commit to commit, in a form that follows the code and not the runner.
//!
//! Two CI jobs differ in speed by more than most changes do. A paired comparison does not feel that, so its changes are
//! chained. Values that were recorded apart are compared only where no paired comparison links two commits.

use std::sync::OnceLock;

use anyhow::Result;
use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

use super::chain::{Groups, Levels, Link, LogChange};
use super::measurements::{self, Measurements};
use super::points::{self, Point, is_main_line};
use super::readings::{self, Reading, Readings};
use crate::compare::measured::USUAL_DRIFT;
use crate::model::{Map, Metric, Set, Value};
use crate::snapshot::{EXECUTIONS, Snapshot};
use crate::store::benchmark_points::MetricName;
use crate::store::commits::Commit;

/// With this many changes between commits that were recorded apart, their scatter shows how much the runners differ.
const CHANGES_THAT_SHOW_SCATTER: usize = 8;
/// The scatter is that of an earlier block of this many changes. So it follows the runners as they are replaced, and a
/// new commit leaves the bounds of old ones as they are.
const CHANGES_IN_A_BLOCK: usize = 50;
/// Turns the median distance from the median into a margin of about 2.5 standard deviations.
const MARGIN_OF_SCATTER: f64 = 2.5 * 1.4826;

pub struct MetricTrend {
    pub name: MetricName,
    pub unit: String,
    pub points: Vec<MetricPoint>,
}

pub struct MetricPoint {
    pub commit: String,
    pub branch: Option<String>,
    /// The position of the point that `delta` is against, which is an earlier one.
    pub previous: Option<usize>,
    pub value: Option<f64>,
    pub is_paired: bool,
    pub delta: Option<LogChange>,
    /// Since the first commit.
    pub chained: Option<LogChange>,
    /// The first commit's value, changed by as much.
    pub chained_value: Option<f64>,
}

impl MetricPoint {
    /// A commit of no known branch is most likely the base of a pull request.
    pub fn is_on_main_line(&self) -> bool {
        self.branch.as_deref().is_none_or(is_main_line)
    }
}

impl MetricTrend {
    pub fn is_higher_better(&self) -> bool {
        Metric::new(self.name.metric.clone(), self.unit.clone()).is_higher_better()
    }

    /// The points from the first commit to the latest of the main line, or to the latest of all if that is all there is.
    pub fn main_line(&self) -> Vec<&MetricPoint> {
        let has_past = |point: &MetricPoint| point.is_on_main_line() && point.previous.is_some();
        let tip = self.points.iter().rposition(has_past).or(self.points.len().checked_sub(1));
        let line = std::iter::successors(tip, |&at| self.points[at].previous).map(|at| &self.points[at]);
        line.collect_vec().into_iter().rev().collect()
    }

    /// In the order of [`crate::store::benchmark_points::COLUMNS`].
    pub fn rows(&self) -> Vec<Vec<Value>> {
        let Self { name: MetricName { benchmark, testbed, metric }, unit, points } = self;
        let row = |MetricPoint { commit, branch, previous, value, is_paired, delta, chained, chained_value }: &MetricPoint| {
            let previous = previous.map(|at| &points[at].commit);
            let texts = [benchmark.as_ref(), testbed.as_ref(), Some(metric), Some(commit), branch.as_ref(), previous];
            let mut row = Vec::from(texts.map(|text| Value::from(text.cloned())));
            row.extend([(*value).into(), unit.as_str().into(), i64::from(*is_paired).into()]);
            row.extend([*delta, *chained].into_iter().flat_map(LogChange::cells));
            row.push((*chained_value).into());
            row
        };
        points.iter().map(row).collect()
    }
}

/// Those of every benchmark, by name.
pub fn trends(snapshot: &Snapshot<'_>, commits: &[Commit]) -> Result<Vec<MetricTrend>> {
    snapshot.run_names()?;
    let measured = measurements::read(snapshot, measurements::ALL)?;
    Ok(measured.iter().flat_map(|(benchmark, measurements)| of_benchmark(benchmark, measurements, commits)).collect())
}

pub fn of_benchmark(benchmark: &Option<String>, measurements: &Measurements, commits: &[Commit]) -> Vec<MetricTrend> {
    let gathered = readings::gather(measurements).into_iter();
    let trends = gathered.filter_map(|((testbed, metric), readings)| {
        let name = MetricName { benchmark: benchmark.clone(), testbed: testbed.clone(), metric: metric.clone() };
        trend(name, &readings, commits)
    });
    trends.collect()
}

fn trend(name: MetricName, Readings { readings, paired }: &Readings<'_>, commits: &[Commit]) -> Option<MetricTrend> {
    let unit = readings.last()?.unit.to_owned();
    let readings = readings.iter().filter(|reading| reading.unit == unit).collect_vec();
    let mut points = points::in_order(&readings.iter().map(|reading| &reading.run).collect_vec(), commits);
    let place: Map<String, usize> =
        points.iter().zip(0..).filter_map(|(point, at)| Some((point.commit.clone()?, at))).collect();
    let link = |&([base, head], change): &([&String; 2], LogChange)| {
        Some(Link { from: *place.get(base)?, to: *place.get(head)?, change })
    };
    let paired = paired.iter().filter_map(link).collect_vec();
    // Without git, only its comparisons say where a branch starts: at the latest commit that it was measured against.
    let dated: Set<&String> = commits.iter().filter(|it| it.committed_at.is_some()).map(|commit| &commit.sha).collect();
    for &Link { from, to, .. } in paired.iter().filter(|link| link.from < link.to) {
        let Point { commit, branch, previous, .. } = &points[to];
        let is_guess = commit.as_ref().is_some_and(|commit| !dated.contains(commit));
        if previous.is_none_or(|previous| is_guess && previous < from && points[previous].branch != *branch) {
            points[to].previous = Some(from);
        }
    }
    let by_commit = readings.iter().copied().into_group_map_by(|reading| reading.run.commit.as_ref());
    let values = points.iter().map(|point| Repeats::of(&by_commit[&point.commit.as_ref()])).collect_vec();
    let apart = RecordedApart::new(&name.metric, &unit, &points, &values);
    // What was measured on other branches must not bend the main line, so that is solved without it.
    let on_main = |at: usize| points[at].branch.as_deref().is_none_or(is_main_line);
    let of_main = paired.iter().copied().filter(|link| on_main(link.from) && on_main(link.to)).collect_vec();
    let mut main = Solution::new(&points, of_main, &apart);
    let mut all = Solution::new(&points, paired, &apart);
    let point = |(at, Point { commit, branch, previous, .. }): (usize, &Point)| {
        let Solution { levels, paired } = if on_main(at) { &mut main } else { &mut all };
        let is_paired = previous.is_some_and(|previous| paired.are_joined(previous, at));
        let delta = previous.and_then(|from| if is_paired { levels.change(from, at) } else { apart.change(from, at) });
        // A rise from nothing has no percentage, and breaks the chain.
        let origin = Some(levels.origin(at)).filter(|&origin| points[origin].previous.is_none());
        let chained = origin.and_then(|origin| levels.change(origin, at));
        let first_value = origin.and_then(|origin| values[origin].map(|repeats| repeats.mean));
        MetricPoint {
            commit: commit.clone().unwrap_or_default(),
            branch: branch.clone(),
            previous: *previous,
            value: values[at].map(|repeats| repeats.mean),
            is_paired,
            delta,
            chained,
            chained_value: first_value.zip(chained).map(|(first, change)| first * change.value.exp()),
        }
    };
    Some(MetricTrend { points: points.iter().enumerate().map(point).collect(), name, unit })
}

struct Solution {
    levels: Levels,
    paired: Groups,
}

impl Solution {
    fn new(points: &[Point], mut links: Vec<Link>, apart: &RecordedApart<'_>) -> Self {
        let mut paired = Groups::new(points.len());
        links.iter().for_each(|link| paired.join(link.from, link.to));
        let (mut joined, mut starts) = (paired.clone(), Vec::from_iter(0..points.len()));
        let steps = || points.iter().enumerate().filter_map(|(at, point)| Some((point.previous?, at)));
        for (previous, at) in steps() {
            if joined.are_joined(previous, at) {
                continue;
            }
            // A slow runner raises one change and lowers the next, so the errors of such changes do not add up. Each
            // commit of such a stretch is compared with the stretch's start instead.
            let from = starts[previous];
            if let Some(change) = apart.change(from, at) {
                links.push(Link { from, to: at, change });
                joined.join(from, at);
                starts[at] = from;
            }
        }
        Self { levels: Levels::solve(points.len(), &links, steps()), paired }
    }
}

/// The readings of one commit.
#[derive(Clone, Copy)]
struct Repeats {
    mean: f64,
    /// As a fraction of the mean; `None` for a single reading.
    margin: Option<f64>,
}

impl Repeats {
    /// The values of comparisons count only if no run has one, as the two may be measured in different ways.
    fn of(readings: &[&Reading<'_>]) -> Option<Self> {
        let has_runs = readings.iter().any(|reading| !reading.is_of_comparison);
        let values =
            readings.iter().filter(|it| it.is_of_comparison != has_runs).filter_map(|it| it.value).collect_vec();
        let (mean, count) = ((&values).mean(), values.len() as f64);
        let error = if mean == 0.0 { 0.0 } else { (&values).std_dev() / count.sqrt() / mean.abs() };
        let margin = student_factor(values.len().saturating_sub(1)).map(|factor| factor * error);
        mean.is_finite().then_some(Self { mean, margin })
    }
}

/// What turns a standard error into 95% bounds. The usual ones are kept, as every commit needs one and they are slow to find.
fn student_factor(freedom: usize) -> Option<f64> {
    static USUAL: [OnceLock<Option<f64>>; 32] = [const { OnceLock::new() }; 32];
    let find = || StudentsT::new(0.0, 1.0, freedom as f64).ok().map(|student| student.inverse_cdf(0.975));
    USUAL.get(freedom).map_or_else(find, |known| *known.get_or_init(find))
}

/// Compares the values of commits that were not measured against each other.
struct RecordedApart<'a> {
    values: &'a [Option<Repeats>],
    /// For each point, how far two jobs may differ with the same code, if that is known.
    between_jobs: Vec<Option<f64>>,
}

impl<'a> RecordedApart<'a> {
    fn new(metric: &str, unit: &str, points: &[Point], values: &'a [Option<Repeats>]) -> Self {
        let unbounded = Self { values, between_jobs: vec![None; points.len()] };
        let change = |(at, point): (usize, &Point)| Some(unbounded.change(point.previous?, at)?.value);
        let changes = points.iter().enumerate().map(change).collect_vec();
        let counts_work =
            matches!(unit, "bytes" | "instructions" | EXECUTIONS) || Metric::ALLOCATIONS.is_called(metric);
        let scatter = |block: &[Option<f64>]| {
            let changes = block.iter().flatten().copied().collect_vec();
            if changes.len() < CHANGES_THAT_SHOW_SCATTER {
                return (!counts_work).then_some(USUAL_DRIFT.ln_1p());
            }
            let usual = Data::new(changes.clone()).median();
            Some(MARGIN_OF_SCATTER * Data::new(changes.iter().map(|it| (it - usual).abs()).collect_vec()).median())
        };
        let scatters = changes.chunks(CHANGES_IN_A_BLOCK).map(scatter).collect_vec();
        let between_jobs = (0..points.len()).map(|at| scatters[(at / CHANGES_IN_A_BLOCK).saturating_sub(1)]).collect();
        Self { values, between_jobs }
    }

    fn change(&self, from: usize, to: usize) -> Option<LogChange> {
        let (before, after) = (self.values[from]?, self.values[to]?);
        let value = if before.mean == after.mean { 0.0 } else { (after.mean / before.mean).ln() };
        let within_jobs = before.margin.zip(after.margin).map(|(before, after)| before.hypot(after));
        let margin = within_jobs.into_iter().chain(self.between_jobs[to]).reduce(f64::max);
        value.is_finite().then_some(LogChange { value, margin })
    }
}
