//! `pipa-db check`

use std::io::Write;

use anyhow::{Context as _, Result};

use crate::cli::{Context, Status, terminal};
use crate::engine::Statement;
use crate::model::{Table, printable};
use crate::snapshot::Snapshot;
use crate::store::check;

const EXAMPLES: &str = "Examples:
  pipa-db check
  pipa-db check --db restored.db && mv restored.db pipa.db";

/// Verify the file's integrity, its references and each run's totals; exit status 1 if any is wrong
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(_args: Args, context: &Context) -> Result<Status> {
    let path = context.dataset.clone().unwrap_or_else(|| context.database_path.display().to_string());
    let snapshot = match context.snapshot() {
        Err(error) if check::is_corruption(&error) => {
            terminal::error(&error);
            return Ok(Status::GateFailed);
        }
        opened => opened?,
    };
    let faults =
        if context.dataset.is_some() { faults_of_dataset(&snapshot) } else { check::faults(snapshot.connection()) };
    let faults = faults.context(path.clone())?;
    if faults.is_empty() {
        let count = snapshot.run_names()?.len();
        writeln!(std::io::stdout(), "{}: ok, {count} run{}", printable(&path), if count == 1 { "" } else { "s" })?;
        return Ok(Status::Done);
    }
    faults.iter().for_each(|fault| terminal::note(&format!("{path}: {fault}")));
    Ok(Status::GateFailed)
}

/// A dataset has no private tables. Reading the sums of its relations shows a file that is damaged or missing.
fn faults_of_dataset(snapshot: &Snapshot<'_>) -> Result<Vec<String>> {
    let (engine, mut faults) = (snapshot.remote().context("is not a dataset")?, Table::default());
    for (relation, weight) in [("function_nodes", "self_weight"), ("line_costs", "self_weight"), ("samples", "weight")]
    {
        let sql = format!(
            "SELECT 'run ' || e.run || ': the weights of {relation} do not add up to that of ' || e.event
             FROM events e JOIN runs r ON r.run = e.run
             LEFT JOIN (SELECT run, event, sum({weight}) AS weight FROM {relation} GROUP BY run, event) s ON s.run = e.run AND s.event = e.event
             WHERE coalesce(s.weight, 0) <> e.weight AND NOT (r.format = 'oprofile' AND s.weight IS NULL) ORDER BY 1"
        );
        engine.query(Statement::new(&sql, snapshot.cancellation()), &mut faults)?;
    }
    Ok(faults.rows.concat().iter().map(ToString::to_string).collect())
}
