//! The verdict on two sides that `ab` measured against each other, round by round.
//!
//! In a shared round both run at once on one core, and so meet the same machine. That gives CPU time closely, and
//! hides waiting and parallelism. In a solo round they run one after the other on all cores, which gives wall time.

use anyhow::Result;
use itertools::Itertools;

use super::statistics::sequence;
use super::{Change, OrderedMap, Side, Verdict, wall};
use crate::model::Timing;
use crate::snapshot::Snapshot;

/// The label whose value the two runs of a round share.
pub const ROUND: &str = "round";
/// The label that says how a round was run: [`Cores::name`].
pub const CORES: &str = "cores";
/// The label, with its value, of the runs of a measurement that went on until its time was spent.
pub const TIMED_OUT: (&str, &str) = ("stopped_by", "max-time");

const CPU_RISK: Risk = Risk { at_any_look: 0.03, at_last_look: 0.02 };
const WALL_RISK: Risk = Risk { at_any_look: 0.01, at_last_look: 0.005 };
/// What no number of rounds removes, as a logarithm: two copies of one program differ by where their pages lie.
const CPU_FLOOR: f64 = 0.001;
const WALL_FLOOR: f64 = 0.01;
/// Bounds that enclose zero are called noise if they lie within this percentage, and else inconclusive.
pub const RESOLVED_PCT: f64 = 5.0;

/// The chance that the bounds miss the true change, in either direction.
#[derive(Clone, Copy)]
struct Risk {
    at_any_look: f64,
    /// When the clock ends the measuring. It comes on top of the other.
    at_last_look: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cores {
    Shared,
    All,
}

impl Cores {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::All => "all",
        }
    }
}

/// The base's and the head's part in each round.
#[derive(Clone, Default)]
pub struct Rounds<T> {
    pub shared: Vec<[T; 2]>,
    pub solo: Vec<[T; 2]>,
    /// Whether the clock ended them, and not what they showed.
    pub is_timed_out: bool,
}

impl<T> Rounds<T> {
    pub fn add(&mut self, cores: Cores, round: [T; 2]) {
        if cores == Cores::Shared { &mut self.shared } else { &mut self.solo }.push(round);
    }

    /// The rounds that tell CPU time best.
    pub fn for_cpu(&self) -> &[[T; 2]] {
        if self.shared.is_empty() { &self.solo } else { &self.shared }
    }
}

impl Rounds<String> {
    /// The rounds that have one run on each side, if there are any.
    pub(super) fn find(snapshot: &Snapshot<'_>, runs: [&[String]; 2]) -> Result<Option<Self>> {
        let sql = "SELECT r.value, c.value FROM run_labels r JOIN run_labels c USING (run) WHERE run = ? AND r.key = ? AND c.key = ?";
        let mut found: OrderedMap<(String, String), [Vec<String>; 2]> = OrderedMap::default();
        for side in Side::BOTH {
            snapshot.choose(runs[side]);
            for run in runs[side] {
                for round in snapshot.select(sql, [run, ROUND, CORES])? {
                    found.entry(round).or_default()[side].push(run.clone());
                }
            }
        }
        let mut rounds = Self::default();
        for ((_, cores), [base, head]) in found {
            if let ([base], [head]) = (&base[..], &head[..])
                && base != head
            {
                rounds.add(
                    if cores == Cores::Shared.name() { Cores::Shared } else { Cores::All },
                    [base.clone(), head.clone()],
                );
            }
        }
        let sql = "SELECT 1 FROM run_labels WHERE run = ? AND key = ? AND value = ?";
        let labelled =
            rounds.for_cpu().iter().map(|[base, _]| snapshot.exists(sql, [base.as_str(), TIMED_OUT.0, TIMED_OUT.1]));
        rounds.is_timed_out = labelled.process_results(|mut labelled| labelled.all(|is_labelled| is_labelled))?;
        Ok((!rounds.for_cpu().is_empty()).then_some(rounds))
    }

    pub(super) fn timings(&self, snapshot: &Snapshot<'_>) -> Result<Rounds<Timing>> {
        let read = |rounds: &[[String; 2]]| -> Result<Vec<_>> {
            rounds
                .iter()
                .map(|[base, head]| Ok([wall::timing(snapshot, base)?, wall::timing(snapshot, head)?]))
                .collect()
        };
        Ok(Rounds { shared: read(&self.shared)?, solo: read(&self.solo)?, is_timed_out: self.is_timed_out })
    }
}

