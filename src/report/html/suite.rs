//! `report --base`: the comparison of each benchmark that the two sides share, the worst first.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::command::Invocation;
use super::conditions::Conditions;
use super::observations::{self, Source};
use super::outcome::Outcome;
use super::stored::{self, Stored};
use super::{LimitShare, profile};
use crate::compare::history::{self, metric_of_event};
use crate::compare::{self, DiffRequest, Part, Question};
use crate::model::{Event, Metric, Set};
use crate::report::scope::{EventChoice, Scope};
use crate::snapshot::selector::SERIES;
use crate::snapshot::{Selection, Snapshot};

/// So many benchmarks, the worst of those that were sampled, come with their flame graph and code.
const PROFILES: usize = 12;
/// The others show this many functions.
const ROWS: usize = 10;

/// What the user's two selectors choose.
pub struct Sides {
    selectors: [String; 2],
    /// `None` if a side has stored comparisons and no runs.
    runs: Option<[Vec<String>; 2]>,
    /// At most one for each benchmark and testbed.
    stored: Vec<Stored>,
}

impl Sides {
    /// With `is_narrowed`, the user asks about some samples or another event, which no stored comparison answers.
    pub fn choose(snapshot: &Snapshot<'_>, base: &str, head: Option<&str>, is_narrowed: bool) -> Result<Self> {
        let mut all = if is_narrowed { Vec::new() } else { stored::all(snapshot)? };
        let head = head.map_or_else(|| default_head(snapshot, base, &all), |head| Ok(head.to_owned()))?;
        let selectors = [base.to_owned(), head];
        let [base_runs, head_runs] = selectors.each_ref().map(|selector| snapshot.runs(Some(selector)));
        let chosen = [&base_runs, &head_runs].map(|runs| runs.iter().flatten().collect::<Set<_>>());
        let conditions = [Conditions::of(snapshot, &selectors[0])?, Conditions::of(snapshot, &selectors[1])?];
        let is_side = |stored: &Stored, side: usize| {
            let (conditions, runs) = (&conditions[side], &stored.runs[side]);
            let is_described = conditions.name.as_ref().is_none_or(|name| *name == stored.selectors[side])
                && conditions.admits_commit(stored.commits[side].as_deref())
                && conditions.admits_benchmark(&stored.key.benchmark, &stored.key.testbed);
            stored.is_paired && is_described || runs.iter().any(|run| chosen[side].contains(run))
        };
        let has_paired = all.iter().any(|stored| stored.is_paired);
        all.retain(|stored| is_side(stored, 0) && is_side(stored, 1));
        let by_benchmark = all.iter().into_group_map_by(|stored| (&stored.key.benchmark, &stored.key.testbed));
        let best: Set<_> = by_benchmark.values().filter_map(|all| Some(stored::best(all)?.key.clone())).collect();
        all.retain(|stored| best.contains(&stored.key));
        let runs = match (base_runs, head_runs) {
            (Ok(base), Ok(head)) => Some([base, head]),
            (Err(error), _) | (_, Err(error)) if all.is_empty() => {
                return Err(if has_paired { error.context("no stored comparison has these two sides") } else { error });
            }
            _ => None,
        };
        Ok(Self { selectors, runs, stored: all })
    }

    pub fn runs(&self) -> Vec<String> {
        self.runs.iter().flatten().flatten().unique().cloned().collect()
    }
}

/// The other side of the `ab` whose base is named, or else the latest run. If `ab` sampled that run, it is one round of
/// one benchmark, and stands for all of that measurement.
fn default_head(snapshot: &Snapshot<'_>, base: &str, stored: &[Stored]) -> Result<String> {
    let paired = stored.iter().rev().filter(|stored| stored.is_paired);
    if let Some(named) = paired.clone().find(|stored| stored.selectors[0] == base) {
        return Ok(named.selectors[1].clone());
    }
    let mut paired = paired.map(|stored| &stored.selectors[1]);
    let run = match snapshot.runs(None) {
        Ok(runs) => runs.concat(),
        Err(error) => return paired.next().cloned().ok_or(error),
    };
    let series: Vec<String> =
        snapshot.column("SELECT value FROM run_labels WHERE run = ? AND key = ?", [&run, SERIES])?;
    Ok(paired.find(|head| series.contains(head)).cloned().unwrap_or(run))
}

