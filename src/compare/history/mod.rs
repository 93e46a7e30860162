//! The cost of every function at each commit, and where it stepped.

pub mod benchmarks;
mod chain;
pub mod commits;
pub mod counters;
mod drift;
pub mod function_points;
mod keys;
pub mod measurements;
mod points;
mod readings;
mod steps;
pub mod stored;

use anyhow::{Result, bail};
use itertools::Itertools;

pub use chain::LogChange;
pub use measurements::metric_of_event;
pub use points::{Fitness, Point, RunFacts, all_runs, is_main_line, keep_fittest, short_commit};
pub use steps::Step;

use super::OrderedMap;
use super::measured::{Cost, Measure, Measured};
use super::rows::Sums;
use crate::model::{Event, Map, Set, suggestion};
use crate::snapshot::{Selection, Snapshot};
use crate::store::Symbol;
use crate::store::benchmark_points::MetricName;
use crate::store::commits::Commit;
use benchmarks::MetricTrend;
use keys::{FunctionKey, Keys};

#[derive(Debug)]
pub struct NoSamples;

impl std::fmt::Display for NoSamples {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("none of the runs has samples")
    }
}

impl std::error::Error for NoSamples {}

/// The runs of one benchmark, testbed and event, in order.
pub struct Trend {
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
    pub event: String,
    pub points: Vec<Point>,
}

pub fn title(benchmark: &Option<String>, testbed: Option<&String>) -> String {
    let on_testbed = testbed.map(|testbed| format!(" on {testbed}")).unwrap_or_default();
    format!("{}{on_testbed}", super::benchmarks::title(benchmark))
}

impl Trend {
    /// Its benchmark, and its testbed too if some of `all` have another.
    pub fn title<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> String {
        let is_one_of_several = all.into_iter().any(|other| other.testbed != self.testbed);
        title(&self.benchmark, self.testbed.as_ref().filter(|_| is_one_of_several))
    }

    /// The history of the metric that its event's weights add up to.
    pub fn metric<'m>(&self, metrics: &'m [MetricTrend]) -> Option<&'m MetricTrend> {
        let Self { benchmark, testbed, event, .. } = self;
        let name = MetricName {
            benchmark: benchmark.clone(),
            testbed: testbed.clone(),
            metric: measurements::metric_of_event(event),
        };
        metrics.iter().find(|trend| trend.name == name)
    }

    /// The last points, and those before them that their changes and steps are judged by.
    pub fn latest(&self, count: usize) -> Self {
        let shown = self.points.len().saturating_sub(count);
        let compared = self.points[shown..].iter().filter_map(|point| point.previous).fold(shown, usize::min);
        let first = compared.saturating_sub(steps::RUNS_A_SIDE);
        let shift =
            |point: &Point| Point { previous: point.previous.and_then(|at| at.checked_sub(first)), ..point.clone() };
        let points = self.points[first..].iter().map(shift).collect();
        Self { benchmark: self.benchmark.clone(), testbed: self.testbed.clone(), event: self.event.clone(), points }
    }
}

