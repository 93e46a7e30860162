//! Deletes runs, and what only they used.

use anyhow::Result;
use rusqlite::Connection;

use super::runs::RunId;
use super::tables::{self, Stage};
use super::{coverage, points};
use crate::model::{Set, interrupt, iso_time};

/// The names of the runs that were recorded before a moment. A run with no such date counts from its ingest.
pub fn recorded_before(connection: &Connection, moment: jiff::Timestamp) -> Result<Set<String>> {
    let mut select = connection.prepare("SELECT name FROM _runs WHERE coalesce(recorded_at, ingested_at) < ?")?;
    Ok(select.query_map([iso_time(moment)], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Deletes a run's own rows. Its binaries stay until [`unused_binaries`] is called.
pub fn run(connection: &Connection, run: RunId) -> Result<()> {
    interrupt::check()?;
    coverage::remove_unshared(connection, run)?;
    points::forget(connection, run)?;
    tables::delete(connection, "_runs", run.0)
}

/// Deletes the binaries and source texts that no run uses.
pub fn unused_binaries(connection: &Connection) -> Result<()> {
    for module in unused_modules(connection)? {
        tables::delete(connection, "_modules", module)?;
    }
    unused_texts(connection)
}

/// Deletes only the source text of those binaries. Their names stay, as their files may be gone.
pub fn unused_source(connection: &Connection) -> Result<()> {
    for module in unused_modules(connection)? {
        connection.execute("UPDATE _files SET text_id = NULL WHERE module_id = ?", [module])?;
        let sql = "UPDATE _source_lines SET source = NULL WHERE file_id IN (SELECT id FROM _files WHERE module_id = ?)";
        connection.execute(sql, [module])?;
    }
    unused_texts(connection)
}

fn unused_modules(connection: &Connection) -> Result<Vec<i64>> {
    let mut select =
        connection.prepare("SELECT id FROM _modules WHERE id NOT IN (SELECT module_id FROM _run_modules)")?;
    Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

fn unused_texts(connection: &Connection) -> Result<()> {
    let used = format!("SELECT text_id FROM _files WHERE text_id IS NOT NULL{}", coverage::TEXTS_IN_USE);
    connection.execute(&format!("DELETE FROM _texts WHERE id NOT IN ({used})"), [])?;
    Ok(())
}

/// Deletes all that is known about a module but its source files.
pub fn names_of_module(connection: &Connection, module: i64) -> Result<()> {
    tables::delete_stage(connection, "_modules", module, Stage::Names)
}
