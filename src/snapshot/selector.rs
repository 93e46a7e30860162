//! Which runs and which event a user means.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use crate::git;
use crate::model::{Event, Set, StackMethod, suggestion};

/// The label that `record --repeat` gives its runs. Its value chooses them as a name would.
pub const SERIES: &str = "series";
/// The label that `record` gives the runs of a checkout with uncommitted changes.
pub const DIRTY: &str = "dirty";
/// Orders rows of `events`: those that have samples, were recorded rather than derived, and measure time come first.
pub const BEST_EVENT_FIRST: &str =
    "weight = 0, event = 'off-cpu', unit NOT IN ('nanoseconds', 'cycles'), samples DESC, weight DESC, event";
/// A stored commit shorter than this is not taken for the start of another.
const SHORTEST_SHA: usize = 4;

/// All runs, oldest first; never none.
pub fn all(connection: &Connection) -> Result<Vec<String>> {
    let all = crate::store::runs::names(connection)?;
    ensure!(!all.is_empty(), "the database has no runs; `pipa-db ingest` adds one");
    Ok(all)
}

/// The runs that a selector matches, oldest first; never none. Without a selector, the latest run.
///
/// Commas join conditions, which must all hold, and names, of which one must.
pub fn runs(connection: &Connection, selector: Option<&str>) -> Result<Vec<String>> {
    among(connection, all(connection)?, selector)
}

/// The same among some runs, oldest first and at least one. It reads only `runs` and `run_labels`.
pub fn among(connection: &Connection, mut chosen: Vec<String>, selector: Option<&str>) -> Result<Vec<String>> {
    let Some(selector) = selector else {
        return Ok(chosen.split_off(chosen.len() - 1));
    };
    if chosen.iter().any(|name| name == selector) {
        return Ok(vec![selector.to_owned()]);
    }
    // A label's value may hold commas.
    let sql = "SELECT run FROM run_labels WHERE instr(value, ',') AND key || '=' || value = ?";
    let labelled = strings(connection, sql, [selector])?;
    if !labelled.is_empty() {
        chosen.retain(|run| labelled.contains(run));
        return Ok(chosen);
    }
    let (conditions, names): (Vec<_>, Vec<_>) = selector.split(',').partition(|part| part.contains('='));
    let named: Set<String> = names.iter().map(|name| named(connection, name, &chosen)).flatten_ok().try_collect()?;
    chosen.retain(|run| names.is_empty() || named.contains(run));
    for (key, value) in conditions.iter().filter_map(|condition| condition.split_once('=')) {
        let matching = meeting(connection, key, value).with_context(|| format!("no run matches {key}={value}"))?;
        chosen.retain(|run| matching.contains(run));
    }
    ensure!(!chosen.is_empty(), "no run matches all of {selector}; `pipa-db runs` lists them");
    Ok(chosen)
}

fn named(connection: &Connection, name: &str, all: &[String]) -> Result<Vec<String>> {
    if all.iter().any(|run| run == name) {
        return Ok(vec![name.to_owned()]);
    }
    let repeats = series(connection, name)?;
    if repeats.is_empty() {
        let series = strings(connection, "SELECT value FROM run_labels WHERE key = ?", [SERIES])?;
        let hint = match ["branch", "commit"].into_iter().find(|key| meeting(connection, key, name).is_ok()) {
            Some(key) => format!("did you mean {key}={name}?"),
            None => suggestion(name, "runs", &[&series[..], all].concat()),
        };
        bail!("no run named {name}; {hint}");
    }
    Ok(repeats)
}

/// The repeats that were recorded under a name, if any.
pub fn series(connection: &Connection, name: &str) -> Result<Vec<String>> {
    strings(connection, "SELECT run FROM run_labels WHERE key = ? AND value = ?", [SERIES, name])
}

/// The runs that meet `key=value`; never none.
fn meeting(connection: &Connection, key: &str, value: &str) -> Result<Set<String>> {
    let sql = "SELECT run, commit_sha FROM runs WHERE ?1 = 'commit' AND commit_sha IS NOT NULL
        UNION ALL SELECT run, branch FROM runs WHERE ?1 = 'branch' AND branch IS NOT NULL
        UNION ALL SELECT run, value FROM run_labels WHERE key = ?1 AND key NOT IN ('commit', 'branch')";
    let mut select = connection.prepare_cached(sql)?;
    let stored: Vec<(String, String)> = select.query_map([key], |row| row.try_into())?.try_collect()?;
    let values = stored.iter().map(|(_, value)| value.as_str()).unique().collect_vec();
    let wanted = match key {
        "commit" => commits(value, &values)?,
        _ if values.contains(&value) => vec![value],
        "branch" => bail!(suggestion(value, "branches", &values)),
        _ if values.is_empty() => {
            let keys = strings(connection, "SELECT DISTINCT key FROM run_labels", [])?;
            bail!(suggestion(key, "keys", &[&keys[..], &["commit".into(), "branch".into()]].concat()))
        }
        _ => bail!(suggestion(value, "values", &values)),
    };
    Ok(stored.iter().filter(|(_, value)| wanted.contains(&value.as_str())).map(|(run, _)| run.clone()).collect())
}

/// The stored spellings, long and short, of the commit that a prefix or a git revision names.
fn commits<'s>(wanted: &str, stored: &[&'s str]) -> Result<Vec<&'s str>> {
    ensure!(!wanted.is_empty(), "a commit cannot be empty");
    let mut found = spellings(wanted, stored);
    if found.is_empty() {
        let Some(sha) = git::resolve(wanted) else {
            bail!(
                "it starts no stored commit, and git knows no such revision here; {}",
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
    ensure!(!found.is_empty(), "it is ambiguous, as it starts {}", spellings(wanted, stored).join(" and "));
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

/// A run's events, the best default first.
pub fn events(connection: &Connection, run: &str) -> Result<Vec<String>> {
    strings(connection, &format!("SELECT event FROM events WHERE run = ? ORDER BY {BEST_EVENT_FIRST}"), [run])
}

/// The event that `wanted` names in `run`. Without one, the first of `events`.
pub fn event(connection: &Connection, run: &str, wanted: Option<&str>) -> Result<String> {
    let events = events(connection, run)?;
    let Some(wanted) = wanted else {
        return events.into_iter().next().with_context(|| format!("run {run} has no events"));
    };
    let plain = Event::from_perf_name(wanted, StackMethod::None).name;
    let found = [wanted, &plain].into_iter().find(|name| events.iter().any(|event| event == name));
    found
        .map(str::to_owned)
        .with_context(|| format!("run {run} has no event {wanted}; {}", suggestion(wanted, "events", &events)))
}

/// The event that `wanted` names in all of `runs`. Without one, the best that they all have.
pub fn common_event(connection: &Connection, runs: &[String], wanted: Option<&str>) -> Result<String> {
    let (last, others) = runs.split_last().context("no runs were chosen")?;
    let best = event(connection, last, wanted)?;
    let mut common = if wanted.is_some() { vec![best] } else { events(connection, last)? };
    for run in others {
        let (own, before) = (events(connection, run)?, common.join(", "));
        common.retain(|event| own.contains(event));
        let own = if own.is_empty() { "none".to_owned() } else { own.join(", ") };
        ensure!(!common.is_empty(), "the runs have no event in common: {run} has {own}, and {last} has {before}");
    }
    Ok(common.swap_remove(0))
}

fn strings(connection: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<String>> {
    Ok(connection.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
}
