//! Which round a benchmark of a suite needs next, and how long the suite may take. These are pure functions.

use std::time::Duration;

use crate::compare::Verdict;
use crate::compare::judge::{Cores, Gate, JudgedMetric};
use crate::measure::schedule::{DEFAULT_TIME, Plan};
use crate::measure::trial::Trial;
use crate::sampler::SampleOptions;

/// The judge's bounds call an unchanged benchmark slower in up to 3.3 of 100 measurements, by CPU time or wall time.
/// This share of that risk is 1 in 100.
const RISK_OF_A_SUITE: f64 = 0.3;
/// With no `--max-time`, a suite gets this long for each benchmark, and never less than one command gets.
const TIME_FOR_EACH: Duration = Duration::from_millis(3500);
/// This share of the time is kept for the crossed and the sampled rounds.
const SAMPLING_SHARE: f64 = 0.15;
/// The rounds that every benchmark gets, by [`Cores`].
const SCREENING: [usize; 2] = [4, 3];
/// With no `--max-time`, a benchmark in doubt gets these however long they take.
const ROUNDS_FOR_BOUNDS: [usize; 2] = [10, 6];
const MOST_ROUNDS: usize = 500;
/// A slowdown is measured until its margin is this share of it, or for this many rounds.
const CLOSE_ENOUGH: (f64, usize) = (0.3, 20);

/// A slowdown's line can be found once it holds this many samples.
const SAMPLES_FOR_A_LINE: f64 = 120.0;
const SAMPLED_ROUNDS: [usize; 2] = [3, 10];
/// Nanoseconds between the samples of a recorder, and about those of an interpreter. The first is a prime, so that no
/// loop keeps in step with it.
const PERIODS: [u64; 2] = [200_003, 1_000_000];

/// Each benchmark's share of the judge's usual chance of a false alarm.
pub fn risk_share(benchmarks: usize, suites: usize) -> f64 {
    RISK_OF_A_SUITE / (benchmarks.max(1) * suites) as f64
}

/// When the parts of measuring a suite end, from its start.
#[derive(Clone, Copy)]
pub struct Time {
    pub for_rounds: Duration,
    pub for_samples: Duration,
    /// The user stated it, so it holds even for benchmarks that have no bounds yet.
    pub is_firm: bool,
}

impl Time {
    pub fn new(plan: Plan, benchmarks: usize) -> Self {
        let whole = plan.max_time.unwrap_or((TIME_FOR_EACH * benchmarks as u32).max(DEFAULT_TIME));
        Self { for_rounds: whole.mul_f64(1.0 - SAMPLING_SHARE), for_samples: whole, is_firm: plan.max_time.is_some() }
    }

    pub fn allows(self, trial: &Trial, cores: Cores, elapsed: Duration) -> bool {
        let is_owed = !self.is_firm && trial.paired.rounds[cores as usize] < ROUNDS_FOR_BOUNDS[cores as usize];
        trial.rounds.len() < MOST_ROUNDS && (elapsed < self.for_rounds || is_owed)
    }
}

pub fn best_kind(trial: &Trial) -> Cores {
    if trial.cannot_share || trial.paired.is_sharing_misleading { Cores::All } else { Cores::Shared }
}

/// The kind of round that a benchmark needs next, if it needs any.
pub fn needed(trial: &Trial) -> Option<Cores> {
    let best = best_kind(trial);
    let lacks = |cores: &Cores| trial.paired.rounds[*cores as usize] < SCREENING[*cores as usize];
    if let Some(cores) = [best, Cores::All].into_iter().find(lacks) {
        return Some(cores);
    }
    let judgement = trial.judgement();
    // Once a benchmark fails, another metric matters only if it seems far worse, as wall time does when the head waits.
    let failed = judgement.metrics.iter().find(|metric| metric.gate == Some(Gate::Failed));
    let matters = |metric: &JudgedMetric| {
        let is_worse = |failed: &JudgedMetric| {
            metric.found.worsening().pct > 2.0 * failed.found.worsening().pct && trial.rounds.len() < CLOSE_ENOUGH.1
        };
        metric.is_judged && (metric.gate == Some(Gate::Failed) || failed.is_none_or(is_worse))
    };
    let is_rough = |metric: &JudgedMetric| {
        let change = metric.found.worsening();
        match (metric.gate, change.verdict) {
            (Some(Gate::Undecided), _) | (None, Verdict::Inconclusive) => true,
            (Some(Gate::Failed) | None, Verdict::Slower) => {
                change.margin_pct() > CLOSE_ENOUGH.0 * change.pct && trial.rounds.len() < CLOSE_ENOUGH.1
            }
            // An estimate above the limit fails as soon as it is significant.
            _ => metric.limit_pct.is_some_and(|limit| change.pct > limit.max(change.margin_pct() / 2.0)),
        }
    };
    let position = judgement.metrics.iter().position(|metric| matters(metric) && is_rough(metric))?;
    Some(if trial.paired.narrowed_by[position] == Cores::Shared { best } else { Cores::All })
}

/// The next sampled round of a slower benchmark, until its line can be found.
pub fn sampled(trial: &Trial) -> Option<(Cores, SampleOptions)> {
    let cpu = trial.paired.added_work();
    let cores = if trial.paired.is_mostly_waiting() { Cores::All } else { best_kind(trial) };
    let iterations: u64 = trial.sampled.iter().filter_map(|it| it.round.readings[1].iterations).sum();
    let excess_ns = cpu.map_or(f64::INFINITY, |it| it.values[0] * it.change.pct / 100.0 * iterations as f64);
    let period_ns = PERIODS[usize::from(trial.benchmarks[1].samples_itself())];
    let (count, [fewest, most]) = (trial.sampled.len(), SAMPLED_ROUNDS);
    let is_needed = count < fewest || count < most && excess_ns < SAMPLES_FOR_A_LINE * period_ns as f64;
    is_needed.then_some((cores, SampleOptions { period_ns, waits: cores == Cores::All }))
}
