//! `commits`, and each benchmark's history. They follow from the runs of all exporters.
//!
//! With each history the store keeps the measurements that it was worked out from. So a change reads only the runs and
//! comparisons that it touches and their neighbours, and writes only the rows that differ.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::function_history::FunctionHistory;
use super::{Change, Rows};
use crate::compare::history::benchmarks::{self, MetricTrend};
use crate::compare::history::commits::{self, FirstMeasured};
use crate::compare::history::measurements::{self, Measurements};
use crate::engine::member::{Member, RowKeys};
use crate::model::{Map, Set, Table, Value};
use crate::snapshot::Snapshot;
use crate::store::benchmark_points;
use crate::store::catalog::{self, Relation};
use crate::store::commits::{Commit, learned};

/// What a transaction has changed that bears on the history.
#[derive(Default)]
pub struct Touched {
    pub benchmarks: BTreeSet<Option<String>>,
    /// By name, those that were added, replaced or removed.
    pub runs: BTreeSet<String>,
    pub comparisons: BTreeSet<String>,
    /// Whether something was replaced or removed, so that a commit may have lost its first measurement.
    pub has_removals: bool,
}

/// What is kept with one benchmark's history.
#[derive(Default, Serialize, Deserialize)]
struct State {
    measurements: Measurements,
    functions: FunctionHistory,
}

impl Change<'_> {
    pub(super) fn update_history(&mut self) -> Result<()> {
        let (lacks_history, touched) = (self.store.take_over_history(), std::mem::take(&mut self.touched));
        let offered = std::mem::take(&mut self.known_commits);
        let is_untouched = !lacks_history && touched.benchmarks.is_empty();
        if is_untouched && offered.iter().all(|commit| commit.committed_at.is_none()) {
            return Ok(());
        }
        let commit_rows = self.store.rows(&Member::Commits, catalog::relation("commits")?)?;
        let before = commit_rows.iter().filter_map(|row| commit_of(row)).sorted_by_key(|it| it.position).collect_vec();
        if is_untouched && !tells_more(&offered, &before) {
            return Ok(());
        }

        let known = if lacks_history { None } else { self.state::<Vec<FirstMeasured>>(&Member::Commits)? };
        let starts_anew = known.is_none();
        let shared = if starts_anew { self.snapshot_of_all()? } else { self.snapshot_of(&touched)? };
        let first_measured = match known {
            Some(_) if touched.has_removals => commits::first_measured(&self.snapshot_of_all()?, Vec::new())?,
            known => commits::first_measured(&shared, known.unwrap_or_default())?,
        };
        let commits = commits::arrange(&first_measured, &learned(before.clone(), offered, true), false);
        let mut fresh = measurements::read(&shared, measurements::ALL)?;

        let mut due = touched.benchmarks.clone();
        due.extend(fresh.keys().cloned());
        if !commits::only_extends(&before, &commits) {
            let sql = "SELECT DISTINCT benchmark FROM runs WHERE commit_sha IS NOT NULL
                       UNION SELECT DISTINCT benchmark FROM comparisons WHERE paired = 1";
            due.extend(shared.ask_remote(sql)?.rows.concat().iter().map(|name| name.as_str().map(str::to_owned)));
        }
        for benchmark in due {
            let member = Member::History(benchmark.clone());
            let mut state: State = if starts_anew { None } else { self.state(&member)? }.unwrap_or_default();
            for run in state.measurements.runs.extract_if(.., |run| touched.runs.contains(&run.facts.name)) {
                state.functions.forget(&run.facts);
            }
            state.measurements.comparisons.retain(|comparison| !touched.comparisons.contains(&comparison.name));
            state.measurements.add(fresh.remove(&benchmark).unwrap_or_default());
            self.put_history(&shared, benchmark, state, &commits)?;
        }

        let rows = commits.into_iter().map(row_of).collect();
        self.put_differences(&Member::Commits, catalog::relation("commits")?, &[], commit_rows, rows)?;
        self.store.put(&Member::Commits, Vec::new(), Some(serde_json::to_string(&first_measured)?))
    }

    fn snapshot_of_all(&mut self) -> Result<Snapshot<'static>> {
        let shared = self.store.snapshot()?;
        shared.run_names()?;
        Ok(shared)
    }

    /// It shows only the touched comparisons, and the touched runs until others are chosen.
    fn snapshot_of(&mut self, touched: &Touched) -> Result<Snapshot<'static>> {
        let shared = self.store.snapshot()?;
        shared.choose(&touched.runs.iter().cloned().collect_vec());
        let runs = touched.runs.iter().cloned().map(Member::Run).collect_vec();
        let comparisons = touched.comparisons.iter().cloned().map(Member::Comparison).collect_vec();
        let shown = ["comparisons", "comparison_runs", "comparison_metrics"].map(|name| (name, &comparisons));
        for (name, members) in shown.into_iter().chain([("observations", &runs)]) {
            let relation = catalog::relation(name)?;
            let rows = members.iter().map(|member| self.store.rows(member, relation)).flatten_ok();
            shared.show_only(relation, rows.try_collect()?)?;
        }
        Ok(shared)
    }

    fn put_history(
        &mut self,
        shared: &Snapshot<'_>,
        benchmark: Option<String>,
        mut state: State,
        commits: &[Commit],
    ) -> Result<()> {
        let member = Member::History(benchmark.clone());
        if state.measurements.runs.is_empty() && state.measurements.comparisons.is_empty() {
            return self.store.remove(&member, None);
        }
        let by_sha: Map<&str, &Commit> = commits.iter().map(|commit| (commit.sha.as_str(), commit)).collect();
        let metrics = benchmarks::of_benchmark(&benchmark, &state.measurements, commits);
        let (dropped, added) = state.functions.update(shared, &state.measurements, commits, &by_sha, &metrics)?;
        // The state comes first, as it gives a new history its place in a dataset, whatever the number of its rows.
        self.store.put(&member, Vec::new(), Some(serde_json::to_string(&state)?))?;

        let relation = catalog::relation("function_history")?;
        let added = in_order_of(relation, &added);
        match dropped {
            None => self.store.put(&member, vec![(relation, added)], None)?,
            Some(dropped) => self.amend(&member, relation, dropped, added)?,
        }
        let relation = catalog::relation("benchmark_history")?;
        let (old, new) = (self.store.rows(&member, relation)?, in_order_of(relation, &metric_rows(&metrics, &by_sha)));
        self.put_differences(&member, relation, &["testbed", "metric"], old, new)
    }

    /// Turns a member's `old` rows into the `new`. Its commit and `key_columns` tell a row from the others.
    fn put_differences(
        &mut self,
        member: &Member,
        relation: &'static Relation,
        key_columns: &'static [&'static str],
        old: Rows,
        mut new: Rows,
    ) -> Result<()> {
        let position = |name: &&str| relation.columns.iter().position(|column| column.name == *name);
        let (commit, others) =
            (position(&"commit_sha").unwrap_or_default(), key_columns.iter().filter_map(position).collect_vec());
        let mut outdated: Map<&str, Vec<&Vec<Value>>> = Map::default();
        old.iter().for_each(|row| outdated.entry(row[commit].as_str().unwrap_or_default()).or_default().push(row));
        new.retain(|row| {
            let Some(of_commit) = outdated.get_mut(row[commit].as_str().unwrap_or_default()) else { return true };
            of_commit.iter().position(|old| *old == row).map(|at| of_commit.swap_remove(at)).is_none()
        });
        let mut dropped = RowKeys::new(key_columns);
        for row in outdated.values().flatten() {
            dropped
                .add(others.iter().map(|&at| row[at].as_str().map(str::to_owned)).collect(), row[commit].to_string());
        }
        self.amend(member, relation, dropped, new)
    }

    fn amend(&mut self, member: &Member, relation: &'static Relation, dropped: RowKeys, added: Rows) -> Result<()> {
        if dropped.commits.is_empty() && added.is_empty() {
            return Ok(());
        }
        self.store.amend(member, relation, dropped, added)
    }
}

