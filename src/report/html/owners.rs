//! Costs by the owners that CODEOWNERS names.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::number;
use super::outcome::Figure;
use super::trend::Benchmark;
use crate::report::scope::Scope;
use crate::snapshot::{Selection, Snapshot};

/// A history keeps the costliest owners of each benchmark.
const OWNERS_IN_HISTORY: usize = 12;
const COSTS: &str = "SELECT owner, owned_weight, total_weight FROM owner_costs WHERE run = ?1 AND event = ?2";

/// The sums of the self weight and of the total weight. Code without an owner is under `None`.
type Costs = BTreeMap<Option<String>, (i64, Option<i64>)>;

fn add(costs: &mut Costs, row: &rusqlite::Row<'_>) -> Result<()> {
    let (own, total) = costs.entry(row.get(0)?).or_insert((0, Some(0)));
    *own = own.saturating_add(row.get(1)?);
    *total = total.zip(row.get(2)?).map(|(sum, more)| sum.saturating_add(more));
    Ok(())
}

/// Each owner with its self cost, its total cost, and its self cost in the base. There are none without CODEOWNERS.
pub fn section(head: &Scope<'_>, base: Option<&Scope<'_>>) -> Result<Vec<Json>> {
    let read = |scope: &Scope<'_>| {
        let mut costs = Costs::default();
        scope.each_row(scope.leading_measure(), COSTS, &[], |row| add(&mut costs, row))?;
        anyhow::Ok(Some(costs).filter(|costs| costs.keys().any(Option::is_some)))
    };
    let Some(mut costs) = read(head)? else { return Ok(Vec::new()) };
    let before = base.map(read).transpose()?.flatten();
    for owner in before.iter().flat_map(Costs::keys) {
        costs.entry(owner.clone()).or_insert((0, Some(0)));
    }
    let row = |(owner, (own, total)): (Option<String>, (i64, Option<i64>))| {
        let in_base = base.zip(before.as_ref()).map(|(base, costs)| base.mean(costs.get(&owner).map_or(0, |it| it.0)));
        json!([owner, number(head.mean(own)), total.map(|total| number(head.mean(total))), in_base.map(number)])
    };
    Ok(costs.into_iter().sorted_by_key(|(_, (own, _))| std::cmp::Reverse(own.unsigned_abs())).map(row).collect())
}

/// Each owner's self and total cost at each commit that was sampled. Like `function_history.chained_weight`, it is
/// a share of the chained value, so the runner's speed does not move it.
pub fn over_commits(snapshot: &Snapshot<'_>, benchmark: &Benchmark) -> Result<Json> {
    let Some(trend) = &benchmark.sampled else { return Ok(Json::Null) };
    let Some(series) = benchmark.series_of_event(&trend.event) else { return Ok(Json::Null) };
    let (mut owners, mut points) = (BTreeMap::<Option<String>, Vec<[Option<f64>; 2]>>::default(), Vec::new());
    for (position, sampled) in benchmark.sampled_points() {
        let Some(whole) = series.readings[position].as_ref().and_then(|reading| reading.chained_value.0) else {
            continue;
        };
        let (selection, mut costs) = (Selection::new(snapshot, sampled.runs.clone())?, Costs::default());
        selection.each_row_of(&trend.event, COSTS, &[], |_, row| add(&mut costs, row))?;
        let mut total = 0.0;
        selection.each_row_of(
            &trend.event,
            "SELECT weight FROM events WHERE run = ?1 AND event = ?2",
            &[],
            |_, row| {
                total += row.get::<_, f64>(0)?;
                Ok(())
            },
        )?;
        if total == 0.0 {
            // No owner has any cost.
            costs.clear();
        } else if costs.keys().all(Option::is_none) {
            // The runs were ingested without CODEOWNERS.
            continue;
        }
        for (owner, (own, with_calls)) in costs {
            let weights = owners.entry(owner).or_default();
            weights.resize(points.len(), [Some(0.0); 2]);
            weights.push([Some(own), with_calls].map(|weight| Some(whole * weight? as f64 / total)));
        }
        points.push(position);
    }
    let largest = |weights: &[[Option<f64>; 2]]| weights.iter().flatten().flatten().copied().fold(0.0, f64::max);
    let costliest = owners.into_iter().sorted_by(|a, b| largest(&b.1).total_cmp(&largest(&a.1)));
    let row = |(owner, mut weights): (Option<String>, Vec<[Option<f64>; 2]>)| {
        weights.resize(points.len(), [Some(0.0); 2]);
        let [own, total] = [0, 1].map(|kind| weights.iter().map(|both| Figure(both[kind])).collect_vec());
        (owner, own, total)
    };
    let rows = costliest.take(OWNERS_IN_HISTORY).map(row).collect_vec();
    Ok(if rows.is_empty() { Json::Null } else { json!({"unit": series.unit, "points": points, "rows": rows}) })
}
