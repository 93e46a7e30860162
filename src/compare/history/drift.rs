//! Finds where a function's cost crept up or down over many commits, by too little at each to be a step.
//!
//! A stretch between steps has drifted if its two ends differ significantly, and the commits between them move the
//! same way more often than chance allows (the test of Mann and Kendall). A slow runner at one end meets only the first.

use std::ops::Range;

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Normal};

use super::keys::FunctionKey;
use super::steps::{RUNS_A_SIDE, Step, is_notable};
use crate::compare::Verdict;
use crate::compare::measured::Measured;
use crate::compare::rows::Sums;
use crate::compare::statistics::{Estimator, Sides, Yardstick};

const FEWEST_COMMITS: usize = 6;
/// The chance that a cost with no trend passes the test of order. The ends must differ too, which allows for the
/// number of functions.
const CHANCE_OF_ORDER: f64 = 0.01;

pub struct DriftFinder<'a> {
    pub measured: &'a Measured<'a>,
    /// The first run of each point, and the end.
    pub starts: &'a [usize],
    pub own_costs: &'a Sums<FunctionKey>,
}

impl DriftFinder<'_> {
    /// `steps` are the function's own, in order.
    pub fn drifts(&self, name: &FunctionKey, weights: &[f64], steps: &[Step]) -> Vec<Step> {
        if !is_notable(self.measured, weights) {
            return Vec::new();
        }
        let bounds = [0].into_iter().chain(steps.iter().map(|step| step.point)).chain([self.starts.len() - 1]);
        let stretches = bounds.tuple_windows().map(|(first, end)| first..end);
        stretches
            .filter(|points| points.len() >= FEWEST_COMMITS)
            .filter_map(|points| self.drift(name, weights, points))
            .collect()
    }

    fn drift(&self, name: &FunctionKey, weights: &[f64], points: Range<usize>) -> Option<Step> {
        let runs_of = |point: usize| self.starts[point]..self.starts[point + 1];
        // As a share of the run, the cost is free of the runner's speed. As it is, it shows a drift of all functions.
        let means = |as_share: bool| {
            let value = |run: usize| weights[run] / if as_share { self.measured.runs[run].total } else { 1.0 };
            points
                .clone()
                .map(|point| runs_of(point).map(value).sum::<f64>() / runs_of(point).len() as f64)
                .collect_vec()
        };
        let orders = [true, false].map(|as_share| direction_of_order(&means(as_share)));
        if orders == [Verdict::Noise; 2] {
            return None;
        }
        let (all, third) = (self.starts[points.start]..self.starts[points.end], points.len() / 3);
        let count = RUNS_A_SIDE
            .min(self.starts[points.start + third] - all.start)
            .min(all.end - self.starts[points.end - third]);
        let ends = (all.start..all.start + count).chain(all.end - count..all.end).collect_vec();
        let at_ends = |weights: &[f64]| ends.iter().map(|&run| weights[run]).collect_vec();
        let runs = ends.iter().map(|&run| self.measured.runs[run].clone()).collect_vec();
        let (sides, own_costs) =
            (Sides { runs: &runs, base_count: count }, self.own_costs.values().map(|it| at_ends(it)).collect_vec());
        let yardstick = Yardstick::new(sides, own_costs.iter().map(Vec::as_slice).enumerate());
        let others = self.own_costs.get_index_of(name).map(|id| yardstick.without(id, &own_costs[id]));
        let tests = self.own_costs.values().filter(|weights| is_notable(self.measured, weights)).count();
        let estimate = Estimator::new(sides, self.measured.max_drift, tests)
            .allowing_for_drift(&at_ends(weights), Some(others.as_deref().unwrap_or(&yardstick.levels)));
        let ([before, after], verdict) = (estimate.means, estimate.verdict());
        let drift =
            Step { point: points.end - 1, since: Some(points.start), before, after, net_delta: estimate.net, verdict };
        (verdict != Verdict::Noise && orders.contains(&verdict)).then_some(drift)
    }
}

/// `Slower` if later values are significantly more often above earlier ones than below, and `Faster` for the reverse.
fn direction_of_order(values: &[f64]) -> Verdict {
    let rises: i64 = values.iter().array_combinations().map(|[a, b]| i64::from(b > a) - i64::from(b < a)).sum();
    let count = values.len() as f64;
    let deviation = (count * (count - 1.0) * (2.0 * count + 5.0) / 18.0).sqrt();
    match rises {
        _ if (rises.abs() - 1) as f64 <= deviation * Normal::standard().inverse_cdf(1.0 - CHANCE_OF_ORDER / 2.0) => {
            Verdict::Noise
        }
        1.. => Verdict::Slower,
        _ => Verdict::Faster,
    }
}
