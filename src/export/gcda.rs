use std::path::Path;

use anyhow::{Result, bail};
use rusqlite::Connection;

pub fn write(_connection: &Connection, _run: &str, _path: &Path) -> Result<()> {
    bail!("not built yet")
}
