//! What the calls take besides their subject. Each field is the command's flag of that name.

use std::path::PathBuf;

use crate::compare::judge::Limit;

/// What to call a new run, and where its files are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IngestOptions {
    /// The run's name; by default the file's stem and twelve digits of its digest.
    pub run: Option<String>,
    /// The commit that was measured; git resolves `HEAD`.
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
    /// The stored run that counters are added to.
    pub into: Option<String>,
}

/// What [`Database::diff`](super::Database::diff) and [`Database::history`](super::Database::history) compare.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// What a row is: `function`, `line` or another choice of the command's `--by`.
    pub by: Option<String>,
    /// By default time or cycles.
    pub event: Option<String>,
    /// Whether a function's cost takes in what it calls.
    pub total: bool,
    /// A label whose number divides the costs or, if empty, shares of each run.
    pub normalize: Option<String>,
    /// The limits of a diff's gate.
    pub fail_above: Vec<Limit>,
}

/// What [`Database::export`](super::Database::export) writes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Names or selectors; by default all runs or, for a format that holds one, the latest.
    pub runs: Vec<String>,
    /// Only this event.
    pub event: Option<String>,
    /// Whether to replace a run of the same name, in a dataset or PostgreSQL.
    pub replace: bool,
    /// The schema in PostgreSQL; by default `pipa`.
    pub schema: Option<String>,
    /// Whether PostgreSQL gets samples and stacks too.
    pub samples: bool,
    /// Whether a dataset gets whole source files, and not only the lines that the relations show.
    pub source_files: bool,
}
