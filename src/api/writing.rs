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

impl IngestOptions {
    pub(super) fn resolve(&self) -> (Naming, Settings) {
        let Self { run, commit, branch, benchmark, host, labels, replace, into, .. } = self.clone();
        let commit = commit.map(git::pin);
        let mut settings = Settings::default();
        settings.search.debug_dirs.clone_from(&self.debug_dirs);
        (settings.sources.dirs, settings.sources.disabled) = (self.source_dirs.clone(), self.no_source);
        (Naming { run, commit, branch, benchmark, host, labels, replace, into, ..Naming::default() }, settings)
    }
}

impl Database {
    /// Stores a profile of any known format, in one transaction. Returns the names of its runs: one,
    /// unless it is another database.
    pub fn ingest(&self, profile: impl AsRef<Path>, options: &IngestOptions) -> Result<Vec<String>, Error> {
        let (naming, settings) = options.resolve();
        let outcomes = ErrorKind::Ingest.of(self.ingest_file(profile.as_ref(), &naming, &settings))?;
        Ok(outcomes.into_iter().map(|(Outcome::Added(name) | Outcome::AlreadyThere(name))| name).collect())
    }

    pub(super) fn ingest_file(
        &self,
        file: &Path,
        naming: &Naming,
        settings: &Settings,
    ) -> anyhow::Result<Vec<Outcome>> {
        let ingest = || {
            let writer = store::Database::open_or_create(self.path()?)?;
            ingest::ingest(&writer, &Input::open(file)?, naming, settings, &|_| {})
        };
        ingest().with_context(|| file.display().to_string())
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
                filters: self.filters.describe(),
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
            self.filters.apply(&snapshot, &runs)?;
            let mut refusals = Vec::new();
            request.write(&snapshot, &runs, &mut |_, _, outcome| refusals.extend(outcome.err()))?;
            refusals.into_iter().next().map_or(Ok(()), Err)
        };
        ErrorKind::Export.of(write()).map(|()| runs)
    }

    pub(super) fn path(&self) -> anyhow::Result<&Path> {
        match &self.location {
            Location::Database(path) => Ok(path),
            _ => bail!("this call works on a database file, and not on a dataset"),
        }
    }
}
