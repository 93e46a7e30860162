//! Exports runs into a Parquet dataset, beside other exporters.
//!
//! Each file appears in one step. A binary's files are merged with what is there and swapped only
//! if nobody else has changed them. A run's files are written under a claim on its name.

mod binary;
mod run;

use anyhow::{Context, Result};
pub use run::Outcome;
use rusqlite::Connection;

use super::rows::{self, Selection};
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::model::{Set, interrupt};
use crate::store::catalog;

pub struct Exporter<'a> {
    connection: &'a Connection,
    dataset: Dataset,
    /// The filters on the connection, in words.
    filters: Option<String>,
    merged_binaries: Set<String>,
}

impl<'a> Exporter<'a> {
    pub fn new(connection: &'a Connection, location: &str, filters: Option<String>) -> Result<Self> {
        let dataset = Dataset::open_or_create(location)?;
        let declare = |relation| {
            let path = layout::schema_file(relation);
            anyhow::Ok(dataset.has(&path)? || dataset.swap(&path, None, parquet::encode(relation, &[], None)?)?)
        };
        for relation in catalog::relations() {
            declare(relation).with_context(|| location.to_owned())?;
        }
        Ok(Self { connection, dataset, filters, merged_binaries: Set::default() })
    }

    /// Binaries go first, so that whoever sees a run can join them.
    pub fn export(&mut self, selection: &Selection) -> Result<Outcome> {
        let _one_state_of_the_database = self.connection.unchecked_transaction()?;
        let run = run::Run::new(self.connection, &self.dataset, selection, self.filters.as_deref())?;
        run.ensure_name_is_free()?;
        for key in rows::binaries(self.connection, std::slice::from_ref(selection))? {
            interrupt::check()?;
            if !self.merged_binaries.contains(&key) {
                binary::merge(self.connection, &self.dataset, &key)?;
                self.merged_binaries.insert(key);
            }
        }
        run.write()
    }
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
