//! The values of a harness's result file, which belong to a run and to no comparison.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::bulk::{self, row};
use super::runs::RunId;

/// The `observations` relation describes the fields.
#[derive(Clone, Debug, PartialEq)]
pub struct RunObservation {
    pub round: Option<i64>,
    pub metric: String,
    pub value: f64,
    pub unit: String,
    pub iterations: Option<i64>,
}

/// Stores all of a new run's values. Their benchmark and testbed are the run's.
pub fn save(connection: &Connection, run: RunId, observations: &[RunObservation]) -> Result<()> {
    let rows = observations.iter().enumerate().map(|(position, it)| {
        row![run.0, position, it.round, it.metric.as_str(), it.value, it.unit.as_str(), it.iterations]
    });
    bulk::insert(connection, "_run_observations", rows)
}

pub fn load(connection: &Connection, run: RunId) -> Result<Vec<RunObservation>> {
    let mut select = connection.prepare_cached(
        "SELECT round, metric, value, unit, iterations FROM _run_observations WHERE run_id = ? ORDER BY position",
    )?;
    let observation =
        |(round, metric, value, unit, iterations)| RunObservation { round, metric, value, unit, iterations };
    Ok(select.query_map([run.0], |row| row.try_into().map(observation))?.try_collect()?)
}
