//! Finds where a function's cost stepped: the boundary where a diff of the runs before and after is
//! clearest, and then the same on each side of that.

use std::ops::Range;

use super::keys::FunctionKey;
use crate::compare::Verdict;
use crate::compare::measured::Measured;
use crate::compare::rows::Sums;
use crate::compare::statistics::{DECISIVE_SAMPLES, Estimate, Estimator, Sides, Yardstick};
use crate::model::Map;

/// A side takes in further commits until it has this many runs.
pub const RUNS_A_SIDE: usize = 5;
/// Neighbouring commits alone tell little of the noise, so between them only a change by this factor counts.
const LEAP: f64 = 1.5;
/// A function that never has this share of a run is not looked at.
const NOTABLE_SHARE: f64 = 0.001;

pub struct Step {
    /// The first point at the new level.
    pub point: usize,
    /// For a drift, the point that it started from. `point` is then its last.
    pub since: Option<usize>,
    pub before: f64,
    pub after: f64,
    /// The change had the machine kept its speed.
    pub net_delta: f64,
    pub verdict: Verdict,
}

impl Step {
    pub fn delta(&self) -> f64 {
        self.after - self.before
    }
}

pub struct StepFinder<'a> {
    measured: &'a Measured<'a>,
    /// The first run of each point, and the end.
    starts: &'a [usize],
    own_costs: &'a Sums<FunctionKey>,
    tests: usize,
    /// By where the runs start, split and end.
    windows: Map<[usize; 3], (Estimator<'a>, Yardstick)>,
}

impl<'a> StepFinder<'a> {
    pub fn new(measured: &'a Measured<'a>, starts: &'a [usize], own_costs: &'a Sums<FunctionKey>) -> Self {
        let functions = own_costs.values().filter(|weights| is_notable(measured, weights)).count();
        Self { measured, starts, own_costs, tests: functions * (starts.len() - 2), windows: Map::default() }
    }

    pub fn steps(&mut self, name: &FunctionKey, weights: &[f64]) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut stretches = Vec::from_iter(is_notable(self.measured, weights).then(|| 0..self.starts.len() - 1));
        while let Some(points) = stretches.pop() {
            let found =
                self.clearest(name, weights, &points, RUNS_A_SIDE).or_else(|| self.clearest(name, weights, &points, 1));
            if let Some(point) = found {
                steps.push(point);
                stretches.extend([points.start..point, point..points.end]);
            }
        }
        steps.sort_unstable();
        // Each is measured again between its neighbours, which its first windows may have reached past.
        let bounds = [&[0][..], &steps, &[self.starts.len() - 1]].concat();
        let step = |around: &[usize]| {
            let estimate = self.estimate(name, weights, self.window(&(around[0]..around[2]), around[1], RUNS_A_SIDE));
            let ([before, after], verdict) = (estimate.means, estimate.verdict());
            (verdict != Verdict::Noise).then_some(Step {
                point: around[1],
                since: None,
                before,
                after,
                net_delta: estimate.net,
                verdict,
            })
        };
        bounds.windows(3).filter_map(step).collect()
    }

    fn clearest(
        &mut self,
        name: &FunctionKey,
        weights: &[f64],
        points: &Range<usize>,
        runs_a_side: usize,
    ) -> Option<usize> {
        let clarity = |point: usize| {
            let estimate = self.estimate(name, weights, self.window(points, point, runs_a_side));
            let [before, after] = estimate.means;
            let is_large = runs_a_side > 1 || before.max(after) >= LEAP * before.min(after);
            let clarity = estimate.low.max(-estimate.high);
            (is_large && clarity > 0.0).then_some((clarity, point))
        };
        (points.start + 1..points.end).filter_map(clarity).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point)
    }

    /// The runs of whole points before and from `point`, within `points`.
    fn window(&self, points: &Range<usize>, point: usize, runs_a_side: usize) -> [usize; 3] {
        let split = self.starts[point];
        let from = self.starts[points.start..point].iter().rev().find(|&&from| split - from >= runs_a_side);
        let to = self.starts[point + 1..=points.end].iter().find(|&&to| to - split >= runs_a_side);
        [*from.unwrap_or(&self.starts[points.start]), split, *to.unwrap_or(&self.starts[points.end])]
    }

    fn estimate(&mut self, name: &FunctionKey, weights: &[f64], window @ [from, split, to]: [usize; 3]) -> Estimate {
        let (estimator, yardstick) = self.windows.entry(window).or_insert_with(|| {
            let sides = Sides { runs: &self.measured.runs[from..to], base_count: split - from };
            let all = self.own_costs.values().map(|weights| &weights[from..to]).enumerate();
            (Estimator::new(sides, self.measured.max_drift, self.tests), Yardstick::new(sides, all))
        });
        let others = self.own_costs.get_full(name).map(|(id, _, own)| yardstick.without(id, &own[from..to]));
        estimator.estimate(&weights[from..to], Some(others.as_deref().unwrap_or(&yardstick.levels)))
    }
}

pub fn is_notable(measured: &Measured<'_>, weights: &[f64]) -> bool {
    measured.samples(weights) >= DECISIVE_SAMPLES
        && weights.iter().zip(&measured.runs).any(|(weight, run)| *weight >= run.total * NOTABLE_SHARE)
}
