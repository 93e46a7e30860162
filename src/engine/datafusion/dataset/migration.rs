//! Brings a dataset of format 1 or 2 to this one. Nothing else knows those formats.
//!
//! They have a file for each relation and run, binary or comparison, and times as text. A JSON file for each run and a
//! zstd file for each source text lie under `_pipa`.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use itertools::Itertools;
use serde_json::json;

use super::layout::{self, Manifest};
use super::storage::Storage;
use super::transaction::Rows;
use super::{Dataset, Transaction, part};
use crate::engine::datafusion::{block_on, values};
use crate::engine::member::Member;
use crate::model::{Map, RowSink, Set, Table, Value};
use crate::store::catalog::{self, Relation};
use crate::store::{self, cells, texts};

const CLAIMS: &str = "_pipa/runs";
const TEXTS: &str = "_pipa/texts";

/// A migrated copy in temporary files, for reading.
pub fn copy(storage: &Arc<Storage>) -> Result<Dataset> {
    let mut transaction = Transaction::on(storage, Manifest::empty(), None);
    fill(&mut transaction, storage)?;
    transaction.dataset()
}

/// Puts all that the old files hold into a transaction on an empty dataset. Returns the old files' paths.
pub fn fill(transaction: &mut Transaction, storage: &Storage) -> Result<Vec<String>> {
    let old = OldFiles::list(storage)?;
    let upgraded = store::upgrade_rows(|relation| old.table(relation))?;
    let upgraded_rows = |relation: &Relation, column: &str| -> Result<Map<String, Vec<Vec<Value>>>> {
        let table = cells::table(&upgraded, &format!("SELECT * FROM {}", relation.name), [])?;
        let owners = table.project(&[column]).rows.into_iter().map(|row| row[0].to_string());
        Ok(owners.zip(table.rows).into_group_map().into_iter().collect())
    };

    let mut worked_out = Map::default();
    for name in ["runs", "events"] {
        worked_out.insert(name, upgraded_rows(catalog::relation(name)?, "run")?);
    }
    for run in worked_out["runs"].keys().sorted() {
        let (member, mut relations) = (Member::Run(run.clone()), Vec::new());
        for relation in member.relations() {
            let rows = match worked_out.get(relation.name).and_then(|by_run| by_run.get(run)) {
                Some(rows) => Some(transaction.gather_values(&member, relation, rows)?),
                None => old.rows(transaction, &member, relation, run)?.map(|(rows, _)| rows),
            };
            relations.extend(rows.map(|rows| (relation, rows)));
        }
        if let Some(claim) = old.read(&format!("{CLAIMS}/{}.json", stem(run)))? {
            let fingerprint: serde_json::Value = serde_json::from_slice(&claim).with_context(|| run.clone())?;
            relations.push(state(transaction, &member, json!({ "fingerprint": fingerprint }).to_string())?);
        }
        transaction.write(&member, relations)?;
    }

    for key in old.table("modules")?.project(&["build_id"]).rows.concat().iter().map(Value::to_string) {
        let (member, mut relations, mut ranks) = (Member::Binary(key.clone()), Vec::new(), serde_json::Map::new());
        for relation in member.relations() {
            if let Some((rows, note)) = old.rows(transaction, &member, relation, &key)? {
                relations.push((relation, rows));
                ranks.insert(relation.name.to_owned(), serde_json::from_str(note.as_deref().unwrap_or("[]"))?);
            }
        }
        relations.push(state(transaction, &member, json!({ "ranks": ranks }).to_string())?);
        transaction.write(&member, relations)?;
    }

    for relation in catalog::owned_by(&[catalog::Owner::Comparison]) {
        for (name, rows) in upgraded_rows(relation, "comparison")? {
            let member = Member::Comparison(name);
            transaction.write(&member, vec![(relation, transaction.gather_values(&member, relation, &rows)?)])?;
        }
    }

    let commits = catalog::relation("commits")?;
    if let Some((rows, _)) = old.rows(transaction, &Member::Commits, commits, "all")? {
        transaction.write(&Member::Commits, vec![(commits, rows)])?;
    }
    // Format 1 has no history, and that of format 2 mixes testbeds.
    transaction.set_lacks_history(true);

    for path in old.paths.iter().sorted() {
        if let Some(hash) = path.strip_prefix(TEXTS).and_then(|name| name.strip_prefix('/')?.strip_suffix(".zst")) {
            let text = texts::unpack(&old.read(path)?.unwrap_or_default()).with_context(|| path.clone())?;
            transaction.write_text(&Member::Text(hash.to_owned()), &String::from_utf8(text)?)?;
        }
    }
    Ok(old.paths.into_iter().collect())
}

fn state(transaction: &Transaction, member: &Member, state: String) -> Result<(&'static Relation, Rows)> {
    Ok((&layout::STATES, transaction.gather_values(member, &layout::STATES, &[vec![state.into()]])?))
}

/// The name of an owner's files.
fn stem(owner: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let readable: String = owner.chars().take(48).map(safe).collect();
    format!("part-{readable}-{:016x}", xxhash_rust::xxh3::xxh3_64(owner.as_bytes()))
}

struct OldFiles<'a> {
    storage: &'a Storage,
    paths: Set<String>,
}

impl<'a> OldFiles<'a> {
    fn list(storage: &'a Storage) -> Result<Self> {
        let mut paths = Set::from_iter([storage.list(CLAIMS)?, storage.list(TEXTS)?].concat());
        for relation in catalog::relations() {
            let prefix = format!("{}/part-", relation.name);
            let is_rows = |path: &String| path.starts_with(&prefix) && path.ends_with(".parquet");
            paths.extend(storage.list(relation.name)?.into_iter().filter(is_rows));
        }
        Ok(Self { storage, paths })
    }

    fn read(&self, path: &str) -> Result<Option<Bytes>> {
        if self.paths.contains(path) { block_on(self.storage.read(path)) } else { Ok(None) }
    }

    /// One owner's rows, and the note in their file's footer.
    fn rows(
        &self,
        transaction: &Transaction,
        member: &Member,
        relation: &Relation,
        owner: &str,
    ) -> Result<Option<(Rows, Option<String>)>> {
        let path = format!("{}/{}.parquet", relation.name, stem(owner));
        let gather = |bytes| {
            let file = ParquetRecordBatchReaderBuilder::try_new(bytes)?;
            let note = part::note(file.metadata()).map(str::to_owned);
            let rows = transaction.gather(member, relation, |emit| file.build()?.try_for_each(|batch| emit(batch?)))?;
            anyhow::Ok((rows, note))
        };
        self.read(&path)?.map(gather).transpose().context(path)
    }

    /// All rows of a small relation, with the columns that any of its files has.
    fn table(&self, relation: &str) -> Result<Table> {
        let mut tables = Vec::new();
        for path in self.paths.iter().filter(|path| path.split('/').next() == Some(relation)).sorted() {
            let mut table = Table::default();
            let mut read = || {
                let file = ParquetRecordBatchReaderBuilder::try_new(self.read(path)?.unwrap_or_default())?;
                table.columns(&file.schema().fields().iter().map(|field| field.name().clone()).collect_vec())?;
                file.build()?.try_for_each(|batch| values::deliver(&batch?, &mut table))
            };
            read().with_context(|| path.clone())?;
            tables.push(table);
        }
        let columns = tables.iter().flat_map(|table| &table.columns).map(String::as_str).unique().collect_vec();
        Ok(Table::concat(tables.iter().map(|table| table.project(&columns))))
    }
}
