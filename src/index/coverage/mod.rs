//! gcov runs.

use anyhow::{Result, bail};
use rusqlite::Connection;

use crate::binary::sources::SourceFinder;
use crate::import::input::Input;
use crate::store::runs::RunId;

/// Fills a run that was just added, its metadata included.
pub fn ingest(_connection: &Connection, _run: RunId, _input: &Input, _sources: &SourceFinder) -> Result<()> {
    bail!("not built yet")
}

/// Fills a run that was just added with the weighted sum of other gcov runs, its metadata included.
pub fn merge(_connection: &Connection, _run: RunId, _inputs: &[(RunId, i64)]) -> Result<()> {
    bail!("not built yet")
}

/// Fills a run that was just added with the coverage rows of a run of another database.
pub fn copy(_connection: &Connection, _run: RunId, _source: &Connection, _source_run: RunId) -> Result<()> {
    bail!("not built yet")
}
