//! One benchmark's history as a heading and rows.

use itertools::Itertools;

use crate::compare::history::benchmarks::MetricTrend;
use crate::compare::history::{History, Point, Series, Trend};
use crate::compare::table;
use crate::model::{Map, Table, Value};
use crate::report::text::readable::Readable;
use crate::report::text::shorten::{NAME_IN_SENTENCE, shorten};
use crate::report::text::units::sparkline;

/// A longer history has several commits in a bar.
pub const LONGEST_SPARKLINE: usize = 60;

pub struct View<'a> {
    pub history: &'a History<'a>,
    /// The chains that functions' costs are put on. There are none if the costs are normalised.
    pub metrics: &'a [MetricTrend],
    /// `None` for programs, which get stored units and whole commits.
    pub readable: Option<Readable>,
}

impl View<'_> {
    pub fn heading(&self, series: Option<&Series>) -> Option<String> {
        let (unit, Trend { event, points, .. }) = (&self.readable.as_ref()?.unit, self.history.trend);
        Some(match series {
            Some(series) => {
                let name = shorten(&series.names.function, NAME_IN_SENTENCE);
                format!(
                    "{}  {name} in {}: {event}, in {unit}",
                    self.sparkline(series, points.len() - 1),
                    series.names.module
                )
            }
            None if points.len() == 1 => "Only one commit has runs, so there is nothing to compare.".to_owned(),
            None if self.history.steps_and_drifts().next().is_none() => {
                format!("No function's {event} stepped in {} commits.", points.len())
            }
            None => format!("Steps in {} commits: {event}, in {unit}", points.len()),
        })
    }

    /// Along the line of commits through a point, since a turn to another branch is no change.
    fn sparkline(&self, series: &Series, point: usize) -> String {
        let (line, chained) = (self.history.line_through(point), self.chained_costs(series));
        let costs: Option<Vec<f64>> = line.iter().map(|&at| chained[at]).collect();
        sparkline(&costs.unwrap_or_else(|| line.iter().map(|&at| series.weights[at]).collect()), LONGEST_SPARKLINE)
    }

    /// Programs get the benchmark and the testbed as last columns.
    fn finished(&self, mut table: Table) -> Table {
        if self.readable.is_none() {
            let Trend { benchmark, testbed, .. } = self.history.trend;
            table.columns.extend(["benchmark", "testbed"].map(str::to_owned));
            table.rows.iter_mut().for_each(|row| row.extend([benchmark.clone().into(), testbed.clone().into()]));
        }
        table
    }

    fn weight(&self, weight: f64) -> Value {
        self.readable.as_ref().map_or(table::weight(weight), |readable| readable.cell(weight))
    }

    fn commit(&self, point: usize) -> Value {
        let point = &self.history.trend.points[point];
        if self.readable.is_some() { point.label().into() } else { point.commit.clone().into() }
    }

    fn change(&self, before: f64, after: f64) -> [Value; 2] {
        [self.weight(after - before), (before > 0.0).then(|| 100.0 * (after - before) / before).into()]
    }

    /// At each point, the function's share of its benchmark's chained level.
    fn chained_costs(&self, series: &Series) -> Vec<Option<f64>> {
        let of_metric = self.history.trend.metric(self.metrics).into_iter().flat_map(|trend| &trend.points);
        let levels: Map<&String, f64> =
            of_metric.filter_map(|point| Some((&point.commit, point.chained?.value.exp()))).collect();
        let cost = |(at, point): (usize, &Point)| {
            let cost = series.weights[at] / self.history.totals[at] * levels.get(point.commit.as_ref()?)?;
            cost.is_finite().then_some(cost)
        };
        self.history.trend.points.iter().enumerate().map(cost).collect()
    }

    /// The change of those costs since the first of them.
    fn chained_pct(&self, series: &Series) -> Vec<Value> {
        let costs = self.chained_costs(series);
        let first = costs.iter().flatten().copied().find(|cost| *cost > 0.0);
        costs.iter().map(|cost| cost.zip(first).map(|(cost, first)| 100.0 * (cost / first - 1.0)).into()).collect()
    }

    /// People see it as the first figure, at `column`. For programs the earlier columns keep their places.
    fn add_chained_pct(&self, table: &mut Table, column: usize, cells: &[Value]) {
        if self.readable.is_none() || cells.iter().any(|cell| *cell != Value::Null) {
            let column = if self.readable.is_some() { column } else { table.columns.len() };
            table.columns.insert(column, "chained_pct".to_owned());
            table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.insert(column, cell.clone()));
        }
    }

    pub fn commits(&self, series: &Series, limit: usize) -> Table {
        let mut table = Table::new(&["commit_sha", "recorded_at", "runs", "weight", "delta", "delta_pct", "step"]);
        let points = &self.history.trend.points;
        for (at, point) in points.iter().enumerate().skip(points.len().saturating_sub(limit)) {
            let weight = series.weights[at];
            let mut row = vec![self.commit(at), point.recorded_at.clone().into(), (point.runs.len() as i64).into()];
            row.push(self.weight(weight));
            row.extend(
                point.previous.map_or([Value::Null, Value::Null], |before| self.change(series.weights[before], weight)),
            );
            row.push(series.steps.iter().find(|step| step.point == at).map(|step| step.verdict.name()).into());
            if self.readable.is_none() {
                row.extend(
                    [&series.names.module, &series.names.function, &point.runs[0]].map(|text| text.as_str().into()),
                );
            }
            table.rows.push(row);
        }
        if self.readable.is_none() {
            table.columns.extend(["module", "function", "first_run"].map(str::to_owned));
        }
        let mut table = self.finished(table);
        self.add_chained_pct(&mut table, 1, &self.chained_pct(series)[points.len().saturating_sub(limit)..]);
        table
    }

    pub fn steps(&self, limit: usize) -> Table {
        let mut table = Table::new(&[
            "module",
            "function",
            "commit_sha",
            "step",
            "before",
            "after",
            "delta",
            "delta_pct",
            "net_delta",
            "sparkline",
        ]);
        let largest = self
            .history
            .steps_and_drifts()
            .sorted_by(|a, b| b.1.delta().abs().total_cmp(&a.1.delta().abs()))
            .take(limit);
        let largest = largest.collect_vec();
        for (series, step) in &largest {
            let mut row = vec![
                series.names.module.as_str().into(),
                series.names.function.as_str().into(),
                self.commit(step.point),
            ];
            row.extend([step.verdict.name().into(), self.weight(step.before), self.weight(step.after)]);
            row.extend(self.change(step.before, step.after));
            row.extend([self.weight(step.net_delta), self.sparkline(series, step.point).into()]);
            row.extend(self.readable.is_none().then(|| self.history.trend.points[step.point].runs[0].as_str().into()));
            table.rows.push(row);
        }
        table.columns.extend(self.readable.is_none().then(|| "first_run".to_owned()));
        let mut table = self.finished(table);
        if self.readable.is_none() || largest.iter().any(|(_, step)| step.since.is_some()) {
            table.columns.extend(["kind", "since_sha"].map(str::to_owned));
            for (row, (_, step)) in table.rows.iter_mut().zip(&largest) {
                row.extend(
                    step.since.map_or(["step".into(), Value::Null], |since| ["drift".into(), self.commit(since)]),
                );
            }
        }
        let chained = largest.iter().map(|(series, step)| self.chained_pct(series).swap_remove(step.point));
        self.add_chained_pct(&mut table, 4, &chained.collect_vec());
        table
    }
}
