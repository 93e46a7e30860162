//! `report --history`: each benchmark over its commits, and what the comparison of each commit found.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::observations::{self, Source};
use super::outcome::{self, Figure, Outcome};
use super::stored::{self, Stored};
use super::trend::{self, Benchmark};
use super::{assembly, owners};
use crate::compare::history::{self, is_main_line, metric_of_event, short_commit};
use crate::compare::{self, By, DiffRequest, Measure, Part, Question};
use crate::model::{Interner, Map};
use crate::report::text::names::clip;
use crate::snapshot::Snapshot;

/// So many comparisons have their details: the steps, and then the latest of the others.
const DETAILED: usize = 1000;
/// Those share this many rows of functions, and as many of lines.
const ROWS: usize = 5000;
const MOST_ROWS: usize = 10;
/// The benchmarks share this many comparisons that are not stored, and so must be made here.
const UNSTORED: usize = 5000;
const LONGEST_NAME: usize = 160;
/// A function's step is mentioned only if it moves the whole by this share.
const LEAST_STEP: f64 = 0.01;

/// The comparison of one point with an earlier one.
struct Compared {
    /// The positions of the benchmark and of its point.
    place: (usize, usize),
    /// The base's commit or run.
    base: String,
    outcome: Outcome,
    source: Source,
    /// The function whose step `pipa-db history` reports here, where the outcome itself is no step.
    function_step: Option<Json>,
}

/// `among` narrows the runs.
pub fn page(snapshot: &Snapshot<'_>, among: Option<&str>, event: Option<&str>) -> Result<String> {
    let mut warnings = Vec::new();
    let mut benchmarks = trend::benchmarks(snapshot, among, event, &mut warnings)?;
    benchmarks.iter_mut().for_each(Benchmark::lead_by_samples);
    let mut compared = comparisons(snapshot, &benchmarks, event, &mut warnings)?;
    let sources = compared.iter_mut().filter_map(|it| Some((it.source.clone(), it.outcome.details.as_mut()?)));
    observations::add_plots(snapshot, sources.collect())?;

    let compared: Map<_, _> = compared.iter().map(|it| (it.place, it)).collect();
    let (mut commits, mut branches) = (Interner::<&String>::default(), Interner::<&String>::default());
    let mut shown = Vec::new();
    for (number, benchmark) in benchmarks.iter().enumerate() {
        let points = benchmark.points.iter().enumerate().map(|(position, point)| {
            let mut json = json!({
                "commit": commits.insert_full(&point.id).0,
                "branch": point.branch.as_ref().map(|branch| branches.insert_full(branch).0),
                "previous": point.previous,
            });
            if let Some(compared) = compared.get(&(number, position)) {
                json["base"] = commits.insert_full(&compared.base).0.into();
                json["outcome"] = json!(compared.outcome);
                json["functionStep"] = compared.function_step.clone().into();
            }
            json
        });
        let mut json = json!({
            "name": history::title(&benchmark.name, None),
            "testbed": benchmark.testbed,
            "metrics": benchmark.metrics,
            "owners": owners::over_commits(snapshot, benchmark)?,
        });
        json["points"] = points.collect();
        shown.push(json);
    }
    let known: Map<_, _> =
        history::commits::arranged(snapshot, false)?.into_iter().map(|it| (it.sha.clone(), it)).collect();
    let commit = |id: &&String| {
        let commit = known.get(*id);
        json!({
            "id": id,
            "label": short_commit(id),
            "subject": commit.and_then(|it| it.subject.as_deref()).map(|subject| clip(subject, LONGEST_NAME)),
            "date": commit.and_then(|it| it.committed_at.as_ref()),
        })
    };
    let mut data = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "warnings": warnings.iter().unique().collect_vec(),
        "commits": commits.iter().map(commit).collect_vec(),
        "branches": branches.iter().map(|name| json!({"name": name, "isMain": is_main_line(name)})).collect_vec(),
    });
    data["benchmarks"] = shown.into();
    assembly::PROJECT.filled(&data)
}

