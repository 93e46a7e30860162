//! Two sides, compared and judged benchmark by benchmark.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::judge::{self, Evidence, Gate, Judgement, Limit, MetricChange, Pairing};
use super::suite::{SuiteNotes, some_of};
use super::{Cause, Diff, DiffRequest, EditedFile, Measure, Side, benchmarks, cause, diff};
use crate::model::{Direction, Event, Map, Memory, Metric, workload_of};
use crate::snapshot::{Selection, Snapshot};

/// What is asked of two sides, besides their rows.
#[derive(Clone, Default)]
pub struct Question {
    /// What chose the base's runs, and the head's.
    pub selectors: [String; 2],
    /// The sample filters that are in force, in words.
    pub filters: Option<String>,
    pub limits: Vec<Limit>,
    /// A benchmark that is here has these in the place of `limits`.
    pub limits_by_benchmark: Map<String, Vec<Limit>>,
}

impl Question {
    /// With no filter and no limit.
    pub fn of(selectors: [&str; 2]) -> Self {
        Self { selectors: selectors.map(str::to_owned), ..Self::default() }
    }
}

pub struct Comparison {
    pub question: Question,
    /// One for each benchmark and testbed. Only a suite can have none, when its sides have no benchmark in common.
    pub parts: Vec<Part>,
    pub warnings: Vec<String>,
    /// Where `ab` measured a suite.
    pub suite: Option<SuiteNotes>,
}

pub struct Part {
    pub diff: Diff,
    pub judgement: Judgement,
    /// Why the head is slower. [`Part::explain`] fills it.
    pub cause: Option<Cause>,
    /// Likewise: the changes in percent of the number of instructions, and of the cycles that each took.
    pub split: Option<[f64; 2]>,
}

pub fn compare(snapshot: &Snapshot<'_>, question: Question, request: &DiffRequest<'_>) -> Result<Comparison> {
    let mut warnings = Vec::new();
    let pairs = benchmarks::pair(snapshot, [request.base, request.head], &question.selectors, &mut warnings)?;
    let diffs: Vec<Diff> = pairs
        .iter()
        .map(|[base, head]| diff(snapshot, &DiffRequest { base, head, ..request.clone() }))
        .try_collect()?;
    if let Some(filters) = &question.filters {
        let has_rows = diffs.iter().any(|diff| !diff.rows.is_empty());
        ensure!(has_rows, "neither side has samples of {} that pass the filters ({filters})", diffs[0].event);
    }
    Comparison::of(snapshot, question, diffs, warnings, None)
}

impl Comparison {
    pub fn of(
        snapshot: &Snapshot<'_>,
        question: Question,
        diffs: Vec<Diff>,
        mut warnings: Vec<String>,
        suite: Option<SuiteNotes>,
    ) -> Result<Self> {
        warnings.extend(diffs.iter().flat_map(|diff| &diff.warnings).unique().cloned());
        let has_several_testbeds = !diffs.iter().map(|diff| &diff.benchmark).all_unique();
        let is_one_of_several = diffs.len() > 1 || suite.is_some();
        let part = |diff: Diff| {
            let on = diff.testbed.as_ref().filter(|_| has_several_testbeds).map(|testbed| format!(" on {testbed}"));
            let title = format!("{}{}", benchmarks::title(&diff.benchmark), on.unwrap_or_default());
            Part::judged(snapshot, &question, diff, is_one_of_several.then_some(&title))
        };
        let parts = diffs.into_iter().map(part).try_collect()?;
        Ok(Self { question, parts, warnings, suite })
    }

    /// Looks for each slowdown's cause. `edited` are the files that git knows to differ, with or without code.
    pub fn explain(&mut self, snapshot: &Snapshot<'_>, edited: &[EditedFile]) -> Result<()> {
        self.parts.iter_mut().try_for_each(|part| part.explain(snapshot, edited))
    }

    /// The worst of the benchmarks' gates; `None` with no limit.
    pub fn gate(&self) -> Option<Gate> {
        let of_suite = self.suite.as_ref().filter(|suite| suite.has_limit);
        let of_suite = of_suite.map(|suite| suite.doubt(self.parts.len()).map_or(Gate::Passed, |_| Gate::Undecided));
        self.parts.iter().filter_map(|part| part.judgement.gate).chain(of_suite).max()
    }

    /// Why the gate did not pass, if it did not.
    pub fn gate_reason(&self) -> Option<String> {
        let gate = self.gate();
        // What would decide one benchmark is much the same for the others.
        let most_reasons = if gate == Some(Gate::Failed) { 3 } else { 1 };
        let deciding =
            self.worst_first().filter(|part| part.judgement.gate == gate && gate != Some(Gate::Passed)).collect_vec();
        let (told, others) = deciding.split_at(deciding.len().min(most_reasons));
        let others = others.iter().map(|part| benchmarks::title(&part.diff.benchmark)).collect_vec();
        let others = (!others.is_empty()).then(|| format!("likewise {}", some_of(&others)));
        let of_suite = self
            .suite
            .as_ref()
            .and_then(|suite| suite.doubt(self.parts.len()))
            .filter(|_| gate == Some(Gate::Undecided));
        let reasons = told.iter().filter_map(|part| part.judgement.gate_reason.clone()).chain(others).chain(of_suite);
        Some(reasons.unique().join("; ")).filter(|it| !it.is_empty())
    }

    pub fn worst_first(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().sorted_by(|a, b| a.judgement.worst_first(&b.judgement))
    }
}

