//! Deletes runs, and what only they used.

use anyhow::Result;
use rusqlite::Connection;

use super::identity::RunKey;
use super::runs::{self, RunId};
use super::tables::{self, Stage};
use super::{comparisons, coverage, points, shared};
use crate::model::interrupt;

/// Deletes a run's own rows. Its binaries stay until [`unused_binaries`] is called.
pub fn run(connection: &Connection, run: RunId) -> Result<()> {
    interrupt::check()?;
    coverage::remove_unshared(connection, run)?;
    points::forget(connection, run)?;
    runs::leave_shared_chains(connection, run)?;
    tables::delete(connection, "_runs", run.0)
}

/// Deletes a run whose name goes to another, and the comparisons that were made from it, which would otherwise seem to
/// be about the new run.
pub fn replaced_run(connection: &Connection, name: &str) -> Result<()> {
    let key = RunKey::of(connection, name)?;
    comparisons::remove_made_from(connection, name, &key.digest)?;
    run(connection, runs::id(connection, name)?)
}

/// Deletes the binaries that no run uses, and the source text that no run shows.
pub fn unused_binaries(connection: &Connection) -> Result<()> {
    let modules = unused_modules(connection)?;
    modules.iter().try_for_each(|&module| tables::delete(connection, "_modules", module))?;
    if unused_source(connection)? || modules.is_empty() { Ok(()) } else { shared::sweep(connection) }
}

/// Deletes only the source text, and returns whether there was any. Names stay, as the binaries' files may be gone.
pub fn unused_source(connection: &Connection) -> Result<bool> {
    let mut forget = connection.prepare_cached(
        "UPDATE _module_files SET text_id = NULL, doubtful = 0 WHERE text_id IS NOT NULL AND module_id NOT IN (
           SELECT module_id FROM _run_modules LEFT JOIN _run_facts USING (run_id) WHERE no_source IS NOT 1)
         RETURNING id",
    )?;
    let files = forget.query_map([], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
    for &file in &files {
        shared::lines::save(connection, file, &shared::lines::numbers(connection, file)?, None)?;
    }
    let was_any = unused_texts(connection)? || !files.is_empty();
    if was_any {
        shared::sweep(connection)?;
    }
    Ok(was_any)
}

fn unused_modules(connection: &Connection) -> Result<Vec<i64>> {
    let mut select =
        connection.prepare("SELECT id FROM _modules WHERE id NOT IN (SELECT module_id FROM _run_modules)")?;
    Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Returns whether there were any.
fn unused_texts(connection: &Connection) -> Result<bool> {
    let used = format!("SELECT text_id FROM _files WHERE text_id IS NOT NULL{}", coverage::TEXTS_IN_USE);
    let deleted = connection.execute(&format!("DELETE FROM _texts WHERE id NOT IN ({used})"), [])?;
    connection.execute("DELETE FROM _text_placements WHERE text_id NOT IN (SELECT id FROM _texts)", [])?;
    Ok(deleted > 0)
}

/// Deletes all that is known about a module but its source files.
pub fn names_of_module(connection: &Connection, module: i64) -> Result<()> {
    tables::delete_stage(connection, "_modules", module, Stage::Names)
}
