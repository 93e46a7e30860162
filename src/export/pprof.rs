use std::io::Write;

use anyhow::{Result, bail};
use rusqlite::Connection;

pub fn write(_connection: &Connection, _run: &str, _event: Option<&str>, _out: &mut dyn Write) -> Result<()> {
    bail!("not built yet")
}
