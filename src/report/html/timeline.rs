//! Samples over time, by thread.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::Catalog;
use crate::model::{Map, UNKNOWN};
use crate::report::scope::Scope;
use crate::report::stacks::{FrameId, Frames, Stacks};
use crate::snapshot::Kind;

const SLICES: usize = 200;
/// A slice holds at least this many samples on average, or the picture would show little but chance.
const SAMPLES_PER_SLICE: usize = 8;
/// The less busy ones share a row.
const THREADS: usize = 30;

#[derive(Default)]
struct Thread {
    name: String,
    /// Time, weight and the symbol that ran.
    samples: Vec<(i64, i64, Option<FrameId>)>,
}

/// Of the latest run, as repeats do not share a clock. Text says why there is none.
pub fn section(scope: &Scope<'_>, stacks: &Stacks, frames: &Frames, catalog: &mut Catalog) -> Result<Json> {
    let threads = if scope.kind == Kind::Samples { threads(scope, stacks, frames)? } else { Vec::new() };
    let times = || threads.iter().flat_map(|(_, thread)| &thread.samples).map(|(time, ..)| *time);
    let Some(end) = times().max() else {
        return Ok("This profile has no timestamps; `perf record` keeps them.".into());
    };
    let slices = (times().count() / SAMPLES_PER_SLICE).clamp(1, SLICES);
    let slice_ns = (end.max(0) / slices as i64).saturating_add(1);
    let mut row = |(tid, thread): &(Option<i64>, Thread)| {
        let mut parts: Vec<Map<Option<FrameId>, i64>> = vec![Map::default(); slices];
        for &(time, weight, frame) in &thread.samples {
            let sum = parts[((time.max(0) / slice_ns) as usize).min(slices - 1)].entry(frame).or_default();
            *sum = sum.saturating_add(weight);
        }
        let weights = parts.iter().map(|part| part.values().fold(0, |sum: i64, weight| sum.saturating_add(*weight)));
        let hottest = parts.iter().map(|part| *part.iter().max_by_key(|(frame, weight)| (**weight, **frame))?.0);
        let hottest = hottest.map(|frame| frame.map(|frame| catalog.function(&frames.get(frame).symbol)));
        json!({"name": thread.name, "tid": tid, "weights": weights.collect_vec(), "hottest": hottest.collect_vec()})
    };
    Ok(json!({"run": scope.latest_run(), "sliceNs": slice_ns, "threads": threads.iter().map(&mut row).collect_vec()}))
}

/// By tid, the busiest first. Each has the name that it had last.
fn threads(scope: &Scope<'_>, stacks: &Stacks, frames: &Frames) -> Result<Vec<(Option<i64>, Thread)>> {
    let leaves: Map<i64, FrameId> =
        stacks.iter().filter_map(|(&id, stack)| Some((id, stack.symbols(frames).next()?))).collect();
    let latest = scope.narrowed(&[scope.runs.len() - 1])?;
    let mut threads: Map<Option<i64>, Thread> = Map::default();
    let sql = "SELECT tid, comm, time_ns, weight, stack_id FROM samples WHERE run = ?1 AND event = ?2 AND time_ns IS NOT NULL";
    latest.each_row(scope.leading_measure(), sql, &[], |row| {
        let thread = threads.entry(row.get(0)?).or_default();
        row.get_ref(1)?.as_str_or_null()?.unwrap_or(UNKNOWN).clone_into(&mut thread.name);
        thread.samples.push((row.get(2)?, row.get(3)?, leaves.get(&row.get(4)?).copied()));
        Ok(())
    })?;
    let size =
        |thread: &Thread| thread.samples.iter().map(|(_, weight, _)| u128::from(weight.unsigned_abs())).sum::<u128>();
    let mut threads =
        threads.into_iter().sorted_by_cached_key(|(tid, thread)| (Reverse(size(thread)), *tid)).collect_vec();
    if threads.len() > THREADS {
        let rest = threads.split_off(THREADS - 1);
        let name = format!("{} other threads", rest.len());
        threads
            .push((None, Thread { name, samples: rest.into_iter().flat_map(|(_, thread)| thread.samples).collect() }));
    }
    Ok(threads)
}
