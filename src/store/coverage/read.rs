//! Reads back what a gcov run was made from.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::{Object, PackedGraph};
use crate::store::runs::{self, RunId};

/// The value of `runs.format`.
pub const FORMAT: &str = "gcov";

/// The run with this name, which must be a gcov run.
pub fn run(connection: &Connection, name: &str) -> Result<RunId> {
    let run = runs::id(connection, name)?;
    let format = runs::metadata(connection, run)?.format;
    ensure!(format == FORMAT, "{name} is a {format} run, and has no execution counts");
    Ok(run)
}

pub fn run_name(connection: &Connection, run: RunId) -> Result<String> {
    Ok(connection.query_row("SELECT name FROM _runs WHERE id = ?", [run.0], |row| row.get(0))?)
}

/// In order of name.
pub fn objects(connection: &Connection, run: RunId) -> Result<Vec<Object>> {
    let sql = "SELECT name, gcda, imports, graph_id, directory FROM _coverage_objects WHERE run_id = ? ORDER BY name";
    let mut select = connection.prepare(sql)?;
    let objects = select.query_map([run.0], |row| {
        let (name, gcda, imports, graph_id, directory) = row.try_into()?;
        Ok(Object { name, gcda, imports, graph_id, directory })
    })?;
    Ok(objects.try_collect()?)
}

pub fn graph(connection: &Connection, id: i64) -> Result<PackedGraph> {
    let mut select = connection.prepare_cached("SELECT gcno FROM _coverage_graphs WHERE id = ?")?;
    Ok(PackedGraph(select.query_row([id], |row| row.get(0))?))
}

/// The path of each source file, and the id of its text if that was found.
pub fn files(connection: &Connection, run: RunId) -> Result<Vec<(String, Option<i64>)>> {
    let mut select = connection.prepare("SELECT path, text_id FROM _coverage_files WHERE run_id = ? ORDER BY path")?;
    Ok(select.query_map([run.0], |row| row.try_into())?.try_collect()?)
}
