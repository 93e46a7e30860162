//! The engines that run read-only SQL over the relations: SQLite, DataFusion and Trino.

#[cfg(feature = "datafusion")]
pub mod datafusion;
mod missing;
pub mod owner;
pub mod sqlite;
pub mod text;
pub mod trino;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

use crate::model::{RowSink, Table, interrupt};

const WATCH_PAUSE: Duration = Duration::from_millis(20);

pub trait Engine {
    /// Runs one statement that `text::ensure_read_only` let through, until it ends or Ctrl-C is pressed.
    fn execute(&self, statement: &str, sink: &mut dyn RowSink) -> Result<()>;

    /// The database, if that is what the engine reads.
    fn database(&self) -> Option<&Connection> {
        None
    }
}

impl dyn Engine + '_ {
    /// Runs one statement of anyone's, unless it could write.
    pub fn query(&self, statement: &str, sink: &mut dyn RowSink) -> Result<()> {
        text::ensure_read_only(statement)?;
        self.execute(statement, sink).or_else(|error| interrupt::check().and(Err(error)))
    }

    pub fn table(&self, statement: &str) -> Result<Table> {
        let mut table = Table::default();
        self.query(statement, &mut table)?;
        Ok(table)
    }
}

/// Does `work`, while another thread calls `cancel` if Ctrl-C is pressed.
fn cancellable<T>(cancel: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(WATCH_PAUSE) == Err(RecvTimeoutError::Timeout) {
                if interrupt::is_raised() {
                    cancel();
                }
            }
        });
        work()
    })
}
