//! Runs, grouped by commit and put in order.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::compare::OrderedMap;
use crate::model::{Map, Set};
use crate::snapshot::Snapshot;
use crate::snapshot::filter::FILTERS;
use crate::snapshot::selector::DIRTY;
use crate::store::commits::Commit;

/// How well a run stands for its commit, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fitness {
    Clean,
    CutShort,
    /// The sum of other runs.
    Merged,
    /// Of uncommitted changes, or of only some samples.
    Unfit,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunFacts {
    pub name: String,
    pub digest: String,
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub fitness: Fitness,
    series: Option<String>,
    recorded_at: Option<String>,
    ingested_at: Option<String>,
}

impl RunFacts {
    /// A side of a paired comparison, which measured its commit though it may have no runs.
    pub fn of_side(commit: Option<String>, branch: Option<String>, recorded_at: Option<String>) -> Self {
        let (name, digest, benchmark, testbed, series, ingested_at) = Default::default();
        Self {
            name,
            digest,
            benchmark,
            testbed,
            branch,
            commit,
            fitness: Fitness::Clean,
            series,
            recorded_at,
            ingested_at,
        }
    }

    /// What puts runs in the order of [`all_runs`].
    pub fn order(&self) -> impl Ord {
        (self.recorded_at.as_ref().or(self.ingested_at.as_ref()), &self.ingested_at, &self.name)
    }
}

/// Every run, by recording time.
pub fn all_runs(snapshot: &Snapshot<'_>) -> Result<Vec<RunFacts>> {
    snapshot.run_names()?;
    runs_where(snapshot, "1")
}

/// The same for those that meet SQL's `condition`. From a dataset, only the runs that are chosen or listed count.
pub fn runs_where(snapshot: &Snapshot<'_>, condition: &str) -> Result<Vec<RunFacts>> {
    let sql = format!(
        "SELECT run, digest, benchmark, testbed, branch, commit_sha, series, recorded_at, ingested_at, partial,
           run IN (SELECT run FROM run_origins),
           run IN (SELECT run FROM run_labels WHERE key = ? AND value = 'yes' OR key = ?)
         FROM runs WHERE {condition} ORDER BY coalesce(recorded_at, ingested_at), ingested_at, run"
    );
    let facts = |row| {
        let (
            name,
            digest,
            benchmark,
            testbed,
            branch,
            commit,
            series,
            recorded_at,
            ingested_at,
            is_partial,
            is_merged,
            is_unfit,
        ) = row;
        let flaws = [(is_unfit, Fitness::Unfit), (is_merged, Fitness::Merged), (is_partial, Fitness::CutShort)];
        let fitness = flaws.into_iter().find(|(applies, _)| *applies).map_or(Fitness::Clean, |(_, flaw)| flaw);
        RunFacts { name, digest, benchmark, testbed, branch, commit, fitness, series, recorded_at, ingested_at }
    };
    Ok(snapshot.select(&sql, [DIRTY, FILTERS])?.into_iter().map(facts).collect())
}

/// Keeps the fittest runs of each benchmark, testbed and commit. A merged run without a commit measures nothing.
pub fn keep_fittest(runs: &mut Vec<RunFacts>) {
    let point = |run: &RunFacts| (run.benchmark.clone(), run.testbed.clone(), run.commit.clone());
    let best = runs.iter().map(|run| (point(run), run.fitness)).into_grouping_map().min();
    runs.retain(
        |run| if run.commit.is_some() { run.fitness == best[&point(run)] } else { run.fitness != Fitness::Merged },
    );
}

/// The branch that a commit counts for, of two on which it was measured: a main line, or else the first.
pub fn leading_branch(first: Option<String>, second: Option<String>) -> Option<String> {
    [first, second].into_iter().flatten().min_by_key(|branch| !is_main_line(branch))
}

pub fn is_main_line(branch: &str) -> bool {
    matches!(
        branch.trim_start_matches("refs/heads/").trim_start_matches("origin/"),
        "main" | "master" | "trunk" | "develop"
    )
}

