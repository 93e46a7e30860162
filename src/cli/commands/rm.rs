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
  pipa-db rm host=retired --dataset s3://profiles/fleet";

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
    if args.old.dry_run {
        old_runs::list(&args.chosen(&context.snapshot()?)?, "removed")?;
        return Ok(Status::Done);
    }
    match &context.dataset {
        Some(place) => args.remove_from_dataset(&context.snapshot()?, place)?,
        None => old_runs::free(
            &context.database()?,
            "removed",
            |snapshot| args.chosen(snapshot),
            |connection, names| {
                args.comparisons.iter().try_for_each(|name| comparisons::remove(connection, name))?;
                names.iter().try_for_each(|name| remove::run(connection, runs::id(connection, name)?))?;
                remove::unused_binaries(connection)
            },
        )?,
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

    #[cfg(feature = "datafusion")]
    fn remove_from_dataset(&self, snapshot: &Snapshot<'_>, place: &str) -> Result<()> {
        let names = self.chosen(snapshot)?;
        let removed = crate::export::dataset::remove(snapshot, place, &names, &self.comparisons);
        anyhow::Context::context(removed, place.to_owned())?;
        names.iter().for_each(|name| terminal::note(&format!("{name}: removed")));
        terminal::note(&format!("{} removed from {place}", old_runs::counted(&names)));
        Ok(())
    }

    #[cfg(not(feature = "datafusion"))]
    fn remove_from_dataset(&self, _snapshot: &Snapshot<'_>, _place: &str) -> Result<()> {
        Err(crate::engine::needs_datafusion("--dataset"))
    }
}
