//! Samples over time, by thread, and the counters beside them.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::command::Invocation;
use crate::model::{Map, UNKNOWN};
use crate::report::scope::Scope;
use crate::snapshot::Kind;
use crate::snapshot::samples::TimedSample;

/// Stands for the id of samples that name no thread, as it does in perf.
const NO_THREAD: i64 = -1;
const SLICES: i64 = 250;
/// A slice holds at least this many samples on average, or the picture would show little but chance.
const SAMPLES_PER_SLICE: usize = 4;
/// The less busy ones share a row.
const THREADS: usize = 30;
const COUNTERS: usize = 10;
const COUNTER_POINTS: usize = 500;
/// These come first, as they explain most about a CPU profile.
const TELLING_COUNTERS: [&str; 12] = [
    "%usr",
    "%user",
    "%sys",
    "%system",
    "%iowait",
    "%steal",
    "task-clock",
    "cycles",
    "instructions",
    "cswch/s",
    "context-switches",
    "%memused",
];

pub struct Sample {
    pub time_ns: i64,
    pub weight: i64,
    pub stack_id: i64,
}

#[derive(Default)]
pub struct Thread {
    pub name: String,
    /// Several for the row that the less busy ones share.
    pub tids: Vec<i64>,
    pub samples: Vec<Sample>,
}

impl Thread {
    /// Whether `--tid` can choose all its samples.
    pub fn has_only_ids(&self) -> bool {
        self.tids.iter().all(|tid| *tid >= 0)
    }
}

/// Of the latest run, as repeats do not share a clock.
pub struct Timeline {
    /// The busiest first.
    pub threads: Vec<Thread>,
    /// These two are round numbers, so that a selection is one that can be typed.
    start_ns: i64,
    slice_ns: i64,
    pub slices: usize,
}

impl Timeline {
    pub fn read(scope: &Scope<'_>) -> Result<Option<Self>> {
        let has_samples = scope.kind == Kind::Samples && scope.require_stacks().is_ok();
        let threads = if has_samples { threads(scope)? } else { Vec::new() };
        let times = || threads.iter().flat_map(|thread| &thread.samples).map(|sample| sample.time_ns);
        let Some((first, last)) = times().minmax().into_option() else { return Ok(None) };
        let wanted = ((times().count() / SAMPLES_PER_SLICE) as i64).clamp(1, SLICES);
        let mut round = (0..=18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)));
        let slice_ns = round.find(|slice| (last - first) / slice < wanted).unwrap_or(i64::MAX);
        let start_ns = first / slice_ns * slice_ns;
        Ok(Some(Self { slices: ((last - start_ns) / slice_ns) as usize + 1, threads, start_ns, slice_ns }))
    }

    pub fn samples(&self) -> usize {
        self.threads.iter().map(|thread| thread.samples.len()).sum()
    }

    pub fn slice_of(&self, sample: &Sample) -> usize {
        ((sample.time_ns - self.start_ns) / self.slice_ns) as usize
    }
}

/// Text says why there is none.
pub fn section(scope: &Scope<'_>, timeline: Option<&Timeline>, invocation: &Invocation) -> Result<Json> {
    let Some(timeline) = timeline else {
        let thinned = scope.require_stacks().err().filter(|_| scope.kind == Kind::Samples).map(|why| why.to_string());
        return Ok(thinned.unwrap_or("This profile has no timestamps; `perf record` keeps them.".to_owned()).into());
    };
    let row = |thread: &Thread| {
        let mut weights = vec![0_i64; timeline.slices];
        for sample in &thread.samples {
            let sum = &mut weights[timeline.slice_of(sample)];
            *sum = sum.saturating_add(sample.weight);
        }
        json!({"name": thread.name, "tids": thread.tids, "weights": weights})
    };
    Ok(json!({
        "run": scope.latest_run(),
        "startNs": timeline.start_ns,
        "sliceNs": timeline.slice_ns,
        "threads": timeline.threads.iter().map(row).collect_vec(),
        "top": invocation.top(scope, timeline)?,
        "counters": counters(scope, timeline)?,
    }))
}

/// Each has the name that it had last.
fn threads(scope: &Scope<'_>) -> Result<Vec<Thread>> {
    let latest = scope.narrowed(&[scope.runs.len() - 1])?;
    let mut threads: Map<i64, Thread> = Map::default();
    for (run, event) in latest.runs_and_events(scope.leading_measure())? {
        scope.snapshot.each_timed_sample(run, &event, |TimedSample { tid, comm, time_ns, weight, stack_id }| {
            let thread = threads.entry(tid.unwrap_or(NO_THREAD)).or_default();
            comm.unwrap_or(UNKNOWN).clone_into(&mut thread.name);
            thread.samples.push(Sample { time_ns: time_ns.max(0), weight, stack_id });
        })?;
    }
    let size = |thread: &Thread| thread.samples.iter().map(|it| u128::from(it.weight.unsigned_abs())).sum::<u128>();
    let busiest = threads.into_iter().sorted_by_cached_key(|(tid, thread)| (Reverse(size(thread)), *tid));
    let mut threads = busiest.map(|(tid, thread)| Thread { tids: vec![tid], ..thread }).collect_vec();
    if threads.len() > THREADS {
        let rest = threads.split_off(THREADS - 1);
        let (name, tids) =
            (format!("{} other threads", rest.len()), rest.iter().flat_map(|it| it.tids.clone()).collect());
        threads.push(Thread { name, tids, samples: rest.into_iter().flat_map(|thread| thread.samples).collect() });
    }
    Ok(threads)
}

/// The counters of the whole machine or program, within the samples' time. A count becomes a rate, as intervals differ.
fn counters(scope: &Scope<'_>, timeline: &Timeline) -> Result<Vec<Json>> {
    let sql = "SELECT counter, iif(kind = 'count', unit || '/s', unit), time_ns - interval_ns, time_ns,
                 iif(kind = 'count', value * 1e9 / interval_ns, value)
               FROM counters WHERE run = ? AND scope = 'all' AND interval_ns > 0 AND time_ns > ? AND time_ns - interval_ns < ?
               ORDER BY time_ns";
    let end_ns = timeline.start_ns.saturating_add(timeline.slice_ns.saturating_mul(timeline.slices as i64));
    let rows: Vec<(String, String, i64, i64, f64)> =
        scope.snapshot.select(sql, (scope.latest_run(), timeline.start_ns, end_ns))?;
    let series =
        rows.into_iter().map(|(name, unit, start, end, value)| ((name, unit), (start, end, value))).into_group_map();
    let place = |name: &str| TELLING_COUNTERS.iter().position(|telling| *telling == name).unwrap_or(usize::MAX);
    let moving = series.into_iter().filter(|(_, points)| points.iter().any(|point| point.2 != 0.0));
    let chosen = moving.sorted_by_key(|((name, _), _)| (place(name), name.clone())).take(COUNTERS);
    let row = |((name, unit), points): (_, Vec<(i64, i64, f64)>)| {
        let merged = points.chunks(points.len().div_ceil(COUNTER_POINTS)).map(|chunk| {
            let mean = chunk.iter().map(|point| point.2).sum::<f64>() / chunk.len() as f64;
            (chunk[0].0, chunk[chunk.len() - 1].1, mean)
        });
        json!({"name": name, "unit": unit, "points": merged.collect_vec()})
    };
    Ok(chosen.map(row).collect())
}
