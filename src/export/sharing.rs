//! What a dataset and a PostgreSQL schema have in common: many databases add their runs to one.

use anyhow::{Context, Error, Result};
use itertools::Itertools;

use super::fingerprint::NameTaken;
use super::rows::ExportedRun;
use crate::compare::history;
use crate::model::interrupt;
use crate::snapshot::Snapshot;
use crate::store::commits::{self, Commit};

pub struct Options {
    /// The filters on the snapshot, in words.
    pub filters: Option<String>,
    /// Whether a run takes the place of another of its name.
    pub replace: bool,
    /// For a dataset.
    #[cfg_attr(not(feature = "datafusion"), expect(dead_code))]
    pub with_source_files: bool,
    /// For PostgreSQL.
    pub with_samples: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Added,
    Replaced,
    Unchanged,
    /// The same recording is there, with better debug information or with the stacks that ours has lost.
    Outranked,
}

/// Hears what became of each run, and in which place.
pub type Listener<'a> = dyn FnMut(&str, &str, Result<Outcome, Error>) + 'a;

pub trait SharedStore: Sized {
    fn export(&mut self, exported: &ExportedRun) -> Result<Outcome>;

    /// Adds what goes with the runs as a whole: their comparisons, and their part in the history.
    fn finish(self, runs: &[ExportedRun]) -> Result<()>;

    /// A run whose name is taken is reported, and the rest go on. Any other failure would only repeat.
    fn export_all(mut self, place: &str, runs: &[ExportedRun], listener: &mut Listener<'_>) -> Result<()> {
        for exported in runs {
            let outcome = self.export(exported).with_context(|| format!("{place}: run {}", exported.run));
            interrupt::check()?;
            match outcome {
                Err(error) if !error.is::<NameTaken>() => return Err(error),
                outcome => listener(&exported.run, place, outcome),
            }
        }
        self.finish(runs).with_context(|| place.to_owned())
    }
}

#[derive(PartialEq, Eq)]
pub enum Positions {
    Kept,
    /// A commit came in among the others, which changes the history of every benchmark.
    Shifted,
}

/// Makes a snapshot of the shared runs show the commits of all of them, with what the exporter knows of its own.
pub fn arrange_commits(shared: &Snapshot<'_>, known: &[Commit]) -> Result<Positions> {
    let before = shared.commits()?;
    shared.keep_own_history()?;
    before.iter().try_for_each(|commit| commits::save(shared.connection(), commit))?;
    commits::learn(shared.connection(), known.to_vec(), true)?;
    history::commits::refresh(shared, false)?;
    let order = |commits: Vec<Commit>| commits.into_iter().map(|it| (it.sha, it.previous_sha)).collect_vec();
    Ok(if order(shared.commits()?).starts_with(&order(before)) { Positions::Kept } else { Positions::Shifted })
}
