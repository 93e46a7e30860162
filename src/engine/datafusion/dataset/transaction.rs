//! A change to a dataset, which lands whole or not at all.
//!
//! The writer makes a new version of each file that it changes, puts those in the staging folder, and commits by
//! replacing the manifest. It then moves the files to their places. If it is killed first, the next writer does that.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use datafusion::arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use itertools::{Either, Itertools};
use object_store::UpdateVersion;
use rusqlite::Connection;
use tempfile::{NamedTempFile, TempPath};

use super::layout::{self, Manifest, Move, Shard, ShardFile};
use super::part::{self, Footer, Part, Writer};
use super::rewrite::{self, Edit};
use super::storage::{self, REQUESTS_AT_ONCE, Storage};
use super::{Dataset, NOT_A_DATASET, batches, map, migration};
use crate::engine::Changed;
use crate::engine::arrow::columns::BATCH_ROWS;
use crate::engine::datafusion::{block_on, values};
use crate::engine::member::{Member, RowKeys};
use crate::model::{Map, Set, Table, Value, interrupt};
use crate::store::catalog::{self, Relation};

/// Adding a member writes its shard's files again, so these two limits bound the cost of an export.
const SHARD_MEMBERS: usize = 200;
const SHARD_ROWS: usize = 500_000;
/// A history keeps growing after it has joined a shard.
const SHARD_HISTORIES: usize = 16;
/// A member with more rows has a shard to itself.
const LARGE_ROWS: usize = SHARD_ROWS / 8;
/// How many members' changes may wait in memory.
const BUFFERED_MEMBERS: usize = 4 * SHARD_MEMBERS;
const ATTEMPTS: usize = 20;

/// Does `work` and commits it, while other writers wait. On S3 the work may have to be done again.
pub fn change<T>(location: &str, create: bool, mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
    let storage = Arc::new(Storage::connect(location, create)?);
    if block_on(storage.manifest())?.is_none() {
        ensure!(create, NOT_A_DATASET);
        // The manifest is read again, since another exporter writes it before its other files.
        ensure!(
            storage.is_vacant()? || block_on(storage.manifest())?.is_some(),
            "holds other files, and is not a dataset; export into a new or empty folder"
        );
    }
    for _ in 0..ATTEMPTS {
        let _turn = storage.take_turn()?;
        let mut attempt = || {
            let (mut transaction, base) = begin(&storage)?;
            let outcome = work(&mut transaction)?;
            transaction.commit(base).map(|()| outcome)
        };
        match attempt() {
            Err(error) if error.is::<Changed>() => {}
            outcome => return outcome,
        }
    }
    bail!("other writers keep changing it; try again")
}

/// First completes what the last writer left undone, and creates or migrates the dataset.
fn begin(storage: &Arc<Storage>) -> Result<(Transaction, Option<UpdateVersion>)> {
    loop {
        let (manifest, base) = block_on(storage.manifest())?.unzip();
        let on = |manifest| Transaction::on(storage, manifest, storage.scratch_folder());
        let mut transaction = match manifest {
            Some(manifest) if !manifest.is_older() => {
                storage.finish(&manifest)?;
                return Ok((on(manifest), base.flatten()));
            }
            Some(_) => {
                let mut transaction = on(Manifest::empty());
                transaction.deleted = migration::fill(&mut transaction, storage)?;
                transaction
            }
            None => on(Manifest::empty()),
        };
        for relation in catalog::relations() {
            let file = transaction.writer(relation)?.finish(&Footer::default())?;
            transaction.dataset.uncommitted.insert(layout::schema_file(relation), file.into_temp_path().into());
        }
        transaction.commit(base.flatten())?;
    }
}

/// One member's new rows in one relation, as they are stored.
pub enum Rows {
    Few(Vec<RecordBatch>),
    /// A file that holds only these, and their number.
    Many(Arc<TempPath>, usize),
}

impl Rows {
    pub(super) fn count(&self) -> usize {
        match self {
            Self::Few(batches) => batches.iter().map(RecordBatch::num_rows).sum(),
            Self::Many(_, count) => *count,
        }
    }

    pub(super) fn batches(&self, relation: &Relation) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        Ok(match self {
            Self::Few(batches) => Either::Left(batches.iter().cloned().map(Ok)),
            Self::Many(file, _) => Either::Right(Part::open(relation, map(file)?)?.batches(|_| true)?),
        })
    }
}

/// The changes to a shard that are in no file yet.
#[derive(Default)]
struct Draft {
    /// By relation, and then by the member's id.
    rows: IndexMap<&'static str, (&'static Relation, IndexMap<u64, Edit>)>,
    count: usize,
}

