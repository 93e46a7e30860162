//! The tables of gcov runs.

pub mod read;
pub mod write;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension};

use super::runs::RunId;
use super::texts;

/// Continues a SELECT of the ids in `_texts` that are in use, as ` UNION SELECT ...`.
pub const TEXTS_IN_USE: &str = " UNION SELECT text_id FROM _coverage_files WHERE text_id IS NOT NULL";
/// Tables whose keys are within a row of another, with that other.
const NESTED: [(&str, &str); 4] = [
    ("_coverage_lines", "_coverage_files"),
    ("_coverage_functions", "_coverage_files"),
    ("_coverage_arc_counts", "_coverage_objects"),
    ("_coverage_values", "_coverage_objects"),
];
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

/// Deletes a run's rows, and the graphs and source lines that only it used.
pub fn remove(connection: &Connection, run: RunId) -> Result<()> {
    for (table, owners) in NESTED {
        delete_within(connection, table, &format!("SELECT id FROM {owners} WHERE run_id = {}", run.0))?;
    }
    let unshared = |column: &str, table: &str| {
        let used = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND run_id");
        format!("{used} = {0} EXCEPT {used} <> {0}", run.0)
    };
    delete_within(connection, "_coverage_sources", &unshared("text_id", "_coverage_files"))?;
    let graphs = unshared("graph_id", "_coverage_objects");
    delete_within(connection, "_coverage_arcs", &graphs)?;
    connection.execute(&format!("DELETE FROM _coverage_graphs WHERE id IN ({graphs})"), [])?;
    for table in ["_coverage_files", "_coverage_objects"] {
        connection.execute(&format!("DELETE FROM {table} WHERE run_id = ?"), [run.0])?;
    }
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

/// The id in `_texts` of a source file of a gcov run. Two runs' files are equal if their ids are.
pub fn text_id(connection: &Connection, run: &str, file: &str) -> Result<Option<i64>> {
    let mut select = connection.prepare_cached(
        "SELECT p.text_id FROM _runs r JOIN _coverage_files p ON p.run_id = r.id WHERE r.name = ? AND p.path = ?",
    )?;
    Ok(select.query_row([run, file], |row| row.get(0)).optional()?.flatten())
}
