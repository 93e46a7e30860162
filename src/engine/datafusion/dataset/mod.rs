//! A folder or S3 prefix of Parquet files, which many exporters and readers use at once.
//!
//! Writers take turns, and each commits by replacing the manifest. Readers take no lock. A reader keeps to the revision
//! that it opened: it passes over rows that were appended since, and fails with [`Changed`] if it needs some that are gone.

mod batches;
mod folder;
pub mod layout;
mod migration;
mod part;
mod rewrite;
mod s3;
mod storage;
mod table;
mod transaction;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use itertools::Itertools;
use layout::{Manifest, Shard, ShardFile};
use object_store::ObjectStoreExt;
use part::Part;
use storage::Storage;
pub use table::Table;
use tempfile::TempPath;
pub use transaction::{Transaction, change};

use super::{block_on, values};
use crate::engine::Changed;
use crate::engine::member::Member;
use crate::model::{self, Map, RowSink, Set, Value};
use crate::store::catalog::Relation;

const NOT_A_DATASET: &str = "is not a dataset; `pipa-db export --format parquet` makes one";
/// The bytes of the files that are kept for the next read. Past it, the cache starts anew.
const CACHE_BYTES: usize = 256 << 20;

/// One revision of a dataset.
#[derive(Debug)]
pub struct Dataset {
    storage: Arc<Storage>,
    manifest: Manifest,
    /// By path, the files of a revision that is not committed.
    uncommitted: Map<String, Arc<TempPath>>,
    cache: Mutex<Map<String, Arc<Part>>>,
    has_been_read: AtomicBool,
}

impl Dataset {
    /// One of an older format is read from a migrated copy.
    pub fn open(location: &str) -> Result<Self> {
        Storage::connect(location, false).and_then(|it| Self::latest(it.into())).with_context(|| location.to_owned())
    }

    /// The URI of a dataset whose files another engine is to read.
    pub fn uri_for_other_engines(location: &str) -> Result<String> {
        let uri = || {
            let storage = Storage::connect(location, false)?;
            if block_on(storage.manifest())?.context(NOT_A_DATASET)?.0.is_older() {
                bail!("is of an older format; any export to it brings it up to date");
            }
            Ok(storage.uri())
        };
        uri().with_context(|| location.to_owned())
    }

    fn latest(storage: Arc<Storage>) -> Result<Self> {
        let manifest = || anyhow::Ok(block_on(storage.manifest())?.context(NOT_A_DATASET)?.0);
        let found = manifest()?;
        if !found.is_older() {
            return Ok(Self::of(storage, found));
        }
        let copy = migration::copy(&storage);
        // A writer that has migrated it meanwhile has taken the old files away.
        if manifest()?.is_older() { copy } else { Self::latest(storage) }
    }

    fn of(storage: Arc<Storage>, manifest: Manifest) -> Self {
        let (uncommitted, cache, has_been_read) = Default::default();
        Self { storage, manifest, uncommitted, cache, has_been_read }
    }

    pub fn reopen(&self) -> Result<Self> {
        Self::latest(Arc::clone(&self.storage))
    }

    /// Whether anything may rest on this revision, so that its reader cannot move on to a later one.
    pub fn has_been_read(&self) -> bool {
        self.has_been_read.load(Ordering::Relaxed)
    }

    pub fn lacks_history(&self) -> bool {
        self.manifest.lacks_history
    }

    /// The shards that have rows of these members in a relation, or of any. With each, its file.
    fn files(&self, relation: &Relation, members: Option<&Set<u64>>) -> Vec<(&Shard, ShardFile)> {
        self.has_been_read.store(true, Ordering::Relaxed);
        let is_wanted = |shard: &Shard| members.is_none_or(|ids| shard.members.iter().any(|id| ids.contains(id)));
        let files = self.manifest.shards.iter().filter_map(|shard| Some((shard, *shard.files.get(relation.name)?)));
        files.filter(|(shard, _)| is_wanted(shard)).collect()
    }

