//! A benchmark's, function's or counter's cost at each commit, or the changes of all.

pub mod benchmarks;
mod counters;
mod view;

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::view::View;
use crate::compare::history::benchmarks::MetricTrend;
use crate::compare::history::{self, History, RunFacts, Series, Trend};
use crate::compare::{Measure, Scale};
use crate::model::{Set, Table, suggestion};
use crate::report::text::readable::Readable;
use crate::snapshot::{Selection, Snapshot, function};
use crate::store::Symbol;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Subject {
    Function,
    Counter,
    Benchmark,
}

/// The flags of `pipa-db history` describe the fields.
#[derive(Default)]
pub struct Request {
    /// Of a function, counter or metric.
    pub name: Option<String>,
    pub by: Option<Subject>,
    pub runs: Option<String>,
    pub module: Option<String>,
    pub inline: bool,
    pub measure: Measure,
    pub limit: Option<usize>,
    pub is_for_people: bool,
}

/// Also gives the warnings.
pub fn sections(snapshot: &Snapshot<'_>, request: &Request) -> Result<(Vec<Section>, Vec<String>)> {
    match request.by {
        Some(Subject::Counter) => counters::sections(snapshot, request),
        Some(Subject::Function) => function_sections(snapshot, request),
        Some(Subject::Benchmark) => Ok((benchmarks::sections(snapshot, request)?, Vec::new())),
        None => any_sections(snapshot, request),
    }
}

/// Functions, or else counters, or else benchmarks. People who name nothing see the benchmarks first in any case.
fn any_sections(snapshot: &Snapshot<'_>, request: &Request) -> Result<(Vec<Section>, Vec<String>)> {
    let is_open = request.measure.event.is_none() && request.module.is_none();
    let has_no_functions = |error: &anyhow::Error| error.is::<history::NoSamples>() || snapshot.all_runs().is_err();
    let (mut sections, warnings) = match function_sections(snapshot, request) {
        Err(error) if is_open && (request.name.is_some() || has_no_functions(&error)) => {
            match counters::sections(snapshot, request) {
                Ok(found) => found,
                Err(_) => return Ok((benchmarks::sections(snapshot, request).map_err(|_| error)?, Vec::new())),
            }
        }
        found => found?,
    };
    if is_open && request.is_for_people && request.name.is_none() && request.measure.scale == Scale::Absolute {
        let trends = benchmarks::trends(snapshot, request)?;
        let changing = trends.iter().filter(|trend| trend.points.len() > 1).collect_vec();
        sections.splice(..0, (!changing.is_empty()).then(|| benchmarks::overview(&changing, request)));
    }
    Ok((sections, warnings))
}

/// Rows, with a heading if they are for people.
pub type Section = (Option<String>, Table);

/// Also gives the warnings.
fn function_sections(snapshot: &Snapshot<'_>, request: &Request) -> Result<(Vec<Section>, Vec<String>)> {
    let mut warnings = Vec::new();
    let trends = trends(snapshot, request, &mut warnings)?;
    let count = request.limit.filter(|count| *count > 0 && request.name.is_some());
    let latest = count.map(|count| trends.iter().map(|trend| trend.latest(count)).collect_vec());
    // Only the whole history has a name that the function lost long ago.
    let histories = match latest.as_ref().map(|latest| chosen(snapshot, latest, request)) {
        Some(Ok(histories)) => histories,
        _ => chosen(snapshot, &trends, request)?,
    };
    let is_chained = request.measure.scale == Scale::Absolute;
    let metrics = if is_chained { benchmarks::trends(snapshot, request)? } else { Vec::new() };
    let all = trends.iter().collect_vec();
    Ok((histories.iter().map(|history| section(history, &all, &metrics, request)).collect(), warnings))
}

/// The heading names what tells the history's trend from the others of `all`.
fn section(history: &History<'_>, all: &[&Trend], metrics: &[MetricTrend], request: &Request) -> Section {
    let is_for_people = request.is_for_people;
    let limit = |usual: usize| request.limit.map_or(usual, |limit| if limit == 0 { usize::MAX } else { limit });
    let largest = history.series.iter().flat_map(|series| &series.weights).copied().fold(0.0, f64::max);
    let view = View { history, metrics, readable: is_for_people.then(|| Readable::new(&history.unit, largest)) };
    let series = request.name.as_ref().and(history.series.first());
    let table = match series {
        Some(series) => view.commits(series, limit(usize::MAX)),
        None => view.steps(limit(if is_for_people { 20 } else { usize::MAX })),
    };
    let Trend { benchmark, testbed, .. } = history.trend;
    let is_alone = all.iter().all(|other| (&other.benchmark, &other.testbed) == (benchmark, testbed));
    let of_benchmark =
        if is_alone { String::new() } else { format!(" ({})", history.trend.title(all.iter().copied())) };
    (view.heading(series).map(|heading| heading + &of_benchmark), table)
}

