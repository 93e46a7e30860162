//! What a dataset and a PostgreSQL schema have in common: many databases add their runs to one.
//!
//! Each command is one transaction, in which writers take turns. It covers all that follows from the command: the
//! binaries and source text that runs use, their comparisons, and the history.

mod binaries;
mod comparisons;
mod fingerprint;
mod function_history;
mod history;
mod runs;
mod union;

use anyhow::{Context, Error, Result};
use itertools::Itertools;

pub use self::comparisons::NewComparison;
use self::fingerprint::Fingerprint;
use self::history::Touched;
use self::runs::NameTaken;
use super::rows::{self, ExportedRun};
use crate::compare::history::commits;
use crate::engine::member::{Member, RowKeys};
use crate::engine::postgres::Server;
use crate::model::{Set, Value, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog::Relation;
use crate::store::commits::Commit;

pub struct Options {
    /// The filters on the snapshot, in words.
    pub filters: Option<String>,
    /// Whether a run takes the place of another of its name.
    pub replace: bool,
    /// The runs that the user named one by one. These are exported whole even if they were removed or thinned there.
    pub named_runs: Vec<String>,
    /// For a dataset.
    pub source_files: SourceFiles,
    /// For PostgreSQL.
    pub with_samples: bool,
}

/// How much a dataset gets of the source files, besides the lines that the public relations show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceFiles {
    Nothing,
    Outlines,
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Added,
    Replaced,
    Unchanged,
    /// The same recording is there, with better debug information or with the stacks that ours has lost.
    Outranked,
    /// `rm` has removed this very run there.
    Removed,
}

/// Hears what became of each run, and in which place.
pub type Listener<'a> = dyn FnMut(&str, &str, Result<Outcome, Error>) + 'a;

pub type Rows = Vec<Vec<Value>>;

/// An open transaction on a dataset or a schema. It reads what it has written.
pub trait SharedStore {
    /// All of it, with the changes so far.
    fn snapshot(&mut self) -> Result<Snapshot<'static>>;

    /// What exporters must know of a member besides its rows, as JSON.
    fn state(&mut self, member: &Member) -> Result<Option<String>>;

    fn rows(&mut self, member: &Member, relation: &Relation) -> Result<Rows>;

    fn has_samples(&mut self, run: &str) -> Result<bool>;

    /// Replaces a member's rows in these relations, and its state if one is given. Its other rows stay.
    fn put(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>, state: Option<String>) -> Result<()>;

    /// Drops some of a member's rows in a relation of the history, and adds others. Its cost follows those rows, and not
    /// the ones that stay. It must be the transaction's last use of the member's rows in that relation.
    fn amend(&mut self, member: &Member, relation: &'static Relation, dropped: RowKeys, added: Rows) -> Result<()>;

    /// Replaces all of a run's rows by those in a database.
    fn put_run(&mut self, source: &Snapshot<'_>, run: &ExportedRun, with_samples: bool, state: String) -> Result<()>;

    /// Drops a run's samples and stacks, and says so in `runs`.
    fn thin(&mut self, run: &str) -> Result<()>;

    /// Deletes a member's rows. It leaves only the state that is given.
    fn remove(&mut self, member: &Member, state: Option<String>) -> Result<()>;

    /// Whether every benchmark's history must be worked out again. After this call, the caller answers for that.
    fn take_over_history(&mut self) -> bool;

    /// Whether runs get their samples without being asked.
    fn always_takes_samples(&self) -> bool;

    /// Adds a source file or its outline, unless it is there, or the store keeps none.
    fn add_text(&mut self, _member: &Member, _text: &dyn Fn() -> Result<String>) -> Result<()> {
        Ok(())
    }

    /// Deletes the source files and outlines that no relation refers to.
    fn remove_unused_texts(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub enum Place {
    /// A folder, or `s3://BUCKET/PREFIX`.
    Dataset(String),
    Postgres(Server),
}

/// Without a password.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dataset(place) => place.fmt(f),
            Self::Postgres(server) => server.fmt(f),
        }
    }
}

impl Place {
    pub fn location(&self) -> Result<Location> {
        match self {
            Self::Dataset(place) => Location::dataset(place),
            Self::Postgres(server) => Ok(Location::Postgres(server.clone())),
        }
    }

