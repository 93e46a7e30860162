//! Tells change from noise.
//!
//! A weight varies for three reasons: the luck of sampling, the run, and the batch of runs. The last
//! two are mostly the machine's speed, which unchanged code measures (`yardstick`). Weights are
//! divided by that, and the rest is left to a t-test.

mod paired;
#[cfg(test)]
mod tests;
mod yardstick;

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

pub use paired::PairedEstimator;
pub use yardstick::Yardstick;

use super::judge::mean;
use super::measured::Run;
use super::{Side, Verdict};

/// The chance that any row of a comparison gets a verdict by luck.
const FALSE_ALARMS: f64 = 0.05;
/// A row with fewer samples than this can get no verdict, so it does not count as a test.
pub const DECISIVE_SAMPLES: f64 = 10.0;
/// A few repeats say little about their spread, so it is blended with a usual one, given this many degrees of freedom.
const PRIOR_FREEDOM: f64 = 3.0;
const USUAL_SPREAD: f64 = 0.03;
/// What no number of repeats removes, as a fraction of a row: the layout of code and memory.
const LAYOUT_EFFECT: f64 = 0.02;
/// Code does not all feel a slow machine alike. This much of the drift may be over or under a row's own.
const UNEVEN_DRIFT: f64 = 0.5;

/// A change of cost, from base to head.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub means: [f64; 2],
    /// The change had the machine kept its speed.
    pub net: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    pub fn delta(&self) -> f64 {
        self.means[Side::Head] - self.means[Side::Base]
    }

    pub fn verdict(&self) -> Verdict {
        match (self.low > 0.0, self.high < 0.0) {
            (true, _) => Verdict::Slower,
            (_, true) => Verdict::Faster,
            _ => Verdict::Noise,
        }
    }

    /// The same for other means. The bounds grow to hold their difference, so that no verdict
    /// contradicts what was measured.
    pub fn with_means(self, means: [f64; 2]) -> Self {
        let delta = means[Side::Head] - means[Side::Base];
        Self { means, low: self.low.min(delta), high: self.high.max(delta), ..self }
    }
}

/// The runs of two sides. Whatever is measured on them is a slice with a weight for each run, the base's first.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub runs: &'a [Run],
    pub base_count: usize,
}

impl Sides<'_> {
    pub fn side(&self, run: usize) -> Side {
        if run < self.base_count { Side::Base } else { Side::Head }
    }

    pub fn split<'v, T>(&self, values: &'v [T]) -> [&'v [T]; 2] {
        values.split_at(self.base_count).into()
    }

    pub fn means(&self, weights: &[f64]) -> [f64; 2] {
        self.split(weights).map(mean)
    }

    /// The weight of a sample, on each side.
    fn quanta(&self) -> [f64; 2] {
        self.split(self.runs).map(|runs| runs.iter().map(|run| run.quantum).sum::<f64>() / runs.len() as f64)
    }

    /// The weight of a sample that would give the difference of the means its sampling error, were all runs alike.
    /// A side with few runs at a long period counts for most.
    fn quantum(&self) -> f64 {
        let (quanta, runs) = (self.quanta(), self.split(self.runs));
        Side::BOTH.map(|side| quanta[side] / runs[side].len() as f64).iter().sum::<f64>() / self.variance_factor()
    }

    /// The weight of a sample in the runs that show the spread between repeats.
    fn quantum_of_repeats(&self) -> f64 {
        let (quanta, runs) = (self.quanta(), self.split(self.runs));
        Side::BOTH.map(|side| quanta[side] * (runs[side].len() - 1) as f64).iter().sum::<f64>()
            / self.freedom().max(1.0)
    }

    /// The number of samples behind the weights of each side.
    pub fn samples(&self, weights: &[f64]) -> [f64; 2] {
        let (weights, quanta) = (self.split(weights), self.quanta());
        Side::BOTH.map(|side| weights[side].iter().sum::<f64>() / quanta[side].max(f64::MIN_POSITIVE))
    }

    pub fn freedom(&self) -> f64 {
        self.runs.len() as f64 - 2.0
    }

    /// The sum of squared distances from the mean of the own side.
    pub fn squares(&self, values: &[f64]) -> f64 {
        let means = self.means(values);
        values.iter().enumerate().map(|(run, value)| (value - means[self.side(run)]).powi(2)).sum()
    }

    /// The standard deviation among repeats, as a fraction of their mean.
    pub fn spread(&self, values: &[f64]) -> f64 {
        (self.squares(values) / self.freedom().max(1.0)).sqrt() / mean(values)
    }

    /// Turns the variance of one run into that of the difference of the means.
    pub fn variance_factor(&self) -> f64 {
        1.0 / self.base_count as f64 + 1.0 / (self.runs.len() - self.base_count) as f64
    }
}

pub struct Estimator<'a> {
    sides: Sides<'a>,
    max_drift: f64,
    normal_quantile: f64,
    student_quantile: f64,
}

impl<'a> Estimator<'a> {
    /// `tests` is the number of rows that might get a verdict.
    pub fn new(sides: Sides<'a>, max_drift: f64, tests: usize) -> Self {
        let level = 1.0 - FALSE_ALARMS / 2.0 / tests.max(1) as f64;
        let student = StudentsT::new(0.0, 1.0, sides.freedom() + PRIOR_FREEDOM).expect("each side has a run");
        let normal_quantile = Normal::standard().inverse_cdf(level);
        Self { sides, max_drift, normal_quantile, student_quantile: student.inverse_cdf(level) }
    }

