//! The tables of gcov runs.

pub mod places;
pub mod read;
pub mod write;

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::runs::RunId;
use super::texts;

/// Continues a SELECT of the ids in `_texts` that are in use, as ` UNION SELECT ...`.
pub const TEXTS_IN_USE: &str = " UNION SELECT text_id FROM _coverage_files WHERE text_id IS NOT NULL";
const ZSTD_LEVEL: i32 = 1;

/// The key of the row with `number` among those that belong to the row `owner`.
pub fn within(owner: i64, number: usize) -> i64 {
    (owner << 32) + number as i64
}

/// One object file's part of a run.
pub struct Object {
    pub name: String,
    pub gcda: Option<Vec<u8>>,
    pub imports: Option<String>,
    pub graph_id: Option<i64>,
    /// Where the compiler ran, for a gcno that does not say.
    pub directory: Option<String>,
}

/// A gcno as it is stored.
pub struct PackedGraph(Vec<u8>);

impl PackedGraph {
    pub fn new(gcno: &[u8]) -> Result<Self> {
        Ok(Self(zstd::bulk::compress(gcno, ZSTD_LEVEL)?))
    }

    pub fn unpack(&self) -> Result<Vec<u8>> {
        texts::unpack(&self.0).context("its stored gcno is damaged")
    }
}

/// Deletes the graphs and source lines that only this run uses.
pub fn remove_unshared(connection: &Connection, run: RunId) -> Result<()> {
    let unshared = |column: &str, table: &str| {
        let used = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND run_id");
        format!("{used} = {0} EXCEPT {used} <> {0}", run.0)
    };
    delete_within(connection, "_coverage_sources", &unshared("text_id", "_coverage_files"))?;
    let graphs = unshared("graph_id", "_coverage_objects");
    delete_within(connection, "_coverage_arcs", &graphs)?;
    connection.execute(&format!("DELETE FROM _coverage_graphs WHERE id IN ({graphs})"), [])?;
    Ok(())
}

fn delete_within(connection: &Connection, table: &str, select_owners: &str) -> Result<()> {
    let mut owners = connection.prepare(select_owners)?;
    let mut delete = connection.prepare(&format!("DELETE FROM {table} WHERE id >= ? AND id < ?"))?;
    for owner in owners.query_map([], |row| row.get(0))? {
        let owner = owner?;
        delete.execute([within(owner, 0), within(owner + 1, 0)])?;
    }
    Ok(())
}
