//! The flags by which `rm` and `thin` choose runs, and what both print.

use std::io::Write;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use rusqlite::Connection;

use super::{Context, terminal};
use crate::engine::postgres::Server;
use crate::export::sharing::Place;
use crate::jobs::retention;
use crate::model::{Set, interrupt, iso_time, printable};
use crate::snapshot::Snapshot;
use crate::store::Database;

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

    /// Work on the runs in this PostgreSQL server instead of the database; the URL is completed from PGHOST, PGUSER and the like
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,

    /// The schema that was published to [default: pipa]
    #[arg(long, value_name = "NAME", requires = "postgres")]
    schema: Option<String>,
}

impl OldRunArgs {
    /// The dataset or server to work on, unless that is the database.
    pub(super) fn shared_place(&self, context: &Context) -> Result<Option<Place>> {
        let Some(url) = &self.postgres else { return Ok(context.dataset.clone().map(Place::Dataset)) };
        ensure!(context.dataset.is_none(), "give --dataset or --postgres, and not both");
        Ok(Some(Place::Postgres(Server::new(url, self.schema.as_deref())?)))
    }

    pub(super) fn snapshot(&self, context: &Context) -> Result<Snapshot<'static>> {
        match self.shared_place(context)? {
            Some(place) => Snapshot::open(&place.location()?, interrupt::cancellation()),
            None => context.snapshot(),
        }
    }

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

/// What is printed after a change to a dataset or server.
pub fn report(names: &[String], done: &str, place: &Place) {
    names.iter().for_each(|name| terminal::note(&format!("{name}: {done}")));
    terminal::note(&format!("{} {done} in {place}", counted(names)));
}

/// Does `work` on a database's runs that `choose` gives, and gives the space back.
pub fn free(
    database: &Database,
    done: &str,
    choose: impl Fn(&Snapshot<'_>) -> Result<Vec<String>>,
    work: impl Fn(&Connection, &[String]) -> Result<()>,
) -> Result<()> {
    let freed = retention::free(database, done, choose, work, |name| terminal::note(&format!("{name}: {done}")))?;
    if let Some(error) = freed.shrink_failure {
        terminal::warn(&format!("the runs are {done}, but the file keeps their space for later ones: {error}"));
    }
    terminal::note(&format!("{} {done}, {} freed", counted(&freed.runs), HumanBytes(freed.bytes)));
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
