//! What a scan asks for, and the reading of one statement into batches.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use itertools::Itertools;
use rusqlite::{Connection, params_from_iter};

use super::columns::{BATCH_ROWS, Rows};
use crate::store::catalog::Relation;

pub type Emit<'a> = dyn FnMut(RecordBatch) -> Result<()> + 'a;

#[derive(Clone, Debug)]
pub struct Scan {
    pub relation: &'static Relation,
    /// The columns wanted.
    pub schema: SchemaRef,
    /// SQL that picks runs or binaries.
    pub owners: String,
    /// SQL that picks among their rows.
    pub rows: String,
    pub limit: Option<usize>,
}

/// Reads the columns of `schema` from `source`, which is what follows FROM.
pub fn select(
    connection: &Connection,
    schema: &SchemaRef,
    source: &str,
    values: &[&str],
    emit: &mut Emit<'_>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(&format!("SELECT {} FROM {source}", select_list(schema)))?;
    let mut found = statement.query(params_from_iter(values))?;
    let mut rows = Rows::new(Arc::clone(schema));
    while let Some(row) = found.next()? {
        rows.push(|index| row.get_ref_unwrap(index))?;
        if rows.count() == BATCH_ROWS {
            emit(rows.take()?)?;
        }
    }
    emit(rows.take()?)
}

pub fn select_list(schema: &SchemaRef) -> String {
    let list = schema.fields().iter().map(|field| format!("\"{}\"", field.name())).join(", ");
    if list.is_empty() { "NULL".to_owned() } else { list }
}

pub fn sql_limit(rows: usize) -> i64 {
    rows.try_into().unwrap_or(i64::MAX)
}
