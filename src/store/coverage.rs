//! The tables of gcov runs.

use anyhow::Result;
use rusqlite::Connection;

use super::runs::RunId;

/// Continues a SELECT of the ids in `_texts` that are in use, as ` UNION SELECT ...`.
pub const TEXTS_IN_USE: &str = "";

pub fn remove(_connection: &Connection, _run: RunId) -> Result<()> {
    Ok(())
}
