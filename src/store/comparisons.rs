//! Stored comparisons.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::cells::{self, Inserter};
use super::{catalog, tables};
use crate::model::{Table, Value};

/// One benchmark's part of a comparison.
pub struct StoredComparison {
    /// Its one row of `comparisons`.
    pub summary: Table,
    /// Its rows of `comparison_rows`.
    pub rows: Table,
    /// The names of the base's runs, and those of the head's.
    pub runs: [Vec<String>; 2],
}

pub fn names(connection: &Connection) -> Result<Vec<String>> {
    let mut select = connection.prepare("SELECT comparison FROM _comparisons GROUP BY 1 ORDER BY min(id)")?;
    Ok(select.query_map([], |row| row.get(0))?.try_collect()?)
}

/// The id and the runs of each part of a comparison. None if the name is free.
pub fn parts(connection: &Connection, name: &str) -> Result<Vec<(i64, [Vec<String>; 2])>> {
    let mut select = connection.prepare_cached("SELECT id, runs FROM _comparisons WHERE comparison = ? ORDER BY id")?;
    let part = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, serde_json::from_str(row.get_ref(1)?.as_str()?)?));
    select.query_and_then([name], part)?.collect()
}

pub fn load(connection: &Connection, name: &str) -> Result<Vec<StoredComparison>> {
    let load = |(id, runs)| {
        let summary = cells::table(connection, "SELECT * FROM _comparisons WHERE id = ?", [id])?;
        let rows = cells::table(connection, "SELECT * FROM _comparison_rows WHERE comparison_id = ?", [id])?;
        Ok(StoredComparison { summary, rows, runs })
    };
    parts(connection, name)?.into_iter().map(load).collect()
}

/// A comparison of the same runs is replaced without being asked.
pub fn save(connection: &Connection, name: &str, new: &[StoredComparison], replace: bool) -> Result<()> {
    ensure!(!name.trim().is_empty(), "a comparison's name cannot be empty");
    let old = parts(connection, name)?;
    let is_repeat = old.iter().map(|(_, runs)| runs).eq(new.iter().map(|part| &part.runs));
    ensure!(
        old.is_empty() || is_repeat || replace,
        "a comparison named {name} is there already, of other runs; choose another name, or add --replace"
    );
    remove(connection, name)?;
    for StoredComparison { summary, rows, runs } in new {
        let own = [("comparison", name.into()), ("runs", serde_json::to_string(runs)?.into())];
        stored("comparisons", &["comparison"], summary, |_| own.clone())?
            .deliver(&mut Inserter::new(connection, "_comparisons"))?;
        let id = connection.last_insert_rowid();
        let own = |position: usize| [("comparison_id", id.into()), ("position", (position as i64).into())];
        stored("comparison_rows", &["comparison", "benchmark"], rows, own)?
            .deliver(&mut Inserter::new(connection, "_comparison_rows"))?;
    }
    Ok(())
}

/// Rows of a relation as its table has them: without the columns `joined`, and with those that `own` gives each row.
fn stored(
    relation: &str,
    joined: &[&str],
    rows: &Table,
    own: impl Fn(usize) -> [(&'static str, Value); 2],
) -> Result<Table> {
    let columns = catalog::relation(relation)?.columns.iter().map(|column| column.name);
    let mut table = rows.project(&columns.filter(|name| !joined.contains(name)).collect_vec());
    table.columns.extend(own(0).map(|(name, _)| name.to_owned()));
    table.rows.iter_mut().enumerate().for_each(|(position, row)| row.extend(own(position).map(|(_, value)| value)));
    Ok(table)
}

pub fn remove(connection: &Connection, name: &str) -> Result<()> {
    parts(connection, name)?.into_iter().try_for_each(|(id, _)| tables::delete(connection, "_comparisons", id))
}

pub fn remove_source(connection: &Connection, name: &str) -> Result<()> {
    connection.execute("UPDATE _comparisons SET cause_source = NULL WHERE comparison = ?", [name])?;
    let sql = "UPDATE _comparison_rows SET source = NULL, base_source = NULL
               WHERE comparison_id IN (SELECT id FROM _comparisons WHERE comparison = ?)";
    connection.execute(sql, [name])?;
    Ok(())
}
