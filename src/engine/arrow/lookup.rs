//! The small side of a join in memory: the rows of some ids, to be repeated by position.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{Schema, SchemaRef};
use arrow_select::take::take;
use rusqlite::Connection;

use super::columns::Rows;
use super::select::select_list;

pub struct Lookup {
    rows: RecordBatch,
    /// Where the rows of each id start, and where the last end.
    starts: Vec<u32>,
}

/// The columns of `wanted` that `sql` has.
pub fn offered(connection: &Connection, sql: &str, wanted: &Schema) -> Result<SchemaRef> {
    let statement = connection.prepare_cached(sql)?;
    let fields = wanted.fields().iter().filter(|field| statement.column_index(field.name()).is_ok());
    Ok(Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>())))
}

impl Lookup {
    /// `sql` gives the rows of one id.
    pub fn load(
        connection: &Connection,
        sql: &str,
        columns: SchemaRef,
        ids: impl IntoIterator<Item = i64>,
    ) -> Result<Self> {
        let mut statement = connection.prepare_cached(&format!("SELECT {} FROM ({sql})", select_list(&columns)))?;
        let (mut rows, mut starts) = (Rows::new(columns), vec![0]);
        for id in ids {
            let mut found = statement.query([id])?;
            while let Some(row) = found.next()? {
                rows.push(|index| row.get_ref_unwrap(index))?;
            }
            starts.push(rows.count().try_into()?);
        }
        Ok(Self { rows: rows.take()?, starts })
    }

    /// The rows of the id at this position.
    pub fn rows_of(&self, position: u32) -> Range<u32> {
        self.starts[position as usize]..self.starts[position as usize + 1]
    }

    pub fn has(&self, column: &str) -> bool {
        self.rows.column_by_name(column).is_some()
    }

    pub fn pick(&self, column: &str, rows: &UInt32Array) -> Result<ArrayRef> {
        Ok(take(
            self.rows.column_by_name(column).with_context(|| format!("no reader has column {column}"))?,
            rows,
            None,
        )?)
    }
}
