//! The history of whole benchmarks.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::view::LONGEST_SPARKLINE;
use super::{Request, Section};
use crate::compare::Verdict;
use crate::compare::history::benchmarks::{self, MetricPoint, MetricTrend};
use crate::compare::history::{self, LogChange, commits, short_commit};
use crate::model::{Metric, Set, Table, Value, suggestion};
use crate::report::text::readable::Readable;
use crate::report::text::units::sparkline;
use crate::snapshot::Snapshot;

const USUAL_ROWS: usize = 20;

/// With `--runs`, only the benchmarks of those runs, as far as the last of their commits.
pub fn trends(snapshot: &Snapshot<'_>, request: &Request) -> Result<Vec<MetricTrend>> {
    let mut trends = benchmarks::trends(snapshot, &commits::arranged(snapshot, false)?)?;
    if let Some(selector) = &request.runs {
        let names = Set::from_iter(snapshot.runs(Some(selector))?);
        let runs = history::all_runs(snapshot)?.into_iter().filter(|run| names.contains(&run.name));
        let chosen: Set<_> = runs.map(|run| (run.benchmark, run.testbed, run.commit)).collect();
        for MetricTrend { name, points, .. } in &mut trends {
            let is_chosen = |point: &MetricPoint| {
                chosen.contains(&(name.benchmark.clone(), name.testbed.clone(), Some(point.commit.clone())))
            };
            points.truncate(points.iter().rposition(is_chosen).map_or(0, |last| last + 1));
        }
        trends.retain(|trend| !trend.points.is_empty());
    }
    Ok(trends)
}

/// The named benchmark or metric at each commit, or else a row for each of them.
pub fn sections(snapshot: &Snapshot<'_>, request: &Request) -> Result<Vec<Section>> {
    let trends = trends(snapshot, request)?;
    ensure!(!trends.is_empty(), "no benchmark was measured at a known commit; `ingest --commit` and `ab` store that");
    let Some(word) = &request.name else { return Ok(vec![overview(&trends.iter().collect_vec(), request)]) };
    let is_named = |trend: &&MetricTrend| {
        trend.name.benchmark.as_ref() == Some(word) || Metric::new(trend.name.metric.clone(), "").is_called(word)
    };
    let sections = trends.iter().filter(is_named).map(|trend| by_commit(trend, request)).collect_vec();
    if sections.is_empty() {
        let names = trends.iter().flat_map(|trend| trend.name.benchmark.iter().chain([&trend.name.metric]));
        bail!("no benchmark or metric is named {word}; {}", suggestion(word, "names", &names.unique().collect_vec()));
    }
    Ok(sections)
}

fn verdict(trend: &MetricTrend, change: Option<LogChange>) -> Verdict {
    match change.filter(|change| change.margin.is_some()) {
        None => Verdict::Inconclusive,
        Some(change) if !change.is_significant() => Verdict::Noise,
        Some(change) if (change.value > 0.0) == trend.is_higher_better() => Verdict::Faster,
        Some(_) => Verdict::Slower,
    }
}

fn commit(sha: &str, request: &Request) -> Value {
    if request.is_for_people { short_commit(sha).into() } else { sha.into() }
}

fn levels(line: &[&MetricPoint]) -> String {
    sparkline(&line.iter().filter_map(|point| Some(point.chained?.value.exp())).collect_vec(), LONGEST_SPARKLINE)
}

/// What each metric has come to on its main line. Significant changes come first, and the largest of them first.
pub fn overview(trends: &[&MetricTrend], request: &Request) -> Section {
    let row = |trend: &&MetricTrend| {
        let line = trend.main_line();
        let chained = line.last().and_then(|point| point.chained);
        let total = chained.filter(|change| change.is_significant()).map(|change| change.value);
        // A change is a drift unless one commit clearly accounts for half of it.
        let share = |point: &MetricPoint| {
            point.delta.filter(|it| it.is_significant()).zip(total).map_or(0.0, |(it, total)| it.value / total)
        };
        let step = line.iter().filter(|point| share(point) >= 0.5).max_by(|a, b| share(a).total_cmp(&share(b)));
        let mut row = vec![trend.name.benchmark.clone().into(), trend.name.metric.as_str().into()];
        row.extend(LogChange::cells(chained));
        row.extend([
            verdict(trend, chained).name().into(),
            total.map(|_| if step.is_some() { "step" } else { "drift" }).into(),
            step.map_or(Value::Null, |point| commit(&point.commit, request)),
            (line.len() as i64).into(),
            (line.iter().filter(|point| point.is_paired).count() as i64).into(),
            trend.name.testbed.clone().into(),
            levels(&line).into(),
        ]);
        (total.map_or(0.0, f64::abs), row)
    };
    let limit = request.limit.or(request.is_for_people.then_some(USUAL_ROWS)).filter(|limit| *limit > 0);
    let rows = trends.iter().map(row).sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, row)| row);
    let columns = [
        "benchmark",
        "metric",
        "chained_pct",
        "chained_low_pct",
        "chained_high_pct",
        "verdict",
        "kind",
        "commit_sha",
        "commits",
        "paired",
        "testbed",
        "sparkline",
    ];
    let table = Table { rows: rows.take(limit.unwrap_or(usize::MAX)).collect(), ..Table::new(&columns) };
    let shown = if table.rows.len() < trends.len() {
        format!(" ({} of {})", table.rows.len(), trends.len())
    } else {
        String::new()
    };
    (request.is_for_people.then(|| format!("Each benchmark's change since its first commit{shown}")), table)
}

fn by_commit(trend: &MetricTrend, request: &Request) -> Section {
    let largest = trend.points.iter().filter_map(|point| point.value).fold(0.0, f64::max);
    let readable = request.is_for_people.then(|| Readable::new(&trend.unit, largest));
    let mut table = Table::new(&[
        "commit_sha",
        "branch",
        "chained_pct",
        "chained_low_pct",
        "chained_high_pct",
        "delta_pct",
        "low_pct",
        "high_pct",
        "paired",
        "value",
    ]);
    let skipped = request.limit.filter(|limit| *limit > 0).map_or(0, |limit| trend.points.len().saturating_sub(limit));
    for point in &trend.points[skipped..] {
        let mut row = vec![commit(&point.commit, request), point.branch.clone().into()];
        row.extend([point.chained, point.delta].into_iter().flat_map(LogChange::cells));
        let value = point.value.map(|value| readable.as_ref().map_or(value.into(), |readable| readable.cell(value)));
        row.extend([i64::from(point.is_paired).into(), value.unwrap_or(Value::Null)]);
        table.rows.push(row);
    }
    let name = &trend.name;
    let Some(readable) = readable else {
        table.columns.extend(["unit", "metric", "benchmark", "testbed"].map(str::to_owned));
        let cells: [Value; 4] = [
            trend.unit.as_str().into(),
            name.metric.as_str().into(),
            name.benchmark.clone().into(),
            name.testbed.clone().into(),
        ];
        table.rows.iter_mut().for_each(|row| row.extend(cells.clone()));
        return (None, table);
    };
    let title = history::title(&name.benchmark, name.testbed.as_ref());
    (Some(format!("{}  {title}: {}, in {}", levels(&trend.main_line()), name.metric, readable.unit)), table)
}
