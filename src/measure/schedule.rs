//! The schedule: picks the next round, and says when enough is known. Like the judge, it is a pure function.

use std::time::Duration;

use crate::compare::Verdict;
use crate::compare::judge::{Cores, Gate, JudgedMetric, Judgement, Paired};
use crate::model::Metric;
use crate::sampler::SampleOptions;

pub const DEFAULT_TIME: Duration = Duration::from_secs(60);
/// This share of the time is kept for the sampled rounds, unless four rounds take less.
const SAMPLING_SHARE: f64 = 0.15;
/// The rounds of each kind that come before any verdict, by [`Cores`]. Bounds need three.
const FEWEST_ROUNDS: [usize; 2] = [4, 3];
/// With no `--max-time`, a slow command may go on past the default time until it has had these.
const ROUNDS_FOR_BOUNDS: [usize; 2] = [8, 6];
/// A slowdown may come in only one run of many. So measuring ends with no slowdown only after this many rounds, and
/// this much time. A slow command may do with the lower number after a third of its time, and a quick one with the highest.
const ROUNDS_FOR_RARE_RUNS: [usize; 3] = [12, 30, 200];
const TIME_FOR_RARE_RUNS: Duration = Duration::from_secs(3);
const MOST_ROUNDS: usize = 3000;
/// Where both kinds of round are needed, solo rounds get this share of the time that shared ones get.
const SOLO_SHARE: f64 = 0.5;
/// No change is looked for below these percentages: of CPU time, and of any other metric.
const FINEST_PCT: [f64; 2] = [0.25, 4.0];

/// The fewest and the most rounds in which the sides have different layouts, and the time that more than the fewest may take.
pub const CROSSED_ROUNDS: [usize; 2] = [2, 7];
const TIME_FOR_CROSSED_ROUNDS: Duration = Duration::from_secs(2);

/// A slowdown's line can be found once it holds this many samples.
const SAMPLES_FOR_A_LINE: f64 = 250.0;
/// Sampled rounds of the kind that shows a slowdown: enough for its rows to get bounds, and the most that are worth storing.
const SAMPLED_ROUNDS: [usize; 2] = [3, 20];
/// Nanoseconds of CPU time between samples: the shortest, the usual and the longest. They are primes, so that no
/// loop keeps in step with them.
const PERIODS: [u64; 3] = [100_003, 333_331, 1_000_003];
/// A run that has this many samples at the usual period gets the longest.
const PLENTY_OF_SAMPLES: f64 = 30_000.0;

/// What the user asked for.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// `None` is the default time, which a slow command may exceed.
    pub max_time: Option<Duration>,
    /// The sides never run at the same time.
    pub is_solo: bool,
    /// Only the side of the limit matters, as in a step of `bisect`: no samples are taken, and no rare runs waited for.
    pub is_brief: bool,
}

/// How far the measuring of one benchmark has come.
pub struct Progress<'a> {
    pub paired: &'a Paired,
    pub judgement: &'a Judgement,
    /// The time that the rounds took, by [`Cores`].
    pub spent: [Duration; 2],
    /// The time that the warm-up took.
    pub warm_up: Duration,
    /// Of the whole measurement.
    pub elapsed: Duration,
    /// The sides failed when they ran at the same time.
    pub cannot_share: bool,
    /// Both sides used the very same files, so there can be no rare slow run that only the head has.
    pub has_same_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// So many rounds. Many short ones are taken in batches, so that judging them costs little beside running them.
    Measure(Cores, usize),
    /// Enough is known.
    Done,
    /// More would be needed, but the time is spent.
    OutOfTime,
}

impl Plan {
    fn time(&self) -> Duration {
        self.max_time.unwrap_or(DEFAULT_TIME)
    }

    /// How long a run may take before it is taken to hang. `warm_up` is the time of the first round, once that is known.
    pub fn patience(&self, warm_up: Option<Duration>) -> Duration {
        let stated = self.max_time.map_or(Duration::from_secs(3600), |time| time.saturating_mul(3));
        match warm_up {
            None => stated.max(Duration::from_secs(20)),
            Some(warm_up) => self.time().saturating_mul(3).max(Duration::from_secs(20)).max(warm_up * 20),
        }
    }

