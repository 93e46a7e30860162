//! `pipa-db rm`

use std::io::Write;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use itertools::Itertools;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::Connection;

use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::model::printable;
use crate::snapshot::selector;
use crate::store::{remove, runs};

const EXAMPLES: &str = "Examples:
  pipa-db rm before after
  pipa-db rm branch=experiment --dry-run
  pipa-db rm --older-than 90d";

/// Delete runs, and the binaries and source text that no other run uses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors; each must match
    #[arg(value_name = "RUN", required_unless_present = "older_than")]
    runs: Vec<String>,

    /// Only runs that were recorded longer ago than this, such as 12h, 90d, 6mo or 1y
    #[arg(long, value_name = "AGE", value_parser = moment_before_now)]
    older_than: Option<Timestamp>,

    /// List the runs that would be deleted, and delete nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let database = context.open()?;
    if args.dry_run {
        let names = chosen(database.connection(), &args)?;
        names.iter().try_for_each(|name| writeln!(std::io::stdout(), "{}", printable(name)))?;
        terminal::note(&format!("{} would be removed", counted(&names)));
        return Ok(Status::Done);
    }
    let size = || database.path().metadata().map_or(0, |file| file.len());
    let (names, before) = database.write(|connection| {
        let (names, before) = (chosen(connection, &args)?, size());
        names.iter().try_for_each(|name| remove::run(connection, runs::id(connection, name)?))?;
        remove::unused_binaries(connection)?;
        Ok((names, before))
    })?;
    if let Err(error) = database.shrink() {
        terminal::warn(&format!("the runs are gone, but the file keeps their space for later ones: {error}"));
    }
    names.iter().for_each(|name| terminal::note(&format!("{name}: removed")));
    terminal::note(&format!("{} removed, {} freed", counted(&names), HumanBytes(before.saturating_sub(size()))));
    Ok(Status::Done)
}

fn chosen(connection: &Connection, args: &Args) -> Result<Vec<String>> {
    let selected = args.runs.iter().map(|run| selector::runs(connection, Some(run)));
    let mut names: Vec<String> =
        if args.runs.is_empty() { runs::names(connection)? } else { selected.flatten_ok().try_collect()? };
    if let Some(moment) = args.older_than {
        let old = remove::recorded_before(connection, moment)?;
        names.retain(|name| old.contains(name));
    }
    Ok(names.into_iter().unique().collect())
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