fn in_order_of(relation: &Relation, table: &Table) -> Rows {
    table.project(&relation.columns.iter().map(|column| column.name).collect_vec()).rows
}

fn metric_rows(metrics: &[MetricTrend], commits: &Map<&str, &Commit>) -> Table {
    let mut table = Table::new(&[&benchmark_points::COLUMNS[..], &["position", "committed_at"]].concat());
    for metric in metrics {
        for (mut row, point) in metric.rows().into_iter().zip(&metric.points) {
            let commit = commits.get(point.commit.as_str());
            row.extend([commit.map(|it| it.position).into(), commit.and_then(|it| it.committed_at.clone()).into()]);
            table.rows.push(row);
        }
    }
    table
}

/// Whether the exporter has the date or the subject of a commit that is there without it.
fn tells_more(offered: &[Commit], there: &[Commit]) -> bool {
    let dated = || offered.iter().filter(|commit| commit.committed_at.is_some());
    let with_date: Set<&String> = dated().map(|commit| &commit.sha).collect();
    let with_subject: Set<&String> = dated().filter(|it| it.subject.is_some()).map(|commit| &commit.sha).collect();
    there.iter().any(|Commit { sha, committed_at, subject, .. }| {
        committed_at.is_none() && with_date.contains(sha) || subject.is_none() && with_subject.contains(sha)
    })
}

/// Reads a row of `commits`, as [`Snapshot::commits`] does.
fn commit_of(row: &[Value]) -> Option<Commit> {
    let [sha, position, parent_sha, committed_at, author, subject, previous_sha, generation] = row.first_chunk()?;
    let text = |cell: &Value| cell.as_str().map(str::to_owned);
    Some(Commit {
        sha: text(sha)?,
        position: position.as_i64()?,
        previous_sha: text(previous_sha),
        parent_sha: text(parent_sha),
        committed_at: text(committed_at),
        author: text(author),
        subject: text(subject),
        generation: generation.as_i64(),
        ancestor_sha: committed_at.as_str().and_then(|_| text(previous_sha)),
        is_traced: generation.as_i64().is_some(),
    })
}

fn row_of(commit: Commit) -> Vec<Value> {
    let Commit { sha, position, parent_sha, committed_at, author, subject, previous_sha, generation, .. } = commit;
    let texts = [parent_sha, committed_at, author, subject, previous_sha].map(Value::from);
    [sha.into(), position.into()].into_iter().chain(texts).chain([generation.into()]).collect()
}
