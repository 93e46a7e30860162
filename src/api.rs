//! The library's whole public surface.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::import::input::Input;
use crate::jobs::ingest::{self, Naming, Outcome, Settings};
use crate::model::{Cancellation, Table};
use crate::query::{LocalEngine, Reader};
use crate::snapshot::Location;
use crate::store;

/// Why something failed. Its text names the file and the cause.
#[derive(Debug)]
pub struct Error(anyhow::Error);

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl std::error::Error for Error {}

/// What to call a new run, and where its files are. Each field is the `pipa-db ingest` flag of that name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IngestOptions {
    /// The run's name; by default the file's stem and twelve digits of its digest.
    pub run: Option<String>,
    /// The commit that was measured.
    pub commit: Option<String>,
    /// The branch that was measured.
    pub branch: Option<String>,
    /// What was measured; by default the recorded command.
    pub benchmark: Option<String>,
    /// The machine that it was measured on; by default the recorded one.
    pub host: Option<String>,
    /// Keys and values to choose runs by.
    pub labels: Vec<(String, String)>,
    /// Whether to replace a run that has the name.
    pub replace: bool,
    /// Folders searched for binaries and debug files, by build-id.
    pub debug_dirs: Vec<PathBuf>,
    /// Folders searched for source files.
    pub source_dirs: Vec<PathBuf>,
    /// Whether to store no source text.
    pub no_source: bool,
}

/// A pipa-db file.
pub struct Database {
    writer: store::Database,
    /// Absolute, as the program may change its folder.
    path: PathBuf,
}

impl Database {
    /// Opens the file, and creates it if it is not there.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let writer = store::Database::open_or_create(path.as_ref()).map_err(Error)?;
        let path = std::path::absolute(path).map_err(|error| Error(error.into()))?;
        Ok(Self { writer, path })
    }

    /// Stores a profile of any known format, in one transaction. Returns the names of its runs: one,
    /// unless it is another database.
    pub fn ingest(&self, profile: impl AsRef<Path>, options: &IngestOptions) -> Result<Vec<String>, Error> {
        let IngestOptions { run, commit, branch, benchmark, host, labels, replace, debug_dirs, source_dirs, no_source } =
            options.clone();
        let naming = Naming { run, commit, branch, benchmark, host, labels, replace, ..Naming::default() };
        let mut settings = Settings::default();
        (settings.search.debug_dirs, settings.sources.dirs, settings.sources.disabled) =
            (debug_dirs, source_dirs, no_source);
        let outcomes = Input::open(profile.as_ref())
            .and_then(|input| ingest::ingest(&self.writer, &input, &naming, &settings, &|_| {}));
        let outcomes = outcomes.with_context(|| profile.as_ref().display().to_string()).map_err(Error)?;
        Ok(outcomes.into_iter().map(|(Outcome::Added(name) | Outcome::AlreadyThere(name))| name).collect())
    }

    /// Runs one read-only statement on SQLite.
    pub fn query(&self, sql: &str) -> Result<Table, Error> {
        self.query_until(sql, &Cancellation::default())
    }

    /// The same, until another thread cancels it. Other queries go on.
    pub fn query_until(&self, sql: &str, cancellation: &Cancellation) -> Result<Table, Error> {
        let reader = Reader::open(Location::Database(self.path.clone()), LocalEngine::Sqlite, cancellation.clone());
        reader.and_then(|reader| reader.table(sql)).map_err(Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancelling_one_query_leaves_the_next_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (database, cancellation) =
            (Database::open(folder.path().join("pipa.db")).unwrap(), Cancellation::default());
        let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
        let canceller = cancellation.clone();
        std::thread::spawn(move || canceller.cancel());
        assert!(database.query_until(endless, &cancellation).is_err());
        assert_eq!(database.query("SELECT 6 * 7").unwrap().rows[0][0].as_i64(), Some(42));
    }
}