    fn cache(&self) -> MutexGuard<'_, Map<String, Arc<Part>>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A file with the rows that it had at this revision.
    async fn part(&self, relation: &Relation, shard: &Shard, file: ShardFile) -> Result<Arc<Part>> {
        let path = shard.path(relation.name, file);
        if let Some(part) = self.cache().get(&path) {
            return Ok(Arc::clone(part));
        }
        let part = self.bytes(&path).await?.map(|bytes| Part::open(relation, bytes)).transpose();
        let is_ours = |part: &Part| (part.footer.appended_since..=part.footer.written).contains(&file.written);
        let Some(mut part) = part.with_context(|| path.clone())?.filter(is_ours) else {
            self.ensure_unchanged(&[(relation, shard.number, file)]).await?;
            bail!("{path} is missing, or is not the file that {} lists", layout::MANIFEST);
        };
        if part.truncate(file.rows) {
            // DataFusion is given the bytes, and would read the later rows too.
            let mut writer = part::Writer::new(relation, Vec::new())?;
            part.batches(|_| true)?.try_for_each(|batch| writer.write(&batch?))?;
            part = Part::open(relation, writer.finish(&part.footer)?.into())?;
        }
        let (part, mut cache) = (Arc::new(part), self.cache());
        if cache.values().map(|part| part.bytes.len()).sum::<usize>() > CACHE_BYTES {
            cache.clear();
        }
        cache.insert(path, Arc::clone(&part));
        Ok(part)
    }

    async fn bytes(&self, path: &str) -> Result<Option<Bytes>> {
        if let Some(local) = self.uncommitted.get(path) {
            return map(local).map(Some);
        }
        if let Some(staged) = self.manifest.staged(path)
            && let Some(bytes) = self.storage.read(staged).await?
        {
            return Ok(Some(bytes));
        }
        self.storage.read(path).await
    }

    /// Whether this revision's version of a file has reached its place.
    async fn is_in_place(&self, path: &str) -> Result<bool> {
        let Some(staged) = self.manifest.staged(path) else { return Ok(!self.uncommitted.contains_key(path)) };
        Ok(storage::optional(self.storage.store.head(&staged.into()).await)?.is_none())
    }

    /// Fails with [`Changed`] if a later revision has written one of these shards' files.
    async fn ensure_unchanged(&self, files: &[(&Relation, u64, ShardFile)]) -> Result<()> {
        let (latest, _) = self.storage.manifest().await?.context(NOT_A_DATASET)?;
        let is_same = files.iter().all(|&(relation, shard, file)| latest.file(shard, relation) == Some(file));
        if is_same { Ok(()) } else { Err(Changed(self.storage.location.clone()).into()) }
    }

    /// Gives `sink` a relation's rows of some members, or of all.
    pub fn rows(&self, relation: &Relation, members: Option<&[Member]>, sink: &mut dyn RowSink) -> Result<()> {
        let ids: Option<Set<u64>> = members.map(|members| members.iter().map(Member::id).collect());
        let shown = batches::shown_schema(relation);
        sink.columns(&relation.columns.iter().map(|column| column.name.to_owned()).collect_vec())?;
        for (shard, file) in self.files(relation, ids.as_ref()) {
            let part = block_on(self.part(relation, shard, file))?;
            for batch in part.batches(|id| ids.as_ref().is_none_or(|ids| ids.contains(&id)))? {
                let batch = batch.with_context(|| shard.path(relation.name, file))?;
                values::deliver(&batches::convert(&batch, &shown)?, sink)?;
            }
        }
        Ok(())
    }

    /// A source file, or its outline.
    pub fn text(&self, member: Member) -> Result<Option<String>> {
        if self.manifest.shard_of(&member).is_none() {
            return Ok(None);
        }
        let mut lines = model::Table::default();
        self.rows(&layout::LINES, Some(&[member]), &mut lines)?;
        Ok(Some(lines.rows.iter().flatten().filter_map(Value::as_str).collect()))
    }
}

fn map(local: &TempPath) -> Result<Bytes> {
    // SAFETY: the file is this process's own, and is never written again.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&std::fs::File::open(local)?) }?))
}