/// The repeats of one measurement.
#[derive(Clone)]
pub struct Point {
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub runs: Vec<String>,
    /// Of the earliest run.
    pub recorded_at: Option<String>,
    /// The position of the point to compare it with, which is an earlier one.
    pub previous: Option<usize>,
}

impl Point {
    /// The start of its commit, or else the name of its first run.
    pub fn label(&self) -> String {
        self.commit.as_deref().map_or_else(|| self.runs[0].clone(), short_commit)
    }
}

/// The start of a hash, or any other name whole.
pub fn short_commit(commit: &str) -> String {
    if commit.chars().all(|c| c.is_ascii_hexdigit()) { commit.chars().take(10).collect() } else { commit.to_owned() }
}

/// `runs` are by recording time. Those with a commit then change places, to follow `commits`.
pub fn in_order(runs: &[&RunFacts], commits: &[Commit]) -> Vec<Point> {
    let mut by_time = OrderedMap::default();
    for RunFacts { name, commit, branch, series, recorded_at, .. } in runs {
        let key = (commit, commit.is_none().then(|| series.as_ref().unwrap_or(name)));
        let new = || Point {
            commit: commit.clone(),
            branch: None,
            runs: Vec::new(),
            recorded_at: recorded_at.clone(),
            previous: None,
        };
        let point = by_time.entry(key).or_insert_with(new);
        point.runs.push(name.clone());
        point.branch = leading_branch(point.branch.take(), branch.clone());
    }
    let commits: Map<&str, &Commit> = commits.iter().map(|commit| (commit.sha.as_str(), commit)).collect();
    let commit_of = |point: &Point| commits.get(point.commit.as_deref()?).copied();
    let has_commit = by_time.values().map(|point| commit_of(point).is_some()).collect_vec();
    let (with, without): (Vec<_>, Vec<_>) = by_time.into_values().partition(|point| commit_of(point).is_some());
    let mut sources =
        [without.into_iter(), with.into_iter().sorted_by_key(|point| commit_of(point).map(|it| it.position))];
    let mut points = has_commit.iter().filter_map(|&has| sources[usize::from(has)].next()).collect_vec();
    let mut places: Map<&str, usize> = Map::default();
    let is_on_main = points.iter().map(|point| point.branch.as_deref().map(is_main_line)).collect_vec();
    for (at, point) in points.iter_mut().enumerate() {
        let own = commit_of(point);
        let earlier = std::iter::successors(own, |commit| commits.get(commit.previous_sha.as_deref()?).copied());
        let mut ancestors = earlier.take(commits.len()).filter_map(|commit| places.get(commit.sha.as_str()).copied());
        // A pull request's commits may have been merged, but what was measured there is no part of the main line.
        let ancestor = ancestors.find(|&earlier| (is_on_main[at], is_on_main[earlier]) != (Some(true), Some(false)));
        let neighbour = at.checked_sub(1).filter(|&before| own.is_none() || !has_commit[before]);
        point.previous = neighbour.or(ancestor);
        places.extend(own.map(|commit| (commit.sha.as_str(), at)));
    }
    points
}

/// A line of points, each the previous one of the next.
pub struct Branch {
    pub points: Vec<usize>,
    /// How many at the start belong to another branch, from which this one forks.
    pub shared: usize,
}

/// Each point is on one branch as its own. The longest line comes first; the others start with up to `context` shared points.
pub fn branches(points: &[Point], context: usize) -> Vec<Branch> {
    let mut depths = Vec::new();
    points.iter().for_each(|point| depths.push(point.previous.map_or(0, |previous: usize| depths[previous] + 1)));
    let (mut taken, mut branches) = (Set::default(), Vec::new());
    for tip in (0..points.len()).sorted_by_key(|&at| (depths[at], at)).rev() {
        let line = || std::iter::successors(Some(tip), |&at| points[at].previous);
        let own = line().take_while(|&at| taken.insert(at)).count();
        if own > 0 {
            let points = line().take(own + context).collect_vec().into_iter().rev().collect_vec();
            branches.push(Branch { shared: points.len() - own, points });
        }
    }
    branches
}
