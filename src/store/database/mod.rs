//! Opens the file, and holds the one write transaction.
//!
//! The journal is SQLite's rollback journal. It leaves one file at rest, and writes new pages once
//! where a write-ahead log would write them twice.

mod creation;
mod failure;

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};
use tempfile::TempDir;

use super::migrations;
use crate::model::{Cancellation, interrupt};
use creation::Creation;
pub use failure::is_out_of_room;

const BUSY_PAUSE: Duration = Duration::from_millis(20);
const PAUSES_BEFORE_NOTICE: i32 = 25;
/// How many of SQLite's steps pass between two looks at a cancellation.
const STEPS_BETWEEN_LOOKS: i32 = 10_000;
const PAGES_PER_COPY_STEP: i32 = 1024;
const CACHED_STATEMENTS: usize = 128;

/// Readers are locked out from a writer's first write to the file. That is put off until the commit, for up to this many
/// KiB of changes.
const SPILL_KIB: i64 = 128 << 10;
/// A file without runs has nothing for readers, so its writer need not hold so much in memory.
const FIRST_SPILL_KIB: i64 = 32 << 10;

/// `secure_delete` wipes removed source text where that costs no write. A commit is the removal of the journal, which
/// only `EXTRA` makes last through a power cut.
const SETTINGS: &str =
    "PRAGMA page_size = 16384; PRAGMA cache_size = -32768; PRAGMA secure_delete = FAST; PRAGMA synchronous = EXTRA";

pub struct Database {
    connection: Connection,
    path: PathBuf,
    /// The folder of a temporary database, which goes with it.
    folder: Option<TempDir>,
    /// After `connection`, so that it is dropped last.
    creation: Creation,
}

impl Database {
    /// Opens a database that exists.
    pub fn open(path: &Path) -> Result<Self> {
        let mut creation = Creation::watch(path);
        ensure!(path.exists(), "{}: no such database; `pipa-db ingest` makes one", path.display());
        let connection = connect(path, OpenFlags::empty(), &mut creation)?;
        Ok(Self { connection, path: path.to_owned(), folder: None, creation })
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        let mut creation = Creation::watch(path);
        match connect(path, OpenFlags::SQLITE_OPEN_CREATE, &mut creation) {
            Ok(connection) => Ok(Self { connection, path: path.to_owned(), folder: None, creation }),
            Err(error) => {
                creation.undo(path);
                Err(error)
            }
        }
    }

    /// A new one that is deleted when it is dropped, to hold a dataset's rows for a while.
    pub fn scratch() -> Result<Self> {
        let mut database = Self::temporary_file()?;
        migrations::initialize(&mut database.connection)?;
        Ok(database)
    }

    /// Other users cannot look into its folder, as it may come to hold source text.
    fn temporary_file() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("pipa-db-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot make a temporary folder")?;
        let path = folder.path().join("pipa.db");
        let connection = configured(&path, OpenFlags::SQLITE_OPEN_CREATE | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
        Ok(Self { connection, path, folder: Some(folder), creation: Creation::none() })
    }

    /// This database in today's format: itself, or else a migrated copy, so that reading never changes a file.
    pub fn readable(self) -> Result<Self> {
        let copy = || {
            if !migrations::is_older(&self.connection)? {
                return Ok(None);
            }
            let mut copy = Self::temporary_file()?;
            copy_pages(&self.connection, &mut copy.connection)?;
            let transaction = copy.connection.transaction()?;
            migrations::bring_up_to_date(&transaction)?;
            transaction.commit()?;
            Ok(Some(copy))
        };
        let copy = copy().map_err(|error| match is_out_of_room(&error) {
            true => error.context("is of an earlier format, and is read through a copy, for which TMPDIR has no room"),
            false => failure::explain(error),
        });
        Ok(copy.with_context(|| self.path.display().to_string())?.unwrap_or(self))
    }

    /// Whether it is a scratch database or a migrated copy, which nobody else uses.
    pub fn is_temporary(&self) -> bool {
        self.folder.is_some()
    }

    #[cfg(test)]
    pub fn in_memory() -> Result<Self> {
        let (mut connection, path) = (Connection::open_in_memory()?, PathBuf::new());
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        migrations::initialize(&mut connection)?;
        Ok(Self { connection, creation: Creation::watch(&path), folder: None, path })
    }

