//! Writes a run's chains of callers, unless an earlier run has the very same ones.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use crate::model::{LocationIndex, Map};
use crate::store::bulk::{self, row};
use crate::store::facts::split_row_id;
use crate::store::runs::{self, RunId, RunRanges};

/// The latest runs with as many chains, and with a certain binary.
const CANDIDATES: &str = "SELECT DISTINCT r.first_chain FROM _run_modules u CROSS JOIN _runs r ON r.id = u.run_id
    WHERE u.module_id = ? AND r.id <> ? AND r.last_chain - r.first_chain + 1 = ? ORDER BY u.run_id DESC LIMIT 3";

/// The depth and the location's id of each caller.
type Links = Vec<(i64, i64)>;

/// `locations` has the id and the number of frames of each location. Returns the id of each chain.
pub fn save(
    connection: &Connection,
    run: RunId,
    chains: &[Box<[LocationIndex]>],
    locations: &[(i64, i64)],
) -> Result<Vec<i64>> {
    let set_range = |first: i64| {
        let ranges = RunRanges { chains: first..first + chains.len() as i64, ..runs::ranges(connection, run)? };
        runs::set_ranges(connection, run, &ranges)
    };
    let (module, count) = (locations.first().map(|(id, _)| split_row_id(*id).0.0), chains.len() as i64);
    let mut select = connection.prepare_cached(CANDIDATES)?;
    for first in select.query_map((module, run.0, count), |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()? {
        let mut stored = load(connection, first..first + count)?;
        if let Some(ids) = chains.iter().map(|chain| stored.remove(&links(chain, locations).collect_vec())).collect() {
            return set_range(first).map(|()| ids);
        }
    }
    let first = connection.query_row("SELECT coalesce(max(chain_id), 0) + 1 FROM _links", [], |row| row.get(0))?;
    let rows = (first..).zip(chains).flat_map(|(chain, callers): (i64, _)| {
        let callers = links(callers, locations).map(move |(depth, location)| row![chain, depth, location]);
        std::iter::once(row![chain, -1, None::<i64>]).chain(callers)
    });
    bulk::insert(connection, "_links", rows)?;
    set_range(first)?;
    Ok((first..first + count).collect())
}

fn links(callers: &[LocationIndex], locations: &[(i64, i64)]) -> impl Iterator<Item = (i64, i64)> {
    callers.iter().scan(0, |depth, caller| {
        let (id, frames) = locations[caller.index()];
        Some((std::mem::replace(depth, *depth + frames), id))
    })
}

fn load(connection: &Connection, ids: Range<i64>) -> Result<Map<Links, i64>> {
    let mut select = connection.prepare_cached("SELECT * FROM _links WHERE chain_id >= ? AND chain_id < ?")?;
    let mut chains: Map<i64, Links> = Map::default();
    for row in select.query_map([ids.start, ids.end], |row| row.try_into())? {
        let (chain, depth, location): (i64, i64, Option<i64>) = row?;
        chains.entry(chain).or_default().extend(location.map(|location| (depth, location)));
    }
    Ok(chains.into_iter().map(|(id, links)| (links, id)).collect())
}
