//! Between our values and DataFusion's batches.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, SchemaRef};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;

use crate::engine::arrow::columns::Rows;
use crate::engine::text;
use crate::model::{RowSink, Table, Value};
use crate::store::cells::Cell;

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
