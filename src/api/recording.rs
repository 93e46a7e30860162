//! The call that records a command.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::{Database, Error, ErrorKind, IngestOptions, choice};
use crate::jobs::ingest::Naming;
use crate::measure::record::{Collectors, Plan, Tool};

/// How [`Database::record`] records.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordOptions {
    /// How many runs to record; by default one. They are named like `NAME-1`, and `NAME` chooses them all.
    pub repeat: Option<u16>,
    /// `auto`, which is the default, `events`, `ptrace` or `perf`.
    pub recorder: Option<String>,
    /// Flags of `perf record`, such as `-F` and `999`, a word each.
    pub flags: Vec<OsString>,
    /// Where to keep the recording.
    pub output: Option<PathBuf>,
    /// What to call the runs, and where their files are. The commit and branch are by default those of the checkout.
    pub ingest: IngestOptions,
}

impl Database {
    /// Runs a program with its arguments under a recorder, and stores its profile. Returns the names of the runs.
    ///
    /// The program gets this process's folder, environment, input and output. A run in which it fails is not stored.
    /// Under the recorder `ptrace`, no other thread may meanwhile wait for just any child, as `waitpid(-1)` does.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let database = pipa_db::Database::open(folder.path().join("pipa.db"))?;
    /// let mut options = pipa_db::RecordOptions::default();
    /// options.repeat = Some(2);
    /// options.ingest.run = Some("nap".to_owned());
    /// assert_eq!(database.record(["sleep", "0.01"], &options)?, ["nap-1", "nap-2"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn record(
        &self,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        options: &RecordOptions,
    ) -> Result<Vec<String>, Error> {
        let command: Vec<OsString> = command.into_iter().map(|word| word.as_ref().to_owned()).collect();
        let record = || {
            ensure!(options.ingest.into.is_none(), "a recording is a run of its own, so it takes no `into`");
            let (naming, settings) = options.ingest.resolve();
            let plan = Plan {
                database: self.path()?,
                command: &command,
                repeat: options.repeat.unwrap_or(1),
                output: options.output.as_deref(),
                tool: Tool::default(),
                recorder: choice("recorder", options.recorder.as_deref().unwrap_or("auto"))?,
                flags: &options.flags,
                collectors: Collectors::default(),
                naming,
                cancellation: self.cancellation.clone(),
            };
            // The only warning is of uncommitted changes, which the runs' label `dirty` shows too.
            plan.record(&|file: &Path, naming: &Naming| self.ingest_file(file, naming, &settings), &|_| {})
        };
        ErrorKind::Record.of(record())
    }
}
