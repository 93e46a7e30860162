//! The SQLite engine.

mod engine;
mod functions;

use anyhow::Result;
pub use engine::SqliteEngine;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::model::{RowSink, Table, Value};

/// Runs SQL of our own, and returns all its rows.
pub fn table(connection: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<Table> {
    let mut table = Table::default();
    stream(connection, sql, parameters, &mut table)?;
    Ok(table)
}

pub fn stream(
    connection: &Connection,
    sql: &str,
    parameters: impl rusqlite::Params,
    sink: &mut dyn RowSink,
) -> Result<()> {
    let mut statement = connection.prepare(sql)?;
    let columns: Vec<String> = statement.column_names().map(str::to_owned).collect();
    sink.columns(&columns)?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        sink.row((0..columns.len()).map(|index| value(row.get_ref_unwrap(index))).collect())?;
    }
    Ok(())
}

fn value(cell: ValueRef<'_>) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
        ValueRef::Blob(bytes) => Value::Text(hex::encode(bytes)),
    }
}
