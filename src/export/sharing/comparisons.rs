//! Stored comparisons. Of two with one name, benchmark and testbed, the later saved stays.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Change, Rows, text};
use crate::engine::member::Member;
use crate::engine::text::quoted;
use crate::model::{Table, Value};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Relation};
use crate::store::comparisons::{KEY_COLUMNS, SIDES, StoredComparison};
use crate::store::identity::{ComparisonKey, RunKey};

/// One saving of a comparison.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Saved {
    key: ComparisonKey,
    at: Option<String>,
}

impl Saved {
    /// A database and a dataset that were migrated apart may have given one saving different testbeds.
    fn is_of_same_comparison(&self, other: &Self) -> bool {
        self.key == other.key || (&self.key.benchmark, &self.at) == (&other.key.benchmark, &other.at)
    }
}

/// It remembers `rm`, so that the next export from a database that still has the comparison does not undo it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    removed: Vec<Saved>,
}

fn key(relation: &Relation, row: &[Value]) -> ComparisonKey {
    let [name, benchmark, testbed] = ["comparison", "benchmark", "testbed"].map(|column| text(relation, row, column));
    ComparisonKey { name: name.unwrap_or_default(), benchmark, testbed }
}

fn saved(summaries: &Relation, row: &[Value]) -> Saved {
    Saved { key: key(summaries, row), at: text(summaries, row, "saved_at") }
}

/// A comparison that was worked out from the shared runs themselves.
pub struct NewComparison {
    key: ComparisonKey,
    stored: StoredComparison,
    /// Its rows of `comparison_runs`, without the key.
    runs: Table,
}

impl NewComparison {
    /// One for each benchmark and testbed. `snapshot` is the one that they were worked out from.
    pub fn all(snapshot: &Snapshot<'_>, name: &str, parts: Vec<StoredComparison>) -> Result<Vec<Self>> {
        ensure!(!name.trim().is_empty(), "a comparison's name cannot be empty");
        let new = |stored: StoredComparison| {
            let mut runs = Table::new(&["side", "run", "digest"]);
            for (side, names) in SIDES.iter().zip(&stored.runs) {
                for run in names {
                    runs.rows
                        .extend(snapshot.table("SELECT ?, run, digest FROM runs WHERE run = ?", (side, run))?.rows);
                }
            }
            Ok(Self { key: stored.key(name), stored, runs })
        };
        parts.into_iter().map(new).collect()
    }

    fn rows(&self, relation: &Relation) -> Rows {
        let table = match relation.name {
            "comparisons" => &self.stored.summary,
            "comparison_rows" => &self.stored.rows,
            "comparison_metrics" => &self.stored.metrics,
            "comparison_causes" => &self.stored.causes,
            "comparison_runs" => &self.runs,
            "observations" => &self.stored.observations,
            _ => return Vec::new(),
        };
        let columns = relation.columns.iter().map(|column| column.name).collect_vec();
        let (name, benchmark, testbed) = self.key.parameters();
        let mut rows = table.project(&columns).rows;
        for (column, value) in KEY_COLUMNS.iter().zip([Some(name), benchmark, testbed]) {
            for at in columns.iter().positions(|other| other == column) {
                rows.iter_mut().for_each(|row| row[at] = value.into());
            }
        }
        rows
    }
}

