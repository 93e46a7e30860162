//! A relation's rows as Arrow batches.
//!
//! In the files, times are timestamps, for other tools. Our own engines show them as text, as a database does.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder, TimestampMicrosecondArray, new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use itertools::Itertools;
use jiff::Timestamp;
use rusqlite::Connection;

use super::layout;
use crate::engine::arrow::columns;
use crate::engine::arrow::scan::{self, Part, Reader, Scan};
use crate::engine::text;
use crate::model::{interrupt, iso_time};
use crate::store::catalog::Relation;
use crate::store::runs;

const TIME_ZONE: &str = "UTC";

pub fn shown_schema(relation: &Relation) -> SchemaRef {
    columns::schema(relation, layout::column_type)
}

pub fn stored_schema(relation: &Relation) -> SchemaRef {
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into()));
    let shown = shown_schema(relation);
    let fields = shown.fields().iter().zip(&relation.columns).map(|(field, column)| {
        if column.is_time() { Arc::new(Field::new(column.name, time.clone(), true)) } else { Arc::clone(field) }
    });
    Arc::new(Schema::new(fields.collect_vec()))
}

/// The batch with the columns of `schema`. One that it lacks is NULL.
pub fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let column = |field: &Arc<Field>| -> Result<ArrayRef> {
        let Some(array) = batch.column_by_name(field.name()) else {
            return Ok(new_null_array(field.data_type(), batch.num_rows()));
        };
        Ok(match (array.data_type(), field.data_type()) {
            (from, to) if from == to => Arc::clone(array),
            (_, DataType::Timestamp(..)) => {
                let texts = cast(array, &DataType::Utf8View)?;
                let time = |text: &str| text.parse().map(|time: Timestamp| time.as_microsecond());
                let times: TimestampMicrosecondArray =
                    texts.as_string_view().iter().map(|text| text.map(time).transpose()).try_collect()?;
                Arc::new(times.with_timezone(TIME_ZONE))
            }
            (DataType::Timestamp(..), _) => {
                let text = |time: i64| Timestamp::from_microsecond(time).map(iso_time);
                let times = array.as_primitive::<TimestampMicrosecondType>().iter();
                let texts: StringViewArray = times.map(|time| time.map(text).transpose()).try_collect()?;
                Arc::new(texts)
            }
            (_, to) => cast(array, to)?,
        })
    };
    columns::batch(schema, schema.fields().iter().map(column).try_collect()?, batch.num_rows())
}

/// Reads a run's rows from a database. `source`, which is SQL to follow FROM, narrows them.
pub fn of_run(
    connection: &Connection,
    relation: &'static Relation,
    run: &str,
    source: Option<&str>,
    emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let ranges = runs::ranges(connection, runs::id(connection, run)?)?;
    let (in_database, shown) = (columns::schema(relation, |it| it.kind), shown_schema(relation));
    let first_stack = ranges.stacks.start;
    let emit = &mut |batch: RecordBatch| {
        interrupt::check()?;
        let mut arrays = batch.columns().to_vec();
        if let Ok(index) = in_database.index_of("stack_id") {
            arrays[index] = stack_names(&arrays[index], run, first_stack);
        }
        emit(RecordBatch::try_new(Arc::clone(&shown), arrays)?)
    };
    if let Some(source) = source {
        return scan::select(connection, &in_database, source, &[], emit);
    }
    let (owners, rows) = (format!("run = {}", text::quoted(run)), scan::ALL.to_owned());
    let scan = Scan { relation, schema: Arc::clone(&in_database), owners, rows, limit: None };
    let part = match Reader::of(relation) {
        Reader::View => Part::Owned(run.to_owned()),
        Reader::Samples => Part::Samples(ranges),
        Reader::Frames => Part::Stacks(ranges.stacks),
    };
    scan.read(connection, &[part], emit)
}

/// N counts from the run's first stack, so that it is the same from every database.
fn stack_names(ids: &ArrayRef, run: &str, first: i64) -> ArrayRef {
    let mut names = StringViewBuilder::with_capacity(ids.len());
    for (count, id) in ids.as_primitive::<Int64Type>().values().iter().dedup_with_count() {
        let name = format!("{run}:{}", id.wrapping_sub(first));
        (0..count).for_each(|_| names.append_value(&name));
    }
    Arc::new(names.finish())
}
