//! From SQLite's rows to Arrow's columns.

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::builder::{Float64Builder, Int64Builder, StringViewBuilder};
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use rusqlite::types::ValueRef;

use crate::store::catalog::{Column, ColumnType, Relation};

pub const BATCH_ROWS: usize = 8192;

pub fn schema(relation: &Relation, kind: impl Fn(&Column) -> ColumnType) -> SchemaRef {
    schema_of(relation.columns.iter().map(|column| (column.name, kind(column))))
}

pub fn schema_of<'a>(columns: impl IntoIterator<Item = (&'a str, ColumnType)>) -> SchemaRef {
    let field = |(name, kind)| match kind {
        ColumnType::Integer => Field::new(name, DataType::Int64, true),
        ColumnType::Real => Field::new(name, DataType::Float64, true),
        ColumnType::Text => Field::new(name, DataType::Utf8View, true),
    };
    Arc::new(Schema::new(columns.into_iter().map(field).collect::<Vec<_>>()))
}

/// The count is given, as `count(*)` asks for no column.
pub fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

enum Builder {
    Integer(Int64Builder),
    Real(Float64Builder),
    Text(StringViewBuilder),
}

/// Gathers rows into a batch.
pub struct Rows {
    schema: SchemaRef,
    builders: Vec<Builder>,
    count: usize,
}

impl Rows {
    pub fn new(schema: SchemaRef) -> Self {
        let builder = |field: &Arc<Field>| match field.data_type() {
            DataType::Int64 => Builder::Integer(Int64Builder::new()),
            DataType::Float64 => Builder::Real(Float64Builder::new()),
            _ => Builder::Text(StringViewBuilder::new().with_deduplicate_strings()),
        };
        Self { builders: schema.fields().iter().map(builder).collect(), schema, count: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// `cell` gives the row's value at each position.
    pub fn push<'a>(&mut self, cell: impl Fn(usize) -> ValueRef<'a>) -> Result<()> {
        for (index, builder) in self.builders.iter_mut().enumerate() {
            match (builder, cell(index)) {
                (Builder::Integer(column), ValueRef::Integer(number)) => column.append_value(number),
                (Builder::Real(column), ValueRef::Real(number)) => column.append_value(number),
                (Builder::Real(column), ValueRef::Integer(number)) => column.append_value(number as f64),
                (Builder::Text(column), ValueRef::Text(text)) => column.append_value(String::from_utf8_lossy(text)),
                (Builder::Integer(column), ValueRef::Null) => column.append_null(),
                (Builder::Real(column), ValueRef::Null) => column.append_null(),
                (Builder::Text(column), ValueRef::Null) => column.append_null(),
                (_, other) => {
                    bail!("column {} holds a value of type {}", self.schema.field(index).name(), other.data_type())
                }
            }
        }
        self.count += 1;
        Ok(())
    }

    /// The rows since the last call.
    pub fn take(&mut self) -> Result<RecordBatch> {
        let finish = |builder: &mut Builder| -> ArrayRef {
            match builder {
                Builder::Integer(column) => Arc::new(column.finish()),
                Builder::Real(column) => Arc::new(column.finish()),
                Builder::Text(column) => Arc::new(column.finish()),
            }
        };
        batch(&self.schema, self.builders.iter_mut().map(finish).collect(), std::mem::take(&mut self.count))
    }
}