impl Draft {
    fn insert(&mut self, member: u64, relation: &'static Relation, edit: Edit) {
        self.count += edit.rows.count();
        self.rows.entry(relation.name).or_insert_with(|| (relation, IndexMap::new())).1.insert(member, edit);
    }
}

pub struct Transaction {
    /// The revision that is being made, but for the drafts.
    dataset: Dataset,
    scratch_folder: Option<PathBuf>,
    /// By the shard's number.
    drafts: Map<u64, Draft>,
    buffered_members: usize,
    deleted: Vec<String>,
    is_changed: bool,
}

impl Transaction {
    pub(super) fn on(storage: &Arc<Storage>, mut base: Manifest, scratch_folder: Option<PathBuf>) -> Self {
        let is_changed = base.revision == 0;
        (base.revision, base.writer, base.moves) = (base.revision + 1, storage::random(), Vec::new());
        let dataset = Dataset::of(Arc::clone(storage), base);
        Self { dataset, scratch_folder, drafts: Map::default(), buffered_members: 0, deleted: Vec::new(), is_changed }
    }

    /// The dataset with the changes so far.
    pub fn dataset(&mut self) -> Result<Dataset> {
        self.flush()?;
        let Dataset { storage, manifest, uncommitted, .. } = &self.dataset;
        Ok(Dataset { uncommitted: uncommitted.clone(), ..Dataset::of(Arc::clone(storage), manifest.clone()) })
    }

    /// Returns what it was before.
    pub fn set_lacks_history(&mut self, lacks_history: bool) -> bool {
        let before = std::mem::replace(&mut self.dataset.manifest.lacks_history, lacks_history);
        self.is_changed |= before != lacks_history;
        before
    }

    pub fn has(&self, member: &Member) -> bool {
        self.dataset.manifest.shard_of(member).is_some()
    }

    fn drafted(&self, shard: &Shard, member: &Member, relation: &Relation) -> Result<Option<&Rows>> {
        let edit = self.drafts.get(&shard.number).and_then(|draft| draft.rows.get(relation.name)?.1.get(&member.id()));
        ensure!(edit.is_none_or(|edit| edit.dropped.is_none()), "{} was read after it was amended", relation.name);
        Ok(edit.map(|edit| &edit.rows))
    }

    pub fn has_rows(&self, member: &Member, relation: &Relation) -> Result<bool> {
        let Some(shard) = self.dataset.manifest.shard_of(member) else { return Ok(false) };
        Ok(match (self.drafted(shard, member, relation)?, shard.files.get(relation.name)) {
            (Some(rows), _) => rows.count() > 0,
            (None, Some(&file)) if shard.members.len() > 1 => {
                let part = block_on(self.dataset.part(relation, shard, file))?;
                part.footer.members.iter().any(|(id, _)| *id == member.id())
            }
            (None, file) => file.is_some(),
        })
    }

    pub fn read(&self, member: &Member, relation: &Relation) -> Result<Vec<Vec<Value>>> {
        let mut table = Table::default();
        match self.dataset.manifest.shard_of(member).map(|shard| self.drafted(shard, member, relation)).transpose()? {
            None => {}
            Some(None) => self.dataset.rows(relation, Some(std::slice::from_ref(member)), &mut table)?,
            Some(Some(rows)) => {
                let shown = batches::shown_schema(relation);
                rows.batches(relation)?
                    .try_for_each(|it| values::deliver(&batches::convert(&it?, &shown)?, &mut table))?;
            }
        }
        Ok(table.rows)
    }

    fn writer(&self, relation: &Relation) -> Result<Writer<NamedTempFile>> {
        Writer::new(relation, storage::scratch_file(self.scratch_folder.as_deref())?)
    }

