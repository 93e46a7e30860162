//! An export in any of the formats.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::file::Destination;
use super::rows::ExportedRun;
use super::sharing::{Listener, Options, Place};
use super::{csv, dot, folded, gcda, lcov, pprof};
use crate::engine::postgres::{self, Server};
use crate::model::printable;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A dataset that many databases can share: a folder for each relation
    Parquet,
    /// Tables on a PostgreSQL server, which many databases can share
    #[value(alias = "postgresql")]
    Postgres,
    /// A folder with a file for each relation
    Csv,
    /// One run as a pprof profile
    Pprof,
    /// One run as folded stacks
    Folded,
    /// One run's call graph, for Graphviz
    Dot,
    /// One coverage run as gcov counters
    Gcda,
    /// One coverage run as an lcov tracefile
    Lcov,
}

impl Format {
    /// Whether it reads the private tables, which a dataset lacks.
    pub fn needs_database(self) -> bool {
        matches!(self, Self::Parquet | Self::Postgres | Self::Gcda)
    }

    pub fn takes_many_runs(self) -> bool {
        matches!(self, Self::Parquet | Self::Postgres | Self::Csv)
    }

    /// Never none, unless there are comparisons to export without them.
    pub fn chosen_runs(self, snapshot: &Snapshot<'_>, selectors: &[String]) -> Result<Vec<String>> {
        if selectors.is_empty() {
            if self.takes_many_runs() && snapshot.exists("SELECT 1 FROM comparisons", [])? {
                return snapshot.run_names();
            }
            return if self.takes_many_runs() { snapshot.all_runs() } else { snapshot.runs(None) };
        }
        let runs = snapshot.runs_of_any(selectors)?;
        ensure!(
            self.takes_many_runs() || runs.len() == 1,
            "this format holds one run, and {} were chosen; name one, or join them with `pipa-db merge`",
            runs.len()
        );
        Ok(runs)
    }
}

pub struct Request<'a> {
    pub format: Format,
    pub output: Option<&'a Path>,
    pub event: Option<&'a str>,
    /// For CSV.
    pub guards_formulas: bool,
    /// For PostgreSQL.
    pub schema: Option<&'a str>,
    pub sharing: Options,
}

impl Request<'_> {
    /// Only the formats that many databases share have anything to tell `listener`.
    pub fn write(self, snapshot: &Snapshot<'_>, runs: &[String], listener: &mut Listener<'_>) -> Result<()> {
        // As a path, a URL would appear in messages, with its password.
        let names_server = self.output.and_then(Path::to_str).is_some_and(postgres::is_url);
        ensure!(
            self.format == Format::Postgres || !(names_server || self.schema.is_some()),
            "a PostgreSQL URL and --schema need --format postgres"
        );
        let (run, event) = (runs.first().map_or("", String::as_str), self.event);
        let is_filtered = self.sharing.filters.is_some();
        let exported =
            || runs.iter().map(|run| ExportedRun::new(snapshot, run, event, is_filtered)).collect::<Result<Vec<_>>>();
        match self.format {
            Format::Parquet => {
                let place = self.path()?.to_str().context("a dataset's path must be UTF-8")?;
                Place::Dataset(place.to_owned()).export(snapshot, &exported()?, &self.sharing, listener)
            }
            Format::Postgres => {
                let url =
                    self.output.and_then(Path::to_str).context("this format needs -o postgresql://HOST/DATABASE")?;
                Place::Postgres(Server::new(url, self.schema)?).export(snapshot, &exported()?, &self.sharing, listener)
            }
            Format::Csv => csv::write(snapshot, &exported()?, self.path()?, self.guards_formulas),
            Format::Pprof => self.write_file(|out| pprof::write(snapshot, run, event, out)),
            Format::Folded => self.write_file(|out| folded::write(snapshot, run, event, out)),
            Format::Dot => self.write_file(|out| dot::write(snapshot, run, event, out)),
            Format::Lcov => self.write_file(|out| lcov::write(snapshot, run, out)),
            Format::Gcda => gcda::write(snapshot.connection(), run, self.path()?),
        }
    }

    fn path(&self) -> Result<&Path> {
        self.output.filter(|path| *path != Path::new("-")).context("this format needs -o PATH")
    }

    fn write_file(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out = Destination::create(self.output)?;
        if out.is_terminal() {
            ensure!(self.format != Format::Pprof, "pprof is binary; give -o FILE");
            let mut text = Vec::new();
            write(&mut text)?;
            String::from_utf8_lossy(&text).lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        } else {
            write(&mut out)?;
        }
        Ok(out.flush()?)
    }
}
