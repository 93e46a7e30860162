//! Puts the measured commits in order, and says which each is to be compared with.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::points::leading_branch;
use crate::compare::OrderedMap;
use crate::git;
use crate::model::{Map, Set, iso_time};
use crate::snapshot::Snapshot;
use crate::store::commits::{self, Commit};

/// A stored commit shorter than this is not taken for the start of a parent's hash.
const SHORTEST_SHA: usize = 7;

/// When a commit was first measured on a branch. The fields are in the order by which these are sorted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "MeasuredFields", into = "MeasuredFields")]
pub struct FirstMeasured {
    time: Option<String>,
    stored_at: Option<String>,
    is_head: bool,
    commit: String,
    branch: Option<String>,
}

/// A dataset keeps one for each commit, so they are stored without their names.
type MeasuredFields = (Option<String>, Option<String>, bool, String, Option<String>);

impl From<MeasuredFields> for FirstMeasured {
    fn from((time, stored_at, is_head, commit, branch): MeasuredFields) -> Self {
        Self { time, stored_at, is_head, commit, branch }
    }
}

impl From<FirstMeasured> for MeasuredFields {
    fn from(FirstMeasured { time, stored_at, is_head, commit, branch }: FirstMeasured) -> Self {
        (time, stored_at, is_head, commit, branch)
    }
}

/// Adds to `known` the commits of the snapshot's runs and paired comparisons, and sorts them.
/// From a dataset, only the runs that are chosen or listed count.
pub fn first_measured(snapshot: &Snapshot<'_>, mut known: Vec<FirstMeasured>) -> Result<Vec<FirstMeasured>> {
    let sql = "SELECT substr(first, 1, instr(first, ' ') - 1), substr(first, instr(first, ' ') + 1), is_head, commit_sha, branch FROM (
                 SELECT min(time || ' ' || stored_at) AS first, is_head, commit_sha, branch FROM (
                   SELECT coalesce(recorded_at, ingested_at) AS time, ingested_at AS stored_at, 0 AS is_head, commit_sha, branch FROM runs
                   UNION ALL SELECT saved_at, saved_at, 0, base_commit, NULL FROM comparisons WHERE paired = 1
                   UNION ALL SELECT saved_at, saved_at, 1, head_commit, branch FROM comparisons WHERE paired = 1)
                 WHERE commit_sha IS NOT NULL GROUP BY commit_sha, branch, is_head)";
    known.extend(snapshot.select::<MeasuredFields>(sql, [])?.into_iter().map(FirstMeasured::from));
    known.sort();
    let mut seen = Set::default();
    let is_first = known.iter().map(|it| seen.insert((&it.commit, &it.branch))).collect_vec();
    Ok(known.into_iter().zip(is_first).filter_map(|(it, is_first)| is_first.then_some(it)).collect())
}

/// Stores what [`arranged`] finds. Without `with_source`, new commits get no author or subject.
/// Returns whether the commits that were there have another order now, which can change any benchmark's history.
pub fn refresh(snapshot: &Snapshot<'_>, with_source: bool) -> Result<bool> {
    let (before, after) = (snapshot.commits()?, arranged(snapshot, with_source)?);
    let mut stored: Map<&str, &Commit> = before.iter().map(|it| (it.sha.as_str(), it)).collect();
    for commit in &after {
        if stored.remove(commit.sha.as_str()) != Some(commit) {
            commits::save(snapshot.connection(), commit)?;
        }
    }
    stored.keys().try_for_each(|sha| commits::remove(snapshot.connection(), sha))?;
    Ok(!only_extends(&before, &after))
}

/// Whether all earlier commits have kept their positions, and what they are compared with.
pub fn only_extends(before: &[Commit], after: &[Commit]) -> bool {
    let is_kept = |(a, b): (&Commit, &Commit)| (&a.sha, &a.previous_sha) == (&b.sha, &b.previous_sha);
    before.len() <= after.len() && before.iter().zip(after).all(is_kept)
}

/// The commits of all runs and paired comparisons, in order.
pub fn arranged(snapshot: &Snapshot<'_>, with_source: bool) -> Result<Vec<Commit>> {
    snapshot.run_names()?;
    Ok(arrange(&first_measured(snapshot, Vec::new())?, &snapshot.commits()?, with_source))
}