impl Change<'_> {
    /// Unless `replace` is set, a comparison that has its key must be of the same runs.
    pub(super) fn save_comparison(&mut self, new: &NewComparison, replace: bool) -> Result<()> {
        let (member, uses) = (Member::Comparison(new.key.name.clone()), catalog::relation("comparison_runs")?);
        let (ours, summaries) = (new.rows(uses), catalog::relation("comparisons")?);
        for row in &ours {
            let run = text(uses, row, "run").unwrap_or_default();
            let is_same = self.key_of(&run)?.is_none_or(|there| Some(there.digest) == text(uses, row, "digest"));
            ensure!(is_same, "run {run} was replaced while it was being compared; try again");
        }
        if !replace && self.store.rows(&member, summaries)?.iter().any(|row| key(summaries, row) == new.key) {
            let mut theirs = self.store.rows(&member, uses)?;
            theirs.retain(|row| key(uses, row) == new.key);
            ensure!(
                theirs.len() == ours.len() && theirs.iter().all(|row| ours.contains(row)),
                "a comparison named {} is there already, of other runs; choose another name, or add --replace",
                new.key.name
            );
        }
        self.exchange(&member, std::slice::from_ref(&new.key), |relation| Ok(new.rows(relation)))
    }

    pub(super) fn export_comparison(&mut self, source: &Snapshot<'_>, name: &str) -> Result<()> {
        let (member, summaries) = (Member::Comparison(name.to_owned()), catalog::relation("comparisons")?);
        let State { removed } = self.state(&member)?.unwrap_or_default();
        let theirs = self.store.rows(&member, summaries)?;
        let own_rows = |relation: &Relation| -> Result<Rows> {
            Ok(source.table(&format!("SELECT * FROM {} WHERE comparison = ?", relation.name), [name])?.rows)
        };
        let ours = own_rows(summaries)?;
        let own_keys = ours.iter().map(|row| key(summaries, row)).collect_vec();
        let (mut added, mut dropped) = (Vec::new(), Vec::new());
        for row in &ours {
            let own = saved(summaries, row);
            let is_rival = |other: &Saved| {
                other.key == own.key || own.is_of_same_comparison(other) && !own_keys.contains(&other.key)
            };
            let rivals = theirs.iter().map(|row| saved(summaries, row)).filter(is_rival).collect_vec();
            let is_outdated = rivals.iter().any(|rival| rival.at > own.at)
                || removed.iter().any(|gone| is_rival(gone) && gone.at >= own.at);
            if !(theirs.contains(row) || is_outdated || self.has_other_runs(source, &own.key)?) {
                dropped.extend(rivals.into_iter().map(|rival| rival.key));
                added.push(own.key);
            }
        }
        if added.is_empty() {
            return Ok(());
        }
        self.exchange(&member, &dropped, |relation| {
            Ok(own_rows(relation)?.into_iter().filter(|row| added.contains(&key(relation, row))).collect())
        })
    }

    /// Whether the name of one of a comparison's runs stands for another run here, so that joins would mislead.
    fn has_other_runs(&mut self, source: &Snapshot<'_>, comparison: &ComparisonKey) -> Result<bool> {
        let sql = format!(
            "SELECT run FROM comparison_runs u WHERE {} AND EXISTS (SELECT 1 FROM runs r WHERE r.run = u.run AND r.digest = u.digest)",
            ComparisonKey::CONDITION
        );
        for run in source.column::<String>(&sql, comparison.parameters())? {
            let ours = RunKey::of(source.connection(), &run)?;
            if self.key_of(&run)?.is_some_and(|theirs| theirs != ours) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn remove_comparison(&mut self, name: &str) -> Result<()> {
        let (member, summaries) = (Member::Comparison(name.to_owned()), catalog::relation("comparisons")?);
        let mut state: State = self.state(&member)?.unwrap_or_default();
        for row in self.store.rows(&member, summaries)? {
            self.touched.has_removals |= self.touch_summary(summaries, &row);
            let gone = saved(summaries, &row);
            state.removed.retain(|earlier| earlier.key != gone.key);
            state.removed.push(gone);
        }
        self.store.remove(&member, Some(serde_json::to_string(&state)?))
    }

    /// Deletes the comparisons that were made from a run, as another takes its place.
    pub(super) fn remove_comparisons_of(&mut self, run: &str, digest: &str) -> Result<()> {
        let uses = catalog::relation("comparison_runs")?;
        let sql = format!("SELECT * FROM comparison_runs WHERE run = {} AND digest = {}", quoted(run), quoted(digest));
        let rows = self.store.snapshot()?.ask_remote(&sql)?.rows;
        for (name, keys) in rows.iter().map(|row| key(uses, row)).into_group_map_by(|key| key.name.clone()) {
            self.exchange(&Member::Comparison(name), &keys, |_| Ok(Vec::new()))?;
        }
        Ok(())
    }

    /// Among the comparisons of one name, drops some and adds the rows that `added` gives for each relation.
    fn exchange(
        &mut self,
        member: &Member,
        dropped: &[ComparisonKey],
        added: impl Fn(&Relation) -> Result<Rows>,
    ) -> Result<()> {
        let mut relations = Vec::new();
        for relation in member.relations() {
            let rows = self.store.rows(member, relation)?.into_iter();
            let (gone, kept): (Rows, Rows) = rows.partition(|row| dropped.contains(&key(relation, row)));
            let added = added(relation)?;
            if relation.name == "comparisons" {
                for row in &gone {
                    self.touched.has_removals |= self.touch_summary(relation, row);
                }
                for row in &added {
                    self.touch_summary(relation, row);
                }
            }
            relations.push((relation, [kept, added].concat()));
        }
        self.store.put(member, relations, None)
    }

    /// Notes that a row of `comparisons` came or went. Returns whether it bears on the history.
    fn touch_summary(&mut self, summaries: &Relation, row: &[Value]) -> bool {
        let has_commit = ["base_commit", "head_commit"].iter().any(|column| text(summaries, row, column).is_some());
        if has_commit {
            let ComparisonKey { name, benchmark, .. } = key(summaries, row);
            self.touched.benchmarks.insert(benchmark);
            self.touched.comparisons.insert(name);
        }
        has_commit
    }
}
