//! Makes the next version of a shard's file. Large row groups in which nothing changes are copied without decoding them.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch, StringViewArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::parquet::file::writer::SerializedFileWriter;
use indexmap::IndexMap;
use itertools::Itertools;

use super::part::{Footer, Part, SETTLED_ROWS, Writer};
use super::transaction::Rows;
use crate::engine::arrow::columns::BATCH_ROWS;
use crate::engine::member::RowKeys;
use crate::model::Set;
use crate::store::catalog::Relation;

const COMMIT: &str = "commit_sha";

/// A change to one member's rows in one relation.
pub struct Edit {
    /// The old rows that go. `None` is all of them.
    pub dropped: Option<RowKeys>,
    pub rows: Rows,
}

/// By the member's id.
type Edits = IndexMap<u64, Edit>;
/// Members' ids, each with its number of consecutive rows.
type Owners = Vec<(u64, usize)>;

/// Writes the old rows that stay, and then the new ones. It fills in the footer's members, and returns the number of rows.
pub fn write(relation: &Relation, old: Option<&Part>, edits: &Edits, mut footer: Footer, out: &File) -> Result<usize> {
    let groups = old.map(RowGroup::all).unwrap_or_default();
    // A reader of an earlier revision finds its rows at the start, so an appended file must keep their order.
    let must_keep_order = footer.appended_since < footer.written;
    let (mut copied, mut decoded) = (Vec::new(), Vec::new());
    for group in groups {
        let may_move = decoded.is_empty() || !must_keep_order;
        if may_move && group.is_settled(edits)? { copied.push(group) } else { decoded.push(group) }
    }
    let encode = |writer: &mut dyn FnMut(&RecordBatch) -> Result<()>| {
        let mut owners = Owners::new();
        for group in &decoded {
            group.write_kept_rows(edits, writer, &mut owners)?;
        }
        for (&id, edit) in edits {
            edit.rows.batches(relation)?.try_for_each(|batch| writer(&batch?))?;
            add(&mut owners, id, edit.rows.count());
        }
        anyhow::Ok(owners)
    };
    if copied.is_empty() {
        let mut writer = Writer::new(relation, out)?;
        footer.members = encode(&mut |batch| writer.write(batch))?;
        return writer.finish(&footer).map(|_| footer.rows());
    }
    let (mut writer, mut rest) = (Writer::new(relation, Vec::new())?, Footer::default());
    rest.members = encode(&mut |batch| writer.write(batch))?;
    let rest = Part::open(relation, writer.finish(&rest)?.into())?;
    let schema = rest.metadata.parquet_schema().root_schema_ptr();
    let mut writer = SerializedFileWriter::new(out, schema, Arc::default())?;
    for group in copied.iter().chain(&RowGroup::all(&rest)) {
        group.copy(&mut writer)?;
        group.owners.iter().for_each(|&(id, rows)| add(&mut footer.members, id, rows));
    }
    writer.append_key_value_metadata(footer.as_note()?);
    writer.close()?;
    Ok(footer.rows())
}

fn add(owners: &mut Owners, id: u64, rows: usize) {
    match owners.last_mut() {
        Some((last, count)) if *last == id => *count += rows,
        _ => owners.extend((rows > 0).then_some((id, rows))),
    }
}

struct RowGroup<'a> {
    part: &'a Part,
    index: usize,
    owners: Owners,
}

impl<'a> RowGroup<'a> {
    fn all(part: &'a Part) -> Vec<Self> {
        let mut left = part.footer.members.iter().rev().copied().collect_vec();
        let group = |(index, metadata): (usize, &RowGroupMetaData)| {
            let (mut owners, mut wanted) = (Owners::new(), metadata.num_rows() as usize);
            while let Some((id, rows)) = left.pop_if(|_| wanted > 0) {
                let taken = rows.min(wanted);
                owners.push((id, taken));
                left.extend((rows > taken).then_some((id, rows - taken)));
                wanted -= taken;
            }
            Self { part, index, owners }
        };
        part.metadata.metadata().row_groups().iter().enumerate().map(group).collect()
    }

