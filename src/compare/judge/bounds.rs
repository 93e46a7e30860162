//! Bounds on the ratio of the head to the base, from the pairs of values that the rounds gave.
//!
//! They hold however often they are looked at, so that measuring may stop as soon as they tell enough. This is the
//! confidence sequence for a mean of unknown variance by Wang and Ramdas, "Anytime-valid t-tests and confidence
//! sequences for Gaussian means with unknown variance" (2023), widened for noise that lasts from round to round.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The first gives bounds from three values on, and the second is tighter from about ten. Each gets half the risk.
const PRIOR_PRECISIONS: [f64; 2] = [0.01, 4.0];
/// This share of the values is set aside at each end, so that one disturbed round cannot widen the bounds for good.
const TRIMMED: f64 = 0.1;
/// The rounds that were set aside count after all if they move the total by more than this, and beyond the bounds.
const TAIL_THAT_COUNTS: f64 = 0.01;
/// A round is unusual if it lies further than this many standard deviations from the rest.
const UNUSUAL: f64 = 4.0;
/// For normal noise, the standard deviation is this many times the median of the absolute deviations.
const DEVIATIONS_PER_MEDIAN: f64 = 1.4826;
/// A short series understates its own correlation, and cannot rule any out. This many standard errors are added to it.
const CORRELATION_CAUTION: f64 = 0.5;
const MOST_CORRELATION: f64 = 0.8;

/// The chance that the bounds miss the true ratio, in either direction.
#[derive(Clone, Copy)]
pub struct Risk {
    /// Over all the times that they are worked out while measuring goes on.
    pub at_any_time: f64,
    /// At one further time, which the values did not choose. It allows the narrower bounds of a plain t-test.
    pub at_fixed_time: Option<f64>,
}

/// The logarithm of head over base, with its bounds.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub centre: f64,
    pub low: f64,
    pub high: f64,
    /// A few unusual rounds move the total, so the ratio is that of the sums and not that of a typical round.
    pub has_heavy_tail: bool,
}

impl Ratio {
    const UNKNOWN: Self = Self { centre: 0.0, low: f64::NEG_INFINITY, high: f64::INFINITY, has_heavy_tail: false };

    /// `pairs` are the base's and the head's value in each round, in the order of measuring.
    pub fn of(pairs: &[[f64; 2]], risk: Risk) -> Self {
        let logarithms = pairs.iter().map(|[base, head]| (head / base).ln()).collect_vec();
        if pairs.is_empty() {
            return Self::UNKNOWN;
        } else if !logarithms.iter().all(|logarithm| logarithm.is_finite()) {
            return Self::of_sums(pairs, risk);
        }
        let (centre, margin) = mean_and_margin(&logarithms, TRIMMED, risk);
        // Users wait for the rare slow runs too.
        let whole = Self { has_heavy_tail: true, ..Self::of_sums(pairs, risk) };
        let is_heavy = has_tail(&logarithms, centre) && (whole.centre - centre).abs() > margin.max(TAIL_THAT_COUNTS);
        if is_heavy {
            whole
        } else {
            Self { centre, low: centre - margin, high: centre + margin, has_heavy_tail: false }
        }
    }

    /// The ratio of the sums, which also serves for counts that may be zero.
    fn of_sums(pairs: &[[f64; 2]], risk: Risk) -> Self {
        let [base, head] = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>() / pairs.len() as f64);
        let ratio = if head == base { 1.0 } else { head / base };
        let slope = if ratio.is_finite() { ratio } else { 0.0 };
        let (_, margin) =
            mean_and_margin(&pairs.iter().map(|[base, head]| head - slope * base).collect_vec(), 0.0, risk);
        let logarithm = |head: f64| if head == base { 0.0 } else { (head.max(0.0) / base).ln() };
        let low = if head <= margin && margin > 0.0 { f64::NEG_INFINITY } else { logarithm(head - margin) };
        Self { centre: ratio.ln(), low, high: logarithm(head + margin), has_heavy_tail: false }
    }

    pub fn widened(self, by: f64) -> Self {
        Self { low: self.low - by, high: self.high + by, ..self }
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }
}

/// Whether one round, or the unusual rounds together, move the mean by enough to count. Among hundreds of rounds no
/// single one does.
fn has_tail(logarithms: &[f64], centre: f64) -> bool {
    let deviations = || logarithms.iter().map(|logarithm| logarithm - centre);
    let usual_reach = UNUSUAL * robust_spread(deviations());
    let of_unusual: f64 = deviations().filter(|deviation| deviation.abs() > usual_reach).sum();
    deviations().chain([of_unusual]).any(|deviation| deviation.abs() > TAIL_THAT_COUNTS * logarithms.len() as f64)
}

/// The mean of `values` without the share `trimmed` at each end, and how far the true one may be from it.
fn mean_and_margin(values: &[f64], trimmed: f64, risk: Risk) -> (f64, f64) {
    let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let cut = (sorted.len() as f64 * trimmed) as usize;
    let kept = &sorted[cut..sorted.len() - cut];
    let count = kept.len() as f64;
    if count < 3.0 {
        return (mean(kept), f64::INFINITY);
    }
    // The spread of a trimmed mean is that of the values with those outside moved to its ends (Tukey and McLaughlin).
    let clamped = values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])).collect_vec();
    let middle = mean(&clamped);
    let residuals = clamped.iter().map(|value| value - middle).collect_vec();
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let spread = (squares / count * variance_inflation(&residuals, squares)).sqrt();

    let at_any_time = PRIOR_PRECISIONS.map(|precision| {
        let root = ((risk.at_any_time / 2.0).powi(2) * precision / (count + precision)).powf(1.0 / count);
        ((count + precision) * (1.0 - root) / ((count + precision) * root - precision).max(0.0)).sqrt()
    });
    let at_fixed_time = risk.at_fixed_time.map(|risk| {
        let student = StudentsT::new(0.0, 1.0, count - 1.0).expect("there are three values");
        student.inverse_cdf(1.0 - risk / 2.0) / (count - 1.0).sqrt()
    });
    let spreads = at_any_time.into_iter().chain(at_fixed_time).fold(f64::INFINITY, f64::min);
    (mean(kept), if spreads.is_finite() { spreads * spread } else { f64::INFINITY })
}

/// How much more a mean varies because each round's noise resembles the last one's, as it does under a lasting load.
fn variance_inflation(residuals: &[f64], squares: f64) -> f64 {
    let count = residuals.len() as f64;
    let products: f64 = residuals.iter().tuple_windows().map(|(one, next)| one * next).sum();
    let measured = products / squares.max(f64::MIN_POSITIVE);
    let corrected = measured + (1.0 + 3.0 * measured) / count + CORRELATION_CAUTION / count.sqrt();
    let correlation = corrected.clamp(0.0, MOST_CORRELATION);
    (1.0 + correlation) / (1.0 - correlation)
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// 0 for no values.
pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied().unwrap_or(0.0)
}

/// A standard deviation that a few disturbed rounds do not move.
pub fn robust_spread(deviations: impl Iterator<Item = f64>) -> f64 {
    DEVIATIONS_PER_MEDIAN * median(deviations.map(f64::abs))
}
