//! Keeps `commits`, `benchmark_history` and `function_history` up to date.
//!
//! Of the last, only the points whose runs or names changed are worked out again.

use anyhow::Result;
use itertools::Itertools;
use statrs::statistics::Statistics;

use super::benchmarks::{self, MetricPoint, MetricTrend};
use super::keys::{self, Keys};
use super::points::{self, Fitness, Point, RunFacts};
use super::{LogChange, commits, readings};
use crate::compare::OrderedMap;
use crate::compare::measured::{Cost, Measure, Measured, UnitsDiffer};
use crate::model::{Map, Set, Value};
use crate::snapshot::{Selection, Snapshot};
use crate::store::points::{self as store, PointCost, PointName, StoredPoint, TrendName};
use crate::store::{Symbol, benchmark_points, texts};

const RELATION: &str = "function_nodes";

/// Without `with_source`, new commits get no author or subject.
pub fn refresh(snapshot: &Snapshot<'_>, with_source: bool) -> Result<()> {
    commits::refresh(snapshot, with_source)?;
    refresh_points(snapshot, |_| true)
}

/// Works out the history that a migrated copy, or a dataset of an earlier format, does not hold.
pub fn complete(snapshot: &Snapshot<'_>) -> Result<()> {
    if snapshot.migrated_copy().is_some() {
        // Commits that are new to the copy get no author or subject that the file would not get.
        refresh(snapshot, snapshot.exists("SELECT 1 FROM _texts", [])?)?;
        // DataFusion reads the copy on connections of its own.
        snapshot.connection().execute_batch("COMMIT; BEGIN")?;
    } else if snapshot.lacks_history() && snapshot.keep_own_history()? {
        refresh(snapshot, true)?;
    }
    Ok(())
}

/// The commits must be up to date. The points of benchmarks that are not `is_wanted` are dropped.
pub fn refresh_points(snapshot: &Snapshot<'_>, is_wanted: impl Fn(&Option<String>) -> bool) -> Result<()> {
    let mut runs = points::all_runs(snapshot)?;
    points::keep_fittest(&mut runs);
    runs.retain(|run| run.commit.is_some() && run.fitness != Fitness::Unfit && is_wanted(&run.benchmark));
    let mut trends: OrderedMap<TrendName, Vec<&RunFacts>> = OrderedMap::default();
    for run in &runs {
        for event in Selection::of_run(snapshot, &run.name)?.events()?.concat() {
            trends
                .entry(TrendName { benchmark: run.benchmark.clone(), testbed: run.testbed.clone(), event })
                .or_default()
                .push(run);
        }
    }
    let digests = runs.iter().map(|run| (run.name.as_str(), run.digest.as_str())).collect();
    let mut refresher =
        Refresher { snapshot, digests, stored: store::all(snapshot.connection())?, touched_keys: Set::default() };
    let commits = snapshot.commits()?;
    let metrics = benchmarks::trends(snapshot, &commits, &is_wanted)?;
    benchmark_points::replace_all(snapshot.connection(), metrics.iter().flat_map(rows_of_metric).collect())?;
    for (trend, runs) in trends {
        refresher.trend(&trend, &points::in_order(&runs, &commits))?;
    }
    std::mem::take(&mut refresher.stored).values().try_for_each(|point| refresher.remove(point))?;
    store::remove_unused_keys(snapshot.connection(), refresher.touched_keys)
}

/// In the order of [`benchmark_points::COLUMNS`].
fn rows_of_metric(MetricTrend { name, unit, points }: &MetricTrend) -> impl Iterator<Item = Vec<Value>> {
    points.iter().map(move |point| {
        let MetricPoint { commit, branch, previous, value, is_paired, delta, chained, chained_value } = point;
        let previous = previous.map(|at| points[at].commit.as_str());
        let texts = [
            name.benchmark.as_deref(),
            name.testbed.as_deref(),
            Some(&name.metric),
            Some(commit),
            branch.as_deref(),
            previous,
        ];
        let mut row = Vec::from(texts.map(Value::from));
        row.extend([(*value).into(), unit.as_str().into(), i64::from(*is_paired).into()]);
        row.extend([*delta, *chained].into_iter().flat_map(LogChange::cells));
        row.push((*chained_value).into());
        row
    })
}

struct Refresher<'a> {
    snapshot: &'a Snapshot<'a>,
    digests: Map<&'a str, &'a str>,
    /// The points that have not been visited yet.
    stored: Map<PointName, StoredPoint>,
    /// Those that may have lost their last cost.
    touched_keys: Set<i64>,
}

