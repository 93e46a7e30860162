//! The lines that the history page draws: each benchmark's metrics over its commits, from `benchmark_history`.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::conditions::Conditions;
use super::outcome::Figure;
use crate::compare::history::{self, Trend, metric_of_event};
use crate::compare::{Measure, UnitsDiffer};
use crate::model::{Map, Metric, Set};
use crate::report::history::Request;
use crate::snapshot::Snapshot;

/// The benchmarks share this many points, and keep their latest.
const POINTS: usize = 15_000;
const FEWEST_POINTS: usize = 5;

/// One benchmark on one testbed.
pub struct Benchmark {
    pub name: Option<String>,
    pub testbed: Option<String>,
    /// Oldest first.
    pub points: Vec<Point>,
    /// CPU time first, and then wall time.
    pub metrics: Vec<Series>,
    /// Its runs that have samples, if any has.
    pub sampled: Option<Trend>,
}

pub struct Point {
    /// The commit, or else the name of the first run.
    pub id: String,
    pub branch: Option<String>,
    /// The position of the point that its change is against.
    pub previous: Option<usize>,
    pub runs: Vec<String>,
    /// Whether paired comparisons link it to that point.
    pub is_paired: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    metric: String,
    pub unit: String,
    is_higher_better: bool,
    /// If not, the readings have only a value.
    is_chained: bool,
    /// One for each point.
    pub readings: Vec<Option<Reading>>,
}

#[derive(Clone, Copy, Default)]
pub struct Reading {
    value: Figure,
    /// Since the first commit, in percent: the estimate, and its low and high bound.
    chained: [Figure; 3],
    /// The value as the first commit's runner would have measured it.
    pub chained_value: Figure,
}

impl Reading {
    fn of_value(value: Figure) -> Self {
        Self { value, chained_value: value, ..Self::default() }
    }
}

/// A list takes half the room of an object, and a page has tens of thousands.
impl Serialize for Reading {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq([self.value].iter().chain(&self.chained))
    }
}

/// A row of `benchmark_history`.
struct Row {
    metric: Metric,
    commit: String,
    branch: Option<String>,
    previous: Option<String>,
    is_paired: bool,
    reading: Reading,
}

type Name = (Option<String>, Option<String>);

