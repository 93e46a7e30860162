//! The library's one error type.

use crate::measure::Failed;
use crate::model::describe_error;

/// Why something failed. Its text names the file and the cause.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: anyhow::Error,
}

/// What could not be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Opening the database or dataset.
    Open,
    /// Reading or storing a profile.
    Ingest,
    /// Finding the runs that a name or selector asks for.
    NoSuchRun,
    /// Running SQL, or working out a comparison or a view.
    Query,
    /// Writing an export.
    Export,
    /// Running a command under a recorder, or storing its profile.
    Record,
    /// Building or measuring revisions or commands, for `ab` or `bisect`.
    Measure,
}

impl Error {
    /// What could not be done.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The end of what a build or a measured command printed, if this is its failure.
    pub fn output(&self) -> Option<&str> {
        self.cause.downcast_ref::<Failed>().map(|failed| failed.output.as_str())
    }
}

impl ErrorKind {
    pub(super) fn of<T>(self, outcome: anyhow::Result<T>) -> Result<T, Error> {
        outcome.map_err(|cause| Error { kind: self, cause })
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&describe_error(&self.cause))
    }
}

impl std::error::Error for Error {}
