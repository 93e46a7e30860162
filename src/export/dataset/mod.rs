//! Exports runs into a Parquet dataset, beside other exporters.
//!
//! Each file appears in one step. A binary's files are merged with what is there and swapped only
//! if nobody else has changed them. A run's files are written under a claim on its name.

mod binary;
mod comparison;
mod history;
mod run;
mod upgrade;

use anyhow::{Context, Result};
pub use run::Outcome;

use super::rows::{self, ExportedRun};
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::model::{Set, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog;

const TEXTS_OF_RUN: &str = "SELECT f.text_hash FROM run_modules m JOIN source_files f USING (build_id) WHERE m.run = ?1
    UNION SELECT text_hash FROM coverage_files WHERE run = ?1 AND text_hash IS NOT NULL";

pub struct Exporter<'a> {
    snapshot: &'a Snapshot<'a>,
    dataset: Dataset,
    /// The dataset again, to read what all exporters have put there.
    location: Location,
    /// The filters on the snapshot, in words.
    filters: Option<String>,
    with_source_files: bool,
    /// The binaries and texts that this exporter has dealt with.
    done: Set<String>,
}

impl<'a> Exporter<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        place: &str,
        filters: Option<String>,
        with_source_files: bool,
    ) -> Result<Self> {
        let (dataset, location) = (Dataset::open_or_create(place)?, Location::dataset(place)?);
        let mut exporter = Self { snapshot, dataset, location, filters, with_source_files, done: Set::default() };
        exporter.prepare().with_context(|| place.to_owned())?;
        Ok(exporter)
    }

    fn prepare(&mut self) -> Result<()> {
        for relation in catalog::relations() {
            let path = layout::schema_file(relation);
            if !self.dataset.has(&path)? {
                self.dataset.swap(&path, None, parquet::encode(relation, &[], None)?)?;
            }
        }
        if self.dataset.is_older() {
            upgrade::add_columns(&self.dataset, &self.location)?;
            history::update(&self.dataset, &self.location, &[], None)?;
            self.dataset.mark_as_current()?;
        }
        Ok(())
    }

    /// Binaries and source files go first, so that whoever sees a run can join them.
    pub fn export(&mut self, exported: &ExportedRun) -> Result<Outcome> {
        let run = run::Run::new(self.snapshot, &self.dataset, exported, self.filters.as_deref())?;
        run.ensure_name_is_free()?;
        let hashes: Vec<String> =
            if self.with_source_files { self.snapshot.column(TEXTS_OF_RUN, [&exported.run])? } else { Vec::new() };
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
            if !self.done.contains(&key) {
                binary::merge(self.snapshot, &self.dataset, &key)?;
                self.done.insert(key);
            }
        }
        run.write()
    }

    /// Adds what goes with the runs as a whole: their comparisons, and their part in the history.
    pub fn finish(self, runs: &[ExportedRun]) -> Result<()> {
        rows::comparisons(self.snapshot, runs)?
            .iter()
            .try_for_each(|name| comparison::write(self.snapshot, &self.dataset, name))?;
        if rows::commits(self.snapshot, runs)?.is_empty() {
            return Ok(());
        }
        let benchmarks = runs.iter().map(|exported| self.snapshot.benchmark(&exported.run)).collect::<Result<_>>()?;
        let commits = crate::compare::history::commits::arranged(self.snapshot, false)?;
        history::update(&self.dataset, &self.location, &commits, Some(&benchmarks))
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
