//! Runs that have only their sums.
//!
//! Other runs are summed again from their stacks when a binary's functions get new ids. A thinned run cannot be, so
//! its rows are carried over, and keep the names that they have.

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::facts::{self, Depth, row_id};
use super::modules;
use super::profile::event_ids;
use super::runs::{self, RunId, RunRanges};
use super::shared::names;
use super::tables::{self, Link, Stage, TABLES};
use crate::model::facts::{Function, ModuleId};
use crate::model::{Map, Metadata, interrupt};

/// The new id of a row, by its table and its old id. Any other id stays as it is.
type NewIds = Map<(&'static str, i64), i64>;

pub fn thin(connection: &Connection, run: RunId) -> Result<()> {
    interrupt::check()?;
    let ranges = runs::ranges(connection, run)?;
    runs::leave_shared_chains(connection, run)?;
    tables::delete_of_run(connection, run.0, &["_sample_batches", "_stacks", "_links"])?;
    runs::set_ranges(connection, run, &RunRanges { sample_batches: 1..1, stacks: 1..1, chains: 1..1, ..ranges })?;
    runs::set_metadata(connection, run, &Metadata { is_thinned: true, ..runs::metadata(connection, run)? })
}

/// The thinned runs of a binary whose functions are about to be written anew.
pub struct ThinnedRuns {
    module: ModuleId,
    runs: Vec<RunId>,
    functions: Vec<Function>,
}

impl ThinnedRuns {
    pub fn find(connection: &Connection, module: ModuleId) -> Result<Self> {
        let sql =
            "SELECT DISTINCT run_id FROM _run_modules JOIN _run_facts USING (run_id) WHERE module_id = ? AND thinned";
        let runs: Vec<_> =
            connection.prepare_cached(sql)?.query_map([module.0], |row| row.get(0).map(RunId))?.try_collect()?;
        let functions = if runs.is_empty() { Vec::new() } else { facts::functions(connection, module)? };
        Ok(Self { module, runs, functions })
    }

    /// Call it once the new functions are stored.
    pub fn remap_function_ids(self, connection: &Connection) -> Result<()> {
        if self.runs.is_empty() {
            return Ok(());
        }
        let mut ids = NewIds::default();
        match_functions(connection, [self.module; 2], &self.functions, &mut ids)?;
        self.runs.into_iter().try_for_each(|run| copy_sums([connection; 2], [run; 2], &ids))
    }
}

/// Copies the sums of another database's run, once its events and tasks are stored. `binaries` are the ids there and here.
pub fn copy(source: &Connection, target: &Connection, runs: [RunId; 2], binaries: &[[ModuleId; 2]]) -> Result<()> {
    let mut ids = NewIds::default();
    let tasks = runs::ranges(source, runs[0])?.tasks.zip(runs::ranges(target, runs[1])?.tasks);
    ids.extend(tasks.map(|(old, new)| (("_tasks", old), new)));
    for &[old, new] in binaries {
        let load = |connection, id| facts::load(connection, modules::by_id(connection, id)?, Depth::Places);
        let (theirs, ours) = (load(source, old)?, load(target, new)?);
        match_functions(target, [old, new], &theirs.functions, &mut ids)?;
        let files = [&theirs, &ours].map(|facts| facts.files.iter().map(|file| &file.path).collect_vec());
        let places = [&theirs, &ours].map(|facts| facts.places.iter().map(|place| &place.position).collect_vec());
        let pairs =
            same_items(files).map(|pair| ("_files", pair)).chain(same_items(places).map(|pair| ("_locations", pair)));
        ids.extend(pairs.map(|(table, [from, to])| ((table, row_id(old, from)), row_id(new, to))));
    }
    for (old, new) in event_ids(source, runs[0])?.into_iter().zip(event_ids(target, runs[1])?) {
        let (samples, weight): (i64, i64) =
            source.query_row("SELECT samples, weight FROM _events WHERE id = ?", [old], |row| row.try_into())?;
        target.execute("UPDATE _events SET samples = ?, weight = ? WHERE id = ?", [samples, weight, new])?;
    }
    copy_sums([source, target], runs, &ids)
}

/// The two positions of each item that both lists have.
fn same_items<T: Eq + std::hash::Hash>([old, new]: [Vec<T>; 2]) -> impl Iterator<Item = [u32; 2]> {
    let new: Map<T, u32> = new.into_iter().zip(0..).collect();
    old.into_iter().zip(0..).filter_map(move |(item, from)| Some([from, *new.get(&item)?]))
}

/// Finds each of the `old` functions by its label, and adds those that the binary no longer has.
fn match_functions(
    connection: &Connection,
    [from, to]: [ModuleId; 2],
    old: &[Function],
    ids: &mut NewIds,
) -> Result<()> {
    let stored = facts::functions(connection, to)?;
    let mut by_label: Map<&str, usize> = stored.iter().map(|function| function.label.as_str()).zip(0..).collect();
    let mut added = Vec::new();
    for (function, index) in old.iter().zip(0..) {
        let new = by_label.remove(function.label.as_str()).unwrap_or_else(|| {
            added.push(function);
            stored.len() + added.len() - 1
        });
        ids.insert(("_functions", row_id(from, index)), row_id(to, new as u32));
    }
    names::save_functions(connection, to, (stored.len()..).zip(added))
}

/// Writes the sums of the first run in the place of the second's, with new ids.
fn copy_sums([source, target]: [&Connection; 2], runs: [RunId; 2], ids: &NewIds) -> Result<()> {
    let events = event_ids(source, runs[0])?.into_iter().zip(event_ids(target, runs[1])?).collect_vec();
    let of_events = TABLES.iter().filter(|table| table.stage == Stage::Costs && matches!(table.owner, Link::Id(..)));
    for (table, &(old_event, new_event)) in of_events.cartesian_product(&events) {
        let mut select = source.prepare_cached(&format!("SELECT * FROM {} WHERE event_id = ?", table.name))?;
        let count = select.column_count();
        let references: Vec<_> = table
            .references
            .iter()
            .map(|&(column, to)| select.column_index(column).map(|at| (at, to)))
            .try_collect()?;
        let rows: Vec<Vec<Value>> =
            select.query_map([old_event], |row| (0..count).map(|at| row.get(at)).collect())?.try_collect()?;
        target.execute(&format!("DELETE FROM {} WHERE event_id = ?", table.name), [new_event])?;
        let mut insert =
            target.prepare_cached(&format!("INSERT INTO {} VALUES ({})", table.name, vec!["?"; count].join(",")))?;
        for mut row in rows {
            row[0] = new_event.into();
            for &(at, to) in &references {
                if let Value::Integer(id) = &mut row[at] {
                    *id = ids.get(&(to, *id)).copied().unwrap_or(*id);
                }
            }
            insert.execute(params_from_iter(row)).context("cannot carry over the sums of a thinned run")?;
        }
    }
    Ok(())
}
