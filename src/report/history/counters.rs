//! The history of counters and metrics.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{Request, Section, chosen_runs, section};
use crate::compare::Measure;
use crate::compare::history::counters;
use crate::model::suggestion;
use crate::snapshot::Snapshot;

/// The named counter at each commit, or else the steps of all. Also gives the warnings.
pub fn sections(snapshot: &Snapshot<'_>, request: &Request) -> Result<(Vec<Section>, Vec<String>)> {
    let (measure, mut warnings) = (Measure { event: None, ..request.measure.clone() }, Vec::new());
    let all = counters::trends(snapshot, &chosen_runs(snapshot, request, &mut warnings)?, &measure)?;
    ensure!(!all.is_empty(), "none of the runs has counters");
    let wanted = all.iter().filter(|trend| request.name.as_ref().is_none_or(|word| trend.name.is(word)));
    let mut histories: Vec<_> = wanted.map(|trend| trend.history(snapshot, &measure)).try_collect()?;
    match &request.name {
        Some(word) if histories.is_empty() => {
            let known = all.iter().map(|trend| &trend.name.counter).collect_vec();
            bail!("no run has a metric or counter {word}; {}", suggestion(word, "counters", &known));
        }
        Some(_) => {
            histories =
                histories.into_iter().unique_by(|history| (&history.trend.benchmark, &history.trend.testbed)).collect()
        }
        None if histories.iter().any(|history| history.steps_and_drifts().next().is_some()) => {
            histories.retain(|history| history.steps_and_drifts().next().is_some());
        }
        None => {
            let (heading, rows) = section(&histories[0], &[], &[], request);
            return Ok((vec![(heading.map(|_| "No counter or metric stepped.".to_owned()), rows)], warnings));
        }
    }
    let trends = all.iter().map(|trend| &trend.trend).collect_vec();
    Ok((histories.iter().map(|history| section(history, &trends, &[], request)).collect(), warnings))
}