/// Puts the commits that were measured in order. Git is asked only about those whose ancestry is not among the `stored`.
pub fn arrange(first_measured: &[FirstMeasured], stored: &[Commit], with_source: bool) -> Vec<Commit> {
    let mut measured: OrderedMap<&String, Option<String>> = OrderedMap::default();
    for FirstMeasured { commit, branch, .. } in first_measured {
        let known = measured.entry(commit).or_default();
        *known = leading_branch(known.take(), branch.clone());
    }
    let stored: Map<&String, &Commit> = stored.iter().map(|it| (&it.sha, it)).collect();
    let branches: Map<&str, Option<&str>> =
        measured.iter().map(|(sha, branch)| (sha.as_str(), branch.as_deref())).collect();
    let commit = |&sha: &&String| {
        let known = stored.get(sha).map_or_else(|| Commit { sha: sha.clone(), ..Commit::default() }, |&it| it.clone());
        // An ancestor whose runs were removed passes its own on.
        let ancestors =
            std::iter::successors(known.ancestor_sha.as_ref(), |sha| stored.get(*sha)?.ancestor_sha.as_ref());
        let ancestor_sha = ancestors.take(stored.len()).find(|sha| branches.contains_key(sha.as_str())).cloned();
        Commit { ancestor_sha, ..known }
    };
    let mut by_time = measured.keys().map(commit).collect_vec();
    ask_git(&mut by_time, with_source);
    let mut commits = in_order(by_time);
    link(&mut commits, &branches);
    commits
}

fn ask_git(commits: &mut [Commit], with_source: bool) {
    let names = commits.iter().map(|commit| commit.sha.clone()).collect_vec();
    let untraced =
        commits.iter().zip(&names).filter(|(commit, _)| !commit.is_traced).map(|(_, name)| name.as_str()).collect_vec();
    if untraced.is_empty() || git::describe(&untraced).is_empty() {
        return;
    }
    let described = git::describe(&names.iter().map(String::as_str).collect_vec());
    let (traced, is_whole) = (git::trace(&described), !git::is_shallow());
    for commit in commits {
        let Some((facts, found)) = described.get(commit.sha.as_str()).zip(traced.get(commit.sha.as_str())) else {
            continue;
        };
        if commit.committed_at.is_none() {
            (commit.parent_sha, commit.committed_at) = (facts.parent.clone(), facts.committed_at.map(iso_time));
            if with_source {
                (commit.author, commit.subject) = (facts.author.clone(), facts.subject.clone());
            }
        }
        if is_whole {
            (commit.generation, commit.is_traced) = (Some(found.generation), true);
        }
        if is_whole || found.ancestor.is_some() {
            commit.ancestor_sha = found.ancestor.map(str::to_owned);
        }
    }
}

/// For each commit, the position of its parent if that was measured, or else of its known ancestor.
fn predecessors(commits: &[Commit]) -> Vec<Option<usize>> {
    let by_sha: Map<&str, usize> = commits.iter().map(|commit| commit.sha.as_str()).zip(0..).collect();
    let parent = |commit: &Commit| {
        let sha = commit.parent_sha.as_deref().filter(|_| !commit.is_traced)?;
        (SHORTEST_SHA..=sha.len()).rev().find_map(|length| by_sha.get(sha.get(..length)?))
    };
    commits
        .iter()
        .map(|commit| parent(commit).or_else(|| by_sha.get(commit.ancestor_sha.as_deref()?)).copied())
        .collect()
}

/// The commits that git knew change places among themselves, to follow its history. The others keep theirs.
fn in_order(by_time: Vec<Commit>) -> Vec<Commit> {
    let known = by_time.iter().positions(|commit| commit.committed_at.is_some()).collect_vec();
    if known.is_empty() {
        return by_time;
    }
    let has_generations = known.iter().all(|&at| by_time[at].generation.is_some());
    let rank = |&&at: &&usize| (by_time[at].generation.filter(|_| has_generations), &by_time[at].committed_at);
    let (predecessors, mut placed, mut order) = (predecessors(&by_time), Set::default(), Vec::new());
    for &at in known.iter().sorted_by_key(rank) {
        let line =
            std::iter::successors(Some(at), |&at| predecessors[at].filter(|&it| by_time[it].committed_at.is_some()));
        order.extend(line.take_while(|&at| placed.insert(at)).collect_vec().into_iter().rev());
    }
    let mut commits = by_time.clone();
    known.iter().zip(order).for_each(|(&slot, at)| commits[slot] = by_time[at].clone());
    commits
}

/// Sets each commit's position, and what it is compared with.
fn link(commits: &mut [Commit], branches: &Map<&str, Option<&str>>) {
    for (at, predecessor) in predecessors(commits).into_iter().enumerate() {
        let (own, branch) = (&commits[at], |commit: &Commit| branches[commit.sha.as_str()]);
        // Where git traced both, it has said that the one does not descend from the other.
        let may_precede = |other: &&Commit| {
            !(own.is_traced && other.is_traced) && branch(own).zip(branch(other)).is_none_or(|(a, b)| a == b)
        };
        let previous = predecessor
            .filter(|&it| it < at)
            .map(|it| &commits[it])
            .or_else(|| commits[..at].iter().rfind(may_precede));
        (commits[at].previous_sha, commits[at].position) = (previous.map(|commit| commit.sha.clone()), at as i64 + 1);
    }
}
