//! The judge: the one place that decides what a comparison found. It is a pure function, and does no I/O.
//!
//! [`Paired::of`] turns the observations of `ab` into a change of each metric. Runs that were recorded apart bring
//! their own changes. [`judge`] then gives the *outcome*, which is the one verdict over all judged metrics, its
//! *headline*, and the *gate*. These are stored, and every view, page and panel shows them as they are.

mod bounds;
mod change;
mod gate;
mod layouts;
mod observation;
mod paired;
#[cfg(test)]
mod tests;

pub use bounds::{mean, median};
pub use change::{Change, MetricChange, RESOLVED_PCT, is_mostly_waiting};
pub use gate::{Gate, Limit};
use itertools::Itertools;
pub use layouts::layout_effect_pct;
pub use observation::{Cores, Reading, Round};
pub use paired::{Analysis, Paired};

use super::Verdict;
use crate::model::Metric;

/// How the two sides were measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pairing {
    /// Against each other, round by round.
    Paired,
    /// At different times. `may_drift` is false for exact counts, and for a machine that is known to be steady.
    Apart { may_drift: bool },
}

/// All that the judge is told about one benchmark.
pub struct Evidence<'a> {
    /// The first stands for the whole, as CPU time does.
    pub changes: &'a [MetricChange],
    pub pairing: Pairing,
    /// Why the figures may not mean what they seem to.
    pub doubt: Option<&'a str>,
    /// The benchmark, where there are several to tell apart.
    pub title: Option<&'a str>,
    /// The command that would settle what runs recorded apart leave open.
    pub settling_command: &'a str,
}

#[derive(Clone, Debug)]
pub struct JudgedMetric {
    pub found: MetricChange,
    /// Whether it has a part in the outcome. The leading metric and wall time always have, and any other if it has a limit.
    pub is_judged: bool,
    pub limit_pct: Option<f64>,
    pub gate: Option<Gate>,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub metrics: Vec<JudgedMetric>,
    pub outcome: Verdict,
    pub headline: String,
    /// A sentence on what would settle an inconclusive outcome.
    pub advice: Option<String>,
    /// `None` with no limit.
    pub gate: Option<Gate>,
    /// Why the gate failed or is undecided, and what would decide it.
    pub gate_reason: Option<String>,
    /// The position in `metrics` of the one that the outcome is due to.
    deciding: usize,
}

/// A limit that names no metric of the evidence is passed over, so callers check the names first.
pub fn judge(evidence: &Evidence<'_>, limits: &[Limit]) -> Judgement {
    let judged = |(position, found): (usize, &MetricChange)| {
        let is_time = position == 0 || found.is_wall_time();
        let own =
            limits.iter().filter(|limit| limit.metric.as_ref().map_or(is_time, |name| found.metric.is_called(name)));
        let limit_pct = own.map(|limit| limit.pct).reduce(f64::min);
        let gate = limit_pct.map(|limit_pct| gate::decide(found, limit_pct, evidence.pairing));
        JudgedMetric { found: found.clone(), is_judged: is_time || limit_pct.is_some(), limit_pct, gate }
    };
    let metrics = evidence.changes.iter().enumerate().map(judged).collect_vec();
    let (outcome, deciding) = outcome(&metrics);
    // A slowdown stands whatever else is in doubt. Anything better cannot be trusted.
    let doubt = evidence.doubt.filter(|_| outcome != Verdict::Slower);
    let outcome = if doubt.is_some() { Verdict::Inconclusive } else { outcome };
    let gate = metrics.iter().filter_map(|metric| metric.gate).max();
    let gate = gate.map(|gate| if evidence.doubt.is_some() { gate.max(Gate::Undecided) } else { gate });
    let advice = match (doubt, evidence.pairing) {
        (Some(doubt), _) => format!("The figures are in doubt: {doubt}."),
        (None, Pairing::Paired) => "A longer --max-time narrows the bounds.".to_owned(),
        (None, Pairing::Apart { .. }) => format!("You can settle it with: {}", evidence.settling_command),
    };
    Judgement {
        headline: headline(evidence, &metrics, outcome, deciding),
        advice: (outcome == Verdict::Inconclusive).then_some(advice),
        gate_reason: gate.and_then(|gate| gate_reason(evidence, &metrics, gate)),
        metrics,
        outcome,
        gate,
        deciding,
    }
}

impl Judgement {
    /// The metric that the outcome is due to, which the headline names first.
    pub fn deciding(&self) -> &MetricChange {
        &self.metrics[self.deciding].found
    }

    /// The metric that a search for the cause follows: one that fails the gate, or else the one that the outcome is due to.
    pub fn followed(&self) -> &MetricChange {
        let failed = self.metrics.iter().find(|metric| metric.gate == Some(Gate::Failed));
        let first = failed.map_or(self.deciding(), |metric| &metric.found);
        // Where most of the slowdown is waiting, an edit that adds a little CPU time must not be taken for the cause.
        let is_larger = |wall: &&MetricChange| {
            first.metric == Metric::CPU_TIME && is_mostly_waiting(Some(&first.change), Some(&wall.change))
        };
        self.metrics.iter().map(|it| &it.found).filter(|it| it.is_wall_time()).find(is_larger).unwrap_or(first)
    }

