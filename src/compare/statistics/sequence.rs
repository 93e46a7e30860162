//! Bounds on a mean that hold however often they are looked at, so that measuring may stop as soon as they tell enough.
//!
//! This is the confidence sequence for a mean of unknown variance by Wang and Ramdas, "Anytime-valid t-tests and
//! confidence sequences for Gaussian means with unknown variance" (2023), applied to a trimmed mean.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::mean;

/// The first gives bounds from three values on, and the second is tighter from about ten. Each gets half the risk.
const PRIOR_PRECISIONS: [f64; 2] = [0.01, 4.0];
/// This share of the values is set aside at each end, so that one disturbed round cannot widen the bounds for good.
const TRIMMED: f64 = 0.1;

/// The mean of `values`, and how far the true one may be from it. `risk` is the chance that it is ever further.
pub fn mean_and_margin(values: &[f64], risk: f64) -> (f64, f64) {
    let Some(Trimmed { centre, spread, count }) = Trimmed::of(values) else { return (0.0, f64::INFINITY) };
    let spreads = |precision: f64| {
        let root = ((risk / 2.0).powi(2) * precision / (count + precision)).powf(1.0 / count);
        ((count + precision) * (1.0 - root) / ((count + precision) * root - precision).max(0.0)).sqrt()
    };
    let fewest = PRIOR_PRECISIONS.map(spreads).into_iter().fold(f64::INFINITY, f64::min);
    (centre, if fewest.is_finite() { fewest * spread } else { f64::INFINITY })
}

/// The narrower margin of a plain t-test. It holds for one look, at a time that the values did not choose.
pub fn margin_of_one_look(values: &[f64], risk: f64) -> f64 {
    Trimmed::of(values).filter(|trimmed| trimmed.count >= 3.0).map_or(
        f64::INFINITY,
        |Trimmed { spread, count, .. }| {
            let student = StudentsT::new(0.0, 1.0, count - 1.0).expect("there are three values");
            student.inverse_cdf(1.0 - risk / 2.0) * spread / (count - 1.0).sqrt()
        },
    )
}

struct Trimmed {
    centre: f64,
    spread: f64,
    /// Of the values that were kept.
    count: f64,
}

impl Trimmed {
    fn of(values: &[f64]) -> Option<Self> {
        let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let cut = (sorted.len() as f64 * TRIMMED) as usize;
        let kept = &sorted[cut..sorted.len() - cut];
        let (&least, &most) = kept.first().zip(kept.last())?;
        // The spread of a trimmed mean is that of the values with those outside moved to its ends (Tukey and McLaughlin).
        let clamped = sorted.iter().map(|value| value.clamp(least, most)).collect_vec();
        let (middle, count) = (mean(&clamped), kept.len() as f64);
        let spread = (clamped.iter().map(|value| (value - middle).powi(2)).sum::<f64>() / count).sqrt();
        Some(Self { centre: mean(kept), spread, count })
    }
}
