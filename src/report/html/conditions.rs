//! A selector of runs, applied to what has no runs. Most benchmarks of a suite are measured and never sampled.

use anyhow::Result;
use itertools::Itertools;

use crate::compare::history::is_main_line;
use crate::model::Set;
use crate::snapshot::{Snapshot, selector};

/// Each field that is set must hold.
#[derive(Default)]
pub struct Conditions {
    /// Such as the name that `ab` gave to one of its sides.
    pub name: Option<String>,
    /// The commits that `commit=` and `branch=` leave.
    commits: Option<Set<String>>,
    benchmark: Option<String>,
    testbed: Option<String>,
}

/// Each commit, with each branch on which it was measured.
const MEASURED: &str = "SELECT commit_sha, branch FROM runs WHERE commit_sha IS NOT NULL
    UNION SELECT head_commit, branch FROM comparisons WHERE head_commit IS NOT NULL
    UNION SELECT base_commit, NULL FROM comparisons WHERE base_commit IS NOT NULL";

impl Conditions {
    /// A condition on a label becomes part of the name or of the value before it, and so matches nothing.
    pub fn of(snapshot: &Snapshot<'_>, text: &str) -> Result<Self> {
        snapshot.run_names()?;
        let measured: Vec<(String, Option<String>)> = snapshot.select(MEASURED, [])?;
        // A benchmark's name may have commas, so only those before a known key end a condition.
        let key = regex::Regex::new("(?:^|,)(commit|branch|benchmark|host)=")?;
        let mut values = key.split(text);
        let name = values.next().filter(|name| !name.is_empty()).map(str::to_owned);
        let mut conditions = Self { name, ..Self::default() };
        for (found, value) in key.captures_iter(text).zip(values) {
            match &found[1] {
                "benchmark" => conditions.benchmark = Some(value.to_owned()),
                "host" => conditions.testbed = Some(value.to_owned()),
                "commit" => {
                    let known = measured.iter().map(|(commit, _)| commit.as_str()).unique().collect_vec();
                    conditions.keep_commits(selector::commits(value, &known).unwrap_or_default());
                }
                _ => conditions.keep_commits(on_branch(&measured, value)),
            }
        }
        Ok(conditions)
    }

    fn keep_commits(&mut self, commits: Vec<&str>) {
        let kept = commits.into_iter().filter(|commit| self.admits_commit(Some(commit))).map(str::to_owned).collect();
        self.commits = Some(kept);
    }

    pub fn admits_commit(&self, commit: Option<&str>) -> bool {
        self.commits.as_ref().is_none_or(|commits| commit.is_some_and(|commit| commits.contains(commit)))
    }

    pub fn admits_benchmark(&self, benchmark: &Option<String>, testbed: &Option<String>) -> bool {
        let holds = |wanted: &Option<String>, found: &Option<String>| wanted.is_none() || wanted == found;
        holds(&self.benchmark, benchmark) && holds(&self.testbed, testbed)
    }
}

/// As in the history, a commit of no known branch is on the main line: it is most likely the base of a pull request.
fn on_branch<'a>(measured: &'a [(String, Option<String>)], wanted: &str) -> Vec<&'a str> {
    let placed: Set<&String> = measured.iter().filter(|(_, branch)| branch.is_some()).map(|(sha, _)| sha).collect();
    let is_on_it = |(commit, branch): &&(String, Option<String>)| match branch {
        Some(branch) => branch == wanted,
        None => is_main_line(wanted) && !placed.contains(commit),
    };
    measured.iter().filter(is_on_it).map(|(commit, _)| commit.as_str()).collect()
}
