//! The benchmarks whose history is out of date. Triggers add those whose runs or comparisons change.

use anyhow::Result;
use rusqlite::Connection;

use super::runs::RunId;

/// SQL's condition for their rows, in any table or relation that has the column `benchmark`.
pub const CONDITION: &str = "coalesce(benchmark, '') IN (SELECT name FROM _outdated_histories)";

pub fn add_that_of(connection: &Connection, run: RunId) -> Result<()> {
    let sql =
        "INSERT OR IGNORE INTO _outdated_histories SELECT coalesce(benchmark, '') FROM _run_facts WHERE run_id = ?";
    connection.execute(sql, [run.0])?;
    Ok(())
}

pub fn clear(connection: &Connection) -> Result<()> {
    // Without a condition SQLite would write the table's page even if it is empty, and so change the file.
    connection.execute("DELETE FROM _outdated_histories WHERE true", [])?;
    Ok(())
}
