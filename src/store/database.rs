//! Opens the file, and holds the one write transaction.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::migrations;
use crate::model::interrupt;

const BUSY_PAUSE: Duration = Duration::from_millis(20);
const PAUSES_BEFORE_NOTICE: i32 = 25;

pub struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    /// Opens a database that exists.
    pub fn open(path: &Path) -> Result<Self> {
        ensure!(path.exists(), "{}: no such database; `pipa-db ingest` makes one", path.display());
        Self::connect(path, OpenFlags::empty())
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Readers too ask for write access, which SQLite needs to undo a killed writer's work, and
    /// which it does without where the file is read-only.
    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let connect = || -> Result<Connection> {
            let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let mut connection = Connection::open_with_flags(path, flags)?;
            connection.busy_handler(Some(wait_for_lock))?;
            connection.execute_batch("PRAGMA page_size = 16384; PRAGMA cache_size = -32768")?;
            connection.set_prepared_statement_cache_capacity(128);
            migrations::bring_up_to_date(&mut connection)?;
            Ok(connection)
        };
        let connection = connect().with_context(|| path.display().to_string())?;
        Ok(Self { connection, path: path.to_owned() })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Does `work` in one transaction, which lands whole or not at all.
    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let in_file = || self.path.display().to_string();
        let transaction =
            Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).with_context(in_file)?;
        let outcome = work(&transaction)?;
        interrupt::check()?;
        transaction.commit().with_context(in_file)?;
        Ok(outcome)
    }

    /// Gives free pages back to the file system. A file that pipa-db made does that at each commit, and has none.
    pub fn shrink(&self) -> Result<()> {
        if self.connection.pragma_query_value(None, "freelist_count", |row| row.get::<_, i64>(0))? > 0 {
            self.connection.execute_batch("PRAGMA auto_vacuum = FULL; VACUUM")?;
        }
        Ok(())
    }
}

fn wait_for_lock(pauses: i32) -> bool {
    if pauses == PAUSES_BEFORE_NOTICE {
        eprintln!("pipa-db: waiting for another process that is using the database");
    }
    std::thread::sleep(BUSY_PAUSE);
    !interrupt::is_raised()
}
