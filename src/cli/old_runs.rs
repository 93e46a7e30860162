//! The flags by which `rm` and `thin` choose runs, and what both print.

use std::io::Write;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::Connection;

use super::terminal;
use crate::jobs::{self, CommitTexts};
use crate::model::{Set, iso_time, printable};
use crate::snapshot::Snapshot;
use crate::store::{self, Database};

#[derive(clap::Args)]
pub struct OldRunArgs {
    /// Names or selectors; each must match
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// Only runs that were recorded longer ago than this, such as 12h, 90d, 6mo or 1y
    #[arg(long, value_name = "AGE", value_parser = moment_before_now)]
    older_than: Option<Timestamp>,

    /// List the runs, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

impl OldRunArgs {
    /// A run that does not say when it was recorded counts from its ingest.
    pub fn chosen(&self, snapshot: &Snapshot<'_>) -> Result<Vec<String>> {
        let all = snapshot.run_names()?;
        let is_of_all = self.runs.is_empty() && self.older_than.is_some();
        let mut names = if is_of_all { all } else { snapshot.runs_of_any(&self.runs)? };
        if let Some(moment) = self.older_than {
            let sql = "SELECT run FROM runs WHERE coalesce(recorded_at, ingested_at) < ?";
            let old = Set::<String>::from_iter(snapshot.column(sql, [iso_time(moment)])?);
            names.retain(|name| old.contains(name));
        }
        Ok(names)
    }
}

/// What `--dry-run` prints. `done` is a word such as `removed`.
pub fn list(names: &[String], done: &str) -> Result<()> {
    names.iter().try_for_each(|name| writeln!(std::io::stdout(), "{}", printable(name)))?;
    terminal::note(&format!("{} would be {done}", counted(names)));
    Ok(())
}

/// Does `work` on the runs that `choose` gives, and gives the space back. It is one transaction unless the disk has no
/// room for so large a journal. Then it goes in steps, each of which makes room for the next.
pub fn free(
    database: &Database,
    done: &str,
    choose: impl Fn(&Snapshot<'_>) -> Result<Vec<String>>,
    work: impl Fn(&Connection, &[String]) -> Result<()>,
) -> Result<()> {
    let size = || database.path().metadata().map_or(0, |file| file.len());
    let (mut before, mut chosen, mut finished, mut step) = (0, None, 0, usize::MAX);
    let names = loop {
        let attempt = jobs::write(database, CommitTexts::LikeSource, |connection| {
            before = before.max(size());
            let names: &Vec<String> = match &mut chosen {
                Some(names) => names,
                None => chosen.insert(choose(&jobs::snapshot_of(connection))?),
            };
            step = step.min(names.len() - finished);
            work(connection, &names[finished..finished + step])
        });
        let names = chosen.clone().unwrap_or_default();
        match attempt {
            Err(error) if step > 1 && chosen.is_some() && store::is_out_of_room(&error) => step /= 2,
            Err(error) if finished > 0 => {
                return Err(error.context(format!("after {finished} of {} were {done}", counted(&names))));
            }
            Err(error) => return Err(error),
            Ok(()) => {
                names[finished..finished + step].iter().for_each(|name| terminal::note(&format!("{name}: {done}")));
                finished += step;
                if finished == names.len() {
                    break names;
                }
            }
        }
    };
    if let Err(error) = database.shrink() {
        terminal::warn(&format!("the runs are {done}, but the file keeps their space for later ones: {error}"));
    }
    terminal::note(&format!("{} {done}, {} freed", counted(&names), HumanBytes(before.saturating_sub(size()))));
    Ok(())
}

pub fn counted(names: &[String]) -> String {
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