    /// The limit on time, or else the lowest of the others.
    pub fn limit_pct(&self) -> Option<f64> {
        self.metrics[0].limit_pct.or(self.metrics.iter().filter_map(|metric| metric.limit_pct).reduce(f64::min))
    }

    /// Puts the worst benchmark first.
    pub fn worst_first(&self, other: &Self) -> std::cmp::Ordering {
        let rank = |it: &Self| (it.gate, it.outcome == Verdict::Slower, it.outcome == Verdict::Inconclusive);
        let size = |it: &Self| if it.outcome == Verdict::Slower { it.deciding().worsening().pct } else { 0.0 };
        rank(other).cmp(&rank(self)).then(size(other).total_cmp(&size(self)))
    }
}

/// The outcome, and the position of the metric that it is due to.
fn outcome(metrics: &[JudgedMetric]) -> (Verdict, usize) {
    let judged = metrics.iter().map(|metric| Some(metric.found.worsening()).filter(|_| metric.is_judged)).collect_vec();
    let first = |fits: &dyn Fn(usize, &Change) -> bool| {
        judged.iter().enumerate().position(|(position, change)| change.is_some_and(|change| fits(position, &change)))
    };
    let faster = first(&|_, change| change.verdict == Verdict::Faster);
    // Wide bounds matter where they could hide a slowdown, unless a clear saving points the same way as their estimate.
    let open = first(&|position, change| {
        let may_hide = change.high_pct > RESOLVED_PCT && (faster.is_none() || change.pct > 0.0);
        change.verdict == Verdict::Inconclusive && (may_hide || position == 0 && faster.is_none())
    });
    let slower = first(&|_, change| change.verdict == Verdict::Slower);
    let candidates = [(Verdict::Slower, slower), (Verdict::Inconclusive, open), (Verdict::Faster, faster)];
    candidates.into_iter().find_map(|(verdict, position)| Some((verdict, position?))).unwrap_or((Verdict::Noise, 0))
}

fn headline(evidence: &Evidence<'_>, metrics: &[JudgedMetric], outcome: Verdict, deciding: usize) -> String {
    let is_paired = evidence.pairing == Pairing::Paired;
    // The wall time of runs recorded apart is rough, so it is shown only with news of its own.
    let has_news =
        |found: &MetricChange| ![Verdict::Noise, metrics[0].found.change.verdict].contains(&found.change.verdict);
    let others = metrics.iter().enumerate().filter(|&(position, metric)| {
        let is_shown = position == 0 || is_paired || !metric.found.is_wall_time() || has_news(&metric.found);
        position != deciding && metric.is_judged && is_shown
    });
    let changes =
        [&metrics[deciding]].into_iter().chain(others.map(|(_, metric)| metric)).map(|it| &it.found).join(", ");
    let of = evidence.title.map(|title| format!(" in {title}")).unwrap_or_default();
    let [worse, better] = metrics[deciding].found.metric.amount_words().unwrap_or(["Slower", "Faster"]);
    match outcome {
        Verdict::Slower => format!("{worse}{of}: {changes}"),
        Verdict::Faster => format!("{better}{of}: {changes}"),
        Verdict::Noise => format!("No significant change{of}: {changes}"),
        Verdict::Inconclusive if is_paired || evidence.doubt.is_some() => format!("Inconclusive{of}: {changes}"),
        Verdict::Inconclusive => format!("Inconclusive{of}: {changes}, which may be the machine's drift"),
    }
}

fn gate_reason(evidence: &Evidence<'_>, metrics: &[JudgedMetric], gate: Gate) -> Option<String> {
    let of = evidence.title.map(|title| format!(" of {title}")).unwrap_or_default();
    let guilty = metrics.iter().filter(|metric| metric.gate == Some(gate));
    let guilty = guilty.filter_map(|metric| Some((&metric.found, metric.limit_pct?))).collect_vec();
    let reasons =
        guilty.iter().map(|&(found, limit)| gate::reason(found, gate, limit, evidence.pairing, &of)).join("; ");
    let effort = guilty.iter().map(|&(found, limit)| gate::effort_to_decide(found, limit));
    let effort = effort.collect::<Option<Vec<f64>>>().and_then(|all| all.into_iter().reduce(f64::max));
    Some(match (gate, evidence.doubt, evidence.pairing, effort) {
        (Gate::Passed, ..) => return None,
        (Gate::Failed, ..) => reasons,
        (_, Some(doubt), ..) => doubt.to_owned(),
        (_, _, Pairing::Apart { .. }, _) => format!("{reasons}; settle it with: {}", evidence.settling_command),
        (.., Some(effort)) => {
            format!("{reasons}; about {effort} times as long a --max-time, or a quieter machine, would decide it")
        }
        (.., None) => format!("{reasons}; a longer --max-time, or leaving that flag out, would decide it"),
    })
}
