//! One benchmark's rows of `function_history` in a shared store: one for each point and each function of its trend.
//!
//! It gives the rows that the view in `schema` gives for a database, but only those that a change adds or alters.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::compare::history::RunFacts;
use crate::compare::history::benchmarks::MetricTrend;
use crate::compare::history::function_points::{self, PointUpdate};
use crate::compare::history::measurements::{Measurements, metric_of_event};
use crate::engine::member::RowKeys;
use crate::model::{Map, Set, Table, Value};
use crate::snapshot::Snapshot;
use crate::store::Symbol;
use crate::store::commits::Commit;
use crate::store::points::{PointCost, PointName, StoredPoint, TrendName};

const COLUMNS: [&str; 14] = [
    "benchmark",
    "testbed",
    "event",
    "commit_sha",
    "branch",
    "position",
    "runs",
    "function_key",
    "module",
    "function",
    "self_weight",
    "self_variance",
    "total_weight",
    "chained_weight",
];
/// A basis that no costs have, so that a point's costs are read again while its renames are kept.
const NO_BASIS: &str = "none";

/// What is known of the rows that are there, without their costs.
#[derive(Default, Serialize, Deserialize)]
pub struct FunctionHistory(Vec<Trend>);

#[derive(Serialize, Deserialize)]
struct Trend {
    name: TrendName,
    /// By commit.
    points: BTreeMap<String, Point>,
    /// By the text of `function_key`.
    functions: BTreeMap<String, Function>,
}

#[derive(Serialize, Deserialize)]
struct Point {
    stored: StoredPoint,
    runs: usize,
    has_totals: bool,
    total: f64,
    place: Place,
}

/// What a point's rows take from `commits` and `benchmark_history`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Place {
    position: Option<i64>,
    chained_value: Option<f64>,
}

#[derive(Serialize, Deserialize)]
struct Function {
    first_names: Symbol,
    /// One of the commits at which it has a cost. While that one stays as it is, the function belongs in the history.
    met_at: String,
}

impl FunctionHistory {
    /// Has the points of a run worked out again, as its rows may have changed under the same name and digest.
    pub fn forget(&mut self, run: &RunFacts) {
        for trend in self.0.iter_mut().filter(|trend| trend.name.testbed == run.testbed) {
            if let Some(point) = run.commit.as_ref().and_then(|commit| trend.points.get_mut(commit)) {
                point.stored = StoredPoint::default();
            }
        }
    }

    /// Returns the rows to drop, where `None` is all, and those to add.
    pub fn update(
        &mut self,
        shared: &Snapshot<'_>,
        measurements: &Measurements,
        commits: &[Commit],
        commits_by_sha: &Map<&str, &Commit>,
        metrics: &[MetricTrend],
    ) -> Result<(Option<RowKeys>, Table)> {
        let mut chained = Map::default();
        for MetricTrend { name, points, .. } in metrics {
            chained
                .extend(points.iter().map(|it| ((&name.testbed, name.metric.as_str(), &it.commit), it.chained_value)));
        }
        let place = |PointName { trend, commit }: &PointName| Place {
            position: commits_by_sha.get(commit.as_str()).map(|commit| commit.position),
            chained_value: chained
                .get(&(&trend.testbed, metric_of_event(&trend.event).as_str(), commit))
                .copied()
                .flatten(),
        };
        let has_moved = |name: &PointName, point: &Point| point.place != place(name);
        let (mut updates, outdated) = self.updates(shared, measurements, commits, &has_moved)?;
        let keeps_points = self.points().any(|(name, _)| !outdated.contains(&name));
        let mut dropped = None;
        if keeps_points && !self.may_lose_function(&updates, &outdated) {
            let keys = dropped.insert(RowKeys::new(&["testbed", "event"]));
            for PointName { trend: name, commit } in outdated {
                self.trend(&name).points.remove(&commit);
                keys.add(vec![name.testbed, Some(name.event)], commit);
            }
        } else {
            // Only the costs of all points can tell whether a function is left at any.
            if keeps_points {
                (updates, _) = self.updates(shared, measurements, commits, &|_, _| true)?;
            }
            self.0.clear();
        }
        let mut rows = Table::new(&COLUMNS);
        for (name, updates) in &updates.into_iter().chunk_by(|update| update.name.trend.clone()) {
            self.trend(&name).apply(updates.collect(), &place, &mut rows);
        }
        self.0.retain(|trend| !trend.points.is_empty());
        Ok((dropped, rows))
    }

    fn points(&self) -> impl Iterator<Item = (PointName, &Point)> {
        self.0.iter().flat_map(|trend| {
            trend
                .points
                .iter()
                .map(|(commit, it)| (PointName { trend: trend.name.clone(), commit: commit.clone() }, it))
        })
    }

    fn trend(&mut self, name: &TrendName) -> &mut Trend {
        let at = self.0.iter().position(|trend| trend.name == *name).unwrap_or_else(|| {
            self.0.push(Trend { name: name.clone(), points: BTreeMap::new(), functions: BTreeMap::new() });
            self.0.len() - 1
        });
        &mut self.0[at]
    }