struct Benchmark {
    name: Option<String>,
    testbed: Option<String>,
    outcome: Outcome,
    source: Source,
    /// The runs whose samples go with the outcome, if there are any.
    sampled: Option<[Vec<String>; 2]>,
    /// The runs as `diff` compares them.
    part: Option<Part>,
    is_stored: bool,
}

/// The filters of `invocation` must have been applied to the runs of `sides`.
pub fn page(
    snapshot: &Snapshot<'_>,
    sides: &Sides,
    choice: EventChoice<'_>,
    invocation: &Invocation,
) -> Result<String> {
    let question = Question {
        filters: invocation.filters.describe(),
        ..Question::of(sides.selectors.each_ref().map(String::as_str))
    };
    let compared = sides
        .runs
        .as_ref()
        .map(|[base, head]| compare::compare(snapshot, question.clone(), &DiffRequest::new(base, head, choice.event)));
    let (parts, mut warnings) = match compared {
        Some(Ok(comparison)) => (comparison.parts, comparison.warnings),
        Some(Err(error)) if sides.stored.is_empty() => return Err(error),
        Some(Err(error)) => (Vec::new(), vec![format!("the samples are not compared: {error:#}")]),
        None => Default::default(),
    };
    if parts.len() <= PROFILES {
        // Each profile shows the warnings about its own runs.
        let of_parts: Set<&String> = parts.iter().flat_map(|part| &part.diff.warnings).collect();
        warnings.retain(|warning| !of_parts.contains(warning));
    }
    let mut benchmarks = benchmarks(snapshot, &question, parts, &sides.stored)?;
    benchmarks.sort_by(|a, b| a.outcome.worst_first(&b.outcome).then_with(|| a.name.cmp(&b.name)));
    let profiles = benchmarks.iter().positions(|it| it.sampled.is_some()).take(PROFILES).collect_vec();
    let (is_suite, has_one_testbed) = (benchmarks.len() > 1, benchmarks.iter().map(|it| &it.testbed).all_equal());
    let mut shown = Vec::new();
    for (position, benchmark) in benchmarks.iter_mut().enumerate() {
        let own = benchmark.name.as_ref().filter(|_| is_suite).map(|name| format!(",benchmark={name}"));
        let selectors = sides.selectors.each_ref().map(|all| format!("{all}{}", own.as_deref().unwrap_or_default()));
        let mut json =
            json!({"name": history::title(&benchmark.name, benchmark.testbed.as_ref().filter(|_| !has_one_testbed))});
        json["command"] = benchmark.sampled.as_ref().map(|_| invocation.report(&selectors)).into();
        json["profile"] = Json::Null;
        if let Some([base, head]) = benchmark.sampled.clone().filter(|_| profiles.contains(&position)) {
            let [base_selector, selector] = selectors.map(Some);
            let head = Scope { selector, ..Scope::new(Selection::new(snapshot, head)?, choice)? };
            let base = Scope { selector: base_selector, ..head.base(base)? };
            let request =
                profile::Request { invocation, share: LimitShare(profiles.len()), is_judged: benchmark.is_stored };
            json["profile"] = profile::data(&head, Some(&base), &request)?;
            benchmark.add_costs_to_hunks(snapshot, &question)?;
        }
        shown.push(json);
    }
    let sources = benchmarks.iter_mut().filter_map(|it| Some((it.source.clone(), it.outcome.details.as_mut()?)));
    observations::add_plots(snapshot, sources.collect())?;
    for (json, benchmark) in shown.iter_mut().zip(&benchmarks) {
        json["outcome"] = serde_json::to_value(&benchmark.outcome)?;
    }
    super::filled(&sides.selectors[1], Some(&sides.selectors[0]), &warnings, shown)
}

