//! The binaries and source text that runs use. They stay for as long as a run uses them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fingerprint::RowHash;
use super::union::{self, Ranked};
use super::{Change, Rows, SourceFiles};
use crate::engine::member::Member;
use crate::export::rows::{self, ExportedRun, SOURCE_RELATIONS};
use crate::model::{Map, RowSink, interrupt};
use crate::snapshot::{Snapshot, outline};
use crate::store::catalog::{self, Relation};

const TEXTS_OF_RUN: &str = "SELECT f.text_hash FROM run_modules m JOIN source_files f USING (build_id) WHERE m.run = ?1
    UNION SELECT text_hash FROM coverage_files WHERE run = ?1 AND text_hash IS NOT NULL";
/// Each binary, and 0 if a run with source text uses it, 1 if only others do, or NULL if none does.
const USES: &str = "SELECT m.build_id, min(r.no_source) FROM modules m
    LEFT JOIN run_modules u ON u.build_id = m.build_id LEFT JOIN runs r ON r.run = u.run GROUP BY m.build_id";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// A hash of the rows that were last offered. The same offer need not be looked at again.
    offered: String,
    /// The rank of the best debug information so far.
    evidence: i64,
    /// By relation, the rank behind each row in the order of their keys: how many rows in a row have which.
    ranks: BTreeMap<String, Vec<(usize, i64)>>,
}

impl State {
    fn ranked(&self, relation: &Relation, rows: Rows) -> Vec<Ranked> {
        let unranked = rows.into_iter().map(|cells| Ranked { evidence: self.evidence, cells }).collect_vec();
        let mut rows = union::union(relation, unranked.iter());
        let stretches = self.ranks.get(relation.name).into_iter().flatten();
        let ranks = stretches.flat_map(|&(length, evidence)| std::iter::repeat_n(evidence, length));
        rows.iter_mut().zip(ranks).for_each(|(row, evidence)| row.evidence = evidence);
        rows
    }
}

impl Change<'_> {
    pub(super) fn merge_binaries(&mut self, source: &Snapshot<'_>, exported: &ExportedRun) -> Result<()> {
        let with_source = rows::shows_source(source, &exported.run)?;
        for key in rows::binaries(source, std::slice::from_ref(exported))? {
            interrupt::check()?;
            if self.merged_binaries.insert((key.clone(), with_source)) {
                self.merge_binary(source, &key, with_source).with_context(|| format!("binary {key}"))?;
            }
        }
        Ok(())
    }

    fn merge_binary(&mut self, source: &Snapshot<'_>, key: &str, with_source: bool) -> Result<()> {
        let (member, mut hash, mut offers) = (Member::Binary(key.to_owned()), RowHash::default(), Vec::new());
        for relation in member.relations() {
            let is_offered = with_source || !SOURCE_RELATIONS.contains(&relation.name);
            let rows = if is_offered { union::own_rows(source, relation, key)? } else { Vec::new() };
            rows.iter().try_for_each(|row| hash.row(row.cells.clone()))?;
            offers.push((relation, rows));
        }
        let mut state: State = self.state(&member)?.unwrap_or_default();
        if state.offered == hash.text() {
            return Ok(());
        }
        let mut changed = Vec::new();
        for (relation, ours) in offers.into_iter().filter(|(_, ours)| !ours.is_empty()) {
            let theirs = state.ranked(relation, self.store.rows(&member, relation)?);
            let merged = union::union(relation, theirs.iter().chain(&ours));
            let ranks = merged.iter().map(|row| row.evidence).dedup_with_count().collect();
            state.ranks.insert(relation.name.to_owned(), ranks);
            if merged != theirs {
                changed.push((relation, merged.into_iter().map(|row| row.cells).collect()));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        (state.offered, state.evidence) = (hash.text(), state.evidence.max(union::evidence(source, key)?));
        self.store.put(&member, changed, Some(serde_json::to_string(&state)?))
    }

    pub(super) fn add_texts(&mut self, source: &Snapshot<'_>, run: &str, files: SourceFiles) -> Result<()> {
        if files == SourceFiles::Nothing || !rows::shows_source(source, run)? {
            return Ok(());
        }
        for hash in source.column::<String>(TEXTS_OF_RUN, [run])? {
            let text = || source.text(&hash)?.context("a source file is missing");
            if files == SourceFiles::Whole {
                self.store.add_text(&Member::Text(hash.clone()), &text)?;
            } else {
                self.store.add_text(&Member::Outline(hash.clone()), &|| Ok(outline::of(&text()?)))?;
            }
        }
        Ok(())
    }

    /// Also takes the source text from binaries that only runs without any still use.
    pub(super) fn remove_unused_binaries(&mut self) -> Result<()> {
        let Some(released) = self.released_binaries.take() else { return Ok(()) };
        let uses = self.store.snapshot()?.ask_remote(USES)?.rows;
        let uses: Map<String, Option<i64>> = uses.iter().map(|row| (row[0].to_string(), row[1].as_i64())).collect();
        for (key, no_source) in uses {
            let is_released = released.contains(&key);
            let member = Member::Binary(key);
            match no_source {
                None => self.store.remove(&member, None)?,
                Some(1) if is_released => {
                    let mut state = State { offered: String::new(), ..self.state(&member)?.unwrap_or_default() };
                    state.ranks.retain(|relation, _| !SOURCE_RELATIONS.contains(&relation.as_str()));
                    let emptied =
                        SOURCE_RELATIONS.iter().map(|name| anyhow::Ok((catalog::relation(name)?, Vec::new())));
                    self.store.put(&member, emptied.try_collect()?, Some(serde_json::to_string(&state)?))?;
                }
                Some(_) => {}
            }
        }
        self.store.remove_unused_texts()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_row_of_each_key_wins_in_any_order() {
        let relation = catalog::relation("source_files").unwrap();
        let row =
            |evidence, file: &str, hash: &str| Ranked { evidence, cells: vec!["id".into(), file.into(), hash.into()] };
        let exports = [row(1, "a", "poor"), row(3, "b", "best"), row(2, "a", "fair"), row(1, "c", "only")];
        for order in exports.iter().permutations(exports.len()) {
            let merged = order.into_iter().fold(Vec::<Ranked>::new(), |stored, new| {
                let ranks = stored.iter().map(|row| row.evidence).dedup_with_count().collect();
                let state = State { ranks: [(relation.name.to_owned(), ranks)].into(), ..State::default() };
                // A server gives rows back in any order.
                let stored = state.ranked(relation, stored.into_iter().rev().map(|row| row.cells).collect());
                union::union(relation, stored.iter().chain([new]))
            });
            assert_eq!(merged, [row(2, "a", "fair"), row(3, "b", "best"), row(1, "c", "only")]);
        }
    }
}