/// The stored comparison of each point, or else the one that `pipa-db diff` makes of its runs.
fn comparisons(
    snapshot: &Snapshot<'_>,
    benchmarks: &[Benchmark],
    event: Option<&str>,
    warnings: &mut Vec<String>,
) -> Result<Vec<Compared>> {
    let all = stored::all(snapshot)?;
    let by_head = all.iter().into_group_map_by(|it| (&it.key.benchmark, &it.key.testbed, it.commits[1].as_ref()));
    let (mut wanted, mut compared) = (Vec::new(), Vec::new());
    for (number, benchmark) in benchmarks.iter().enumerate() {
        let mut unstored = Vec::new();
        for (position, point) in benchmark.points.iter().enumerate() {
            let candidates = by_head.get(&(&benchmark.name, &benchmark.testbed, Some(&point.id)));
            match stored_of(benchmark, position, candidates.map_or(&[], Vec::as_slice), event) {
                Some(stored) => wanted.push(((number, position), stored)),
                // Paired rounds are better evidence than the samples of two jobs, which must not contradict them.
                None if point.is_paired => {}
                None => unstored.push(position),
            }
        }
        let latest = &unstored[unstored.len().saturating_sub(UNSTORED.div_ceil(benchmarks.len()))..];
        compared.extend(compare_runs(snapshot, benchmark, number, latest, warnings)?);
    }
    let outcomes = wanted.iter().map(|(place, stored)| (*place, &stored.outcome));
    let outcomes = outcomes.chain(compared.iter().map(|it: &Compared| (it.place, &it.outcome.outcome)));
    let age = |(number, position): (usize, usize)| benchmarks[number].points.len() - position;
    let ranked = outcomes.sorted_by_key(|(place, outcome)| (Reverse(outcome::is_step(outcome)), age(*place)));
    let detailed: Interner<_> = ranked.take(DETAILED).map(|(place, _)| place).collect();
    let most_rows = (ROWS / detailed.len().max(1)).min(MOST_ROWS);
    for Compared { place, outcome, .. } in &mut compared {
        outcome.details = outcome.details.take().filter(|_| detailed.contains(place));
        if let Some(details) = &mut outcome.details {
            [&mut details.functions, &mut details.lines].into_iter().for_each(|rows| rows.truncate(most_rows));
        }
    }
    let asked = wanted.iter().map(|(place, stored)| (*stored, detailed.contains(place))).collect_vec();
    let outcomes = stored::outcomes(snapshot, &asked, most_rows)?;
    compared.extend(wanted.into_iter().zip(outcomes).map(|((place, stored), outcome)| Compared {
        place,
        base: stored.commits[0].clone().unwrap_or_else(|| stored.selectors[0].clone()),
        outcome,
        source: stored.source(),
        function_step: None,
    }));
    // The page shows only the headline of such a comparison, and may have thousands.
    let brief = compared.iter_mut().filter(|it| it.outcome.details.is_none() && !outcome::is_step(&it.outcome.outcome));
    brief.for_each(|it| it.outcome.change = None);
    Ok(compared)
}

/// Of the comparisons that have a point as their head, the one against the point before it. A paired one against
/// another base will also do: each commit of a pull request is measured against the main branch.
fn stored_of<'a>(
    benchmark: &Benchmark,
    position: usize,
    candidates: &[&'a Stored],
    event: Option<&str>,
) -> Option<&'a Stored> {
    let previous = benchmark.points[position].previous.map(|at| &benchmark.points[at].id);
    let sampled_metric = benchmark.sampled.as_ref().map(|trend| metric_of_event(&trend.event));
    let is_of_same_metric = |stored: &Stored| sampled_metric.as_ref().is_none_or(|it| *it == stored.leading_metric());
    let fitting = candidates.iter().copied().filter(|stored| {
        stored.commits[0] != stored.commits[1] && (stored.is_paired && event.is_none() || is_of_same_metric(stored))
    });
    let (direct, mut others): (Vec<_>, Vec<_>) = fitting.partition(|stored| stored.commits[0].as_ref() == previous);
    others.retain(|stored| stored.is_paired);
    stored::best(&direct).or_else(|| stored::best(&others))
}

