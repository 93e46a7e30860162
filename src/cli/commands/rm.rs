//! `pipa-db rm`

use anyhow::{Result, bail};
use clap::ArgGroup;

use crate::cli::old_runs::{self, OldRunArgs};
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::model::suggestion;
use crate::snapshot::Snapshot;
use crate::store::{comparisons, remove, runs};

const EXAMPLES: &str = "Examples:
  pipa-db rm before after
  pipa-db rm branch=experiment --dry-run
  pipa-db rm --older-than 90d
  pipa-db rm host=retired --dataset s3://profiles/fleet
  pipa-db rm --older-than 1y --postgres postgresql://ci@localhost/profiles";

/// Delete runs, and the binaries and source text that no other run uses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = ArgGroup::new("chosen").args(["runs", "older_than", "comparisons"]).multiple(true).required(true))]
pub struct Args {
    #[command(flatten)]
    old: OldRunArgs,

    /// Delete this stored comparison; may be repeated. Comparisons otherwise outlive their runs
    #[arg(long = "comparison", value_name = "NAME")]
    comparisons: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let choose = |snapshot: &Snapshot<'_>| args.chosen(snapshot);
    if args.old.dry_run {
        old_runs::list(&choose(&args.old.snapshot(context)?)?, "removed")?;
        return Ok(Status::Done);
    }
    match args.old.shared_place(context)? {
        Some(place) => old_runs::report(&place.remove(&choose, &args.comparisons)?, "removed", &place),
        None => old_runs::free(&context.database()?, "removed", choose, |connection, names| {
            args.comparisons.iter().try_for_each(|name| comparisons::remove(connection, name))?;
            names.iter().try_for_each(|name| remove::run(connection, runs::id(connection, name)?))?;
            remove::unused_binaries(connection)
        })?,
    }
    args.comparisons.iter().for_each(|name| terminal::note(&format!("{name}: removed")));
    Ok(Status::Done)
}

impl Args {
    fn chosen(&self, snapshot: &Snapshot<'_>) -> Result<Vec<String>> {
        if !self.comparisons.is_empty() {
            let stored: Vec<String> = snapshot.column("SELECT DISTINCT comparison FROM comparisons", [])?;
            if let Some(name) = self.comparisons.iter().find(|name| !stored.contains(name)) {
                bail!("no comparison named {name}; {}", suggestion(name, "comparisons", &stored));
            }
        }
        self.old.chosen(snapshot)
    }
}
