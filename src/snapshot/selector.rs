//! Which runs a user means.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::Snapshot;
use crate::git;
use crate::model::{Set, suggestion};

/// The label that `record --repeat` gives its runs. Its value chooses them as a name would.
pub const SERIES: &str = "series";
/// The label that `record` gives the runs of a checkout with uncommitted changes.
pub const DIRTY: &str = "dirty";
/// A stored commit shorter than this is not taken for the start of another.
const SHORTEST_SHA: usize = 4;

/// The order of runs everywhere, oldest first. The latest run is the last in it.
pub const RUN_ORDER: [&str; 2] = ["ingested_at", "run"];
/// Each run's value for the key `?1`. A label of the same name hides a run's benchmark and host.
const VALUES_OF_KEY: &str = "SELECT run, commit_sha FROM runs WHERE ?1 = 'commit' AND commit_sha IS NOT NULL
    UNION ALL SELECT run, branch FROM runs WHERE ?1 = 'branch' AND branch IS NOT NULL
    UNION ALL SELECT run, value FROM run_labels WHERE key = ?1 AND key NOT IN ('commit', 'branch')
    UNION ALL SELECT run, value FROM (SELECT run, CASE ?1 WHEN 'benchmark' THEN benchmark WHEN 'host' THEN host END AS value FROM runs)
      WHERE value IS NOT NULL AND NOT EXISTS (SELECT 1 FROM run_labels WHERE key = ?1)";

impl Snapshot<'_> {
    /// Every run, oldest first.
    pub fn run_names(&self) -> Result<Vec<String>> {
        self.mirror.iter().for_each(|mirror| mirror.list_all_runs());
        self.column(&format!("SELECT run FROM runs ORDER BY {}", RUN_ORDER.join(", ")), [])
    }

    /// The same, and never none.
    pub fn all_runs(&self) -> Result<Vec<String>> {
        let all = self.run_names()?;
        ensure!(
            !all.is_empty() || self.mirror.is_some(),
            "the database has no runs; `pipa-db ingest` adds one, and so does `pipa-db record`"
        );
        ensure!(!all.is_empty(), "the dataset has no runs; `pipa-db export --format parquet` adds some");
        Ok(all)
    }

    /// The runs that a selector matches, oldest first; never none. Without a selector, the latest run.
    ///
    /// Commas join conditions, which must all hold, and names, of which one must.
    pub fn runs(&self, selector: Option<&str>) -> Result<Vec<String>> {
        let runs = match selector {
            // A fleet's list of runs is long, and a name does not need it.
            Some(name) if self.has_run(name)? => vec![name.to_owned()],
            Some(selector) => matching(self, selector)?,
            None => Vec::from_iter(self.all_runs()?.pop()),
        };
        self.choose(&runs);
        Ok(runs)
    }

    fn has_run(&self, name: &str) -> Result<bool> {
        self.choose(&[name.to_owned()]);
        self.exists("SELECT 1 FROM runs WHERE run = ?", [name])
    }

    /// The runs that any of the selectors matches.
    pub fn runs_of_any(&self, selectors: &[String]) -> Result<Vec<String>> {
        selectors
            .iter()
            .map(|selector| self.runs(Some(selector)))
            .flatten_ok()
            .process_results(|runs| runs.unique().collect())
    }

    /// The repeats that were recorded under a name, if any.
    pub fn series(&self, name: &str) -> Result<Vec<String>> {
        self.column("SELECT run FROM run_labels WHERE key = ? AND value = ?", [SERIES, name])
    }
}

fn matching(snapshot: &Snapshot<'_>, selector: &str) -> Result<Vec<String>> {
    let mut chosen = snapshot.all_runs()?;
    let (conditions, names): (Vec<_>, Vec<_>) =
        parts(snapshot, selector)?.into_iter().partition(|part| part.contains('='));
    let named: Set<String> = names.iter().map(|name| named(snapshot, name, &chosen)).flatten_ok().try_collect()?;
    chosen.retain(|run| names.is_empty() || named.contains(run));
    for (key, value) in conditions.iter().filter_map(|condition| condition.split_once('=')) {
        let matching = meeting(snapshot, key, value).with_context(|| format!("no run matches {key}={value}"))?;
        chosen.retain(|run| matching.contains(run));
    }
    ensure!(!chosen.is_empty(), "no run matches all of {selector}; `pipa-db runs` lists them");
    Ok(chosen)
}

