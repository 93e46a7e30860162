//! Whether a change is within its limit: passed, failed or undecided.

use super::{MetricChange, Pairing};
use crate::compare::Verdict;

/// However low the limit, a pass needs no bounds below this percentage.
const FINEST_PASS_PCT: f64 = 1.0;
/// A total of runs recorded apart that rose by this percentage, and by twice the limit, is never passed over as luck.
const NOTICEABLE_PCT: f64 = 10.0;

/// How much worse the head may be, as `--fail-above` takes it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// A metric or counter, such as `peak_memory`. `None` stands for CPU time and wall time.
    pub metric: Option<String>,
    /// In percent of the base.
    pub pct: f64,
}

impl Limit {
    /// A limit on CPU time and wall time.
    pub fn on_time(pct: f64) -> Self {
        Self { metric: None, pct }
    }

    /// A limit on a metric or counter.
    pub fn on(metric: impl Into<String>, pct: f64) -> Self {
        Self { metric: Some(metric.into()), pct }
    }
}

/// What a gate decided. Of several results, the greatest stands for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// The measurement rules out a slowdown that matters.
    Passed,
    /// It neither shows such a slowdown nor rules one out.
    Undecided,
    /// The head is significantly worse, by more than the limit.
    Failed,
}

impl Gate {
    /// As `comparisons.gate` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Undecided => "undecided",
            Self::Failed => "failed",
        }
    }
}

/// The percentage that paired bounds must rule out for a pass.
pub fn pass_mark(limit_pct: f64) -> f64 {
    (2.0 * limit_pct).max(FINEST_PASS_PCT)
}

pub fn decide(found: &MetricChange, limit_pct: f64, pairing: Pairing) -> Gate {
    let change = found.worsening();
    let is_in_doubt = match pairing {
        // Bounds that are not a number rule nothing out.
        Pairing::Paired => change.high_pct.is_nan() || change.high_pct >= pass_mark(limit_pct),
        Pairing::Apart { may_drift } => {
            let is_noticeable = may_drift && measured_pct(found) > NOTICEABLE_PCT.max(2.0 * limit_pct);
            is_noticeable || change.verdict == Verdict::Inconclusive && change.pct > limit_pct
        }
    };
    match change.verdict {
        Verdict::Slower if change.pct > limit_pct => Gate::Failed,
        _ if is_in_doubt => Gate::Undecided,
        _ => Gate::Passed,
    }
}

/// How much worse the head's mean is, with nothing put down to the machine.
fn measured_pct(found: &MetricChange) -> f64 {
    let [base, head] = found.values;
    100.0 * (head - base) / base.abs() * if found.is_higher_better { -1.0 } else { 1.0 }
}

/// Why a gate did not pass. `of` names the benchmark, where there are several.
pub fn reason(found: &MetricChange, gate: Gate, limit_pct: f64, pairing: Pairing, of: &str) -> String {
    let (label, change, mark) = (&found.label, found.worsening(), pass_mark(limit_pct));
    let direction = if found.is_higher_better { "down" } else { "up" };
    match (gate, pairing) {
        (Gate::Failed, _) if change.pct.is_finite() => {
            format!("{label}{of} is {direction} {:.1}%, which is above the limit of {limit_pct}%", change.pct)
        }
        (Gate::Failed, _) => format!("{label}{of} {change}"),
        (_, Pairing::Apart { .. }) => format!(
            "{label}{of} seems {direction} {:.1}%, which is above the limit of {limit_pct}%, but the machine may be the cause",
            measured_pct(found).max(change.pct)
        ),
        _ if change.high_pct.is_finite() => {
            format!(
                "{label}{of} may be {direction} by as much as {:.1}%, and a pass must rule out {mark}%",
                change.high_pct
            )
        }
        _ => format!("{label}{of} has had too few rounds for bounds"),
    }
}

/// About how many times as many rounds would decide a paired gate, if the estimate holds. `None` without bounds.
pub fn effort_to_decide(found: &MetricChange, limit_pct: f64) -> Option<f64> {
    let change = found.worsening();
    let needed_margin = if change.pct > limit_pct { change.pct } else { pass_mark(limit_pct) - change.pct };
    let margin = if change.pct > limit_pct { change.pct - change.low_pct } else { change.high_pct - change.pct };
    Some((margin / needed_margin).powi(2).ceil().max(2.0))
        .filter(|factor| factor.is_finite() && change.high_pct.is_finite())
}
