//! The jobs that write runs: each is one transaction over `import`, `symbolize` and `store`.

mod counters;
pub mod coverage;
pub mod derive;
pub mod ingest;
pub mod merge;
mod new_run;
pub mod pool;
pub mod refresh;
mod resolving;
mod results;
pub mod retention;
pub mod save_history;

use anyhow::Result;
use rusqlite::Connection;

use crate::compare::history;
use crate::engine;
use crate::model::{interrupt, mapping};
use crate::snapshot::Snapshot;
use crate::store::Database;

/// Whether the commits that a write meets for the first time get their author and subject.
#[derive(Clone, Copy)]
pub enum CommitTexts {
    Stored,
    LeftOut,
    /// For a job without `--no-source`: they are stored if any source text is.
    LikeSource,
}

/// Does `work` and brings the history up to date, in one transaction.
pub fn write<T>(database: &Database, texts: CommitTexts, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    database.write(|connection| {
        let outcome = mapping::unless_changed(|| work(connection))?;
        let with_source = match texts {
            CommitTexts::Stored => true,
            CommitTexts::LeftOut => false,
            CommitTexts::LikeSource => connection.prepare("SELECT 1 FROM _texts")?.exists([])?,
        };
        engine::sqlite::symbol_blocks::show(connection)?;
        history::stored::refresh(&snapshot_of(connection), with_source)?;
        Ok(outcome)
    })
}

/// What a job has written so far.
pub fn snapshot_of(connection: &Connection) -> Snapshot<'_> {
    Snapshot::within(connection, interrupt::cancellation())
}
