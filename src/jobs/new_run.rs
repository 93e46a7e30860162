//! What every job that adds a run is told, and the naming of that run.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rusqlite::Connection;

use super::CommitTexts;
use crate::binary::SearchPaths;
use crate::binary::sources::SourcePaths;
use crate::git::RepoFiles;
use crate::import;
use crate::model::Usage;
use crate::model::facts::EpmScope;
use crate::store::identity::{RunKey, stem_of_default_name};
use crate::store::runs::{self, RunId, RunIdentity};
use crate::store::{self, comparisons, remove};

/// What the user says about a new run.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    pub run: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub benchmark: Option<String>,
    pub host: Option<String>,
    pub labels: Vec<(String, String)>,
    pub replace: bool,
    /// The stored runs that a file of counters is to join.
    pub into: Option<String>,
    /// Known only to whoever ran the program.
    pub usage: Option<Usage>,
    pub side_counters: Vec<SideCounters>,
}

/// A file of counters that was collected beside a profile, and when that started if the file does not say it exactly.
#[derive(Clone, Debug)]
pub struct SideCounters {
    pub file: std::path::PathBuf,
    pub started: Option<jiff::Timestamp>,
}

impl Naming {
    /// As much of a run's key as the user gives.
    pub(super) fn key(&self, digest: &str) -> RunKey {
        let Self { commit, branch, benchmark, host, .. } = self.clone();
        RunKey { digest: digest.to_owned(), commit, branch, benchmark, host }
    }

    /// Puts what the user says over what the recording says.
    pub(super) fn apply(&self, connection: &Connection, run: RunId) -> Result<()> {
        let mut meta = runs::metadata(connection, run)?;
        (meta.benchmark, meta.host) = (self.benchmark.clone().or(meta.benchmark), self.host.clone().or(meta.host));
        meta.given_host = self.host.clone().or(meta.given_host);
        if let Some(usage) = self.usage {
            meta.timing.cpu_ns = Some(usage.cpu_ns());
            store::counters::add_totals(connection, run, usage.counters(meta.timing.duration_ns))?;
        }
        runs::set_metadata(connection, run, &meta)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Added(String),
    AlreadyThere(String),
}

/// How to read a profile, and where its binaries and sources are.
#[derive(Clone, Default)]
pub struct Settings {
    pub search: SearchPaths,
    pub sources: SourcePaths,
    pub repository: Arc<RepoFiles>,
    pub epm: EpmScope,
    pub off_cpu: import::OffCpuTime,
    pub timed: import::TimedPart,
    pub locale: import::counters::Locale,
    pub simpleperf: import::simpleperf::Options,
}

impl Settings {
    pub fn commit_texts(&self) -> CommitTexts {
        if self.sources.disabled { CommitTexts::LeftOut } else { CommitTexts::Stored }
    }
}

/// `--run`, or else the default name. A stored run of the same file that agrees with all that the user says now is the
/// same run, so its name is returned.
pub fn run_name(connection: &Connection, naming: &Naming, stem: &str, digest: &str) -> Result<String> {
    if let Some(name) = &naming.run {
        return Ok(name.clone());
    }
    let given = naming.key(digest);
    let default = given.default_name(stem, &naming.labels);
    let namesakes = runs::names_with_digest(connection, digest)?;
    if namesakes.contains(&default) {
        return Ok(default);
    }
    for name in namesakes.into_iter().filter(|name| stem_of_default_name(name) == Some(stem)) {
        let (stored, labels) =
            (RunKey::of(connection, &name)?, runs::labels(connection, runs::id(connection, &name)?)?);
        let is_same = given.describes(&stored) && naming.labels.iter().all(|label| labels.contains(label));
        // With --replace, a run of which nothing was said can be given its commit afterwards.
        let is_undescribed = stored.commit.is_none() && name == Naming::default().key(digest).default_name(stem, &[]);
        if is_same || naming.replace && is_undescribed {
            return Ok(name);
        }
    }
    Ok(default)
}

/// Names a run and has `fill` write it.
pub fn add_run(
    connection: &Connection,
    naming: &Naming,
    stem: &str,
    digest: &str,
    fill: impl FnOnce(RunId) -> Result<()>,
) -> Result<Outcome> {
    let name = run_name(connection, naming, stem, digest)?;
    ensure!(!name.trim().is_empty(), "a run's name cannot be empty");
    let taken = runs::find(connection, &name)?;
    let old_key = taken.as_ref().map(|_| RunKey::of(connection, &name)).transpose()?;
    match &taken {
        Some((old, _)) if naming.replace => remove::run(connection, *old)?,
        Some((_, stored)) if naming.run.is_none() && stored == digest => return Ok(Outcome::AlreadyThere(name)),
        Some(_) => bail!("a run named {name} is there already; choose another --run, or add --replace"),
        None => ensure!(
            naming.replace || super::snapshot_of(connection).series(&name)?.is_empty(),
            "{name} names a series of repeats already; choose another --run"
        ),
    }
    let Naming { commit, branch, labels, .. } = naming.clone();
    let run = runs::insert(
        connection,
        &RunIdentity { name: name.clone(), digest: digest.to_owned(), commit, branch, labels },
    )?;
    fill(run)?;
    naming.apply(connection, run)?;
    if let Some(old) = old_key {
        // The same run, ingested again with other files at hand, leaves its comparisons true.
        if old != RunKey::of(connection, &name)? {
            comparisons::remove_made_from(connection, &name, &old.digest)?;
        } else if runs::metadata(connection, run)?.no_source {
            comparisons::remove_source_of_made_from(connection, &name, &old.digest)?;
        }
        remove::unused_binaries(connection)?;
    }
    Ok(Outcome::Added(name))
}
