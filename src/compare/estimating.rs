//! The statistics, set up for the rows of a diff.

use super::measured::Measured;
use super::rows::{Basis, Tally};
use super::statistics::{DECISIVE_SAMPLES, Estimate, Estimator, Sides};

/// Each row that could get a verdict is a chance of a false alarm, and the whole is one more.
pub fn tests(measured: &Measured<'_>, tallies: &[Tally]) -> usize {
    tallies.iter().filter(|tally| measured.samples(&tally.weights) >= DECISIVE_SAMPLES).count() + 1
}

pub fn estimator_of<'a>(measured: &Measured<'_>, sides: Sides<'a>, tallies: &[Tally]) -> Estimator<'a> {
    Estimator::new(sides, measured.max_drift, tests(measured, tallies))
}

pub fn estimate(tally: &Tally, sides: Sides<'_>, estimator: impl Fn(&[f64]) -> Estimate) -> Estimate {
    let means = sides.means(&tally.weights);
    let estimate = match &tally.basis {
        Basis::Weights => estimator(&tally.weights),
        Basis::LikeForLike(weights) => estimator(weights),
        Basis::Nothing => Estimate { means, net: 0.0, low: 0.0, high: 0.0 },
    };
    estimate.with_means(means)
}