/// Compares the runs of the points at `positions` with those of the point before each.
fn compare_runs(
    snapshot: &Snapshot<'_>,
    benchmark: &Benchmark,
    number: usize,
    positions: &[usize],
    warnings: &mut Vec<String>,
) -> Result<Vec<Compared>> {
    let pairs = positions.iter().filter_map(|&at| Some((benchmark.points[at].previous?, at)));
    let pairs = pairs.filter(|&(base, head)| [base, head].iter().all(|&at| !benchmark.points[at].runs.is_empty()));
    let (pairs, mut compared) = (pairs.collect_vec(), Vec::new());
    let mut warn = |error: anyhow::Error| {
        warnings.push(format!("{}: {error:#}", history::title(&benchmark.name, None)));
        snapshot.cancellation().check()
    };
    let steps = if pairs.is_empty() { Ok(Map::default()) } else { function_steps(snapshot, benchmark) };
    let mut steps = steps.or_else(|error| warn(error).map(|()| Map::default()))?;
    for (previous, position) in pairs {
        let [base, head] = [previous, position].map(|at| &benchmark.points[at]);
        let request = DiffRequest::new(&base.runs, &head.runs, benchmark.sampled.as_ref().map(|it| it.event.as_str()));
        // Runs that cannot be compared, such as those of two units, cost the page one comparison and no more.
        let diff = match compare::diff(snapshot, &request) {
            Ok(diff) => diff,
            Err(error) => {
                warn(error)?;
                continue;
            }
        };
        let question = Question::of([&short_commit(&base.id), &short_commit(&head.id)]);
        let mut part = Part::judged(snapshot, &question, diff, None)?;
        let is_step = outcome::is_step(part.judgement.outcome.name());
        // Where no binary changed, a function's step that the whole does not bear out is the machine's.
        let function_step = steps.remove(&position).filter(|_| !is_step && !part.diff.has_same_binaries);
        // Only a step is followed to its lines, which is most of the work.
        let has_lines = (is_step || function_step.is_some()) && part.diff.has_samples;
        if has_lines {
            part.explain(snapshot, &[])?;
        }
        let mut outcome = Outcome::judged(&question, &part);
        outcome.add_rows(&part.diff, MOST_ROWS);
        if has_lines {
            outcome.add_rows(&compare::diff(snapshot, &DiffRequest { by: By::Line, ..request })?, MOST_ROWS);
        }
        let source = Source::Runs(part.diff.runs);
        compared.push(Compared { place: (number, position), base: base.id.clone(), outcome, source, function_step });
    }
    Ok(compared)
}

/// The largest step of a function at each point that has one.
fn function_steps(snapshot: &Snapshot<'_>, benchmark: &Benchmark) -> Result<Map<usize, Json>> {
    let Some(trend) = &benchmark.sampled else { return Ok(Map::default()) };
    let found = history::history(snapshot, trend, false, &Measure::default())?;
    let positions: Map<&String, usize> = benchmark.sampled_points().map(|(at, point)| (&point.runs[0], at)).collect();
    let notable = found.steps().filter(|(_, step)| step.net_delta.abs() >= LEAST_STEP * found.totals[step.point].abs());
    let largest_last = notable.sorted_by(|a, b| a.1.net_delta.abs().total_cmp(&b.1.net_delta.abs()));
    let steps = largest_last.filter_map(|(series, step)| {
        let [before, after] = [step.before, step.after].map(|weight| Figure(Some(weight)));
        let name = clip(&series.names.function, LONGEST_NAME);
        let json = json!({"name": name, "before": before, "after": after, "unit": found.unit});
        Some((*positions.get(&trend.points[step.point].runs[0])?, json))
    });
    Ok(steps.collect())
}