    /// Gathers the batches that `produce` gives, for [`Self::write`].
    pub(super) fn gather(
        &self,
        member: &Member,
        relation: &Relation,
        produce: impl FnOnce(&mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()>,
    ) -> Result<Rows> {
        let stored = batches::stored_schema(relation);
        let (mut few, mut many, mut count) = (Vec::new(), None, 0);
        produce(&mut |batch| {
            count += batch.num_rows();
            few.push(batches::convert(&batch, &stored)?);
            if many.is_none() && count > LARGE_ROWS {
                many = Some(self.writer(relation)?);
            }
            many.iter_mut().try_for_each(|writer| few.drain(..).try_for_each(|batch| writer.write(&batch)))
        })?;
        let Some(writer) = many else { return Ok(Rows::Few(few)) };
        let revision = self.dataset.manifest.revision;
        let footer = Footer { written: revision, appended_since: revision, members: vec![(member.id(), count)] };
        Ok(Rows::Many(writer.finish(&footer)?.into_temp_path().into(), count))
    }

    pub fn gather_values(&self, member: &Member, relation: &Relation, rows: &[Vec<Value>]) -> Result<Rows> {
        let shown = batches::shown_schema(relation);
        self.gather(member, relation, |emit| {
            rows.chunks(BATCH_ROWS).try_for_each(|rows| emit(values::batch_of(Arc::clone(&shown), rows)?))
        })
    }

    /// A run's rows in a database. `source`, which is SQL to follow FROM, narrows them.
    pub fn gather_run(
        &self,
        connection: &Connection,
        run: &str,
        relation: &'static Relation,
        source: Option<&str>,
    ) -> Result<Rows> {
        self.gather(&Member::Run(run.to_owned()), relation, |emit| {
            batches::of_run(connection, relation, run, source, emit)
        })
    }

    pub fn write_text(&mut self, member: &Member, text: &str) -> Result<()> {
        let lines = text.split_inclusive('\n').map(|line| vec![line.into()]).collect_vec();
        let lines = self.gather_values(member, &layout::LINES, &lines)?;
        self.write(member, vec![(&layout::LINES, lines)])
    }

    /// Replaces the member's rows in these relations. Its others stay.
    pub fn write(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>) -> Result<()> {
        self.edit(
            member,
            relations.into_iter().map(|(relation, rows)| (relation, Edit { dropped: None, rows })).collect(),
        )
    }

    /// Drops some of the member's rows in a relation, and adds others. The transaction must not have changed them before.
    pub fn write_amendment(
        &mut self,
        member: &Member,
        relation: &'static Relation,
        dropped: RowKeys,
        rows: Rows,
    ) -> Result<()> {
        self.edit(member, vec![(relation, Edit { dropped: Some(dropped), rows })])
    }

    fn edit(&mut self, member: &Member, relations: Vec<(&'static Relation, Edit)>) -> Result<()> {
        interrupt::check()?;
        let count = relations.iter().map(|(_, edit)| edit.rows.count()).sum();
        let known = self.dataset.manifest.shard_of(member).map(|shard| shard.number);
        let shard = known.unwrap_or_else(|| self.place(member, count));
        let draft = self.drafts.entry(shard).or_default();
        relations.into_iter().for_each(|(relation, edit)| draft.insert(member.id(), relation, edit));
        (self.is_changed, self.buffered_members) = (true, self.buffered_members + 1);
        let buffered_rows: usize = self.drafts.values().map(|draft| draft.count).sum();
        if buffered_rows > SHARD_ROWS || self.buffered_members > BUFFERED_MEMBERS { self.flush() } else { Ok(()) }
    }

    pub fn delete(&mut self, member: &Member) -> Result<()> {
        if self.has(member) {
            let relations = member.relations().chain([&*layout::STATES, &*layout::LINES]);
            self.write(member, relations.map(|relation| (relation, Rows::Few(Vec::new()))).collect())?;
            let id = member.id();
            self.dataset.manifest.shards.iter_mut().for_each(|shard| shard.members.retain(|other| *other != id));
        }
        Ok(())
    }

    /// Deletes all source files and outlines but those with these hashes.
    pub fn retain_texts<'a>(&mut self, hashes: impl Iterator<Item = &'a str>) {
        let members = hashes.flat_map(|hash| [Member::Text(hash.to_owned()), Member::Outline(hash.to_owned())]);
        let used: Set<u64> = members.map(|member| member.id()).collect();
        let kinds = [Member::Text(String::new()).kind(), Member::Outline(String::new()).kind()];
        for shard in self.dataset.manifest.shards.iter_mut().filter(|shard| kinds.contains(&shard.kind.as_str())) {
            for id in shard.members.extract_if(.., |id| !used.contains(id)) {
                self.drafts.entry(shard.number).or_default().insert(
                    id,
                    &layout::LINES,
                    Edit { dropped: None, rows: Rows::Few(Vec::new()) },
                );
                self.is_changed = true;
            }
        }
    }

    /// Adds a new member to a shard, and returns the shard's number.
    fn place(&mut self, member: &Member, rows: usize) -> u64 {
        let (shards, is_small) = (&mut self.dataset.manifest.shards, rows <= LARGE_ROWS);
        let most = if matches!(member, Member::History(_)) { SHARD_HISTORIES } else { SHARD_MEMBERS };
        if let Some(open) = shards.iter_mut().find(|shard| is_small && shard.is_open && shard.kind == member.kind()) {
            let drafted = self.drafts.get(&open.number).map_or(0, |draft| draft.count);
            open.is_open = open.members.len() < most && open.rows() + drafted + rows <= SHARD_ROWS;
            if open.is_open {
                open.members.push(member.id());
                return open.number;
            }
        }
        let (number, kind) = (shards.last().map_or(0, |last| last.number + 1), member.kind().to_owned());
        shards.push(Shard { number, kind, is_open: is_small, members: vec![member.id()], files: Default::default() });
        number
    }

    /// Writes the drafts into files of this process's own.
    fn flush(&mut self) -> Result<()> {
        self.buffered_members = 0;
        for (number, draft) in std::mem::take(&mut self.drafts) {
            let shards = &self.dataset.manifest.shards;
            let position = shards.iter().position(|shard| shard.number == number).context("a shard is gone")?;
            draft.rows.into_values().try_for_each(|(relation, rows)| self.rewrite(position, relation, &rows))?;
        }
        self.dataset.manifest.shards.retain(|shard| !shard.members.is_empty());
        Ok(())
    }

    /// Makes the new version of one file: the rows of the members that have not changed, and then the new rows.
    fn rewrite(&mut self, position: usize, relation: &Relation, changes: &IndexMap<u64, Edit>) -> Result<()> {
        interrupt::check()?;
        let (shard, revision) = (&self.dataset.manifest.shards[position], self.dataset.manifest.revision);
        let old_file = shard.files.get(relation.name).copied();
        let is_replaced = |id: &u64| changes.get(id).is_some_and(|edit| edit.dropped.is_none());
        let is_all_new = !shard.is_open && shard.members.iter().all(is_replaced);
        let old = old_file.filter(|_| !is_all_new).map(|it| block_on(self.dataset.part(relation, shard, it)));
        let old = old.transpose()?;
        let old_members = || old.iter().flat_map(|part| &part.footer.members).map(|(id, _)| id);
        let only_appends = old_members().all(|id| !changes.contains_key(id));
        let new = changes.iter().filter(|(_, edit)| edit.rows.count() > 0).collect_vec();
        if new.is_empty() && (old_file.is_none() || only_appends && !is_all_new) {
            return Ok(());
        }
        let (local, rows) = match &new[..] {
            [(_, Edit { rows: Rows::Many(file, count), .. })] if old_members().all(is_replaced) => {
                (Some(Arc::clone(file)), *count)
            }
            _ => {
                let appended_to = old.as_ref().filter(|_| only_appends);
                let appended_since = appended_to.map_or(revision, |part| part.footer.appended_since);
                let footer = Footer { written: revision, appended_since, members: Vec::new() };
                let file = storage::scratch_file(self.scratch_folder.as_deref())?;
                let rows = rewrite::write(relation, old.as_deref(), changes, footer, file.as_file())?;
                part::pad(file.as_file())?;
                ((rows > 0).then(|| file.into_temp_path().into()), rows)
            }
        };
        let bytes = local.as_ref().map_or(Ok(0), |local| local.metadata().map(|facts| facts.len()))?;
        let created = old_file.map_or(revision, |file| file.created);
        let file = ShardFile { rows, bytes, created, written: revision };
        let path = shard.path(relation.name, file);
        self.dataset.cache().remove(&path);
        let files = &mut self.dataset.manifest.shards[position].files;
        if let Some(local) = local {
            files.insert(relation.name.to_owned(), file);
            self.dataset.uncommitted.insert(path, local);
        } else {
            files.remove(relation.name);
            self.dataset.uncommitted.remove(&path);
            self.deleted.extend((created < revision).then_some(path));
        }
        Ok(())
    }

    fn commit(mut self, base: Option<UpdateVersion>) -> Result<()> {
        self.flush()?;
        if !self.is_changed {
            return Ok(());
        }
        let Dataset { storage, manifest, uncommitted, .. } = &mut self.dataset;
        let prefix = format!("{}/{}-{:016x}", layout::STAGING, manifest.revision, manifest.writer);
        let staging = uncommitted.iter().enumerate();
        let staging =
            staging.map(|(index, (path, file))| storage.stage(file, format!("{prefix}-{index}"), path.clone()));
        manifest.moves = block_on(futures::stream::iter(staging).buffered(REQUESTS_AT_ONCE).try_collect())?;
        manifest.moves.extend(self.deleted.into_iter().map(|path| Move { path, staged: None, replaces: None }));
        interrupt::check()?;
        ensure!(block_on(storage.commit(manifest, base))?, Changed(storage.location.clone()));
        storage.finish(manifest).context("the change is committed, and the next writer will move its files into place")
    }
}