/// The trend of each benchmark and testbed among `runs`, which are by recording time. The event is by default that of its latest run.
pub fn trends(
    snapshot: &Snapshot<'_>,
    runs: &[RunFacts],
    event: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Trend>> {
    let commits = commits::arranged(snapshot, false)?;
    let (mut trends, mut offered) = (Vec::new(), Vec::new());
    for group in by_testbed_and_benchmark(runs) {
        let selections: Vec<_> = group.iter().map(|run| Selection::of_run(snapshot, &run.name)).try_collect()?;
        let events: Vec<Vec<String>> =
            selections.iter().map(|run| run.events().map(|events| events.concat())).try_collect()?;
        offered.extend(events.concat());
        let Some(event) = selections.iter().rev().find_map(|run| run.event(event).ok()) else { continue };
        let has_event = |events: &[String]| Event::counterpart(&event, events.iter().map(String::as_str)).is_some();
        let having =
            group.iter().zip(&events).filter(|(_, events)| has_event(events)).map(|(run, _)| *run).collect_vec();
        let left_out = group.len() - having.len();
        warnings.extend((left_out > 0).then(|| format!("left out for having no {event}: {left_out} of the runs")));
        let benchmark = having.last().and_then(|run| run.benchmark.clone());
        trends.push(Trend {
            benchmark,
            testbed: group[0].testbed.clone(),
            event,
            points: points::in_order(&having, &commits),
        });
    }
    if trends.is_empty() {
        let wanted = event.ok_or(NoSamples)?;
        bail!("no run has an event {wanted}; {}", suggestion(wanted, "events", &offered));
    }
    warnings.extend(doubts(&trends, &commits));
    Ok(trends)
}

fn by_testbed_and_benchmark(runs: &[RunFacts]) -> Vec<Vec<&RunFacts>> {
    let testbeds = runs.iter().map(|run| &run.testbed).unique();
    testbeds.flat_map(|testbed| by_benchmark(runs.iter().filter(|run| run.testbed == *testbed).collect())).collect()
}

/// If each commit has a benchmark of its own, the name holds the version, as in `app-1.2`, and all are one.
fn by_benchmark(runs: Vec<&RunFacts>) -> Vec<Vec<&RunFacts>> {
    let pairs = runs.iter().map(|run| (&run.benchmark, &run.commit)).unique().collect_vec();
    if pairs.iter().map(|pair| pair.0).all_unique() && pairs.iter().map(|pair| pair.1).all_unique() {
        return vec![runs];
    }
    let mut groups: OrderedMap<_, Vec<_>> = OrderedMap::default();
    runs.into_iter().for_each(|run| groups.entry(&run.benchmark).or_default().push(run));
    groups.into_values().collect()
}

/// What the order rests on, where that is not one line of git's history.
fn doubts(trends: &[Trend], commits: &[Commit]) -> Vec<String> {
    let shown: Set<&String> =
        trends.iter().flat_map(|trend| &trend.points).filter_map(|point| point.commit.as_ref()).collect();
    let unknown = commits.iter().filter(|commit| commit.committed_at.is_none() && shown.contains(&commit.sha)).count();
    let branches = trends.iter().map(|trend| points::branches(&trend.points, 0).len()).max().unwrap_or(0);
    let by_time = format!("git does not know {unknown} of the commits, so they are placed by recording time");
    let forked =
        format!("the commits are on {branches} branches, and each is compared only with those before it on its own");
    [(unknown > 0 && shown.len() > 1, by_time), (branches > 1, forked)]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, text)| text)
        .collect()
}

pub struct Series {
    /// The latest.
    pub names: Symbol,
    pub former_names: Vec<Symbol>,
    /// The mean over the runs of each point.
    pub weights: Vec<f64>,
    pub steps: Vec<Step>,
    pub drifts: Vec<Step>,
}

pub struct History<'t> {
    pub trend: &'t Trend,
    pub unit: String,
    pub series: Vec<Series>,
    /// The mean total of each point's runs.
    pub totals: Vec<f64>,
}

impl History<'_> {
    /// The steps of all functions.
    pub fn steps(&self) -> impl Iterator<Item = (&Series, &Step)> {
        self.series.iter().flat_map(|series| series.steps.iter().map(move |step| (series, step)))
    }

    pub fn steps_and_drifts(&self) -> impl Iterator<Item = (&Series, &Step)> {
        let drifts = self.series.iter().flat_map(|series| series.drifts.iter().map(move |drift| (series, drift)));
        self.steps().chain(drifts)
    }

    /// The positions of a point's ancestors, itself and the longest line of its descendants, in order.
    pub fn line_through(&self, point: usize) -> Vec<usize> {
        let branches = points::branches(&self.trend.points, usize::MAX / 2);
        branches.into_iter().map(|branch| branch.points).find(|line| line.contains(&point)).unwrap_or_default()
    }
}

