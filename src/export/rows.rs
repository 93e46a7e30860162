//! The rows of each relation that belong to some runs.

use anyhow::Result;
use itertools::Itertools;

use crate::engine::text;
use crate::model::{RowSink, Set};
use crate::snapshot::{Selection, Snapshot};
use crate::store::catalog::{Owner, Relation};

/// The relations of a binary that hold or lead to its source text.
pub const SOURCE_RELATIONS: [&str; 2] = ["source_lines", "source_files"];

/// A run to export, whole or one event of it.
pub struct ExportedRun {
    pub run: String,
    pub event: Option<String>,
    /// Whether filters have taken samples from it.
    #[cfg_attr(not(feature = "datafusion"), expect(dead_code))]
    is_filtered: bool,
}

impl ExportedRun {
    pub fn new(snapshot: &Snapshot<'_>, run: &str, event: Option<&str>, is_filtered: bool) -> Result<Self> {
        let selection = Selection::of_run(snapshot, run)?;
        Ok(Self {
            run: run.to_owned(),
            is_filtered,
            event: event.map(|event| selection.sampled_event(Some(event))).transpose()?,
        })
    }

    /// SQL to follow FROM, for its rows of a relation. `None` if those are simply all that the database has under its name.
    #[cfg(feature = "datafusion")]
    pub fn narrowed_source(&self, relation: &Relation) -> Option<String> {
        let is_narrowed = self.is_filtered || self.event.is_some() || relation.owner() == Owner::Comparison;
        is_narrowed.then(|| self.source_of(&text::quoted(&self.run), relation))
    }

    fn source_of(&self, run: &str, relation: &Relation) -> String {
        let by_stack = relation.owner() == Owner::Stack;
        let mut condition = format!("run = {run}");
        if let Some(event) = self.event.as_ref().filter(|_| by_stack || relation.has_column("event")) {
            condition = format!("{condition} AND event = {}", text::quoted(event));
        }
        if relation.owner() == Owner::Comparison {
            condition += " AND comparison IS NULL";
        }
        if by_stack {
            condition = format!("stack_id IN (SELECT stack_id FROM stacks WHERE {condition})");
        }
        format!("{} WHERE {condition}", relation.name)
    }

    pub fn stream(&self, snapshot: &Snapshot<'_>, relation: &Relation, sink: &mut dyn RowSink) -> Result<()> {
        snapshot.stream(&format!("SELECT * FROM {}", self.source_of("?", relation)), [&self.run], sink)
    }
}

/// The distinct values of a column, in the runs' rows of a relation.
fn distinct(snapshot: &Snapshot<'_>, runs: &[ExportedRun], relation: &str, column: &str) -> Result<Vec<String>> {
    let sql = format!("SELECT {column} FROM {relation} WHERE run = ? AND {column} IS NOT NULL");
    let values = runs.iter().map(|exported| snapshot.column::<String>(&sql, [&exported.run]));
    values.flatten_ok().process_results(|values| values.sorted().dedup().collect())
}

/// The keys of the binaries that the runs touch.
pub fn binaries(snapshot: &Snapshot<'_>, runs: &[ExportedRun]) -> Result<Vec<String>> {
    distinct(snapshot, runs, "run_modules", "build_id")
}

pub fn shows_source(snapshot: &Snapshot<'_>, run: &str) -> Result<bool> {
    snapshot.exists("SELECT 1 FROM runs WHERE run = ? AND no_source IS NOT 1", [run])
}

pub fn commits(snapshot: &Snapshot<'_>, runs: &[ExportedRun]) -> Result<Vec<String>> {
    distinct(snapshot, runs, "runs", "commit_sha")
}

/// The names of the stored comparisons that go with the runs: all of them with all runs, or else those whose head is among the runs.
pub fn comparisons(snapshot: &Snapshot<'_>, runs: &[ExportedRun]) -> Result<Vec<String>> {
    let (is_all, commits) = (snapshot.run_names()?.len() == runs.len(), commits(snapshot, runs)?);
    let chosen: Set<&str> = runs.iter().map(|exported| exported.run.as_str()).collect();
    let heads =
        snapshot.select::<(String, String)>("SELECT comparison, run FROM comparison_runs WHERE side = 'head'", [])?;
    let mut names = heads.into_iter().filter(|(_, run)| chosen.contains(run.as_str())).map(|it| it.0).collect_vec();
    for (name, commit) in
        snapshot.select::<(String, Option<String>)>("SELECT comparison, head_commit FROM comparisons", [])?
    {
        names.extend((is_all || commit.is_some_and(|sha| commits.contains(&sha))).then_some(name));
    }
    Ok(names.into_iter().unique().collect())
}

/// Streams the rows of one binary, comparison or commit.
pub fn stream_owned(snapshot: &Snapshot<'_>, relation: &Relation, owner: &str, sink: &mut dyn RowSink) -> Result<()> {
    snapshot.stream(&format!("SELECT * FROM {} WHERE {} = ?", relation.name, relation.owner().column()), [owner], sink)
}
