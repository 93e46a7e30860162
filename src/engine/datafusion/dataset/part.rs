//! One Parquet file of a shard. Its footer says whose rows it holds, and of which revisions it has the rows.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use datafusion::parquet::arrow::arrow_writer::ArrowWriterOptions;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::metadata::{KeyValue, ParquetMetaData};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};

use super::batches;
use crate::engine::arrow::columns::BATCH_ROWS;
use crate::store::catalog::{Owner, Relation};

const NOTE_KEY: &str = "pipa-db";
/// Enough for the names of a large program, so that they stay a dictionary.
const DICTIONARY_BYTES: usize = 8 << 20;
/// A row group with this many rows is copied into a file's next version as it is, unless some of them change.
pub const SETTLED_ROWS: usize = 8192;
/// A padded file's size is a power of two between these, or a multiple of the second.
const PADDED_BYTES: [u64; 2] = [16 << 10, 512 << 10];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footer {
    /// The revision that wrote the file.
    pub written: u64,
    /// Later revisions have only added rows at the end, so a reader of any of them finds its own at the start.
    pub appended_since: u64,
    /// Each member's id and number of rows, in the rows' order. A member whose rows are not together has several entries.
    pub members: Vec<(u64, usize)>,
}

impl Footer {
    pub fn rows(&self) -> usize {
        self.members.iter().map(|(_, rows)| rows).sum()
    }

    pub fn as_note(&self) -> Result<KeyValue> {
        Ok(KeyValue::new(NOTE_KEY.to_owned(), serde_json::to_string(self)?))
    }
}

#[derive(Debug)]
pub struct Part {
    pub bytes: Bytes,
    pub footer: Footer,
    pub metadata: ArrowReaderMetadata,
}

impl Part {
    pub fn open(relation: &Relation, bytes: Bytes) -> Result<Self> {
        let options = ArrowReaderOptions::new().with_schema(batches::stored_schema(relation));
        let metadata = ArrowReaderMetadata::load(&bytes, options)?;
        let footer: Footer = serde_json::from_str(note(metadata.metadata()).context("was not written by pipa-db")?)?;
        ensure!(footer.rows() as i64 == metadata.metadata().file_metadata().num_rows(), "has rows of unknown origin");
        Ok(Self { bytes, footer, metadata })
    }

    /// Forgets the members that were appended after the first `rows` rows. Returns whether there were any.
    pub fn truncate(&mut self, rows: usize) -> bool {
        let (before, mut total) = (self.footer.members.len(), 0);
        self.footer.members.retain(|(_, own)| {
            total += own;
            total <= rows
        });
        self.footer.members.len() < before
    }

    /// The rows of the members that are wanted, as they are stored.
    pub fn batches<F: Fn(u64) -> bool>(
        &self,
        is_wanted: F,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<F>> {
        let (mut ranges, mut end) = (Vec::new(), 0);
        for &(member, rows) in &self.footer.members {
            ranges.extend(is_wanted(member).then_some(end..end + rows));
            end += rows;
        }
        let total = self.metadata.metadata().file_metadata().num_rows() as usize;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(self.bytes.clone(), self.metadata.clone())
            .with_batch_size(BATCH_ROWS);
        let reader = (!ranges.is_empty()).then(|| {
            reader.with_row_selection(RowSelection::from_consecutive_ranges(ranges.into_iter(), total)).build()
        });
        Ok(reader.transpose()?.into_iter().flatten().map(|batch| Ok(batch?)))
    }
}

/// What we wrote into a file's footer.
pub fn note(metadata: &ParquetMetaData) -> Option<&str> {
    metadata.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == NOTE_KEY)?.value.as_deref()
}

pub struct Writer<W: Write + Send>(ArrowWriter<W>);

impl<W: Write + Send> Writer<W> {
    pub fn new(relation: &Relation, out: W) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_column_dictionary_enabled("time_ns".into(), false)
            .set_column_encoding("time_ns".into(), Encoding::DELTA_BINARY_PACKED);
        // A history's last rows change often, and take their whole group with them.
        let is_history = relation.owner() == Owner::History && relation.has_column("commit_sha");
        let properties =
            if is_history { properties.set_max_row_group_row_count(Some(SETTLED_ROWS)) } else { properties };
        // Without Arrow's own schema, every reader takes text for plain strings.
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        Ok(Self(ArrowWriter::try_new_with_options(out, Arc::clone(&batches::stored_schema(relation)), options)?))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        Ok(self.0.write(batch)?)
    }

    pub fn finish(mut self, footer: &Footer) -> Result<W> {
        self.0.append_key_value_metadata(footer.as_note()?);
        Ok(self.0.into_inner()?)
    }
}

/// Rounds a finished file's size up, with unused bytes before its metadata, so that its next version is likely to have
/// the same size. Trino takes the size from the folder's listing, and fails if the file that it then opens has another.
pub fn pad(file: &File) -> Result<()> {
    // A file ends with its metadata, the metadata's length in four bytes, and `PAR1`.
    let (size, mut length) = (file.metadata()?.len(), [0; 4]);
    file.read_exact_at(&mut length, size - 8)?;
    let mut tail = vec![0; u32::from_le_bytes(length) as usize + 8];
    let start = size - tail.len() as u64;
    file.read_exact_at(&mut tail, start)?;
    let padded = size.next_multiple_of(size.next_power_of_two().clamp(PADDED_BYTES[0], PADDED_BYTES[1]));
    file.set_len(start)?;
    Ok(file.write_all_at(&tail, padded - tail.len() as u64)?)
}
