//! The calls that write: to the database, or from it.

use std::path::Path;

use anyhow::{Context, bail};

use super::{Database, Error, ErrorKind, ExportOptions, IngestOptions, choice};
use crate::export::request::{Format, Request};
use crate::export::sharing::{Options, SourceFiles};
use crate::git;
use crate::import::input::Input;
use crate::jobs::ingest::{self, Naming, Outcome, Settings};
use crate::snapshot::Location;
use crate::store;

impl Database {
    /// Stores a profile of any known format, in one transaction. Returns the names of its runs: one,
    /// unless it is another database.
    pub fn ingest(&self, profile: impl AsRef<Path>, options: &IngestOptions) -> Result<Vec<String>, Error> {
        let IngestOptions { run, commit, branch, benchmark, host, labels, replace, into, .. } = options.clone();
        let commit = commit.map(git::pin);
        let naming = Naming { run, commit, branch, benchmark, host, labels, replace, into, ..Naming::default() };
        let mut settings = Settings::default();
        settings.search.debug_dirs.clone_from(&options.debug_dirs);
        (settings.sources.dirs, settings.sources.disabled) = (options.source_dirs.clone(), options.no_source);
        let ingest = || {
            let writer = store::Database::open_or_create(self.path()?)?;
            ingest::ingest(&writer, &Input::open(profile.as_ref())?, &naming, &settings, &|_| {})
        };
        let outcomes = ErrorKind::Ingest.of(ingest().with_context(|| profile.as_ref().display().to_string()))?;
        Ok(outcomes.into_iter().map(|(Outcome::Added(name) | Outcome::AlreadyThere(name))| name).collect())
    }

    /// Writes runs in one of the formats of `pipa-db export`, to a file, a folder or a URL. Returns the runs' names.
    /// If a name is taken there, the other runs are still written.
    pub fn export(
        &self,
        format: &str,
        output: impl AsRef<Path>,
        options: &ExportOptions,
    ) -> Result<Vec<String>, Error> {
        let format: Format = ErrorKind::Export.of(choice("format", format))?;
        let snapshot = self.snapshot()?;
        let runs = ErrorKind::NoSuchRun.of(format.chosen_runs(&snapshot, &options.runs))?;
        let request = Request {
            format,
            output: Some(output.as_ref()),
            event: options.event.as_deref(),
            guards_formulas: true,
            schema: options.schema.as_deref(),
            sharing: Options {
                filters: None,
                replace: options.replace,
                named_runs: options.runs.clone(),
                source_files: if options.source_files { SourceFiles::Whole } else { SourceFiles::Outlines },
                with_samples: options.samples,
            },
        };
        let write = || {
            if format.needs_database() {
                self.path()?;
            }
            let mut refusals = Vec::new();
            request.write(&snapshot, &runs, &mut |_, _, outcome| refusals.extend(outcome.err()))?;
            refusals.into_iter().next().map_or(Ok(()), Err)
        };
        ErrorKind::Export.of(write()).map(|()| runs)
    }

    fn path(&self) -> anyhow::Result<&Path> {
        match &self.location {
            Location::Database(path) => Ok(path),
            _ => bail!("this works on a database, and a dataset is only for reading relations"),
        }
    }
}
