//! `pipa-db thin`

use anyhow::Result;
use clap::ArgGroup;

use crate::cli::old_runs::{self, OldRunArgs};
use crate::cli::{Context, Status, catch_interrupts};
use crate::snapshot::Snapshot;
use crate::store::{runs, thinned};

const EXAMPLES: &str = "Examples:
  pipa-db thin --older-than 30d
  pipa-db thin branch=experiment --dry-run";

/// Drop the samples and stacks of runs, and keep every sum
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("chosen").args(["runs", "older_than"]).multiple(true).required(true))]
pub struct Args {
    #[command(flatten)]
    old: OldRunArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let database = context.database()?;
    if args.old.dry_run {
        old_runs::list(&with_samples(&context.snapshot()?, &args)?, "thinned")?;
        return Ok(Status::Done);
    }
    old_runs::free(
        &database,
        "thinned",
        |snapshot| with_samples(snapshot, &args),
        |connection, names| names.iter().try_for_each(|name| thinned::thin(connection, runs::id(connection, name)?)),
    )?;
    Ok(Status::Done)
}

/// Histograms, gcov's counts and runs that are thin already have nothing to drop.
fn with_samples(snapshot: &Snapshot<'_>, args: &Args) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in args.old.chosen(snapshot)? {
        names.extend(snapshot.exists("SELECT 1 FROM samples WHERE run = ?", [&name])?.then_some(name));
    }
    Ok(names)
}