pub fn trends(snapshot: &Snapshot<'_>, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<Trend>> {
    let runs = chosen_runs(snapshot, request, warnings)?;
    history::trends(snapshot, &runs, request.measure.event.as_deref(), warnings)
}

fn chosen_runs(snapshot: &Snapshot<'_>, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<RunFacts>> {
    let chosen: Set<String> = request
        .runs
        .as_deref()
        .map_or_else(|| snapshot.all_runs(), |runs| snapshot.runs(Some(runs)))?
        .into_iter()
        .collect();
    let mut runs: Vec<RunFacts> =
        history::all_runs(snapshot)?.into_iter().filter(|run| chosen.contains(&run.name)).collect();
    let mut fit = runs.clone();
    history::keep_fittest(&mut fit);
    if request.runs.is_none() && (1..runs.len()).contains(&fit.len()) {
        warnings.push(format!(
            "left out as merged, cut short, or of uncommitted changes: {} of the runs",
            runs.len() - fit.len()
        ));
        runs = fit;
    }
    Ok(runs)
}

/// The histories of the function that was asked for, or of all.
fn chosen<'t>(snapshot: &Snapshot<'_>, trends: &'t [Trend], request: &Request) -> Result<Vec<History<'t>>> {
    let mut histories = load(snapshot, trends, request.inline, request)?;
    if let Some(name) = &request.name {
        // A function that is always inlined is no symbol.
        if !request.inline && matching(snapshot, &histories, name)?.is_empty() {
            histories = load(snapshot, trends, true, request)?;
        }
        keep_function(snapshot, &mut histories, name)?;
    }
    Ok(histories)
}

fn load<'t>(
    snapshot: &Snapshot<'_>,
    trends: &'t [Trend],
    by_source: bool,
    request: &Request,
) -> Result<Vec<History<'t>>> {
    let mut histories: Vec<_> =
        trends.iter().map(|trend| history::history(snapshot, trend, by_source, &request.measure)).try_collect()?;
    if let Some(module) = &request.module {
        let modules = histories
            .iter()
            .flat_map(|history| &history.series)
            .map(|series| series.names.module.clone())
            .collect_vec();
        keep(&mut histories, |series| series.names.module == *module);
        ensure!(!histories.is_empty(), "no run has a module {module}; {}", suggestion(module, "modules", &modules));
    }
    Ok(histories)
}

fn keep(histories: &mut Vec<History<'_>>, is_kept: impl Fn(&Series) -> bool) {
    histories.iter_mut().for_each(|history| history.series.retain(&is_kept));
    histories.retain(|history| !history.series.is_empty());
}

/// The latest names of the functions that `name` fits best: by those names, or else by former ones.
fn matching(snapshot: &Snapshot<'_>, histories: &[History<'_>], name: &str) -> Result<Vec<Symbol>> {
    let all = || histories.iter().flat_map(|history| &history.series);
    let latest = all().map(|series| (&series.names, &series.names));
    let former = all().flat_map(|series| series.former_names.iter().map(|former| (former, &series.names)));
    for names in [latest.collect_vec(), former.collect_vec()] {
        for point in histories.iter().filter_map(|history| history.trend.points.last()) {
            let found = Selection::of_run(snapshot, &point.runs[0])?
                .match_functions(&names.iter().map(|(name, _)| *name).collect_vec(), name)?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(|at| names[at].1.clone()).unique().collect());
            }
        }
    }
    Ok(Vec::new())
}

/// Leaves each benchmark that has the function with its series alone.
fn keep_function(snapshot: &Snapshot<'_>, histories: &mut Vec<History<'_>>, name: &str) -> Result<()> {
    let found = matching(snapshot, histories, name)?;
    if found.is_empty() {
        let known =
            histories.iter().flat_map(|history| &history.series).map(|series| &series.names).unique().collect_vec();
        return Err(function::not_found("the runs", &known, name));
    }
    keep(histories, |series| found.contains(&series.names));
    for history in histories {
        let known = history.series.iter().map(|series| &series.names).unique().collect_vec();
        function::the_one("the runs", &known, name, &(0..known.len()).collect_vec())?;
        // Of functions that had one name at different times, the one that has it last.
        history
            .series
            .sort_by_key(|series| std::cmp::Reverse(series.weights.iter().rposition(|weight| *weight != 0.0)));
        history.series.truncate(1);
    }
    Ok(())
}
