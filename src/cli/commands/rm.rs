//! `pipa-db rm`

use std::io::Write;

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::jobs::{self, CommitTexts};
use crate::model::{printable, suggestion};
use crate::snapshot::Snapshot;
use crate::store::{comparisons, remove, runs};

const EXAMPLES: &str = "Examples:
  pipa-db rm before after
  pipa-db rm branch=experiment --dry-run
  pipa-db rm --older-than 90d";

/// Delete runs, and the binaries and source text that no other run uses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors; each must match
    #[arg(value_name = "RUN", required_unless_present_any = ["older_than", "comparisons"])]
    runs: Vec<String>,

    /// Only runs that were recorded longer ago than this, such as 12h, 90d, 6mo or 1y
    #[arg(long, value_name = "AGE", value_parser = moment_before_now)]
    older_than: Option<Timestamp>,

    /// Delete this stored comparison; may be repeated. Comparisons otherwise outlive their runs
    #[arg(long = "comparison", value_name = "NAME")]
    comparisons: Vec<String>,

    /// List the runs that would be deleted, and delete nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let database = context.database()?;
    if args.dry_run {
        let names = chosen(&context.snapshot()?, &args)?;
        names.iter().try_for_each(|name| writeln!(std::io::stdout(), "{}", printable(name)))?;
        terminal::note(&format!("{} would be removed", counted(&names)));
        return Ok(Status::Done);
    }
    let size = || database.path().metadata().map_or(0, |file| file.len());
    let (names, before) = jobs::write(&database, CommitTexts::LikeSource, |connection| {
        let (names, before) = (chosen(&jobs::snapshot_of(connection), &args)?, size());
        args.comparisons.iter().try_for_each(|name| comparisons::remove(connection, name))?;
        names.iter().try_for_each(|name| remove::run(connection, runs::id(connection, name)?))?;
        remove::unused_binaries(connection)?;
        Ok((names, before))
    })?;
    if let Err(error) = database.shrink() {
        terminal::warn(&format!("the runs are gone, but the file keeps their space for later ones: {error}"));
    }
    names.iter().chain(&args.comparisons).for_each(|name| terminal::note(&format!("{name}: removed")));
    terminal::note(&format!("{} removed, {} freed", counted(&names), HumanBytes(before.saturating_sub(size()))));
    Ok(Status::Done)
}

fn chosen(snapshot: &Snapshot<'_>, args: &Args) -> Result<Vec<String>> {
    let stored = comparisons::names(snapshot.connection())?;
    if let Some(name) = args.comparisons.iter().find(|name| !stored.contains(name)) {
        bail!("no comparison named {name}; {}", suggestion(name, "comparisons", &stored));
    }
    let is_of_all = args.runs.is_empty() && args.older_than.is_some();
    let mut names = if is_of_all { snapshot.run_names()? } else { snapshot.runs_of_any(&args.runs)? };
    if let Some(moment) = args.older_than {
        let old = remove::recorded_before(snapshot.connection(), moment)?;
        names.retain(|name| old.contains(name));
    }
    Ok(names)
}

fn counted(names: &[String]) -> String {
    format!("{} run{}", names.len(), if names.len() == 1 { "" } else { "s" })
}

fn moment_before_now(age: &str) -> Result<Timestamp> {
    // Someone who meant months would lose nearly everything.
    let is_bare_m = age.strip_suffix('m').is_some_and(|number| number.trim().parse::<f64>().is_ok());
    ensure!(!is_bare_m, "write `mo` for months, or `min` for minutes");
    let span = age.parse::<Span>().ok().filter(|span| !span.is_negative());
    let moment = span.and_then(|span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span).ok());
    moment
        .map(|moment| moment.timestamp())
        .ok_or_else(|| anyhow::anyhow!("expected an age such as 12h, 90d, 6mo or 1y"))
}
