//! `commits`, and each benchmark's history. They follow from the runs of all exporters, so they are worked out from the
//! shared rows themselves.

use anyhow::Result;
use itertools::Itertools;

use super::{Change, text};
use crate::compare::history;
use crate::engine::member::Member;
use crate::model::{Map, Set};
use crate::snapshot::Snapshot;
use crate::store::catalog;
use crate::store::commits::{self, Commit};

const BENCHMARKS: &str = "SELECT benchmark FROM runs WHERE commit_sha IS NOT NULL
    UNION SELECT benchmark FROM comparisons WHERE coalesce(head_commit, base_commit) IS NOT NULL";

impl Change<'_> {
    pub(super) fn update_history(&mut self) -> Result<()> {
        let is_all_due = self.store.take_over_history();
        if !is_all_due && self.touched_benchmarks.is_empty() && !self.knows_more_of_commits()? {
            return Ok(());
        }
        let shared = self.store.snapshot()?;
        let mut due = std::mem::take(&mut self.touched_benchmarks);
        if arrange_commits(&shared, &self.known_commits)? == Positions::Shifted || is_all_due {
            due.extend(shared.column::<Option<String>>(BENCHMARKS, [])?);
        }
        // Chosen together, their rows are fetched together.
        let runs = shared
            .select::<(String, Option<String>)>("SELECT run, benchmark FROM runs WHERE commit_sha NOTNULL", [])?;
        shared.choose(&runs.into_iter().filter(|(_, benchmark)| due.contains(benchmark)).map(|it| it.0).collect_vec());
        history::stored::refresh_points(&shared, |benchmark| due.contains(benchmark))?;

        let relation = catalog::relation("commits")?;
        let rows = shared.table("SELECT * FROM commits ORDER BY position", [])?.rows;
        if rows != self.store.rows(&Member::Commits, relation)? {
            self.store.put(&Member::Commits, vec![(relation, rows)], None)?;
        }
        due.into_iter().sorted().try_for_each(|benchmark| self.put_history(&shared, benchmark))
    }

    fn put_history(&mut self, shared: &Snapshot<'_>, benchmark: Option<String>) -> Result<()> {
        let member = Member::History(benchmark.clone());
        let mut relations = Vec::new();
        for relation in member.relations() {
            let sql = format!("SELECT * FROM {} WHERE benchmark IS ? ORDER BY position", relation.name);
            relations.push((relation, shared.table(&sql, [&benchmark])?.rows));
        }
        if relations.iter().all(|(_, rows)| rows.is_empty()) {
            self.store.remove(&member, None)
        } else {
            self.store.put(&member, relations, None)
        }
    }

    /// Whether the exporter has the date or the subject of a commit that is there without it.
    fn knows_more_of_commits(&mut self) -> Result<bool> {
        let dated = self.known_commits.iter().filter(|commit| commit.committed_at.is_some());
        let known: Map<&str, &Commit> = dated.map(|commit| (commit.sha.as_str(), commit)).collect();
        if known.is_empty() {
            return Ok(false);
        }
        let relation = catalog::relation("commits")?;
        Ok(self.store.rows(&Member::Commits, relation)?.iter().any(|row| {
            let lacks = |column: &str| text(relation, row, column).is_none();
            let ours = text(relation, row, "commit_sha").and_then(|sha| known.get(sha.as_str()));
            ours.is_some_and(|ours| lacks("committed_at") || lacks("subject") && ours.subject.is_some())
        }))
    }
}

#[derive(PartialEq, Eq)]
enum Positions {
    Kept,
    /// A commit came in among the others, or left, which changes the history of every benchmark.
    Shifted,
}

/// Makes a snapshot of the shared runs show the commits of all of them, with what the exporter knows of its own.
fn arrange_commits(shared: &Snapshot<'_>, known: &[Commit]) -> Result<Positions> {
    let before = shared.commits()?;
    shared.keep_own_history()?;
    commits::learn(shared.connection(), known.to_vec(), true)?;
    history::commits::refresh(shared, false)?;
    let place = |commit: Commit| (commit.sha, commit.position, commit.previous_sha);
    let after: Set<_> = shared.commits()?.into_iter().map(place).collect();
    Ok(if before.into_iter().map(place).all(|it| after.contains(&it)) { Positions::Kept } else { Positions::Shifted })
}
