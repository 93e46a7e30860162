//! The values of ingested result files, as the repeats of runs that were recorded apart.

use anyhow::Result;

use super::counters::{METRIC, Name};
use super::{OrderedMap, Side};
use crate::model::counters::ALL;
use crate::snapshot::Snapshot;

/// Each metric that both sides have, with the base's values and the head's. It is empty for other kinds of run.
pub fn observed(snapshot: &Snapshot<'_>, runs: [&[String]; 2]) -> Result<Vec<(Name, [Vec<f64>; 2])>> {
    let sql = "SELECT metric, unit, value FROM observations WHERE run = ? AND comparison IS NULL ORDER BY round";
    let mut metrics: OrderedMap<Name, [Vec<f64>; 2]> = OrderedMap::default();
    for side in Side::BOTH {
        for run in runs[side] {
            for (counter, unit, value) in snapshot.select(sql, [run])? {
                let name = Name { source: METRIC.to_owned(), counter, scope: ALL.to_owned(), unit };
                metrics.entry(name).or_default()[side].push(value);
            }
        }
    }
    Ok(metrics.into_iter().filter(|(_, sides)| sides.iter().all(|values| !values.is_empty())).collect())
}