    /// `reference` is the weight, in each run, of unchanged code other than the row's own.
    pub fn estimate(&self, weights: &[f64], reference: Option<&[f64]>) -> Estimate {
        // Single runs are held to sampling error, unless the reference shows that the machine's speed differs.
        if self.sides.freedom() == 0.0 && !reference.is_some_and(|reference| self.has_moved(reference)) {
            return self.without_reference(weights, 0.0);
        }
        self.allowing_for_drift(weights, reference)
    }

    /// The same, but even single runs may differ by the machine's speed.
    pub fn allowing_for_drift(&self, weights: &[f64], reference: Option<&[f64]>) -> Estimate {
        let blind = self.without_reference(weights, self.max_drift);
        let width = |estimate: &Estimate| estimate.high - estimate.low;
        let informed = reference.and_then(|reference| self.against(weights, reference));
        informed.filter(|informed| width(informed) < width(&blind)).unwrap_or(blind).with_means(blind.means)
    }

    /// How much longer the reference took in the head, if the machine can be why.
    pub fn machine_factor(&self, reference: &[f64]) -> Option<f64> {
        let (measured, believed) = self.drift(reference)?;
        (measured == believed && self.has_moved(reference)).then_some(measured)
    }

    /// The change had the machine kept its speed, however little the reference says of that.
    pub fn net_of(&self, weights: &[f64], reference: &[f64]) -> f64 {
        self.against(weights, reference).unwrap_or_else(|| self.without_reference(weights, 0.0)).net
    }

    /// Whether the reference moved by no more than the machine's speed can.
    pub fn may_be_drift(&self, reference: &[f64]) -> bool {
        self.drift(reference).is_none_or(|(measured, believed)| measured == believed)
    }

    /// Whether the sides differ by more than twice their sampling error.
    fn has_moved(&self, weights: &[f64]) -> bool {
        let [base, head] = self.sides.means(weights);
        let variance = self.sides.quantum() * (base + head) / 2.0 * self.sides.variance_factor();
        (head - base).abs() > 2.0 * variance.sqrt()
    }

    /// The machine may have drifted by `drift` either way.
    pub fn without_reference(&self, weights: &[f64], drift: f64) -> Estimate {
        let means @ [base, head] = self.sides.means(weights);
        let (net, margin) = (head - base, self.margin(weights, 0.0));
        let [below, above] = [head * drift / (1.0 + drift), head * drift].map(|slack| margin.hypot(slack));
        Estimate { means, net, low: net - below, high: net + above }
    }

    fn against(&self, weights: &[f64], reference: &[f64]) -> Option<Estimate> {
        let (measured, believed) = self.drift(reference)?;
        let levels = self.sides.means(reference);
        let target = [levels[Side::Base], levels[Side::Head] / believed];
        let steadied = weights.iter().zip(reference).enumerate();
        let steadied: Vec<f64> =
            steadied.map(|(run, (weight, level))| weight / level * target[self.sides.side(run)]).collect();
        let means @ [base, head] = self.sides.means(&steadied);
        let reference_variance = self.sides.quantum() / mean(&levels);
        let systematic = base.min(head).abs() * (LAYOUT_EFFECT + UNEVEN_DRIFT * believed.ln().abs());
        let margin = self.margin(&steadied, reference_variance).hypot(systematic);
        let estimate = Estimate { means, net: head - base, low: head - base - margin, high: head - base + margin };
        // Unchanged code that moved further than a machine does was given other work, and says nothing of speed.
        let [raw_base, raw_head] = self.sides.means(weights);
        Some(if measured == believed { estimate } else { Estimate { net: raw_head - raw_base, ..estimate } })
    }

    /// The reference's ratio of head to base, and as much of it as the machine can explain.
    fn drift(&self, reference: &[f64]) -> Option<(f64, f64)> {
        if self.max_drift == 0.0 || reference.iter().any(|level| *level <= 0.0) {
            return None;
        }
        let logarithms: Vec<f64> = reference.iter().map(|level| level.ln()).collect();
        let variance = self.sides.squares(&logarithms) / self.sides.freedom().max(1.0) * self.sides.variance_factor();
        let most = (1.0 + self.max_drift) * (2.0 * variance.sqrt()).exp();
        let [base, head] = self.sides.means(reference);
        Some((head / base, (head / base).clamp(1.0 / most, most)))
    }

    /// How far luck may take the difference of the means. `relative_variance` comes on top of a row's sampling error.
    fn margin(&self, weights: &[f64], relative_variance: f64) -> f64 {
        let (level, quantum) = (mean(&self.sides.means(weights)).abs(), self.sides.quantum());
        let sampling = quantum * level + relative_variance * level * level;
        let by_sampling = self.normal_quantile * sampling.sqrt();
        let freedom = self.sides.freedom();
        let usual = if quantum > 0.0 { sampling + (USUAL_SPREAD * level).powi(2) } else { 0.0 };
        // Repeats at a short period do not show the sampling error of a run at a long one.
        let unseen = (quantum - self.sides.quantum_of_repeats()).max(0.0) * level * freedom;
        let spread = (self.sides.squares(weights) + unseen + PRIOR_FREEDOM * usual) / (freedom + PRIOR_FREEDOM);
        let by_repeats = if freedom > 0.0 { self.student_quantile * spread.sqrt() } else { 0.0 };
        let factor = self.sides.variance_factor();
        // Half a sample more, as counts are whole numbers and the smallest are far from normal.
        by_sampling.max(by_repeats) * factor.sqrt() + quantum / 2.0 * factor
    }
}