    pub fn next(&self, progress: &Progress<'_>) -> Step {
        let Some(cores) = self.needed(progress) else { return Step::Done };
        let (count, all) = (progress.count(cores), progress.paired.rounds.iter().sum::<usize>());
        let kept_back =
            if self.is_brief { Duration::ZERO } else { self.time().mul_f64(SAMPLING_SHARE).min(progress.warm_up * 4) };
        let batch = 1 + count / 50;
        let fits = progress.elapsed + progress.usual(cores) * batch as u32 + kept_back <= self.time();
        let is_slow = count < ROUNDS_FOR_BOUNDS[cores as usize] && all < ROUNDS_FOR_BOUNDS.iter().sum();
        let is_owed = count == 0 || self.max_time.is_none() && is_slow;
        if all < MOST_ROUNDS && (fits || is_owed) { Step::Measure(cores, batch) } else { Step::OutOfTime }
    }

    fn kinds(&self, progress: &Progress<'_>) -> &'static [Cores] {
        if self.is_solo || progress.cannot_share { &[Cores::All] } else { &[Cores::All, Cores::Shared] }
    }

    /// The kind of round that tells CPU time best.
    fn best_kind(&self, progress: &Progress<'_>) -> Cores {
        if self.kinds(progress).len() == 1 || progress.paired.is_sharing_misleading {
            Cores::All
        } else {
            Cores::Shared
        }
    }

    /// The kind and number of the rounds that show how far layout alone moves the benchmark.
    pub fn crossed_rounds(&self, progress: &Progress<'_>) -> (Cores, usize) {
        let cores = self.best_kind(progress);
        let affordable = TIME_FOR_CROSSED_ROUNDS.div_duration_f64(progress.usual(cores)) as usize;
        (cores, if self.is_brief { 0 } else { affordable.clamp(CROSSED_ROUNDS[0], CROSSED_ROUNDS[1]) })
    }

    /// The kind of round that is needed next, if any is.
    fn needed(&self, progress: &Progress<'_>) -> Option<Cores> {
        let Progress { paired, judgement, spent, elapsed, .. } = *progress;
        let kinds = self.kinds(progress);
        let lacking = kinds.iter().copied().filter(|&cores| progress.count(cores) < FEWEST_ROUNDS[cores as usize]);
        if let Some(cores) = lacking.min_by_key(|&cores| progress.count(cores)) {
            return Some(cores);
        }
        let is_late = self.is_brief || elapsed > self.time() / 2;
        let matters = |metric: &JudgedMetric| if self.is_brief { metric.gate.is_some() } else { metric.is_judged };
        let judged = || judgement.metrics.iter().enumerate().filter(|(_, metric)| matters(metric));
        let is_settled = |position: usize, metric| is_settled(metric, FINEST_PCT[position.min(1)], is_late, progress);
        // One slowdown that is sure decides the outcome and the gate. With a limit, it must be one that fails.
        let decides = |metric: &JudgedMetric| {
            metric.found.change.verdict == Verdict::Slower
                && (judgement.gate.is_none() || metric.gate == Some(Gate::Failed))
        };
        if judged().any(|(position, metric)| decides(metric) && is_settled(position, metric)) {
            return None;
        }
        let wanted: Vec<Cores> = judged()
            .filter(|&(position, metric)| !is_settled(position, metric))
            .map(|(position, _)| paired.narrowed_by[position])
            .collect();
        let is_solos_turn = spent[Cores::All as usize] < spent[Cores::Shared as usize].mul_f64(SOLO_SHARE);
        let best = self.best_kind(progress);
        match (wanted.contains(&Cores::Shared), wanted.contains(&Cores::All)) {
            (true, true) if !is_solos_turn => Some(best),
            (_, true) => Some(Cores::All),
            (true, false) => Some(best),
            // Threads that hinder each other show only in solo rounds, so those get the time that there is to spare.
            (false, false) if self.awaits_rare_runs(progress) => {
                Some(if paired.is_parallel { Cores::All } else { best })
            }
            (false, false) => None,
        }
    }

    fn awaits_rare_runs(&self, progress: &Progress<'_>) -> bool {
        let ([slow, usual, quick], rounds) = (ROUNDS_FOR_RARE_RUNS, progress.paired.rounds.iter().sum::<usize>());
        let is_enough = rounds >= quick
            || rounds >= usual && progress.elapsed >= TIME_FOR_RARE_RUNS
            || rounds >= slow && progress.elapsed >= self.time() / 3
            || progress.elapsed >= self.time();
        !(is_enough || self.is_brief || progress.has_same_files)
    }

    /// The rounds to sample, once the verdict is in. Samples only say where the time went, so there are as many as the
    /// cause needs or, with no slowdown, a few for the profile. Those of the kind that matters most come first.
    pub fn sampled_rounds(&self, progress: &Progress<'_>) -> Vec<(Cores, SampleOptions)> {
        if self.is_brief {
            return Vec::new();
        }
        let Progress { paired, judgement, .. } = progress;
        let (cpu, is_waiting) = (paired.added_work(), paired.is_mostly_waiting());
        let leading = if is_waiting { Cores::All } else { self.best_kind(progress) };

        let run_ns = paired.change_of(&Metric::CPU_TIME).map_or(0.0, |it| it.values[0]);
        let excess_ns = cpu.filter(|_| !is_waiting).map(|it| run_ns * it.change.pct / 100.0);
        let rounds_at = |period: u64| excess_ns.map_or(0.0, |excess| SAMPLES_FOR_A_LINE * period as f64 / excess);
        let [shortest, usual, longest] = PERIODS;
        let period_ns = match rounds_at(usual) > SAMPLED_ROUNDS[0] as f64 {
            true => shortest,
            false if run_ns / usual as f64 > PLENTY_OF_SAMPLES => longest,
            false => usual,
        };
        let wanted = match judgement.outcome {
            Verdict::Slower => (rounds_at(period_ns).ceil() as usize).clamp(SAMPLED_ROUNDS[0], SAMPLED_ROUNDS[1]),
            _ => 2,
        };
        // Finding the line may take a quarter as long again as measuring was allowed, unless the gate passes anyway.
        let needs_line = judgement.outcome == Verdict::Slower && judgement.gate != Some(Gate::Passed);
        let left = self.time().mul_f64(if needs_line { 1.25 } else { 1.0 }).saturating_sub(progress.elapsed);
        let affordable = (left.as_secs_f64() / progress.usual(leading).as_secs_f64()) as usize;
        // One solo round shows where the program waits.
        let kinds = std::iter::repeat_n(leading, wanted).chain((leading == Cores::Shared).then_some(Cores::All));
        kinds
            .take(affordable.max(1))
            .map(|cores| (cores, SampleOptions { period_ns, waits: cores == Cores::All }))
            .collect()
    }
}

impl Progress<'_> {
    fn count(&self, cores: Cores) -> usize {
        self.paired.rounds[cores as usize]
    }

