//! Which runs and which event a user means.

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;

use crate::model::{Event, StackMethod, suggestion};

/// The runs that a selector matches, oldest first; never none. Without a selector, the latest run.
pub fn runs(connection: &Connection, selector: Option<&str>) -> Result<Vec<String>> {
    let mut all = strings(connection, "SELECT name FROM _runs ORDER BY id", [])?;
    ensure!(!all.is_empty(), "the database has no runs; `pipa-db ingest` adds one");
    let Some(selector) = selector else {
        return Ok(all.split_off(all.len() - 1));
    };
    if all.iter().any(|name| name == selector) {
        return Ok(vec![selector.to_owned()]);
    }
    let mut chosen = all.clone();
    for condition in selector.split(',') {
        let matching = match condition.split_once('=') {
            None if all.iter().any(|name| name == condition) => vec![condition.to_owned()],
            None => bail!("no run named {condition}; {}", suggestion(condition, "runs", &all)),
            Some(("commit", prefix)) => {
                strings(connection, "SELECT run FROM runs WHERE substr(commit_sha, 1, length(?1)) = ?1", [prefix])?
            }
            Some(("branch", branch)) => strings(connection, "SELECT run FROM runs WHERE branch = ?", [branch])?,
            Some((key, value)) => {
                strings(connection, "SELECT run FROM run_labels WHERE key = ? AND value = ?", [key, value])?
            }
        };
        chosen.retain(|name| matching.contains(name));
    }
    ensure!(!chosen.is_empty(), "no run matches {selector}; `pipa-db runs` lists them");
    Ok(chosen)
}

/// The event that `wanted` names in `run`. Without one, the event with the most samples.
pub fn event(connection: &Connection, run: &str, wanted: Option<&str>) -> Result<String> {
    let events =
        strings(connection, "SELECT event FROM events WHERE run = ? ORDER BY samples DESC, weight DESC, event", [run])?;
    let Some(wanted) = wanted else {
        return events.into_iter().next().with_context(|| format!("run {run} has no events"));
    };
    let plain = Event::from_perf_name(wanted, StackMethod::None).name;
    let found = [wanted, &plain].into_iter().find(|name| events.iter().any(|event| event == name));
    found
        .map(str::to_owned)
        .with_context(|| format!("run {run} has no event {wanted}; {}", suggestion(wanted, "events", &events)))
}

fn strings(connection: &Connection, sql: &str, parameters: impl rusqlite::Params) -> Result<Vec<String>> {
    Ok(connection.prepare_cached(sql)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
}
