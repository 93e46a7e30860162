//! Exports runs into a Parquet dataset, beside other exporters.
//!
//! Each file appears in one step. A binary's files are merged with what is there and swapped only
//! if nobody else has changed them. A run's files are written under a claim on its name.

mod binary;
mod comparison;
mod history;
mod removal;
mod run;
mod upgrade;

use anyhow::{Context, Result};
pub use removal::remove;

use super::rows::{self, ExportedRun};
use super::sharing::{Options, Outcome, SharedStore};
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::model::{Set, Table, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog;

const TEXTS_OF_RUN: &str = "SELECT f.text_hash FROM run_modules m JOIN source_files f USING (build_id) WHERE m.run = ?1
    UNION SELECT text_hash FROM coverage_files WHERE run = ?1 AND text_hash IS NOT NULL";

pub struct Exporter<'a> {
    snapshot: &'a Snapshot<'a>,
    dataset: Dataset,
    /// The dataset again, to read what all exporters have put there.
    location: Location,
    options: Options,
    /// The binaries and texts that this exporter has dealt with.
    done: Set<String>,
    /// The benchmarks of the runs that others have taken the place of.
    replaced: Set<Option<String>>,
}

/// Gives a new dataset its empty files, and brings an older one to this format.
fn prepare(dataset: &mut Dataset, location: &Location) -> Result<()> {
    for relation in catalog::relations() {
        let path = layout::schema_file(relation);
        if !dataset.has(&path)? {
            dataset.swap(&path, None, parquet::encode(relation, &[], None)?)?;
        }
    }
    if dataset.is_older() {
        upgrade::add_columns(dataset, location)?;
        history::update(dataset, location, &[], None)?;
        dataset.mark_as_current()?;
    }
    Ok(())
}

impl<'a> Exporter<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, place: &str, options: Options) -> Result<Self> {
        let (mut dataset, location) = (Dataset::open_or_create(place)?, Location::dataset(place)?);
        prepare(&mut dataset, &location).with_context(|| place.to_owned())?;
        Ok(Self { snapshot, dataset, location, options, done: Set::default(), replaced: Set::default() })
    }
}

impl SharedStore for Exporter<'_> {
    /// Binaries and source files go first, so that whoever sees a run can join them.
    fn export(&mut self, exported: &ExportedRun) -> Result<Outcome> {
        let Options { filters, with_source_files, replace, .. } = &self.options;
        let run = run::Run::new(self.snapshot, &self.dataset, exported, filters.as_deref(), *replace)?;
        let is_there = run.is_there()?;
        let hashes: Vec<String> =
            if *with_source_files { self.snapshot.column(TEXTS_OF_RUN, [&exported.run])? } else { Vec::new() };
        for hash in hashes {
            let path = layout::text_file(&hash);
            if !self.done.contains(&path) && !self.dataset.has(&path)? {
                self.dataset.swap(
                    &path,
                    None,
                    self.snapshot.packed_text(&hash)?.context("a source file is missing")?,
                )?;
            }
            self.done.insert(path);
        }
        for key in rows::binaries(self.snapshot, std::slice::from_ref(exported))? {
            interrupt::check()?;
            if !(self.done.contains(&key) || is_there && self.dataset.has(&layout::rows_file("modules", &key))?) {
                binary::merge(self.snapshot, &self.dataset, &key)?;
                self.done.insert(key);
            }
        }
        if let Some(found) = self.dataset.read(&layout::rows_file(layout::RUNS, &exported.run))?.filter(|_| !is_there) {
            let mut theirs = Table::default();
            parquet::read(found.bytes, &mut theirs)?;
            self.replaced
                .extend(theirs.project(&["benchmark"]).rows.concat().iter().map(|it| it.as_str().map(str::to_owned)));
        }
        if is_there { Ok(Outcome::Unchanged) } else { run.write() }
    }

    fn finish(self, runs: &[ExportedRun]) -> Result<()> {
        rows::comparisons(self.snapshot, runs)?
            .iter()
            .try_for_each(|name| comparison::write(self.snapshot, &self.dataset, name))?;
        let (mut unrecorded, mut benchmarks) = (Vec::new(), self.replaced);
        let sql = "SELECT benchmark FROM runs WHERE run = ? AND commit_sha NOTNULL";
        for ExportedRun { run, .. } in runs {
            if let Some(benchmark) = self.snapshot.column(sql, [run])?.pop()
                && let Some(claim) = run::Unrecorded::find(&self.dataset, run)?
            {
                benchmarks.insert(benchmark);
                unrecorded.push(claim);
            }
        }
        if benchmarks.is_empty() {
            return Ok(());
        }
        let commits = crate::compare::history::commits::arranged(self.snapshot, false)?;
        history::update(&self.dataset, &self.location, &commits, Some(&benchmarks))?;
        unrecorded.into_iter().try_for_each(|claim| claim.mark_as_recorded(&self.dataset))
    }
}

/// Puts `bytes` in the place of whatever is there, unless that is the same.
fn overwrite(dataset: &Dataset, path: &str, bytes: &[u8]) -> Result<()> {
    until_undisturbed(|| {
        let found = dataset.read(path)?;
        let is_same = found.as_ref().is_some_and(|found| found.bytes == bytes);
        Ok((is_same || dataset.swap(path, found.as_ref(), bytes.to_vec())?).then_some(()))
    })
}

/// Repeats `attempt`, after a random pause, while it says that another exporter came between.
fn until_undisturbed<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    const ATTEMPTS: u32 = 100;
    for count in 1..=ATTEMPTS {
        let start = std::time::Instant::now();
        if let Some(outcome) = attempt()? {
            return Ok(outcome);
        }
        let chance = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), count) as f64 / u64::MAX as f64;
        std::thread::sleep((start.elapsed() * count.min(8)).mul_f64(chance));
        interrupt::check()?;
    }
    anyhow::bail!("other exporters keep changing the same files; try again")
}
