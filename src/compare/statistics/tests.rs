//! Verdicts on simulated machines.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

const FUNCTIONS: usize = 20;
const TRIALS: usize = 300;

struct Machine {
    random: TestRunner,
    repeats: usize,
    /// Of the first function; the others have a half of that, a third and so on.
    samples: f64,
}

impl Machine {
    fn around_one(&mut self, spread: f64) -> f64 {
        (1.0 - spread..1.0 + spread).new_tree(&mut self.random).unwrap().current()
    }

    /// Each function's weights. Runs vary by 20% and batches by 15%, which each function feels in its own measure.
    fn profile(&mut self, slowdown: f64) -> Vec<Vec<f64>> {
        let drifts = [self.around_one(0.15), self.around_one(0.15)];
        let speeds = (0..2 * self.repeats).map(|run| drifts[run / self.repeats] * self.around_one(0.2)).collect_vec();
        let function = |rank: usize| {
            let sensitivity = self.around_one(0.3);
            let weight = |(run, speed): (usize, &f64)| {
                let planted = if rank == 1 && run >= self.repeats { slowdown } else { 1.0 };
                let expected = self.samples / rank as f64 * planted * speed.powf(sensitivity) * self.around_one(0.03);
                (expected * self.around_one((3.0 / expected).sqrt())).round()
            };
            speeds.iter().enumerate().map(weight).collect()
        };
        (1..=FUNCTIONS).map(function).collect()
    }

    /// In how many trials any function was called slower.
    fn alarms(repeats: usize, samples: f64, slowdown: f64) -> usize {
        let mut machine = Self { random: TestRunner::deterministic(), repeats, samples };
        let runs = vec![Run { name: String::new(), total: 0.0, quantum: 1.0, factor: 1.0 }; 2 * repeats];
        let sides = Sides { runs: &runs, base_count: repeats };
        let estimator = Estimator::new(sides, 0.35, FUNCTIONS);
        let has_alarm = |_: &usize| {
            let profile = machine.profile(slowdown);
            let yardstick = Yardstick::new(sides, profile.iter().map(Vec::as_slice).enumerate());
            profile.iter().enumerate().any(|(id, weights)| {
                let estimate = estimator.estimate(weights, Some(&yardstick.without(id, weights)));
                assert!((estimate.low..=estimate.high).contains(&estimate.delta()), "{estimate:?}");
                estimate.verdict() == Verdict::Slower
            })
        };
        (0..TRIALS).filter(has_alarm).count()
    }
}

#[test]
fn false_alarms_are_rare_however_many_samples_and_repeats_there_are() {
    for (repeats, samples) in [2, 5, 20].into_iter().cartesian_product([300.0, 1e6]) {
        let alarms = Machine::alarms(repeats, samples, 1.0);
        assert!(alarms <= TRIALS / 30, "{alarms} with {repeats} repeats of {samples} samples");
    }
}

#[test]
fn a_slowdown_by_half_is_found() {
    let alarms = Machine::alarms(5, 3000.0, 1.5);
    assert!(alarms >= TRIALS * 95 / 100, "{alarms}");
}
