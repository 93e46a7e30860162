//! Puts the measured commits in order, and says which each is to be compared with.

use anyhow::Result;
use itertools::Itertools;

use super::points::leading_branch;
use crate::compare::OrderedMap;
use crate::git;
use crate::model::{Map, Set, iso_time};
use crate::snapshot::Snapshot;
use crate::store::commits::{self, Commit};

/// A stored commit shorter than this is not taken for the start of a parent's hash.
const SHORTEST_SHA: usize = 7;

/// Stores what [`arranged`] finds. Without `with_source`, new commits get no author or subject.
pub fn refresh(snapshot: &Snapshot<'_>, with_source: bool) -> Result<()> {
    let mut stored: Map<String, Commit> = snapshot.commits()?.into_iter().map(|it| (it.sha.clone(), it)).collect();
    for commit in arranged(snapshot, with_source)? {
        if stored.remove(&commit.sha).as_ref() != Some(&commit) {
            commits::save(snapshot.connection(), &commit)?;
        }
    }
    stored.keys().try_for_each(|sha| commits::remove(snapshot.connection(), sha))
}

/// The commits of all runs and paired comparisons, in order. Git is asked only about those whose ancestry is not stored.
pub fn arranged(snapshot: &Snapshot<'_>, with_source: bool) -> Result<Vec<Commit>> {
    snapshot.run_names()?;
    let sql = "SELECT commit_sha, branch FROM (
                 SELECT commit_sha, branch, coalesce(recorded_at, ingested_at) AS time, ingested_at, 0 AS is_head FROM runs
                 UNION ALL SELECT base_commit, NULL, saved_at, saved_at, 0 FROM comparisons WHERE paired = 1
                 UNION ALL SELECT head_commit, branch, saved_at, saved_at, 1 FROM comparisons WHERE paired = 1)
               WHERE commit_sha IS NOT NULL ORDER BY time, ingested_at, is_head, 1";
    let mut measured: OrderedMap<String, Option<String>> = OrderedMap::default();
    for (sha, branch) in snapshot.select(sql, [])? {
        let known = measured.entry(sha).or_default();
        *known = leading_branch(known.take(), branch);
    }
    let stored: Map<String, Commit> = snapshot.commits()?.into_iter().map(|it| (it.sha.clone(), it)).collect();
    let branches: Map<&str, Option<&str>> =
        measured.iter().map(|(sha, branch)| (sha.as_str(), branch.as_deref())).collect();
    let commit = |sha: &String| {
        let known = stored.get(sha).cloned().unwrap_or_else(|| Commit { sha: sha.clone(), ..Commit::default() });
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
    Ok(commits)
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
