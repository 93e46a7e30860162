//! `record`: runs a command under a recorder, once or as a series of repeats, and stores each run.

mod gate;
mod group;
mod recorder;
mod side_counters;
mod usage;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::git;
use crate::jobs::ingest::{Naming, Outcome};
use crate::jobs::{self, CommitTexts};
use crate::model::{Cancellation, benchmark_named, describe_error, interrupt};
use crate::sampler::RecorderChoice;
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::snapshot::{Location, Snapshot};
use crate::store::{Database, remove};
use recorder::{Recorded, Recorder};
pub use side_counters::Collectors;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Tool {
    /// Samples, taken as --recorder says
    #[default]
    Perf,
    /// Exact counts of instructions, without noise, for a program that may run fifty times slower
    Callgrind,
}

pub struct Plan<'a> {
    pub database: &'a Path,
    /// The program and its arguments.
    pub command: &'a [OsString],
    pub repeat: u16,
    /// Where to keep the recording.
    pub output: Option<&'a Path>,
    pub tool: Tool,
    pub recorder: RecorderChoice,
    /// As `perf record` or valgrind takes them.
    pub flags: &'a [OsString],
    pub collectors: Collectors,
    pub naming: Naming,
    /// Ends the program and stores nothing more. Ctrl-C, in contrast, ends the program and stores its run.
    pub cancellation: Cancellation,
}

/// Ingests one recording.
pub type Ingest<'a> = dyn Fn(&Path, &Naming) -> Result<Vec<Outcome>> + 'a;

impl Plan<'_> {
    /// Returns the names of the runs. After a failure, the runs before it stay stored.
    pub fn record(&self, ingest: &Ingest<'_>, warn: &dyn Fn(&str)) -> Result<Vec<String>> {
        ensure!(!self.command.is_empty(), "there is no command to record");
        ensure!(self.repeat > 0, "a command is recorded at least once");
        // A wrong flag or a taken name is better refused before a long recording than after it.
        if let Some(name) = self.namesakes()?.first().filter(|_| !self.naming.replace) {
            bail!("a run named {name} is there already; choose another --run, or add --replace");
        }
        let (namings, folder) = (self.namings(warn), tempfile::tempdir()?);
        let recorder = Recorder::choose(self, folder.path())?;
        self.collectors.check()?;
        let mut stored = Vec::new();
        let outcome = self.record_series(&recorder, folder, &namings, ingest, &mut stored);
        if self.naming.replace && !stored.is_empty() {
            self.remove_replaced(&stored)?;
        }
        outcome.map(|()| stored)
    }

    /// Adds each run's name to `stored`, so that they are known also after a failure.
    fn record_series(
        &self,
        recorder: &Recorder,
        mut folder: TempDir,
        namings: &[Naming],
        ingest: &Ingest<'_>,
        stored: &mut Vec<String>,
    ) -> Result<()> {
        for (number, naming) in (1..).zip(namings) {
            let file = self.file_of(number, folder.path());
            let Recorded { status, usage, side_counters } = recorder.record(self, &file, folder.path())?;
            // Ctrl-C is the usual way to end the recording of a server.
            let was_interrupted = interrupt::is_raised();
            interrupt::clear();
            ensure!(
                status.success() || was_interrupted,
                "{}{} failed ({status}), so this run is not stored",
                self.command[0].display(),
                if recorder.is_another_program() { " or its recorder" } else { "" }
            );
            match ingest(&file, &Naming { usage, side_counters, ..naming.clone() }) {
                Ok(runs) => {
                    stored.extend(runs.into_iter().map(|(Outcome::Added(run) | Outcome::AlreadyThere(run))| run))
                }
                Err(error) => {
                    folder.disable_cleanup(self.output.is_none());
                    bail!(
                        "{}; the recording is kept in {}, for `pipa-db ingest`",
                        describe_error(&error),
                        file.display()
                    );
                }
            }
            if was_interrupted {
                break;
            }
        }
        Ok(())
    }

    fn file_of(&self, number: u32, folder: &Path) -> PathBuf {
        let program = Path::new(&self.command[0]).file_name().unwrap_or("perf".as_ref());
        match self.output {
            Some(file) if self.repeat > 1 => file.with_added_extension(number.to_string()),
            Some(file) => file.to_owned(),
            None => folder.join(program).with_added_extension("data"),
        }
    }

    /// One for each repeat.
    fn namings(&self, warn: &dyn Fn(&str)) -> Vec<Naming> {
        let mut naming = self.naming.clone();
        if naming.commit.is_none() {
            naming.commit = git::resolve("HEAD");
            if naming.commit.is_some() && git::is_dirty() {
                warn("the checkout has changes that are not committed, so these runs get the label dirty=yes");
                naming.labels.insert(0, (DIRTY.to_owned(), "yes".to_owned()));
            }
        }
        // With counters, the command line that perf records starts with a shell that waits for them.
        if self.collectors.events.is_some() {
            let words = self.command.iter().map(|word| word.to_string_lossy()).collect_vec();
            naming.benchmark.get_or_insert_with(|| benchmark_named(&words[0], words[1..].iter().map(AsRef::as_ref)));
        }
        naming.branch = naming.branch.or_else(git::branch);
        let Some(series) = naming.run.clone().filter(|_| self.repeat > 1) else {
            return vec![naming; self.repeat.into()];
        };
        naming.labels.insert(0, (SERIES.to_owned(), series.clone()));
        (1..=self.repeat).map(|number| Naming { run: Some(format!("{series}-{number}")), ..naming.clone() }).collect()
    }

    /// The stored runs that the name of these chooses.
    fn namesakes(&self) -> Result<Vec<String>> {
        let Some(name) = self.naming.run.as_ref().filter(|_| self.database.exists()) else { return Ok(Vec::new()) };
        let sql = "SELECT run FROM runs WHERE run = ?1 UNION SELECT run FROM run_labels WHERE key = ?2 AND value = ?1";
        Snapshot::open(&Location::Database(self.database.to_owned()), Cancellation::default())?
            .column(sql, [name, SERIES])
    }

    /// What is left of a longer series under the same name would be taken for repeats of the new one.
    fn remove_replaced(&self, stored: &[String]) -> Result<()> {
        let mut stale = self.namesakes()?;
        stale.retain(|name| !stored.contains(name));
        if stale.is_empty() {
            return Ok(());
        }
        jobs::write(&Database::open(self.database)?, CommitTexts::LikeSource, |connection| {
            stale.iter().try_for_each(|name| remove::replaced_run(connection, name))?;
            remove::unused_binaries(connection)
        })
    }
}
