//! A relation's rows as a Parquet file.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewBuilder};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::metadata::KeyValue;
use datafusion::parquet::file::properties::WriterProperties;
use itertools::Itertools;
use rusqlite::Connection;

use super::layout;
use crate::engine::arrow::columns;
use crate::engine::arrow::scan::{self, Part, Reader, Scan};
use crate::engine::datafusion::values;
use crate::engine::text;
use crate::model::{RowSink, Table, Value, interrupt};
use crate::store::catalog::Relation;
use crate::store::runs;

const NOTE_KEY: &str = "pipa-db";
/// Enough for the names of a large program, so that they stay a dictionary.
const DICTIONARY_BYTES: usize = 8 << 20;

/// Writes a run's rows, and returns how many. `source`, which is SQL to follow FROM, narrows them.
pub fn write_run(
    connection: &Connection,
    relation: &'static Relation,
    run: &str,
    source: Option<&str>,
    out: impl Write + Send,
) -> Result<usize> {
    let ranges = runs::ranges(connection, runs::id(connection, run)?)?;
    let (stored, exported) = (columns::schema(relation, |it| it.kind), columns::schema(relation, layout::column_type));
    let mut writer = writer(&exported, out)?;
    let (first_stack, mut count) = (ranges.stacks.start, 0);
    let emit = &mut |batch: RecordBatch| {
        interrupt::check()?;
        count += batch.num_rows();
        let mut arrays = batch.columns().to_vec();
        if let Ok(index) = stored.index_of("stack_id") {
            arrays[index] = stack_names(&arrays[index], run, first_stack);
        }
        Ok(writer.write(&RecordBatch::try_new(Arc::clone(&exported), arrays)?)?)
    };
    match source {
        Some(source) => scan::select(connection, &stored, source, &[], emit)?,
        None => {
            let (owners, rows) = (format!("run = {}", text::quoted(run)), scan::ALL.to_owned());
            let scan = Scan { relation, schema: Arc::clone(&stored), owners, rows, limit: None };
            let part = match Reader::of(relation) {
                Reader::View => Part::Owned(run.to_owned()),
                Reader::Samples => Part::Samples(ranges),
                Reader::Frames => Part::Stacks(ranges.stacks),
            };
            scan.read(connection, &[part], emit)?;
        }
    }
    writer.close()?;
    Ok(count)
}

/// Writes the rows of a relation without stacks. `source` is SQL to follow FROM.
pub fn write_rows(connection: &Connection, relation: &Relation, source: &str, out: impl Write + Send) -> Result<usize> {
    let schema = columns::schema(relation, layout::column_type);
    let (mut writer, mut count) = (writer(&schema, out)?, 0);
    scan::select(connection, &schema, source, &[], &mut |batch| {
        count += batch.num_rows();
        Ok(writer.write(&batch)?)
    })?;
    writer.close()?;
    Ok(count)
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

/// A small file, with a note of ours in its footer.
pub fn encode(relation: &Relation, rows: &[Vec<Value>], note: Option<String>) -> Result<Vec<u8>> {
    let schema = columns::schema(relation, layout::column_type);
    let mut writer = writer(&schema, Vec::new())?;
    writer.write(&values::batch_of(schema, rows)?)?;
    if let Some(note) = note {
        writer.append_key_value_metadata(KeyValue::new(NOTE_KEY.to_owned(), note));
    }
    Ok(writer.into_inner()?)
}

/// What `encode` was given.
pub fn decode(relation: &Relation, bytes: &[u8]) -> Result<(Vec<Vec<Value>>, Option<String>)> {
    let mut table = Table::default();
    let note = read(bytes.to_vec(), &mut table)?;
    ensure!(
        table.columns.iter().eq(relation.columns.iter().map(|it| it.name)),
        "has other columns than this version writes"
    );
    Ok((table.rows, note))
}

/// Gives `sink` a file's rows, and returns our note.
pub fn read(bytes: Vec<u8>, sink: &mut dyn RowSink) -> Result<Option<String>> {
    let payload = object_store::PutPayload::from(bytes);
    let reader = ParquetRecordBatchReaderBuilder::try_new(payload.into_iter().next().unwrap_or_default())?;
    sink.columns(&reader.schema().fields().iter().map(|field| field.name().clone()).collect_vec())?;
    let mut notes = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let note = notes.find(|entry| entry.key == NOTE_KEY).and_then(|entry| entry.value.clone());
    reader.build()?.try_for_each(|batch| values::deliver(&batch?, sink))?;
    Ok(note)
}

fn writer<W: Write + Send>(schema: &SchemaRef, out: W) -> Result<ArrowWriter<W>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_column_dictionary_enabled("time_ns".into(), false)
        .set_column_encoding("time_ns".into(), Encoding::DELTA_BINARY_PACKED);
    // Without Arrow's own schema, every reader takes text for plain strings.
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(out, Arc::clone(schema), options)?)
}
