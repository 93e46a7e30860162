//! Between our rows and Arrow's columns.

use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Builder, Int64Builder, RecordBatch, RecordBatchOptions, StringViewBuilder,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, SchemaRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use rusqlite::types::ValueRef;

use crate::engine::text;
use crate::model::{RowSink, Table, Value};
use crate::store::catalog::{Column, ColumnType, Relation};
use crate::store::cells::Cell;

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

/// `rows` have the schema's columns, in its order.
pub fn batch_of(schema: SchemaRef, rows: &[Vec<Value>]) -> Result<RecordBatch> {
    let mut batch = Rows::new(schema);
    rows.iter().try_for_each(|row| batch.push(|index| Cell(&row[index]).into()))?;
    batch.take()
}

pub fn in_memory(schema: SchemaRef, table: &Table) -> Result<Arc<dyn TableProvider>> {
    let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let batch = batch_of(Arc::clone(&schema), &table.project(&names).rows)?;
    Ok(Arc::new(MemTable::try_new(Arc::clone(&schema), vec![vec![batch]])?))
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

pub fn deliver(batch: &RecordBatch, sink: &mut dyn RowSink) -> Result<()> {
    let columns = batch.columns().iter().map(|array| Ok(values(array)?.into_iter()));
    let mut columns = columns.collect::<Result<Vec<_>>>()?;
    (0..batch.num_rows()).try_for_each(|_| sink.row(columns.iter_mut().filter_map(Iterator::next).collect()))
}

/// Truth is 1 or 0, as in SQLite. Dates, lists and the like are text.
fn values(array: &ArrayRef) -> Result<Vec<Value>> {
    match array.data_type() {
        DataType::Int64 => Ok(array.as_primitive::<Int64Type>().iter().map(Value::from).collect()),
        DataType::Float64 => Ok(array.as_primitive::<Float64Type>().iter().map(Value::from).collect()),
        DataType::Utf8View => Ok(array.as_string_view().iter().map(Value::from).collect()),
        DataType::Utf8 => Ok(array.as_string::<i32>().iter().map(Value::from).collect()),
        DataType::Boolean => values(&cast(array, &DataType::Int64)?),
        DataType::Dictionary(_, inner) => values(&cast(array, inner)?),
        kind => {
            let (formatter, nulls) = (ArrayFormatter::try_new(array, &FormatOptions::new())?, array.logical_nulls());
            let value = |index| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
                    return Ok(Value::Null);
                }
                let text = formatter.value(index).try_to_string()?;
                Ok(if kind.is_numeric() { text::number(&text).unwrap_or(Value::Text(text)) } else { text.into() })
            };
            (0..array.len()).map(value).collect()
        }
    }
}