impl Part {
    /// `title` names the benchmark, where there are several.
    pub fn judged(snapshot: &Snapshot<'_>, question: &Question, diff: Diff, title: Option<&str>) -> Result<Self> {
        let mut changes = diff.changes();
        let mut limits = diff
            .benchmark
            .as_ref()
            .and_then(|name| question.limits_by_benchmark.get(name))
            .unwrap_or(&question.limits)
            .clone();
        for limit in &mut limits {
            match &mut limit.metric {
                Some(word) if !changes.iter().any(|change| change.metric.is_called(word)) => {
                    let change = match diff.change_of_memory(snapshot, word)? {
                        Some(change) => change,
                        None => diff.counters(snapshot)?.metric_change(word)?,
                    };
                    *word = change.metric.name.to_string();
                    if changes.iter().all(|known| known.metric != change.metric) {
                        changes.push(change);
                    }
                }
                Some(_) => {}
                None => {
                    ensure_has_samples(question, &diff)?;
                    ensure_is_a_cost(snapshot, &diff)?;
                }
            }
        }
        let is_paired = diff.paired.is_some() || diff.rounds.is_some();
        let evidence = Evidence {
            changes: &changes,
            pairing: if is_paired { Pairing::Paired } else { Pairing::Apart { may_drift: diff.may_drift } },
            doubt: diff.paired.as_ref().and_then(|paired| paired.doubt.as_deref()).or(diff.doubt.as_deref()),
            title,
            settling_command: &settling_command(&diff),
        };
        Ok(Self { judgement: judge::judge(&evidence, &limits), diff, cause: None, split: None })
    }

    pub fn explain(&mut self, snapshot: &Snapshot<'_>, edited: &[EditedFile]) -> Result<()> {
        if !self.diff.runs[0].is_empty() {
            (self.cause, self.split) =
                (cause(snapshot, &self.diff, edited)?, self.diff.instructions_and_speed(snapshot)?);
        }
        Ok(())
    }
}

impl Diff {
    /// The change of the whole, then that of wall time, and then any others that `ab` measured.
    fn changes(&self) -> Vec<MetricChange> {
        if let Some(paired) = &self.paired {
            return paired.changes.clone();
        }
        let is_cpu_time = self.unit == Metric::CPU_TIME.unit && Event::CPU_TIME.contains(&&*self.event);
        let name = Memory::of_event(&self.event).map_or(&*self.event, |memory| memory.names()[0]);
        let metric = if is_cpu_time { Metric::CPU_TIME } else { Metric::new(name, &self.unit) };
        let whole = MetricChange {
            label: self.event.clone(),
            is_higher_better: self.is_higher_better,
            ..MetricChange::new(metric, [self.base_total, self.head_total], self.whole)
        };
        [whole].into_iter().chain(self.wall.clone()).collect()
    }

    /// The change of another event of the same heap profiles, if `name` is one.
    fn change_of_memory(&self, snapshot: &Snapshot<'_>, name: &str) -> Result<Option<MetricChange>> {
        let is_event = |runs: Vec<String>| Selection::new(snapshot, runs).and_then(|all| all.event(Some(name))).is_ok();
        if Memory::of_event(name).is_none() || !is_event(self.runs.concat()) {
            return Ok(None);
        }
        let request = self.request();
        let measure = Measure { event: Some(name.to_owned()), ..request.measure.clone() };
        Ok(diff(snapshot, &DiffRequest { measure, ..request })?.changes().into_iter().next())
    }
}

fn ensure_is_a_cost(snapshot: &Snapshot<'_>, diff: &Diff) -> Result<()> {
    let Some(run) = diff.runs[Side::Head].last() else { return Ok(()) };
    let sql = "SELECT 1 FROM events WHERE run = ? AND event = ? AND direction = ?";
    ensure!(
        !snapshot.exists(sql, [run, &diff.event, Direction::Neutral.as_str()])?,
        "{} is no cost, so --fail-above has nothing to judge; choose another --event",
        diff.event
    );
    Ok(())
}

/// Neither a mistyped filter nor a recording that caught nothing may open the gate.
fn ensure_has_samples(question: &Question, diff: &Diff) -> Result<()> {
    let passing = question.filters.as_ref().map(|filters| format!(" that pass the filters ({filters})"));
    for (side, total) in question.selectors.iter().zip([diff.base_total, diff.head_total]) {
        ensure!(
            total != 0.0 || diff.paired.is_some(),
            "{side} has no samples{}, so --fail-above has nothing to judge",
            passing.unwrap_or_default()
        );
    }
    Ok(())
}

/// The `ab` command that measures the two sides against each other.
fn settling_command(diff: &Diff) -> String {
    // What was recorded, if it is safe to paste. A program with an absolute path would be the same one on both sides.
    let recorded = || {
        let (program, arguments) = workload_of(diff.recorder_command.as_deref()?)?;
        let command = std::iter::once(program).chain(arguments).join(" ");
        let is_plain = command.chars().all(|c| c.is_alphanumeric() || " -_./=,".contains(c));
        (is_plain && !program.starts_with('/')).then_some(command)
    };
    match &diff.commits {
        [Some(base), Some(head)] if base != head => {
            let [base, head] = [base, head].map(|sha| shlex::try_quote(sha).unwrap_or_default());
            format!("pipa-db ab {base} {head} --build BUILD -- {}", recorded().unwrap_or_else(|| "COMMAND".to_owned()))
        }
        _ => "pipa-db ab --base-command OLD --head-command NEW".to_owned(),
    }
}
