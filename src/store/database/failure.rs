//! Says what SQLite's errors mean for the file.

use std::path::Path;

use anyhow::{Error, anyhow};
use rusqlite::{ErrorCode, ffi};

use crate::model::interrupt;

pub const NOT_A_DATABASE: &str = "is not a pipa-db database";

/// For a failure to open a file, which the caller names.
pub fn explain(error: Error) -> Error {
    match meaning(&error) {
        _ if interrupt::is_raised() => anyhow!("interrupted"),
        Some(meaning) => error.context(meaning),
        None => error,
    }
}

/// For the failure of a transaction. An error that is not the file's fault stays as it is.
pub fn explain_write(error: Error, path: &Path) -> Error {
    match meaning(&error) {
        _ if interrupt::is_raised() => anyhow!("interrupted; nothing was changed"),
        Some(meaning) => error.context(format!("{} {meaning}, so nothing was changed", path.display())),
        None => error,
    }
}

pub fn is_out_of_room(error: &Error) -> bool {
    let failure = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error);
    failure.is_some_and(|it| it.code == ErrorCode::DiskFull || it.extended_code.get() == ffi::SQLITE_IOERR_WRITE)
}

fn meaning(error: &Error) -> Option<&'static str> {
    let error = error.downcast_ref::<rusqlite::Error>()?.sqlite_error()?;
    Some(match (error.code, error.extended_code.get()) {
        (ErrorCode::DiskFull, _) => "has no room to grow",
        (_, ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_FSYNC | ffi::SQLITE_IOERR_TRUNCATE) => {
            "cannot be written (is the disk full, or a quota or file size limit reached?)"
        }
        (_, ffi::SQLITE_READONLY_ROLLBACK) => {
            "was left by a killed writer (`pipa-db check` on it recovers it, given write access)"
        }
        (ErrorCode::ReadOnly, _) => "is read-only, or in a read-only folder",
        (ErrorCode::CannotOpen, _) => "cannot be opened (is its folder missing or read-only?)",
        (ErrorCode::NotADatabase, _) => NOT_A_DATABASE,
        (ErrorCode::DatabaseCorrupt, _) => "is damaged",
        _ => return None,
    })
}
