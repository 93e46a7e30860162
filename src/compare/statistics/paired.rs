//! Tells change from noise in a row, where each base run has a head run that met the same machine.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Estimate, FALSE_ALARMS, PRIOR_FREEDOM, Sides, mean};

pub struct PairedEstimator<'a> {
    sides: Sides<'a>,
    quantile: f64,
}

impl<'a> PairedEstimator<'a> {
    /// The sides have their runs in the same order. `tests` is the number of rows that might get a verdict.
    pub fn new(sides: Sides<'a>, tests: usize) -> Self {
        let student = StudentsT::new(0.0, 1.0, sides.base_count as f64 - 1.0 + PRIOR_FREEDOM).expect("there is a pair");
        Self { sides, quantile: student.inverse_cdf(1.0 - FALSE_ALARMS / 2.0 / tests.max(1) as f64) }
    }

    /// A few pairs say little about their spread, so it is blended with that of sampling alone.
    pub fn estimate(&self, weights: &[f64]) -> Estimate {
        let ([base, head], means, quantum) =
            (self.sides.split(weights), self.sides.means(weights), self.sides.quantum());
        let differences = base.iter().zip(head).map(|(old, new)| new - old).collect_vec();
        let (net, pairs) = (mean(&differences), differences.len() as f64);
        let squares: f64 = differences.iter().map(|difference| (difference - net).powi(2)).sum();
        let variance =
            (squares + PRIOR_FREEDOM * quantum * (means[0] + means[1]).abs()) / (pairs - 1.0 + PRIOR_FREEDOM);
        let margin = self.quantile * (variance / pairs).sqrt() + quantum / pairs;
        Estimate { means, net, low: net - margin, high: net + margin }
    }
}
