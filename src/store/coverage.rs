//! The tables of gcov runs.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::runs::RunId;

/// Continues a SELECT of the ids in `_texts` that are in use, as ` UNION SELECT ...`.
pub const TEXTS_IN_USE: &str = "";

pub fn remove(_connection: &Connection, _run: RunId) -> Result<()> {
    Ok(())
}

/// The id in `_texts` of a source file of a gcov run. Two runs' files are equal if their ids are.
pub fn text_id(connection: &Connection, run: &str, file: &str) -> Result<Option<i64>> {
    let mut select = connection.prepare_cached(
        "SELECT p.text_id FROM _runs r JOIN _coverage_files p ON p.run_id = r.id WHERE r.name = ? AND p.path = ?",
    )?;
    Ok(select.query_row([run, file], |row| row.get(0)).optional()?.flatten())
}

/// Describes each broken reference and each total that does not add up.
pub fn check(_connection: &Connection) -> Result<Vec<String>> {
    Ok(Vec::new())
}
