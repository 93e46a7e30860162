//! Deletes runs, and what only they used.

use anyhow::Result;
use rusqlite::Connection;

use super::coverage;
use super::runs::RunId;
use crate::model::{Set, interrupt, iso_time};

/// Tables whose rows belong to one event.
pub const EVENT_TABLES: [&str; 7] =
    ["_function_costs", "_module_costs", "_edge_costs", "_line_costs", "_address_costs", "_task_costs", "_arcs"];

/// The names of the runs that were recorded before a moment. A run with no such date counts from its ingest.
pub fn recorded_before(connection: &Connection, moment: jiff::Timestamp) -> Result<Set<String>> {
    let mut select = connection.prepare("SELECT name FROM _runs WHERE coalesce(recorded_at, ingested_at) < ?")?;
    Ok(select.query_map([iso_time(moment)], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Deletes a run's own rows. Its binaries stay until [`unused_binaries`] is called.
pub fn run(connection: &Connection, run: RunId) -> Result<()> {
    interrupt::check()?;
    coverage::remove(connection, run)?;
    for table in EVENT_TABLES {
        let sql = format!("DELETE FROM {table} WHERE event_id IN (SELECT id FROM _events WHERE run_id = ?)");
        connection.execute(&sql, [run.0])?;
    }
    for (table, column, range) in [
        ("_samples", "id", "sample"),
        ("_stacks", "id", "stack"),
        ("_buckets", "stack_id", "stack"),
        ("_links", "chain_id", "chain"),
        ("_tasks", "id", "task"),
    ] {
        let bound = |end: &str| format!("(SELECT {end}_{range} FROM _runs WHERE id = ?1)");
        let sql = format!("DELETE FROM {table} WHERE {column} BETWEEN {} AND {}", bound("first"), bound("last"));
        connection.execute(&sql, [run.0])?;
    }
    for table in ["_events", "_labels", "_origins", "_diagnostics", "_sample_labels", "_run_modules"] {
        connection.execute(&format!("DELETE FROM {table} WHERE run_id = ?"), [run.0])?;
    }
    connection.execute("DELETE FROM _runs WHERE id = ?", [run.0])?;
    Ok(())
}

/// Deletes the binaries and source texts that no run uses.
pub fn unused_binaries(connection: &Connection) -> Result<()> {
    for module in unused_modules(connection)? {
        names_of_module(connection, module)?;
        module_range(connection, module, &[("_files", "id"), ("_source_lines", "file_id")])?;
        connection.execute("DELETE FROM _modules WHERE id = ?", [module])?;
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
    let ranged = [
        ("_symbols", "id"),
        ("_functions", "id"),
        ("_locations", "id"),
        ("_frames", "location_id"),
        ("_inline_chains", "id"),
    ];
    module_range(connection, module, &ranged)?;
    for table in ["_segments", "_aliases", "_instructions"] {
        connection.execute(&format!("DELETE FROM {table} WHERE module_id = ?"), [module])?;
    }
    Ok(())
}

fn module_range(connection: &Connection, module: i64, tables: &[(&str, &str)]) -> Result<()> {
    for (table, column) in tables {
        connection.execute(
            &format!("DELETE FROM {table} WHERE {column} >= ?1 << 32 AND {column} < (?1 + 1) << 32"),
            [module],
        )?;
    }
    Ok(())
}