/// Splits a selector at its commas, but not at those inside a stored value, as a benchmark's arguments may have.
fn parts<'s>(snapshot: &Snapshot<'_>, selector: &'s str) -> Result<Vec<&'s str>> {
    let (mut parts, mut rest) = (Vec::new(), Some(selector));
    while let Some(text) = rest {
        let mut length = text.find(',').unwrap_or(text.len());
        if let Some((key, _)) = text[..length].split_once('=').filter(|_| length < text.len()) {
            let after_key = &text[key.len() + 1..];
            let is_whole = |value: &&String| {
                after_key.strip_prefix(*value).is_some_and(|end| end.is_empty() || end.starts_with(','))
            };
            let stored: Vec<(String, String)> = snapshot.select(VALUES_OF_KEY, [key])?;
            length = stored
                .iter()
                .map(|(_, value)| value)
                .filter(is_whole)
                .fold(length, |most, value| most.max(key.len() + 1 + value.len()));
        }
        parts.push(&text[..length]);
        rest = text.get(length + 1..);
    }
    Ok(parts)
}

fn named(snapshot: &Snapshot<'_>, name: &str, all: &[String]) -> Result<Vec<String>> {
    if all.iter().any(|run| run == name) {
        return Ok(vec![name.to_owned()]);
    }
    let repeats = snapshot.series(name)?;
    if repeats.is_empty() {
        let series = snapshot.column("SELECT value FROM run_labels WHERE key = ?", [SERIES])?;
        let hint = match ["branch", "commit", "benchmark"].into_iter().find(|key| meeting(snapshot, key, name).is_ok())
        {
            Some(key) => format!("did you mean {key}={name}?"),
            None => suggestion(name, "runs", &[&series[..], all].concat()),
        };
        bail!("no run named {name}; {hint}");
    }
    Ok(repeats)
}

/// The runs that meet `key=value`; never none.
fn meeting(snapshot: &Snapshot<'_>, key: &str, value: &str) -> Result<Set<String>> {
    let stored: Vec<(String, String)> = snapshot.select(VALUES_OF_KEY, [key])?;
    let values = stored.iter().map(|(_, value)| value.as_str()).unique().collect_vec();
    let wanted = match key {
        "commit" => commits(value, &values)?,
        _ if values.contains(&value) => vec![value],
        "branch" => bail!(suggestion(value, "branches", &values)),
        "benchmark" | "host" => bail!(suggestion(value, &format!("{key}s"), &values)),
        _ if values.is_empty() => {
            let mut keys: Vec<String> = snapshot.column("SELECT DISTINCT key FROM run_labels", [])?;
            keys.extend(["commit", "branch", "benchmark", "host"].map(str::to_owned));
            bail!(suggestion(key, "keys", &keys))
        }
        _ => bail!(suggestion(value, "values", &values)),
    };
    Ok(stored.iter().filter(|(_, value)| wanted.contains(&value.as_str())).map(|(run, _)| run.clone()).collect())
}

/// The stored spellings, long and short, of the commit that a prefix or a git revision names.
pub fn commits<'s>(wanted: &str, stored: &[&'s str]) -> Result<Vec<&'s str>> {
    ensure!(!wanted.is_empty(), "a commit cannot be empty");
    let mut found = spellings(wanted, stored);
    if found.is_empty() {
        let Some(sha) = git::resolve(wanted) else {
            bail!(
                "no stored commit starts with that, and git knows no such revision here; {}",
                suggestion(wanted, "commits", stored)
            );
        };
        found = spellings(&sha, stored);
        ensure!(!found.is_empty(), "that is commit {sha}, which was not measured");
    }
    let longest = found.iter().max_by_key(|sha| sha.len()).copied().unwrap_or_default();
    if found.iter().all(|sha| starts_with(longest, sha)) {
        return Ok(found);
    }
    found.retain(|sha| *sha == wanted);
    ensure!(!found.is_empty(), "it is ambiguous, and could be {}", spellings(wanted, stored).join(" and "));
    Ok(found)
}

fn spellings<'s>(wanted: &str, stored: &[&'s str]) -> Vec<&'s str> {
    let is_sha = |text: &str| text.len() >= SHORTEST_SHA && text.chars().all(|c| c.is_ascii_hexdigit());
    // A commit may be stored under any name, and `v1` is not short for `v10`.
    if let Some(&exact) = stored.iter().find(|commit| **commit == wanted && !is_sha(wanted)) {
        return vec![exact];
    }
    let is_match =
        |commit: &&str| starts_with(commit, wanted) || is_sha(commit) && is_sha(wanted) && starts_with(wanted, commit);
    stored.iter().copied().filter(is_match).collect()
}

fn starts_with(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
