//! Deletes a database that was made for a run which then failed.
//!
//! Deleting a file that another process has open would lose that one's run, and SQLite's locks do not
//! show who merely has it open. So whoever opens a database with no runs holds a shared lock on its
//! folder, and only the holder of the exclusive lock deletes.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags};

/// A deletion holds the lock for a moment. Another program may hold it for good, and then nothing is deleted.
const TRIES: usize = 100;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Creation {
    locked_folder: Option<File>,
    was_missing: bool,
}

impl Creation {
    /// For a file that is never deleted in this way.
    pub fn none() -> Self {
        Self { locked_folder: None, was_missing: false }
    }

    /// Call it before the file is opened.
    pub fn watch(path: &Path) -> Self {
        let locked_folder = lock_folder(path);
        Self { locked_folder, was_missing: path.symlink_metadata().is_err() }
    }

    /// A database with runs is never deleted, so its users need not keep others in the folder from being.
    pub fn opened(&mut self, connection: &Connection) {
        if has_runs(connection).unwrap_or(true) {
            self.locked_folder = None;
        }
    }

    /// Call it once the file is closed. At worst, an empty database stays.
    pub fn undo(self, path: &Path) {
        let Some(folder) = self.locked_folder.filter(|_| self.was_missing) else { return };
        if folder.unlock().is_ok() && folder.try_lock().is_ok() && is_unused(path).unwrap_or(false) {
            _ = std::fs::remove_file(path);
        }
    }
}

fn lock_folder(path: &Path) -> Option<File> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).ok()?;
    let folder = File::open(path.parent().filter(|folder| folder.is_dir())?).ok()?;
    for _ in 0..TRIES {
        match folder.try_lock_shared() {
            Ok(()) => return Some(folder),
            Err(TryLockError::WouldBlock) => std::thread::sleep(PAUSE),
            Err(TryLockError::Error(_)) => break,
        }
    }
    None
}

fn is_unused(path: &Path) -> Result<bool> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(Duration::ZERO)?;
    Ok(!connection.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? || !has_runs(&connection)?)
}

pub fn has_runs(connection: &Connection) -> Result<bool> {
    // A comparison may have no runs, and is kept like one.
    Ok(connection.prepare("SELECT 1 FROM _runs UNION ALL SELECT 1 FROM _comparisons")?.exists([])?)
}