    /// Does `work` in one transaction, which may have to be repeated. Only an export, which has `options`, creates the place.
    fn change<T>(&self, options: Option<&Options>, work: impl Fn(&mut Change<'_>) -> Result<T>) -> Result<T> {
        let whole = |store: &mut dyn SharedStore| {
            let mut change = Change::on(store);
            let outcome = work(&mut change)?;
            change.remove_unused_binaries()?;
            change.update_history()?;
            Ok(outcome)
        };
        let outcome = match self {
            #[cfg(feature = "datafusion")]
            Self::Dataset(place) => crate::engine::datafusion::change(place, options.is_some(), |it| whole(it)),
            #[cfg(not(feature = "datafusion"))]
            Self::Dataset(_) => return Err(crate::engine::needs_datafusion("a dataset")),
            Self::Postgres(server) => super::postgres::change(server, options, whole),
        };
        outcome.or_else(|error| interrupt::check().and(Err(error))).with_context(|| self.to_string())
    }

    /// A run whose name is taken is reported, and the rest go on. Any other failure leaves the place as it was.
    pub fn export(
        &self,
        source: &Snapshot<'_>,
        runs: &[ExportedRun],
        options: &Options,
        listener: &mut Listener<'_>,
    ) -> Result<()> {
        // All that needs only the database is done before other writers are made to wait.
        let fingerprint =
            |run| interrupt::check().and_then(|()| Fingerprint::of(source, run, options.filters.as_deref()));
        let fingerprints: Vec<_> = runs.iter().map(fingerprint).try_collect()?;
        let (comparisons, commits) = (rows::comparisons(source, runs)?, commits::arranged(source, false)?);
        let outcomes = self.change(Some(options), |change| {
            let mut outcomes = Vec::new();
            for (run, fingerprint) in runs.iter().zip(&fingerprints) {
                interrupt::check()?;
                match change.export_run(source, run, fingerprint, options).with_context(|| format!("run {}", run.run)) {
                    Err(error) if !error.is::<NameTaken>() => return Err(error),
                    outcome => outcomes.push(outcome),
                }
            }
            comparisons.iter().try_for_each(|name| change.export_comparison(source, name))?;
            change.known_commits.clone_from(&commits);
            Ok(outcomes)
        })?;
        let place = self.to_string();
        for (run, outcome) in runs.iter().zip(outcomes) {
            listener(&run.run, &place, outcome.with_context(|| place.clone()));
        }
        Ok(())
    }

    pub fn save(&self, comparisons: &[NewComparison], replace: bool) -> Result<()> {
        self.change(None, |change| comparisons.iter().try_for_each(|new| change.save_comparison(new, replace)))
    }

    /// Removes some comparisons and the runs that `choose` gives. Returns those.
    pub fn remove(&self, choose: &RunChoice<'_>, comparisons: &[String]) -> Result<Vec<String>> {
        self.change(None, |change| {
            let runs = choose(&change.store.snapshot()?)?;
            comparisons.iter().try_for_each(|name| change.remove_comparison(name))?;
            runs.iter().try_for_each(|run| change.remove_run(run))?;
            Ok(runs)
        })
    }

    /// Thins the runs that `choose` gives, and returns them.
    pub fn thin(&self, choose: &RunChoice<'_>) -> Result<Vec<String>> {
        self.change(None, |change| {
            let runs = choose(&change.store.snapshot()?)?;
            runs.iter().try_for_each(|run| change.thin_run(run))?;
            Ok(runs)
        })
    }
}

/// Chooses runs once it is the writer's turn, so that no other writer can come between the choice and the change.
pub type RunChoice<'a> = dyn Fn(&Snapshot<'_>) -> Result<Vec<String>> + 'a;

/// A transaction, and what is left to do before it ends.
struct Change<'a> {
    store: &'a mut dyn SharedStore,
    /// Binaries by their keys, and whether their source was offered too.
    merged_binaries: Set<(String, bool)>,
    /// The binaries of runs that were removed or replaced. `None` if there was no such run.
    released_binaries: Option<Set<String>>,
    touched: Touched,
    /// What the exporter knows of its commits.
    known_commits: Vec<Commit>,
}

impl<'a> Change<'a> {
    fn on(store: &'a mut dyn SharedStore) -> Self {
        let (merged_binaries, released_binaries, touched, known_commits) = Default::default();
        Self { store, merged_binaries, released_binaries, touched, known_commits }
    }

    fn state<T: serde::de::DeserializeOwned>(&mut self, member: &Member) -> Result<Option<T>> {
        Ok(self.store.state(member)?.map(|state| serde_json::from_str(&state)).transpose()?)
    }
}

/// The text in a column of a relation's row.
fn text(relation: &Relation, row: &[Value], column: &str) -> Option<String> {
    row[relation.columns.iter().position(|it| it.name == column)?].as_str().map(str::to_owned)
}
