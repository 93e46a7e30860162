//! `pipa-db check`

use std::io::Write;

use anyhow::{Context as _, Result};

use crate::cli::{Context, Status, terminal};
use crate::model::printable;
use crate::store::{check, runs};

const EXAMPLES: &str = "Examples:
  pipa-db check
  pipa-db check --db restored.db && mv restored.db pipa.db";

/// Verify the file's integrity, its references and each run's totals; exit status 1 if any is wrong
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(_args: Args, context: &Context) -> Result<Status> {
    let path = context.database_path.display().to_string();
    let database = match context.open() {
        Err(error) if check::is_corruption(&error) => {
            terminal::error(&error);
            return Ok(Status::GateFailed);
        }
        opened => opened?,
    };
    let snapshot = database.connection().unchecked_transaction()?;
    let faults = check::faults(&snapshot).context(path.clone())?;
    if faults.is_empty() {
        let count = runs::names(&snapshot)?.len();
        writeln!(std::io::stdout(), "{}: ok, {count} run{}", printable(&path), if count == 1 { "" } else { "s" })?;
        return Ok(Status::Done);
    }
    faults.iter().for_each(|fault| terminal::note(&format!("{path}: {fault}")));
    Ok(Status::GateFailed)
}
