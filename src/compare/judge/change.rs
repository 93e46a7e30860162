//! The change of one metric from the base to the head.

use crate::compare::Verdict;
use crate::compare::statistics::Estimate;
use crate::model::{Metric, Value};

/// Paired bounds that enclose zero are called noise if they lie within this percentage, and else inconclusive.
pub const RESOLVED_PCT: f64 = 5.0;

/// A change of a whole, in percent of the base. It is infinite if the base has nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub verdict: Verdict,
    pub pct: f64,
    pub low_pct: f64,
    pub high_pct: f64,
}

impl Change {
    pub(in crate::compare) fn new(verdict: Verdict, estimate: &Estimate) -> Self {
        let percent = |weight: f64| if weight == 0.0 { 0.0 } else { 100.0 * weight / estimate.means[0].abs() };
        Self { verdict, pct: percent(estimate.net), low_pct: percent(estimate.low), high_pct: percent(estimate.high) }
    }

    /// Of sides that were measured against each other, where the bounds alone decide. A rise is taken to be slower.
    pub(in crate::compare) fn paired(pct: f64, low_pct: f64, high_pct: f64) -> Self {
        let verdict = match (low_pct > 0.0, high_pct < 0.0) {
            (true, _) => Verdict::Slower,
            (_, true) => Verdict::Faster,
            _ if high_pct.max(-low_pct) <= RESOLVED_PCT => Verdict::Noise,
            _ => Verdict::Inconclusive,
        };
        Self { verdict, pct, low_pct, high_pct }
    }

    /// The same change, seen from the head to the base.
    pub(in crate::compare) fn reversed(self) -> Self {
        let inverse = |pct: f64| 100.0 * (1.0 / (1.0 + pct / 100.0).max(0.0) - 1.0);
        Self {
            verdict: self.verdict.opposite(),
            pct: inverse(self.pct),
            low_pct: inverse(self.high_pct),
            high_pct: inverse(self.low_pct),
        }
    }

    /// The estimate and its two bounds, as the relations hold them. With too few rounds there is neither bound.
    pub fn cells(&self) -> [Value; 3] {
        let is_bounded = self.high_pct.is_finite() || self.low_pct > -100.0;
        [self.pct, if is_bounded { self.low_pct } else { f64::NAN }, self.high_pct].map(Value::finite)
    }

    /// Half the distance between the bounds.
    pub fn margin_pct(&self) -> f64 {
        (self.high_pct - self.low_pct) / 2.0
    }
}

/// Such as `+1.02% (+0.71% to +1.33%)`.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { pct, low_pct, high_pct, .. } = self;
        if !pct.is_finite() {
            return f.write_str("appears where the base has nothing");
        }
        let decimals = if high_pct - low_pct < 2.0 && pct.abs() < 10.0 { 2 } else { 1 };
        write!(f, "{pct:+.decimals$}%")?;
        if high_pct.is_finite() {
            write!(f, " ({low_pct:+.decimals$}% to {high_pct:+.decimals$}%)")
        } else {
            f.write_str(" (too few rounds for bounds)")
        }
    }
}

/// Whether a slowdown is more of waiting than of work, so that its cause will not show in CPU time.
pub fn is_mostly_waiting(cpu: Option<&Change>, wall: Option<&Change>) -> bool {
    let is_slower = |change: &&Change| change.verdict == Verdict::Slower;
    wall.filter(is_slower).is_some_and(|wall| wall.low_pct > 2.0 * cpu.filter(is_slower).map_or(0.0, |cpu| cpu.pct))
}

#[derive(Clone, Debug)]
pub struct MetricChange {
    pub metric: Metric,
    /// What sentences call it.
    pub label: String,
    /// The base's mean and the head's.
    pub values: [f64; 2],
    pub change: Change,
    pub is_higher_better: bool,
}

impl MetricChange {
    pub fn new(metric: Metric, values: [f64; 2], change: Change) -> Self {
        // CPU time is called by the event that its rows are weighed in.
        let label = match &metric {
            metric if *metric == Metric::CPU_TIME => "cpu-clock",
            metric if *metric == Metric::WALL_TIME => "wall time",
            metric => &metric.name,
        };
        Self { label: label.to_owned(), is_higher_better: metric.is_higher_better(), metric, values, change }
    }

    /// The change with its sign such that more is worse.
    pub fn worsening(&self) -> Change {
        let Change { verdict, pct, low_pct, high_pct } = self.change;
        if self.is_higher_better {
            Change { verdict, pct: -pct, low_pct: -high_pct, high_pct: -low_pct }
        } else {
            self.change
        }
    }

    pub fn is_wall_time(&self) -> bool {
        self.metric.name == Metric::WALL_TIME.name
    }
}

/// Such as `wall time +1.02% (+0.71% to +1.33%)`.
impl std::fmt::Display for MetricChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.label, self.change)
    }
}
