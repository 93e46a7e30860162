//! One pass over a run's chains, stacks and samples, which are too many for SQL to join and group.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use rusqlite::{Connection, Row};

use crate::model::Map;
use crate::store::profile::{event_ids, samples};
use crate::store::runs::{self, RunId};

const WRONG_TYPE: &str = "hold a value of the wrong type";

/// Samples and weight, wide enough for damaged values.
type Sum = [i128; 2];

/// How many frames each location of a run's binaries has.
fn frames_by_location(connection: &Connection, run: RunId) -> Result<Map<i64, i64>> {
    let mut select = connection.prepare_cached(
        "SELECT location_id, count(*) FROM (SELECT DISTINCT module_id FROM _run_modules WHERE run_id = ?) CROSS JOIN _frames
         ON location_id BETWEEN module_id << 32 AND (module_id << 32) + 4294967295 GROUP BY location_id",
    )?;
    Ok(select.query_map([run.0], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub fn faults(connection: &Connection, run: RunId) -> Result<Vec<String>> {
    if runs::metadata(connection, run)?.is_thinned {
        return Ok(Vec::new());
    }
    let (ranges, frames) = (runs::ranges(connection, run)?, frames_by_location(connection, run)?);
    let frames_at = |location: i64| frames.get(&location);
    let mut pass = Pass { connection, counts: BTreeMap::new() };

    let (mut chains, mut expected) = (0, None);
    pass.rows("chain_id, depth, location_id", "_links", "chain_id", &ranges.chains, |row| {
        let (chain, depth, location): (i64, i64, Option<i64>) = row.try_into()?;
        let Some(location) = location else {
            (chains, expected) = (chains + 1, Some((chain, 0)));
            return Ok((depth != -1).then_some("have no location"));
        };
        let Some(&count) = frames_at(location) else { return Ok(Some("refer to missing rows of _locations")) };
        let follows = expected.replace((chain, depth.saturating_add(count))) == Some((chain, depth));
        Ok((!follows).then_some("do not follow the frame before them"))
    })?;
    pass.expect("_links", &ranges.chains, chains);

    let events = event_ids(connection, run)?;
    // Each stack's event, and the cost that its samples have yet to account for.
    let mut stacks: Vec<(i64, Sum)> = Vec::new();
    let columns = "event_id, location_id, leaf_frames, chain_id, samples, weight";
    let found = pass.rows(columns, "_stacks", "id", &ranges.stacks, |row| {
        let (event, leaf, leaf_frames, chain, samples, weight): (i64, i64, i64, i64, i64, i64) = row.try_into()?;
        stacks.push((event, [samples.into(), weight.into()]));
        let tests = [
            (events.binary_search(&event).is_ok(), "refer to missing rows of _events"),
            (frames_at(leaf).is_some(), "refer to missing rows of _locations"),
            (frames_at(leaf) == Some(&leaf_frames), "disagree with their rows of _frames"),
            (ranges.chains.contains(&chain), "refer to missing rows of _links"),
        ];
        Ok(tests.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault))
    })?;
    if !pass.expect("_stacks", &ranges.stacks, found) {
        return Ok(pass.faults());
    }

    let mut by_task: Map<(i64, i64), Sum> = Map::default();
    let mut magnitudes: Map<i64, i128> = Map::default();
    let mut charge = |(stack, task, samples, weight): (i64, i64, i64, i64)| {
        if !ranges.stacks.contains(&stack) {
            return Some("refer to missing rows of _stacks");
        }
        let (event, owed) = &mut stacks[(stack - ranges.stacks.start) as usize];
        let [samples, weight] = [samples, weight].map(i128::from);
        *owed = [owed[0] - samples, owed[1] - weight];
        let sum = by_task.entry((*event, task)).or_default();
        *sum = [sum[0] + samples, sum[1] + weight];
        *magnitudes.entry(*event).or_default() += weight.abs().max(samples.abs());
        (!ranges.tasks.contains(&task)).then_some("refer to missing rows of _tasks")
    };
    let found = pass.rows(samples::BATCH_COLUMNS, "_sample_batches", "id", &ranges.sample_batches, |row| {
        let faults = samples::unpack(row)?.map(|sample| charge((sample.stack_id, sample.task_id, 1, sample.weight)));
        Ok(faults.fold(None, Option::or))
    })?;
    pass.expect("_sample_batches", &ranges.sample_batches, found);
    let columns = "stack_id, task_id, samples, weight";
    pass.rows(columns, "_buckets", "stack_id", &ranges.stacks, |row| Ok(charge(row.try_into()?)))?;
    let unbalanced = stacks.iter().filter(|(_, owed)| *owed != [0, 0]).count();
    pass.count("_stacks", "do not have the cost of their samples", unbalanced as i128);
    ensure!(magnitudes.values().all(|&sum| sum <= i64::MAX.into()), "its weights overflow a 64-bit integer");

    for &event in &events {
        let range = event..event.saturating_add(1);
        pass.rows("task_id, samples, weight", "_task_costs", "event_id", &range, |row| {
            let (task, samples, weight): (i64, i64, i64) = row.try_into()?;
            let is_right = by_task.get(&(event, task)) == Some(&[samples.into(), weight.into()]);
            Ok((!is_right).then_some("do not have the cost of their samples"))
        })?;
    }
    Ok(pass.faults())
}

struct Pass<'a> {
    connection: &'a Connection,
    /// How many rows of each table have each fault.
    counts: BTreeMap<(&'static str, &'static str), i128>,
}

impl Pass<'_> {
    /// Has `fault` judge each row whose key is in a range. Returns how many there are.
    fn rows(
        &mut self,
        columns: &str,
        table: &'static str,
        key: &str,
        range: &Range<i64>,
        mut fault: impl FnMut(&Row<'_>) -> Result<Option<&'static str>>,
    ) -> Result<i64> {
        let sql = format!("SELECT {columns} FROM {table} WHERE {key} >= ? AND {key} < ?");
        let mut select = self.connection.prepare_cached(&sql)?;
        let (mut rows, mut found) = (select.query([range.start, range.end])?, 0);
        while let Some(row) = rows.next()? {
            found += 1;
            if let Some(fault) = fault(row).unwrap_or(Some(WRONG_TYPE)) {
                self.count(table, fault, 1);
            }
        }
        Ok(found)
    }

    /// Whether every id of a range was found.
    fn expect(&mut self, table: &'static str, range: &Range<i64>, found: i64) -> bool {
        let missing = i128::from(range.end) - i128::from(range.start) - i128::from(found);
        self.count(table, "are missing", missing.abs());
        missing == 0 && !self.counts.contains_key(&(table, WRONG_TYPE))
    }

    fn count(&mut self, table: &'static str, fault: &'static str, rows: i128) {
        if rows > 0 {
            *self.counts.entry((table, fault)).or_default() += rows;
        }
    }

    fn faults(self) -> Vec<String> {
        self.counts.into_iter().map(|((table, fault), rows)| format!("{rows} rows of {table} {fault}")).collect()
    }
}