/// With `by_source`, the innermost inlined function is billed, and not the symbol that ran.
pub fn history<'t>(
    snapshot: &Snapshot<'_>,
    trend: &'t Trend,
    by_source: bool,
    measure: &Measure,
) -> Result<History<'t>> {
    let (points, relation) = (&trend.points, if by_source { "inline_nodes" } else { "function_nodes" });
    let measure = Measure { event: Some(trend.event.clone()), ..measure.clone() };
    let measured = Measured::new(snapshot, points.iter().flat_map(|point| point.runs.clone()).collect(), &measure)?;
    let point_of_run =
        points.iter().enumerate().flat_map(|(at, point)| point.runs.iter().map(move |_| at)).collect_vec();
    let runs_of = |at: usize| point_of_run.partition_point(|&it| it < at)..point_of_run.partition_point(|&it| it <= at);

    let mut keys: Vec<Keys> = Vec::new();
    for (at, point) in points.iter().enumerate() {
        let after = |previous: usize| {
            let both = measured.part(&runs_of(previous).chain(runs_of(at)).collect_vec());
            keys::renames(&both, runs_of(previous).len(), relation).map(|renames| keys[previous].after(&renames))
        };
        keys.push(point.previous.map(after).transpose()?.unwrap_or_default());
    }
    let mut names: Map<FunctionKey, Vec<(usize, Symbol)>> = Map::default();
    let mut by_key = |cost: Cost| {
        let mut sums: Sums<FunctionKey> = Sums::default();
        for (symbol, weights) in keys::costs(&measured, relation, cost)? {
            let sampled = weights.iter().positions(|weight| *weight != 0.0);
            for (key, runs) in &sampled.chunk_by(|&run| keys[point_of_run[run]].of(&symbol)) {
                let sum = sums.entry(key.clone()).or_insert_with(|| vec![0.0; weights.len()]);
                let last = runs.inspect(|&run| sum[run] += weights[run]).last();
                names.entry(key).or_default().extend(last.map(|run| (run, symbol.clone())));
            }
        }
        anyhow::Ok(sums)
    };
    let costs = by_key(measure.cost)?;
    let own_costs = (measure.cost == Cost::Total).then(|| by_key(Cost::Own)).transpose()?;
    let mut changes = steps_of(&measured, points, &runs_of, &costs, own_costs.as_ref());
    let series = |(key, weights): (&FunctionKey, &Vec<f64>)| {
        let mut former_names =
            names[key].iter().sorted().rev().map(|(_, symbol)| symbol.clone()).unique().collect_vec();
        let (drifts, steps) = changes.remove(key).unwrap_or_default().into_iter().partition(|it| it.since.is_some());
        Series {
            names: former_names.remove(0),
            former_names,
            weights: (0..points.len())
                .map(|at| weights[runs_of(at)].iter().sum::<f64>() / runs_of(at).len() as f64)
                .collect(),
            steps,
            drifts,
        }
    };
    let total =
        |at: usize| measured.runs[runs_of(at)].iter().map(|run| run.total).sum::<f64>() / runs_of(at).len() as f64;
    let totals = (0..points.len()).map(total).collect();
    Ok(History { trend, unit: measured.unit.clone(), totals, series: costs.iter().map(series).collect() })
}

/// Steps and drifts are looked for along each branch, so that going from one branch to another is none.
fn steps_of(
    measured: &Measured<'_>,
    points: &[Point],
    runs_of: &dyn Fn(usize) -> std::ops::Range<usize>,
    costs: &Sums<FunctionKey>,
    own_costs: Option<&Sums<FunctionKey>>,
) -> Map<FunctionKey, Vec<Step>> {
    let mut found: Map<FunctionKey, Vec<Step>> = Map::default();
    for branch in points::branches(points, steps::RUNS_A_SIDE) {
        let runs = branch.points.iter().flat_map(|&at| runs_of(at)).collect_vec();
        let mut starts = vec![0];
        branch.points.iter().for_each(|&at| starts.push(starts[starts.len() - 1] + runs_of(at).len()));
        let on_branch = |all: &Sums<FunctionKey>| -> Sums<FunctionKey> {
            all.iter().map(|(key, weights)| (key.clone(), runs.iter().map(|&run| weights[run]).collect())).collect()
        };
        let (measured, costs, own_costs) = (measured.part(&runs), on_branch(costs), own_costs.map(on_branch));
        let mut finder = steps::StepFinder::new(&measured, &starts, own_costs.as_ref().unwrap_or(&costs));
        let drift_finder = drift::DriftFinder {
            measured: &measured,
            starts: &starts,
            own_costs: own_costs.as_ref().unwrap_or(&costs),
        };
        for (key, weights) in &costs {
            let steps = finder.steps(key, weights);
            // A short branch shares most of its points with the one that it forks from, whose drift is not its own.
            let drifts = drift_finder
                .drifts(key, weights, &steps)
                .into_iter()
                .filter(|it| it.since.map(|at| at + 1) >= Some(branch.shared));
            let own = steps.into_iter().chain(drifts).filter(|step| step.point >= branch.shared);
            found.entry(key.clone()).or_default().extend(own.map(|step| Step {
                point: branch.points[step.point],
                since: step.since.map(|at| branch.points[at]),
                ..step
            }));
        }
    }
    found
}
