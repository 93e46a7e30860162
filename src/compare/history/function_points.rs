//! Works out the points of `function_history`, but only those whose runs or names have changed.

use anyhow::Result;
use itertools::Itertools;
use statrs::statistics::Statistics;

use super::keys::{self, Keys};
use super::measurements::Measurements;
use super::points::{self, Point, RunFacts};
use crate::compare::OrderedMap;
use crate::compare::measured::{Cost, Measure, Measured, UnitsDiffer};
use crate::model::Map;
use crate::snapshot::Snapshot;
use crate::store::commits::Commit;
use crate::store::points::{PointCost, PointName, StoredPoint, TrendName};
use crate::store::{Symbol, texts};

const RELATION: &str = "function_nodes";

/// A point that is new, or whose stored rows are out of date.
pub struct PointUpdate {
    pub name: PointName,
    pub old: StoredPoint,
    pub new: StoredPoint,
    pub runs: usize,
    /// `None` if the runs weigh the event in different units, and so have no mean.
    pub costs: Option<Vec<PointCost>>,
}

/// Gives `take` the updates of one benchmark. Its points that still exist are taken out of `stored`.
pub fn update(
    snapshot: &Snapshot<'_>,
    measurements: &Measurements,
    commits: &[Commit],
    stored: &mut Map<PointName, StoredPoint>,
    take: &mut dyn FnMut(PointUpdate) -> Result<()>,
) -> Result<()> {
    let mut trends: OrderedMap<_, Vec<&RunFacts>> = OrderedMap::default();
    for run in measurements.fittest_runs() {
        let RunFacts { benchmark, testbed, .. } = &run.facts;
        run.events.iter().for_each(|event| trends.entry((benchmark, testbed, event)).or_default().push(&run.facts));
    }
    let digests = measurements.runs.iter().map(|run| (run.facts.name.as_str(), run.facts.digest.as_str())).collect();
    let mut updater = Updater { snapshot, digests, stored, take };
    trends.into_iter().try_for_each(|((benchmark, testbed, event), runs)| {
        let trend = TrendName { benchmark: benchmark.clone(), testbed: testbed.clone(), event: event.clone() };
        updater.trend(&trend, &points::in_order(&runs, commits))
    })
}

struct Updater<'a> {
    snapshot: &'a Snapshot<'a>,
    digests: Map<&'a str, &'a str>,
    stored: &'a mut Map<PointName, StoredPoint>,
    take: &'a mut dyn FnMut(PointUpdate) -> Result<()>,
}

/// What a point passes on to the next.
struct Passed {
    keys: Keys,
    /// A hash of all the renames that led to the keys.
    keys_basis: String,
    /// Whether its runs' names may have changed, as they do when a binary gets better debug information.
    was_forgotten: bool,
}

impl Updater<'_> {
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
            let (costs_basis, was_forgotten) = (self.basis(&point.runs, &keys_basis), old.costs_basis.is_empty());
            let new = StoredPoint { id: old.id, branch: point.branch.clone(), renames_basis, costs_basis, renames };
            if old != new {
                let costs = self.measured(point.runs.clone(), event)?.map(|it| costs(&it, &keys)).transpose()?;
                (self.take)(PointUpdate { name, old, new, runs: point.runs.len(), costs })?;
            }
            passed.push(Passed { keys, keys_basis, was_forgotten });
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