    /// Works out the points that are new, have changed or are `is_due`. Also returns the names of all whose rows must go.
    fn updates(
        &self,
        shared: &Snapshot<'_>,
        measurements: &Measurements,
        commits: &[Commit],
        is_due: &dyn Fn(&PointName, &Point) -> bool,
    ) -> Result<(Vec<PointUpdate>, Set<PointName>)> {
        let (mut stored, mut due_commits) = (Map::default(), Set::default());
        for (name, point) in self.points() {
            let mut basis = point.stored.clone();
            if !basis.costs_basis.is_empty() && is_due(&name, point) {
                NO_BASIS.clone_into(&mut basis.costs_basis);
                due_commits.insert(name.commit.clone());
            }
            stored.insert(name, basis);
        }
        // Chosen together, their rows are fetched together.
        let runs = measurements.runs.iter().map(|run| &run.facts);
        let due_runs = runs.filter(|run| run.commit.as_ref().is_some_and(|commit| due_commits.contains(commit)));
        shared.choose(&due_runs.map(|run| run.name.clone()).collect_vec());

        let (mut updates, mut outdated) = (Vec::new(), Set::from_iter(stored.keys().cloned()));
        function_points::update(shared, measurements, commits, &mut stored, &mut |update| {
            updates.push(update);
            Ok(())
        })?;
        let updated: Set<&PointName> = updates.iter().map(|update| &update.name).collect();
        outdated.retain(|name| updated.contains(name) || stored.contains_key(name));
        Ok((updates, outdated))
    }

    fn may_lose_function(&self, updates: &[PointUpdate], outdated: &Set<PointName>) -> bool {
        let outdated: Set<_> = outdated.iter().map(|name| (&name.trend, &name.commit)).collect();
        let costs = updates.iter().flat_map(|it| it.costs.iter().flatten().map(|cost| (&it.name.trend, &cost.key)));
        let met: Set<_> = costs.collect();
        self.0.iter().any(|Trend { name, functions, .. }| {
            functions.iter().any(|(key, it)| outdated.contains(&(name, &it.met_at)) && !met.contains(&(name, key)))
        })
    }
}

impl Trend {
    /// Adds points, whose earlier versions are gone, and the rows that they bring.
    fn apply(&mut self, updates: Vec<PointUpdate>, place: &dyn Fn(&PointName) -> Place, rows: &mut Table) {
        // The earliest commit is the last to be written, as it is the least likely to change again.
        for PointUpdate { name, costs, .. } in updates.iter().rev() {
            for PointCost { key, first_names, .. } in costs.iter().flatten() {
                let function = Function { first_names: first_names.clone(), met_at: name.commit.clone() };
                match self.functions.get(key) {
                    Some(known) if self.points.contains_key(&known.met_at) => continue,
                    Some(_) => {}
                    None => rows.rows.extend(self.points.iter().map(|point| self.row(point, (key, &function), None))),
                }
                self.functions.insert(key.clone(), function);
            }
        }
        for PointUpdate { name, new: stored, runs, costs, .. } in updates {
            let Some(costs) = costs else { continue };
            let has_totals = costs.iter().any(|cost| cost.total_weight.is_some());
            let total = costs.iter().map(|cost| cost.self_weight).sum();
            let point = Point { stored, runs, has_totals, total, place: place(&name) };
            let costs: Map<&String, &PointCost> = costs.iter().map(|cost| (&cost.key, cost)).collect();
            let row = |(key, function)| self.row((&name.commit, &point), (key, function), costs.get(key).copied());
            rows.rows.extend(self.functions.iter().map(row));
            self.points.insert(name.commit, point);
        }
    }

    /// In the order of [`COLUMNS`].
    fn row(
        &self,
        (commit, point): (&String, &Point),
        (key, function): (&String, &Function),
        cost: Option<&PointCost>,
    ) -> Vec<Value> {
        let names = cost.map_or(&function.first_names, |cost| &cost.names);
        let own = cost.map_or(0.0, |cost| cost.self_weight);
        let chained = point.place.chained_value.filter(|_| point.total != 0.0).map(|value| own / point.total * value);
        vec![
            self.name.benchmark.clone().into(),
            self.name.testbed.clone().into(),
            self.name.event.as_str().into(),
            commit.as_str().into(),
            point.stored.branch.clone().into(),
            point.place.position.into(),
            (point.runs as i64).into(),
            key.as_str().into(),
            names.module.as_str().into(),
            names.function.as_str().into(),
            own.into(),
            (point.runs > 1).then(|| cost.and_then(|cost| cost.self_variance).unwrap_or(0.0)).into(),
            point.has_totals.then(|| cost.and_then(|cost| cost.total_weight).unwrap_or(0.0)).into(),
            chained.into(),
        ]
    }
}
