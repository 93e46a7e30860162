//! The functions whose cost tells how fast the machine was in each run.

use itertools::Itertools;

use super::Sides;
use crate::model::Set;

/// A function with this many samples on each side has a whole vote, and none has more. So the one that
/// dominates a profile cannot pass its own slowdown off as the machine's.
const SAMPLES_FOR_A_VOTE: f64 = 100.0;
/// How far, in logarithms, a function may stray from the median beyond its sampling error.
const TOLERANCE: f64 = 0.1;
const STANDARD_ERRORS: f64 = 3.0;

pub struct Yardstick {
    /// The members' weight in each run.
    pub levels: Vec<f64>,
    members: Set<usize>,
}

struct Candidate<'a> {
    id: usize,
    weights: &'a [f64],
    log_ratio: f64,
    error: f64,
    vote: f64,
}

impl Yardstick {
    /// Takes the functions whose code is unchanged, and keeps those that moved together. The others
    /// were given more work, or less.
    pub fn new<'a>(sides: Sides<'_>, unchanged: impl Iterator<Item = (usize, &'a [f64])>) -> Self {
        let half_sample = sides.quanta().map(|quantum| quantum / 2.0);
        let counts = sides.split(sides.runs).map(|runs| runs.len() as f64);
        let candidate = |(id, weights): (usize, &'a [f64])| {
            let (means, samples) = (sides.means(weights), sides.samples(weights));
            let [base, head] = [0, 1].map(|side| means[side] + half_sample[side] / counts[side]);
            let error = samples.iter().map(|count| 1.0 / (count + 0.5)).sum::<f64>().sqrt();
            let vote = (samples[0].min(samples[1]) / SAMPLES_FOR_A_VOTE).min(1.0);
            Candidate { id, weights, log_ratio: (head / base).ln(), error, vote }
        };
        let candidates = unchanged.map(candidate).filter(|found| found.log_ratio.is_finite() && found.vote >= 0.0);
        let candidates = candidates.sorted_by(|a, b| a.log_ratio.total_cmp(&b.log_ratio)).collect_vec();
        let median = median(&candidates);
        let mut yardstick = Self { levels: vec![0.0; sides.runs.len()], members: Set::default() };
        for found in candidates {
            if (found.log_ratio - median).abs() <= TOLERANCE + STANDARD_ERRORS * found.error {
                yardstick.members.insert(found.id);
                yardstick.levels.iter_mut().zip(found.weights).for_each(|(level, weight)| *level += weight);
            }
        }
        yardstick
    }

    /// One that measures nothing.
    pub fn none(sides: Sides<'_>) -> Self {
        Self::new(sides, std::iter::empty())
    }

    /// The levels without a function, so that it is not measured against itself.
    pub fn without(&self, id: usize, weights: &[f64]) -> Vec<f64> {
        let share = if self.members.contains(&id) { 1.0 } else { 0.0 };
        // What is left of a sum after all of it is taken away may be a rounding error.
        let rest = |(level, weight): (&f64, &f64)| Some(level - share * weight).filter(|rest| *rest > level * 1e-9);
        self.levels.iter().zip(weights).map(|both| rest(both).unwrap_or(0.0)).collect()
    }
}

/// Where the vote is close, the ratio nearest to no drift wins.
fn median(sorted: &[Candidate<'_>]) -> f64 {
    let all: f64 = sorted.iter().map(|found| found.vote).sum();
    let quantile = |fraction: f64| {
        let mut below = 0.0;
        let reached = sorted.iter().find(|found| {
            below += found.vote;
            below >= fraction * all
        });
        reached.map_or(0.0, |found| found.log_ratio)
    };
    0.0_f64.clamp(quantile(0.4), quantile(0.6))
}
