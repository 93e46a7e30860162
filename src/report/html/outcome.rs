//! What a comparison found for one benchmark, as both pages show it.
//!
//! It is read from a stored comparison (`stored`), or else taken from the judge that `pipa-db diff` asks. The pages
//! decide nothing themselves.

use std::cmp::Ordering;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::observations::Plot;
use crate::compare::judge::Gate;
use crate::compare::{self, Blame, By, Diff, Part, Question, Verdict, table};
use crate::model::{Table, Value};
use crate::report::summary::Summary;
use crate::report::text::names::{clip, file_name};

/// Names and source lines are cut here, as a page may hold thousands of comparisons.
const LONGEST_TEXT: usize = 400;

/// A measured number. It is written with six digits, which is more than a page shows.
#[derive(Clone, Copy, Default)]
pub struct Figure(pub Option<f64>);

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.filter(|number| number.is_finite()) {
            None => serializer.serialize_none(),
            Some(number) if number.abs() >= 1e5 && number.abs() < 1e15 => {
                serializer.serialize_i64(number.round() as i64)
            }
            Some(number) => serializer.serialize_f64(format!("{number:.5e}").parse().unwrap_or(number)),
        }
    }
}

impl From<&Value> for Figure {
    fn from(value: &Value) -> Self {
        Self(value.as_f64())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub outcome: String,
    pub headline: String,
    pub gate: Option<String>,
    pub gate_reason: Option<String>,
    /// Of the metric that the outcome is due to.
    pub change: Option<MetricRow>,
    /// `None` where the page has no room for them.
    pub details: Option<Details>,
}

/// A row of `comparison_metrics`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MetricRow {
    pub metric: String,
    unit: String,
    pub verdict: String,
    base: Figure,
    head: Figure,
    pub pct: Figure,
    low: Figure,
    high: Figure,
    pub gate: Option<String>,
    /// Whether it has a part in the outcome.
    pub is_judged: bool,
}

#[derive(Default, Serialize)]
pub struct Details {
    pub explanation: Vec<Paragraph>,
    pub totals: String,
    pub metrics: Vec<MetricRow>,
    pub plots: Vec<Plot>,
    /// Of the rows.
    pub unit: String,
    pub functions: Vec<ChangedRow>,
    pub lines: Vec<ChangedRow>,
}

/// A sentence, and the code that it is about.
#[derive(Default, Serialize)]
pub struct Paragraph {
    pub sentence: String,
    /// The file, as the repository names it, and the line in the head.
    pub place: Option<(String, i64)>,
    /// A hunk's `@@` line.
    pub header: Option<String>,
    pub lines: Vec<PatchLine>,
}

/// `-`, `+` or a blank, the text, and its cost in the base and in the head.
#[derive(Serialize)]
pub struct PatchLine(pub char, pub String, pub [Figure; 2]);

/// A row of `comparison_rows`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangedRow {
    name: String,
    status: String,
    verdict: String,
    base: Figure,
    head: Figure,
    place: Option<String>,
    source: Option<String>,
    old_source: Option<String>,
}

impl Outcome {
    /// The judge's outcome, and what `pipa-db diff` says above its rows. Call [`Part::explain`] first.
    pub fn judged(question: &Question, part: &Part) -> Self {
        let (summary, judgement) = (Summary::new(question, part), &part.judgement);
        let table = compare::relations::metrics(part).project(&MetricRow::COLUMNS);
        let metrics = table.rows.iter().zip(&judgement.metrics);
        let metrics = metrics.map(|(row, metric)| MetricRow::read(row, metric.is_judged)).collect_vec();
        let mut blamed = part.cause.iter().flat_map(|cause| &cause.blamed);
        let landing = part.cause.as_ref().and_then(|cause| cause.landing.as_ref());
        let landing = landing.and_then(|row| row.file.clone().zip(row.head_line));
        // A paragraph that quotes code is about the next hunk or, after the hunks, about the line where the time goes.
        let paragraph = |(sentence, quoted): (String, Vec<String>)| match quoted.first().map(|_| blamed.next()) {
            Some(Some(blame)) => Paragraph::of_blame(sentence, blame),
            Some(None) => Paragraph { place: landing.clone(), ..Paragraph::of_patch(sentence, &quoted.join("\n")) },
            None => Paragraph { sentence, ..Paragraph::default() },
        };
        Self {
            outcome: judgement.outcome.name().to_owned(),
            headline: judgement.headline.clone(),
            gate: judgement.gate.map(|gate| gate.name().to_owned()),
            gate_reason: judgement.gate_reason.clone(),
            change: metrics.iter().find(|row| row.metric == judgement.deciding().metric.name).cloned(),
            details: Some(Details {
                explanation: summary.explanation().into_iter().map(paragraph).collect(),
                totals: summary.totals(),
                metrics,
                unit: part.diff.unit.clone(),
                ..Details::default()
            }),
        }
    }