/// The runs of each side, in the order of their rounds.
pub(super) fn sides(rounds: &[[String; 2]]) -> [Vec<String>; 2] {
    Side::BOTH.map(|side| rounds.iter().map(|round| round[side].clone()).collect())
}

impl Rounds<Timing> {
    pub fn cpu(&self) -> Change {
        let (centre, margin) = self.ratio(self.for_cpu().iter().map(|round| round.map(cpu_time)), CPU_RISK);
        change(centre, margin + CPU_FLOOR)
    }

    /// `None` without solo rounds.
    pub fn wall(&self) -> Option<Change> {
        let times = |time: &dyn Fn(&[Timing; 2]) -> [f64; 2]| self.ratio(self.solo.iter().map(time), WALL_RISK);
        let (centre, margin) = times(&|round| round.map(wall::undisturbed));
        let as_measured = change(centre, margin + WALL_FLOOR);
        if self.solo.is_empty() || self.shared.is_empty() {
            return (!self.solo.is_empty()).then_some(as_measured);
        }
        // The machine's speed differs between the runs of a solo round. Their CPU times tell by how much.
        let (work, work_margin) = self.ratio(self.shared.iter().map(|round| round.map(cpu_time)), WALL_RISK);
        let (centre, margin) = times(&|&[base, head]| {
            [wall::undisturbed(base), wall::steadied(head, cpu_time(base) * work.exp() / cpu_time(head))]
        });
        let steadied = change(centre, margin + work_margin + WALL_FLOOR);
        // CPU time that only threads side by side spend, as on a spin lock, is no fault of the machine.
        let is_refuted = as_measured.low_pct > steadied.pct || as_measured.high_pct < steadied.pct;
        let width = |change: Change| change.high_pct - change.low_pct;
        Some(if is_refuted || width(as_measured) < width(steadied) { as_measured } else { steadied })
    }

    /// The logarithm of head over base, and its margin.
    fn ratio(&self, times: impl Iterator<Item = [f64; 2]>, risk: Risk) -> (f64, f64) {
        let logarithms = logarithms(times);
        let (centre, margin) = sequence::mean_and_margin(&logarithms, risk.at_any_look);
        let last_margin =
            if self.is_timed_out { sequence::margin_of_one_look(&logarithms, risk.at_last_look) } else { margin };
        (centre, margin.min(last_margin))
    }
}

fn cpu_time(timing: Timing) -> f64 {
    timing.cpu_ns.unwrap_or(0).max(1) as f64
}

/// The change of any amount of work, given the base's and the head's in each round.
pub(super) fn of_amounts(rounds: impl Iterator<Item = [f64; 2]>) -> Change {
    let (centre, margin) = sequence::mean_and_margin(&logarithms(rounds), CPU_RISK.at_any_look);
    change(centre, margin + CPU_FLOOR)
}

fn logarithms(rounds: impl Iterator<Item = [f64; 2]>) -> Vec<f64> {
    rounds.map(|[base, head]| (head / base).ln()).filter(|logarithm| logarithm.is_finite()).collect()
}