    /// How long a round takes.
    fn usual(&self, cores: Cores) -> Duration {
        self.spent[cores as usize].checked_div(self.count(cores) as u32).unwrap_or(self.warm_up)
    }
}

/// Whether more rounds would change nothing that the user reads of this metric.
fn is_settled(metric: &JudgedMetric, finest_pct: f64, is_late: bool, progress: &Progress<'_>) -> bool {
    let change = metric.found.worsening();
    let (margin, limit) = (change.margin_pct(), metric.limit_pct);
    if metric.gate == Some(Gate::Undecided) {
        return false;
    }
    let is_clear_of_limit = limit.is_some_and(|limit| change.pct + margin / 2.0 < limit);
    match change.verdict {
        Verdict::Slower | Verdict::Faster => {
            let is_at_limit = limit.is_some_and(|limit| (change.pct - limit).abs() < margin / 2.0);
            margin <= FINEST_PCT[0] || margin <= finest_pct.max(change.pct.abs() * 2.0 / 3.0) && !is_at_limit
        }
        Verdict::Noise if progress.has_same_files => true,
        // An estimate that leans to one side may be about to become significant.
        Verdict::Noise => {
            let is_fine = change.high_pct.max(-change.low_pct) <= finest_pct
                && limit.is_none_or(|it| it <= 0.0 || change.pct < it);
            is_fine || is_clear_of_limit && limit > Some(0.0) && (is_late || change.pct.abs() <= margin / 2.0)
        }
        Verdict::Inconclusive => is_late && is_clear_of_limit,
    }
}