    /// Adds the first rows of a diff by function or by line.
    pub fn add_rows(&mut self, diff: &Diff, limit: usize) {
        let Some(details) = self.details.as_mut().filter(|_| diff.has_samples) else { return };
        let placed = diff.rows.iter().filter(|row| diff.by != By::Line || row.file.is_some());
        let first = placed.sorted_by_key(|row| row.verdict == Verdict::Noise).take(limit);
        let rows = if diff.by == By::Line { &mut details.lines } else { &mut details.functions };
        *rows = ChangedRow::all(&table::rows(diff, By::Line, first));
    }

    /// The order in which `ab` lists a suite, with the benchmarks that got faster before those that did not change.
    pub fn worst_first(&self, other: &Self) -> Ordering {
        let position = |name: &str, order: &[&str]| order.iter().position(|it| *it == name).unwrap_or(order.len());
        let rank = |it: &Self| {
            let gates = [Gate::Failed, Gate::Undecided].map(Gate::name);
            let outcomes = [Verdict::Slower, Verdict::Inconclusive, Verdict::Faster].map(Verdict::name);
            (position(it.gate.as_deref().unwrap_or_default(), &gates), position(&it.outcome, &outcomes))
        };
        // A change has no percentage where the base has nothing.
        let size = |it: &Self| it.change.as_ref().map_or(0.0, |row| row.pct.0.map_or(f64::INFINITY, f64::abs));
        rank(self).cmp(&rank(other)).then(size(other).total_cmp(&size(self)))
    }
}

pub fn is_step(outcome: &str) -> bool {
    matches!(Verdict::named(outcome), Verdict::Slower | Verdict::Faster)
}

impl MetricRow {
    pub const COLUMNS: [&str; 9] =
        ["metric", "unit", "verdict", "base_value", "head_value", "delta_pct", "low_pct", "high_pct", "gate"];

    pub fn read(cells: &[Value], is_judged: bool) -> Self {
        let [metric, unit, verdict] = [0, 1, 2].map(|at| cells[at].to_string());
        let [base, head, pct, low, high] = [3, 4, 5, 6, 7].map(|at| Figure::from(&cells[at]));
        let gate = cells[8].as_str().map(str::to_owned);
        Self { metric, unit, verdict, base, head, pct, low, high, gate, is_judged }
    }
}

impl Paragraph {
    fn of_blame(sentence: String, blame: &Blame) -> Self {
        let lines = blame.hunk.lines.iter().map(|line| {
            let costs = line.costs.map(|cost| Figure(blame.has_own_unit.then_some(cost)));
            PatchLine(line.mark, clip(&line.text, LONGEST_TEXT).into_owned(), costs)
        });
        let place = Some((blame.file.clone(), blame.line as i64));
        Self { sentence, place, header: Some(blame.hunk.header.clone()), lines: lines.collect() }
    }

    /// `patch` is as `git diff` shows a hunk, and may lack the `@@` line.
    pub fn of_patch(sentence: String, patch: &str) -> Self {
        let mut lines = patch.lines().peekable();
        let header = lines.next_if(|line| line.starts_with("@@")).map(str::to_owned);
        let line = |line: &str| {
            let mut characters = line.chars();
            let mark = characters.next().unwrap_or(' ');
            PatchLine(mark, clip(characters.as_str(), LONGEST_TEXT).into_owned(), Default::default())
        };
        Self { sentence, place: None, header, lines: lines.map(line).collect() }
    }
}

impl ChangedRow {
    pub const COLUMNS: [&str; 9] =
        ["function", "status", "verdict", "base_weight", "head_weight", "file", "head_line", "source", "base_source"];

    fn all(rows: &Table) -> Vec<Self> {
        rows.project(&Self::COLUMNS).rows.iter().map(|row| Self::read(row)).collect()
    }

    pub fn read(cells: &[Value]) -> Self {
        let text = |at: usize| cells[at].as_str().map(|text| clip(text.trim(), LONGEST_TEXT).into_owned());
        let [name, status, verdict] = [0, 1, 2].map(|at| text(at).unwrap_or_default());
        let line = cells[6].as_i64().map(|line| format!(":{line}")).unwrap_or_default();
        let place = cells[5].as_str().map(|file| format!("{}{line}", file_name(file)));
        let (base, head) = (Figure::from(&cells[3]), Figure::from(&cells[4]));
        Self { name, status, verdict, base, head, place, source: text(7), old_source: text(8) }
    }
}