fn change(centre: f64, margin: f64) -> Change {
    let [low_pct, pct, high_pct] =
        [centre - margin, centre, centre + margin].map(|logarithm| 100.0 * logarithm.exp_m1());
    let verdict = if low_pct > 0.0 {
        Verdict::Slower
    } else if high_pct < 0.0 {
        Verdict::Faster
    } else if high_pct.max(-low_pct) <= RESOLVED_PCT {
        Verdict::Noise
    } else {
        Verdict::Inconclusive
    };
    Change { verdict, pct, low_pct, high_pct }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    const TRIALS: usize = 300;
    const MS: f64 = 1e6;

    struct Machine(TestRunner);

    impl Machine {
        fn uniform(&mut self) -> f64 {
            (-1.0..1.0_f64).new_tree(&mut self.0).unwrap().current()
        }

        /// About normal, and now and then eight times as far out.
        fn noise(&mut self, spread: f64) -> f64 {
            let burst = if self.uniform() > 0.9 { 8.0 } else { 1.0 };
            ((self.uniform() + self.uniform() + self.uniform()) * spread * burst).exp()
        }

        /// In how many trials the head was called slower, when looked at after each of up to `most` rounds.
        /// The time is spent with the last of them.
        fn alarms(slowdown: f64, most: usize) -> usize {
            let mut machine = Self(TestRunner::deterministic());
            let has_alarm = |_: &usize| {
                let mut rounds = Rounds::default();
                (1..=most).any(|number| {
                    let speed = 300.0 * MS * machine.noise(0.1);
                    let times = [speed, speed * slowdown * machine.noise(0.007)];
                    rounds.add(Cores::Shared, times.map(|ns| Timing { cpu_ns: Some(ns as i64), ..Timing::default() }));
                    rounds.is_timed_out = number == most;
                    rounds.cpu().verdict == Verdict::Slower
                })
            };
            (0..TRIALS).filter(has_alarm).count()
        }

        /// A program that computes for 300 ms times `work` on `threads` cores, and sleeps.
        fn run(&mut self, work: f64, threads: f64, sleep_ms: f64) -> Timing {
            let (cpu, preempted) = (300.0 * MS * work * self.noise(0.05), 100.0 * MS * self.noise(0.3));
            let duration = cpu / threads * self.noise(0.005) + sleep_ms * MS + preempted;
            let [duration_ns, blocked_ns, preempted_ns, cpu_ns] =
                [duration, sleep_ms * MS, preempted, cpu].map(|ns| Some(ns as i64));
            Timing { duration_ns, blocked_ns, preempted_ns, cpu_ns }
        }
    }

    #[test]
    fn looking_after_every_round_raises_few_false_alarms() {
        for rounds in [25, 80] {
            let alarms = Machine::alarms(1.0, rounds);
            assert!(alarms <= TRIALS / 100, "{alarms} in {rounds}");
        }
    }

    #[test]
    fn one_percent_is_found_in_thirty_rounds() {
        let alarms = Machine::alarms(1.01, 30);
        assert!(alarms >= TRIALS * 95 / 100, "{alarms}");
    }

    #[test]
    fn two_rounds_settle_nothing() {
        assert_eq!(of_amounts([[1.0, 2.0], [1.0, 2.0]].into_iter()).verdict, Verdict::Inconclusive);
    }

    #[test]
    fn a_doubled_wall_time_is_found_in_six_disturbed_rounds_and_an_equal_one_is_not() {
        let mut machine = Machine(TestRunner::deterministic());
        let mut alarms = |slowdown: f64| {
            let has_alarm = |_: &usize| {
                let mut run = |factor: f64| {
                    let duration_ns = Some((300.0 * MS * factor * (0.25 * machine.uniform()).exp()) as i64);
                    Timing { duration_ns, ..Timing::default() }
                };
                let solo = (0..6).map(|_| [run(1.0), run(slowdown)]).collect();
                Rounds { shared: Vec::new(), solo, is_timed_out: true }.wall().unwrap().verdict == Verdict::Slower
            };
            (0..TRIALS).filter(has_alarm).count()
        };
        let (doubled, equal) = (alarms(2.0), alarms(1.0));
        assert!(doubled >= TRIALS * 9 / 10 && equal <= TRIALS / 100, "{doubled}, {equal}");
    }

    #[test]
    fn wall_time_shows_sleep_lost_parallelism_and_spinning_but_not_preemption() {
        let mut machine = Machine(TestRunner::deterministic());
        for (work, threads, sleep_ms, expected_pct) in
            [(1.0, 2.0, 0.0, 0.0), (1.0, 2.0, 15.0, 10.0), (1.0, 1.0, 0.0, 100.0), (2.0, 2.0, 0.0, 100.0)]
        {
            let shared = (0..20).map(|_| [machine.run(1.0, 1.0, 0.0); 2]).collect();
            let solo = (0..20).map(|_| [machine.run(1.0, 2.0, 0.0), machine.run(work, threads, sleep_ms)]).collect();
            let wall = Rounds { shared, solo, is_timed_out: false }.wall().unwrap();
            assert_eq!(wall.verdict, if expected_pct > 0.0 { Verdict::Slower } else { Verdict::Noise }, "{wall:?}");
            assert!((wall.low_pct..wall.high_pct).contains(&expected_pct), "{wall:?}");
        }
    }
}