/// What a point passes on to the next.
struct Passed {
    keys: Keys,
    /// A hash of all the renames that led to the keys.
    keys_basis: String,
    /// Whether its runs' names may have changed, as they do when a binary gets better debug information.
    was_forgotten: bool,
}

impl Refresher<'_> {
    fn trend(&mut self, trend: &TrendName, points: &[Point]) -> Result<()> {
        let event = trend.event.as_str();
        let mut passed: Vec<Passed> = Vec::new();
        for point in points {
            let name = PointName { trend: trend.clone(), commit: point.commit.clone().unwrap_or_default() };
            let old = self.stored.remove(&name).unwrap_or_default();
            let previous = point.previous.map(|at| (&points[at].runs[..], &passed[at]));
            let previous_runs = previous.map_or(&[][..], |(runs, _)| runs);
            let renames_basis = self.basis(previous_runs, &self.basis(&point.runs, ""));
            let renames = match previous {
                None => Vec::new(),
                Some((_, before)) if old.renames_basis == renames_basis && !before.was_forgotten => old.renames.clone(),
                Some((runs, _)) => match self.measured([runs, &point.runs].concat(), event)? {
                    Some(both) => keys::renames(&both, runs.len(), RELATION)?,
                    None => Vec::new(),
                },
            };
            let (keys, mut keys_basis) =
                previous.map(|(_, it)| (it.keys.after(&renames), it.keys_basis.clone())).unwrap_or_default();
            if !renames.is_empty() {
                keys_basis = texts::hash(&serde_json::to_vec(&(keys_basis, &renames))?);
            }
            let costs_basis = self.basis(&point.runs, &keys_basis);
            let new = StoredPoint { id: 0, branch: point.branch.clone(), renames_basis, costs_basis, renames };
            if (&old.renames_basis, &old.costs_basis, &old.branch)
                != (&new.renames_basis, &new.costs_basis, &new.branch)
            {
                self.remove(&old)?;
                if let Some(measured) = self.measured(point.runs.clone(), event)? {
                    store::insert(
                        self.snapshot.connection(),
                        &name,
                        &new,
                        point.runs.len(),
                        &readings::metric_of_event(event),
                        &costs(&measured, &keys)?,
                    )?;
                }
            }
            passed.push(Passed { keys, keys_basis, was_forgotten: old.costs_basis.is_empty() });
        }
        Ok(())
    }

    /// `None` if the runs weigh the event in different units, and so have no mean.
    fn measured(&self, runs: Vec<String>, event: &str) -> Result<Option<Measured<'_>>> {
        match Measured::new(self.snapshot, runs, &Measure::of(Some(event))) {
            Err(error) if error.is::<UnitsDiffer>() => Ok(None),
            measured => measured.map(Some),
        }
    }

    fn basis(&self, runs: &[String], more: &str) -> String {
        let described = runs.iter().map(|run| format!("{run}\n{}\n", self.digests[run.as_str()])).join("");
        texts::hash((described + more).as_bytes())
    }

    fn remove(&mut self, point: &StoredPoint) -> Result<()> {
        self.touched_keys.extend(store::key_ids(self.snapshot.connection(), point)?);
        store::remove(self.snapshot.connection(), point)
    }
}

fn costs(measured: &Measured<'_>, keys: &Keys) -> Result<Vec<PointCost>> {
    let own = keys::costs(measured, RELATION, Cost::Own)?;
    let totals = measured.has_totals.then(|| keys::costs(measured, RELATION, Cost::Total)).transpose()?;
    let nothing = vec![0.0; measured.runs.len()];
    let mean = |weights: Option<&Vec<f64>>| weights.map_or(0.0, |it| it.iter().sum::<f64>() / it.len() as f64);
    let cost = |names: &Symbol| {
        let key = keys.of(names);
        PointCost {
            key: key.to_string(),
            first_names: key.first_names,
            names: names.clone(),
            self_weight: mean(own.get(names)),
            self_variance: Some(own.get(names).unwrap_or(&nothing).variance()).filter(|it| it.is_finite()),
            total_weight: totals.as_ref().map(|totals| mean(totals.get(names))),
        }
    };
    Ok(own
        .keys()
        .chain(totals.iter().flat_map(|it| it.keys()))
        .chain(keys.renamed())
        .unique()
        .map(cost)
        .unique_by(|it| it.key.clone())
        .collect())
}