    fn metadata(&self) -> &RowGroupMetaData {
        self.part.metadata.metadata().row_group(self.index)
    }

    fn batches(&self, columns: ProjectionMask) -> Result<ParquetRecordBatchReader> {
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.part.bytes.clone(), self.part.metadata.clone());
        Ok(reader.with_row_groups(vec![self.index]).with_projection(columns).with_batch_size(BATCH_ROWS).build()?)
    }

    /// Whether it is large, and keeps all its rows.
    fn is_settled(&self, edits: &Edits) -> Result<bool> {
        let own_edits = self.owners.iter().map(|(id, _)| id).unique().filter_map(|id| edits.get(id));
        let dropped: Option<Vec<&RowKeys>> = own_edits.map(|edit| edit.dropped.as_ref()).collect();
        let Some(dropped) = dropped.filter(|_| self.metadata().num_rows() as usize >= SETTLED_ROWS) else {
            return Ok(false);
        };
        let commits: Set<&str> =
            dropped.iter().flat_map(|keys| keys.commits.values()).flatten().map(String::as_str).collect();
        if commits.is_empty() {
            return Ok(true);
        }
        for batch in self.batches(ProjectionMask::columns(self.part.metadata.parquet_schema(), [COMMIT]))? {
            if texts(&batch?, COMMIT)?.iter().flatten().dedup().any(|commit| commits.contains(commit)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn write_kept_rows(
        &self,
        edits: &Edits,
        write: &mut dyn FnMut(&RecordBatch) -> Result<()>,
        kept: &mut Owners,
    ) -> Result<()> {
        let mut left = self.owners.iter().rev().copied().collect_vec();
        for batch in self.batches(ProjectionMask::all())? {
            let (batch, mut is_kept) = (batch?, Vec::new());
            while let Some((id, rows)) = left.pop_if(|_| is_kept.len() < batch.num_rows()) {
                let (start, end) = (is_kept.len(), batch.num_rows().min(is_kept.len() + rows));
                left.extend((start + rows > end).then(|| (id, start + rows - end)));
                match edits.get(&id).map(|edit| &edit.dropped) {
                    Some(Some(keys)) if !keys.commits.is_empty() => {
                        is_kept.extend(others(&batch.slice(start, end - start), keys)?)
                    }
                    other => is_kept.resize(end, !matches!(other, Some(None))),
                }
                add(kept, id, is_kept[start..].iter().filter(|is_kept| **is_kept).count());
            }
            write(&filter_record_batch(&batch, &BooleanArray::from(is_kept))?)?;
        }
        Ok(())
    }

    fn copy(&self, writer: &mut SerializedFileWriter<&File>) -> Result<()> {
        let mut group = writer.next_row_group()?;
        for column in self.metadata().columns() {
            let chunk = ColumnCloseResult {
                bytes_written: column.compressed_size() as u64,
                rows_written: self.metadata().num_rows() as u64,
                metadata: column.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(&self.part.bytes, chunk)?;
        }
        group.close()?;
        Ok(())
    }
}

fn texts<'b>(batch: &'b RecordBatch, column: &str) -> Result<&'b StringViewArray> {
    batch
        .column_by_name(column)
        .and_then(|array| array.as_string_view_opt())
        .with_context(|| format!("no text column {column}"))
}

/// For each row, whether it has none of these keys.
fn others(batch: &RecordBatch, keys: &RowKeys) -> Result<Vec<bool>> {
    let columns: Vec<_> = keys.columns.iter().map(|column| texts(batch, column)).try_collect()?;
    let mut values = columns.iter().map(|column| column.iter()).collect_vec();
    let is_other = |commit: Option<&str>| {
        let key = values.iter_mut().map(|column| column.next().flatten().map(str::to_owned)).collect_vec();
        !keys.commits.get(&key).zip(commit).is_some_and(|(commits, commit)| commits.contains(commit))
    };
    Ok(texts(batch, COMMIT)?.iter().map(is_other).collect())
}