    /// Opens another database in a way that cannot change it, not even to recover it.
    pub fn read_only(path: &Path) -> Result<Self> {
        let open = || {
            let connection = configured(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            migrations::is_older(&connection)?;
            Ok(Self { connection, path: path.to_owned(), folder: None, creation: Creation::none() })
        };
        open().map_err(failure::explain)?.readable()
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Makes whatever statement is running fail once this is cancelled.
    pub fn stop_on(&mut self, cancellation: Cancellation) -> Result<()> {
        Ok(self.connection.progress_handler(STEPS_BETWEEN_LOOKS, Some(move || cancellation.is_cancelled()))?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path` is this very file, by any name.
    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        identity(path).is_some_and(|other| Some(other) == identity(&self.path))
    }

    /// Does `work` in one transaction, which lands whole or not at all. An older file is migrated in it.
    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let write = || {
            let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
            migrations::bring_up_to_date(&transaction)?;
            let spill_kib = if creation::has_runs(&transaction)? { SPILL_KIB } else { FIRST_SPILL_KIB };
            transaction.pragma_update(None, "cache_spill", -spill_kib)?;
            let outcome = work(&transaction)?;
            interrupt::check()?;
            transaction.commit()?;
            Ok(outcome)
        };
        write().map_err(|error| {
            // After a failed write, SQLite leaves the journal for the next read to play back.
            _ = self.connection.query_row("PRAGMA schema_version", [], |_| Ok(()));
            failure::explain_write(error, &self.path)
        })
    }

    /// Gives free pages back to the file system. A file that pipa-db made does that at each commit, unless another tool has rebuilt it.
    pub fn shrink(&self) -> Result<()> {
        if self.connection.pragma_query_value(None, "freelist_count", |row| row.get::<_, i64>(0))? > 0 {
            self.connection.execute_batch("PRAGMA auto_vacuum = FULL; VACUUM")?;
        }
        Ok(())
    }

    /// Closes the database, and deletes it if opening it made it and nobody has used it since.
    pub fn abandon(self) {
        let Self { connection, path, creation, .. } = self;
        drop(connection);
        creation.undo(&path);
    }
}

fn copy_pages(from: &Connection, to: &mut Connection) -> Result<()> {
    // One read transaction, or else a busy writer would restart the copy for ever.
    let source = from.unchecked_transaction()?;
    let page_size: i64 =
        source.query_row("SELECT page_size FROM pragma_page_size, sqlite_schema", [], |row| row.get(0))?;
    to.pragma_update(None, "page_size", page_size)?;
    let backup = Backup::new(&source, to)?;
    while backup.step(PAGES_PER_COPY_STEP)? != StepResult::Done {
        interrupt::check()?;
    }
    Ok(())
}

/// Readers too ask for write access, which SQLite needs to undo a killed writer's work, and
/// which it does without where the file is read-only.
fn connect(path: &Path, flags: OpenFlags, creation: &mut Creation) -> Result<Connection> {
    let mut connect = || {
        let mut connection = configured(path, flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        migrations::initialize(&mut connection)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        creation.opened(&connection);
        Ok(connection)
    };
    connect().map_err(failure::explain).with_context(|| path.display().to_string())
}

fn configured(path: &Path, flags: OpenFlags) -> Result<Connection> {
    if let Ok(file) = path.metadata() {
        ensure!(file.is_file(), "is not a regular file");
        // SQLite takes a file of one byte for an empty one, and would overwrite it.
        ensure!(file.len() != 1, failure::NOT_A_DATABASE);
    }
    // To SQLite, `:memory:` and `file:x` are not the names of files.
    let mut connection =
        Connection::open_with_flags(std::path::absolute(path)?, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    // Closing someone else's database must not fold its write-ahead log into it.
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, Path::new(&log).exists())?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.execute_batch(SETTINGS)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(connection)
}

fn wait_for_lock(pauses: i32) -> bool {
    if pauses == PAUSES_BEFORE_NOTICE {
        eprintln!("pipa-db: waiting for another process that is using the database");
    }
    std::thread::sleep(BUSY_PAUSE);
    !interrupt::is_raised()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::runs::{self, RunIdentity};

    #[test]
    fn a_write_larger_than_the_cache_does_not_lock_readers_out() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipa.db");
        let database = Database::open_or_create(&path).unwrap();
        let run = RunIdentity { name: "first".to_owned(), ..RunIdentity::default() };
        database.write(|connection| runs::insert(connection, &run)).unwrap();
        let reader = Connection::open(&path).unwrap();
        reader.busy_timeout(Duration::ZERO).unwrap();
        let count = || reader.query_row("SELECT count(*) FROM _texts", [], |row| row.get::<_, i64>(0));
        let megabyte = "INSERT INTO _texts (hash, content) VALUES (?, zeroblob(1 << 20))";
        let during = database.write(|connection| {
            (0..48).try_for_each(|hash| connection.execute(megabyte, [hash]).map(drop))?;
            Ok(count()?)
        });
        assert_eq!((during.unwrap(), count().unwrap()), (0, 48));
    }
}
