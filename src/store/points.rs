//! The tables under `function_history`. A point is the clean runs of one benchmark, testbed and event at one commit.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::Symbol;
use super::runs::RunId;
use super::{outdated_histories, tables};
use crate::model::Map;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TrendName {
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
    pub event: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PointName {
    pub trend: TrendName,
    pub commit: String,
}

/// The bases are hashes of what the point's renames and costs were worked out from.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredPoint {
    #[serde(skip)]
    pub id: i64,
    pub branch: Option<String>,
    pub renames_basis: String,
    pub costs_basis: String,
    /// Old and new names.
    pub renames: Vec<(Symbol, Symbol)>,
}

/// One function at one point.
pub struct PointCost {
    pub key: String,
    pub first_names: Symbol,
    pub names: Symbol,
    pub self_weight: f64,
    pub self_variance: Option<f64>,
    pub total_weight: Option<f64>,
}

/// The points of the benchmarks that meet SQL's condition `wanted`.
pub fn read(connection: &Connection, wanted: &str) -> Result<Map<PointName, StoredPoint>> {
    let mut select = connection.prepare("SELECT * FROM _point_renames")?;
    let rename =
        |row: &rusqlite::Row<'_>| anyhow::Ok((row.get::<_, i64>(0)?, (Symbol::read(row, 1)?, Symbol::read(row, 3)?)));
    let mut renames = select.query_and_then([], rename)?.process_results(|rows| rows.into_group_map())?;
    let mut select = connection
        .prepare(&format!("SELECT id, benchmark, testbed, event, commit_sha, branch, renames_basis, costs_basis FROM _points WHERE {wanted}"))?;
    let points = select.query_map([], |row| {
        let (id, benchmark, testbed, event, commit, branch, renames_basis, costs_basis) = row.try_into()?;
        let renames = renames.remove(&id).unwrap_or_default();
        let trend = TrendName { benchmark, testbed, event };
        Ok((PointName { trend, commit }, StoredPoint { id, branch, renames_basis, costs_basis, renames }))
    })?;
    Ok(points.try_collect()?)
}

/// Has the points of a run's commit worked out again, as the run's costs are about to change.
pub fn forget(connection: &Connection, run: RunId) -> Result<()> {
    let sql = "UPDATE _points SET renames_basis = '', costs_basis = ''
               WHERE (commit_sha, benchmark) IS (SELECT commit_sha, benchmark FROM _runs JOIN _run_facts ON run_id = id WHERE id = ?)";
    connection.execute(sql, [run.0])?;
    outdated_histories::add_that_of(connection, run)
}

pub fn remove(connection: &Connection, point: &StoredPoint) -> Result<()> {
    tables::delete(connection, "_points", point.id)
}

/// `point.id` is not used: the point gets a new one.
pub fn insert(
    connection: &Connection,
    name: &PointName,
    point: &StoredPoint,
    runs: usize,
    metric: &str,
    costs: &[PointCost],
) -> Result<()> {
    let has_totals = costs.iter().any(|cost| cost.total_weight.is_some());
    connection.execute(
        "INSERT INTO _points VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            name.trend.benchmark,
            name.trend.event,
            name.commit,
            runs as i64,
            has_totals,
            point.renames_basis,
            point.costs_basis,
            name.trend.testbed,
            point.branch,
            metric,
            costs.iter().map(|cost| cost.self_weight).sum::<f64>()
        ],
    )?;
    let id = connection.last_insert_rowid();
    let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO _point_renames VALUES (?, ?, ?, ?, ?)")?;
    for (old, new) in &point.renames {
        insert.execute((id, &old.module, &old.function, &new.module, &new.function))?;
    }
    let mut insert = connection.prepare_cached("INSERT INTO _point_costs VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    for cost in costs {
        let changed = Some(&cost.names).filter(|names| **names != cost.first_names);
        let (module, function) = changed.map(|names| (&names.module, &names.function)).unzip();
        let key = key_id(connection, &name.trend, cost)?;
        insert.execute((id, key, cost.self_weight, cost.self_variance, cost.total_weight, module, function))?;
    }
    Ok(())
}

fn key_id(connection: &Connection, trend: &TrendName, cost: &PointCost) -> Result<i64> {
    let sql = "SELECT id FROM _function_keys WHERE key = ? AND event = ? AND benchmark IS ? AND testbed IS ?";
    let found = connection
        .prepare_cached(sql)?
        .query_row((&cost.key, &trend.event, &trend.benchmark, &trend.testbed), |row| row.get(0));
    if let Some(id) = found.optional()? {
        return Ok(id);
    }
    let Symbol { module, function } = &cost.first_names;
    let mut insert = connection.prepare_cached("INSERT INTO _function_keys VALUES (NULL, ?, ?, ?, ?, ?, ?)")?;
    Ok(insert.insert((&trend.benchmark, &trend.event, &cost.key, module, function, &trend.testbed))?)
}

/// The keys that a point has cost for.
pub fn key_ids(connection: &Connection, point: &StoredPoint) -> Result<Vec<i64>> {
    let mut select = connection.prepare_cached("SELECT key_id FROM _point_costs WHERE point_id = ?")?;
    Ok(select.query_map([point.id], |row| row.get(0))?.try_collect()?)
}

/// Deletes those of these keys that no point has cost for any more.
pub fn remove_unused_keys(connection: &Connection, ids: impl IntoIterator<Item = i64>) -> Result<()> {
    let mut delete = connection.prepare_cached(
        "DELETE FROM _function_keys AS k WHERE id = ? AND NOT EXISTS (
           SELECT 1 FROM _points p CROSS JOIN _point_costs w ON w.point_id = p.id AND w.key_id = k.id
           WHERE p.benchmark IS k.benchmark AND p.event = k.event)",
    )?;
    ids.into_iter().try_for_each(|id| Ok(delete.execute([id]).map(drop)?))
}