/// A stored comparison takes the place of the one that `diff` would make of its runs.
fn benchmarks(
    snapshot: &Snapshot<'_>,
    question: &Question,
    mut parts: Vec<Part>,
    stored: &[Stored],
) -> Result<Vec<Benchmark>> {
    let (mut wanted, mut replaced) = (Vec::new(), Vec::new());
    for stored in stored {
        let is_its_part = |part: &Part| {
            let is_same_side = |side: usize| part.diff.runs[side].iter().sorted().eq(stored.runs[side].iter().sorted());
            let is_of_same_runs =
                || (0..2).all(is_same_side) && metric_of_event(&part.diff.event) == stored.leading_metric();
            (&part.diff.benchmark, &part.diff.testbed) == (&stored.key.benchmark, &stored.key.testbed)
                && (stored.is_paired || is_of_same_runs())
        };
        let part = parts.iter().position(is_its_part).map(|at| parts.remove(at));
        if stored.is_paired || part.is_some() {
            wanted.push((stored, true));
            replaced.push(part);
        }
    }
    let mut benchmarks = Vec::new();
    for (((stored, _), outcome), part) in wanted.iter().zip(stored::outcomes(snapshot, &wanted, ROWS)?).zip(replaced) {
        let sampled = part.as_ref().map(|part| sampled_runs(snapshot, part, stored, &outcome)).transpose()?.flatten();
        let source = stored.source();
        let (name, testbed) = (stored.key.benchmark.clone(), stored.key.testbed.clone());
        benchmarks.push(Benchmark { name, testbed, outcome, source, sampled, part, is_stored: true });
    }
    for mut part in parts {
        part.explain(snapshot, &[])?;
        let (mut outcome, diff) = (Outcome::judged(question, &part), &part.diff);
        outcome.add_rows(diff, ROWS);
        let (name, testbed, source) = (diff.benchmark.clone(), diff.testbed.clone(), Source::Runs(diff.runs.clone()));
        // Of the rounds of `ab`, only some have the event off-cpu.
        let has_event =
            |run: &&String| Selection::of_run(snapshot, run).and_then(|run| run.event(Some(&diff.event))).is_ok();
        let with_event = |runs: &Vec<String>| runs.iter().filter(has_event).cloned().collect();
        let sampled = diff.has_samples.then(|| diff.runs.each_ref().map(with_event));
        benchmarks.push(Benchmark { name, testbed, outcome, source, sampled, part: None, is_stored: false });
    }
    Ok(benchmarks)
}

/// The chosen runs that the stored comparison was made from. A commit has other runs from its other comparisons.
fn sampled_runs(
    snapshot: &Snapshot<'_>,
    part: &Part,
    stored: &Stored,
    outcome: &Outcome,
) -> Result<Option<[Vec<String>; 2]>> {
    let is_of_wall_time = outcome.change.as_ref().is_some_and(|change| change.metric == Metric::WALL_TIME.name);
    let (mut all, mut with_waits) = (<[Vec<String>; 2]>::default(), <[Vec<String>; 2]>::default());
    for side in 0..2 {
        for run in part.diff.runs[side].iter().filter(|run| stored.runs[side].contains(run)) {
            all[side].push(run.clone());
            if is_of_wall_time
                && snapshot.exists("SELECT 1 FROM events WHERE run = ? AND event = ?", [run, Event::OFF_CPU])?
            {
                with_waits[side].push(run.clone());
            }
        }
    }
    // Only some rounds record where the program waits, and a change of wall time needs those.
    Ok([with_waits, all].into_iter().find(|sides| part.diff.has_samples && sides.iter().all(|runs| !runs.is_empty())))
}

impl Benchmark {
    /// A stored hunk has its text alone. If the samples blame the same hunk now, they also give its lines' costs.
    fn add_costs_to_hunks(&mut self, snapshot: &Snapshot<'_>, question: &Question) -> Result<()> {
        let (Some(part), Some(details)) = (&mut self.part, &mut self.outcome.details) else { return Ok(()) };
        if details.explanation.iter().all(|paragraph| paragraph.header.is_none()) {
            return Ok(());
        }
        part.explain(snapshot, &[])?;
        for found in Outcome::judged(question, part).details.into_iter().flat_map(|found| found.explanation) {
            let same =
                details.explanation.iter_mut().find(|it| (&it.place, &it.header) == (&found.place, &found.header));
            if let Some(paragraph) = same.filter(|_| found.header.is_some()) {
                (paragraph.lines, details.unit) = (found.lines, part.diff.unit.clone());
            }
        }
        Ok(())
    }
}
