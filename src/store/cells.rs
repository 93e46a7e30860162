//! Between SQLite's cells and our values.

use anyhow::Result;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, Row, ToSql};

use crate::model::{RowSink, Table, Value};

/// A function by the names that hold across builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Symbol {
    pub module: String,
    pub function: String,
}

impl Symbol {
    /// Reads the module at `column` and the function after it.
    pub fn read(row: &Row<'_>, column: usize) -> Result<Self> {
        Ok(Self { module: row.get(column)?, function: row.get(column + 1)? })
    }
}

/// A [`Value`] that SQLite can take and give. The public type stays free of rusqlite's traits.
pub struct Cell<V>(pub V);

impl<'a> From<Cell<&'a Value>> for ValueRef<'a> {
    fn from(cell: Cell<&'a Value>) -> Self {
        match cell.0 {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(*number),
            Value::Real(number) => Self::Real(*number),
            Value::Text(text) => Self::Text(text.as_bytes()),
        }
    }
}

impl ToSql for Cell<&Value> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        ValueRef::from(Cell(self.0)).to_sql(parameter)
    }
}

impl FromSql for Cell<Value> {
    fn column_result(cell: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Self(match cell {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => Value::Text(hex::encode(bytes)),
        }))
    }
}

fn column_names(rows: &rusqlite::Rows<'_>) -> Vec<String> {
    rows.as_ref().into_iter().flat_map(|statement| statement.column_names()).map(str::to_owned).collect()
}

/// Gives `sink` a whole result.
pub fn deliver(mut rows: rusqlite::Rows<'_>, sink: &mut dyn RowSink) -> Result<()> {
    let columns = column_names(&rows);
    sink.columns(&columns)?;
    while let Some(row) = rows.next()? {
        sink.row((0..columns.len()).map(|index| row.get_unwrap::<_, Cell<Value>>(index).0).collect())?;
    }
    Ok(())
}

pub fn table(connection: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<Table> {
    let mut table = Table::default();
    deliver(connection.prepare(sql)?.query(parameters)?, &mut table)?;
    Ok(table)
}

/// Inserts each row that it is given into a table, under the result's column names.
pub struct Inserter<'a> {
    connection: &'a Connection,
    table: &'a str,
    sql: String,
}

impl<'a> Inserter<'a> {
    pub fn new(connection: &'a Connection, table: &'a str) -> Self {
        Self { connection, table, sql: String::new() }
    }
}

impl RowSink for Inserter<'_> {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        let quoted = names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect::<Vec<_>>();
        self.sql = format!(
            "INSERT INTO {} ({}) VALUES ({})",
            self.table,
            quoted.join(", "),
            vec!["?"; names.len()].join(", ")
        );
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        self.connection.prepare_cached(&self.sql)?.execute(rusqlite::params_from_iter(values.iter().map(Cell)))?;
        Ok(())
    }
}