/// `among` is a selector, and `event` names an event or a metric.
pub fn benchmarks(
    snapshot: &Snapshot<'_>,
    among: Option<&str>,
    event: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Benchmark>> {
    let mut rows = stored_rows(snapshot, among, event)?;
    let request = Request { runs: among.map(str::to_owned), measure: Measure::of(event), ..Request::default() };
    let trends = match crate::report::history::trends(snapshot, &request, warnings) {
        // Paired comparisons and result files make a history without any samples.
        Err(_) if !rows.is_empty() => snapshot.cancellation().check().map(|()| Vec::new())?,
        trends => trends?,
    };
    let mut trends: Map<Name, Trend> =
        trends.into_iter().map(|trend| ((trend.benchmark.clone(), trend.testbed.clone()), trend)).collect();
    let names = rows.keys().chain(trends.keys()).cloned().sorted().dedup().collect_vec();
    let kept = (POINTS / names.len()).max(FEWEST_POINTS);
    let mut runs = history::all_runs(snapshot)?;
    history::keep_fittest(&mut runs);
    let mut runs = runs.into_iter().map(|run| ((run.benchmark, run.testbed, run.commit), run.name)).into_group_map();
    let mut benchmarks = Vec::new();
    for name in names {
        let (rows, trend) = (rows.remove(&name).unwrap_or_default(), trends.remove(&name));
        let commits = rows.iter().map(|row| &row.commit).unique().count();
        let sampled = trend.as_ref().map_or(0, |trend| trend.points.len());
        warnings.extend((commits.max(sampled) > kept).then(|| format!("only the latest {kept} commits are shown")));
        let trend = trend.map(|trend| trend.latest(kept));
        let Some(trend) = trend.filter(|trend| !trend.points.is_empty()) else {
            benchmarks.push(Benchmark::of_rows(name, &rows, kept, &mut runs));
            continue;
        };
        // `benchmark_history` lacks the runs of no commit, and knows only the metrics of a paired comparison, not its events.
        if commits >= sampled.min(2) {
            let lacking = trend.points.iter().filter(|point| point.commit.is_none()).count();
            let title = history::title(&name.0, None);
            warnings.extend((lacking > 0).then(|| format!("{title}: the runs that have no commit are left out")));
            benchmarks.push(Benchmark { sampled: Some(trend), ..Benchmark::of_rows(name, &rows, kept, &mut runs) });
            continue;
        }
        match Benchmark::of_runs(snapshot, trend) {
            Err(error) if error.is::<UnitsDiffer>() => {
                warnings.push(format!("{}: {error}", history::title(&name.0, None)))
            }
            benchmark => benchmarks.push(benchmark?),
        }
    }
    Ok(benchmarks)
}

/// In the order of the commits. A selector that goes by names or labels chooses none, as a row is of all its commit's runs.
fn stored_rows(snapshot: &Snapshot<'_>, among: Option<&str>, event: Option<&str>) -> Result<BTreeMap<Name, Vec<Row>>> {
    let conditions = among.map(|text| Conditions::of(snapshot, text)).transpose()?.unwrap_or_default();
    let (mut found, wanted) = (BTreeMap::<Name, Vec<Row>>::new(), event.map(metric_of_event));
    if conditions.name.is_some() {
        return Ok(found);
    }
    history::stored::complete(snapshot)?;
    let sql = "SELECT benchmark, testbed, metric, unit, commit_sha, branch, previous_sha, paired,
                 value, chained_pct, chained_low_pct, chained_high_pct, chained_value
               FROM benchmark_history ORDER BY position, metric <> 'cpu_time', metric <> 'wall_time', metric";
    snapshot.each_row(sql, [], |row| {
        let (name, commit): (Name, String) = ((row.get(0)?, row.get(1)?), row.get(4)?);
        let metric = Metric::new(row.get::<_, String>(2)?, row.get::<_, String>(3)?);
        if conditions.admits_benchmark(&name.0, &name.1)
            && conditions.admits_commit(Some(&commit))
            && wanted.as_ref().is_none_or(|wanted| metric.is_called(wanted))
        {
            let figure = |at: usize| row.get(at).map(Figure);
            let chained = [figure(9)?, figure(10)?, figure(11)?];
            let reading = Reading { value: figure(8)?, chained, chained_value: figure(12)? };
            let (branch, previous, is_paired) = (row.get(5)?, row.get(6)?, row.get(7)?);
            found.entry(name).or_default().push(Row { metric, commit, branch, previous, is_paired, reading });
        }
        Ok(())
    })?;
    Ok(found)
}

fn id_of(point: &history::Point) -> &String {
    point.commit.as_ref().unwrap_or(&point.runs[0])
}

type RunsByCommit = std::collections::HashMap<(Option<String>, Option<String>, Option<String>), Vec<String>>;

impl Benchmark {
    fn of_rows((name, testbed): Name, rows: &[Row], kept: usize, runs: &mut RunsByCommit) -> Self {
        let leading = rows.iter().unique_by(|row| &row.commit).collect_vec();
        let leading = &leading[leading.len().saturating_sub(kept)..];
        let positions: Map<&String, usize> = leading.iter().map(|row| &row.commit).zip(0..).collect();
        let point = |row: &&Row| Point {
            id: row.commit.clone(),
            branch: row.branch.clone(),
            previous: row.previous.as_ref().and_then(|commit| positions.get(commit).copied()),
            runs: runs.remove(&(name.clone(), testbed.clone(), Some(row.commit.clone()))).unwrap_or_default(),
            is_paired: row.is_paired,
        };
        let points = leading.iter().map(point).collect_vec();
        let mut metrics: Vec<Series> = Vec::new();
        for (row, &position) in rows.iter().filter_map(|row| Some((row, positions.get(&row.commit)?))) {
            let at = metrics.iter().position(|series| series.metric == row.metric.name).unwrap_or_else(|| {
                metrics.push(Series::new(&row.metric, true, vec![None; points.len()]));
                metrics.len() - 1
            });
            metrics[at].readings[position] = Some(row.reading);
        }
        // A change from or to zero has no percentage and ends the chain, so such a metric is drawn as it was measured.
        for series in &mut metrics {
            series.is_chained = series.readings.iter().flatten().all(|reading| reading.chained[0].0.is_some());
            let unchained = series.readings.iter_mut().flatten().filter(|_| !series.is_chained);
            unchained.for_each(|reading| *reading = Reading::of_value(reading.value));
        }
        Self { name, testbed, points, metrics, sampled: None }
    }

    /// The mean of each point's runs, as it was measured.
    fn of_runs(snapshot: &Snapshot<'_>, trend: Trend) -> Result<Self> {
        let found = history::history(snapshot, &trend, false, &Measure::default())?;
        let reading = |&total: &f64| Some(Reading::of_value(Figure(Some(total))));
        let metric = Metric::new(metric_of_event(&trend.event), found.unit);
        let metrics = vec![Series::new(&metric, false, found.totals.iter().map(reading).collect())];
        let point = |point: &history::Point| Point {
            id: id_of(point).clone(),
            branch: point.branch.clone(),
            previous: point.previous,
            runs: point.runs.clone(),
            is_paired: false,
        };
        let points = trend.points.iter().map(point).collect();
        Ok(Self {
            name: trend.benchmark.clone(),
            testbed: trend.testbed.clone(),
            points,
            metrics,
            sampled: Some(trend),
        })
    }

    pub fn series_of_event(&self, event: &str) -> Option<&Series> {
        self.metrics.iter().find(|series| series.metric == metric_of_event(event))
    }

    /// The points of [`Self::sampled`] that are shown, each with its position among [`Self::points`].
    pub fn sampled_points(&self) -> impl Iterator<Item = (usize, &history::Point)> {
        let positions: Map<&String, usize> = self.points.iter().map(|point| &point.id).zip(0..).collect();
        let sampled = self.sampled.iter().flat_map(|trend| &trend.points);
        sampled.filter_map(move |point| Some((*positions.get(id_of(point))?, point)))
    }

    /// Puts the metric of the samples' event first, and gives each point the runs that have that event.
    pub fn lead_by_samples(&mut self) {
        let sampled = self.sampled_points().map(|(position, point)| (position, point.runs.clone())).collect_vec();
        for (position, runs) in sampled {
            self.points[position].runs = runs;
        }
        let leading: Set<String> = self.sampled.iter().map(|trend| metric_of_event(&trend.event)).collect();
        self.metrics.sort_by_key(|series| !leading.contains(&series.metric));
    }
}

impl Series {
    fn new(metric: &Metric, is_chained: bool, readings: Vec<Option<Reading>>) -> Self {
        let (is_higher_better, unit) = (metric.is_higher_better(), metric.unit.to_string());
        Self { metric: metric.name.to_string(), unit, is_higher_better, is_chained, readings }
    }
}
