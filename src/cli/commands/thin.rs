//! `pipa-db thin`

use anyhow::Result;
use clap::ArgGroup;

use crate::cli::old_runs::{self, OldRunArgs};
use crate::cli::{Context, Status, catch_interrupts};
use crate::snapshot::Snapshot;
use crate::store::{runs, thinned};

const EXAMPLES: &str = "Examples:
  pipa-db thin --older-than 30d
  pipa-db thin --older-than 30d --dataset s3://profiles/fleet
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
    let choose = |snapshot: &Snapshot<'_>| with_samples(snapshot, args.old.chosen(snapshot)?);
    if args.old.dry_run {
        old_runs::list(&choose(&args.old.snapshot(context)?)?, "thinned")?;
        return Ok(Status::Done);
    }
    match args.old.shared_place(context)? {
        Some(place) => old_runs::report(&place.thin(&choose)?, "thinned", &place),
        None => old_runs::free(&context.database()?, "thinned", choose, |connection, names| {
            names.iter().try_for_each(|name| thinned::thin(connection, runs::id(connection, name)?))
        })?,
    }
    Ok(Status::Done)
}

/// Histograms, gcov's counts and runs that are thin already have nothing to drop.
fn with_samples(snapshot: &Snapshot<'_>, mut runs: Vec<String>) -> Result<Vec<String>> {
    let having = snapshot.runs_with_stacks()?;
    runs.retain(|run| having.contains(run));
    Ok(runs)
}
