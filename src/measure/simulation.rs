//! Tests of the schedule and the judge together, on a simulated machine. No process runs, and no clock is read.
//!
//! `SIMULATED_TRIALS=1000 cargo test --lib simulation -- --nocapture` prints the rates that the manual gives.

use std::time::Duration;

use anyhow::Result;

use super::Failed;
use super::executor::{Executor, Finished, Invocation, RoundRequest};
use super::harness::{PlainCommand, Site};
use super::schedule::Plan;
use super::suite;
use super::trial::Trial;
use crate::compare::Verdict;
use crate::compare::judge::{Cores, Gate, Judgement, Limit};
use crate::model::Usage;

/// What one side does. Times are in seconds.
#[derive(Clone, Copy)]
struct Program {
    cpu: f64,
    threads: f64,
    sleep: f64,
    /// Its CPU time is this many times as much on several cores, as with a thread pool or a contended cache line.
    factor_on_all_cores: f64,
    /// One run in so many computes or sleeps for so much longer.
    rare: Option<Rare>,
    holds_a_lock: bool,
}

#[derive(Clone, Copy)]
struct Rare {
    one_in: u32,
    cpu: f64,
    sleep: f64,
}

const BASE: Program =
    Program { cpu: 0.3, threads: 1.0, sleep: 0.0, factor_on_all_cores: 1.0, rare: None, holds_a_lock: false };

fn slower(pct: f64) -> Program {
    Program { cpu: BASE.cpu * (1.0 + pct / 100.0), ..BASE }
}

/// Spreads are standard deviations of logarithms.
#[derive(Clone, Copy)]
struct Noise {
    /// How many times as long everything takes by the clock, as other programs want the cores.
    load: f64,
    /// The machine's speed wanders by this much. Both sides of a shared round meet the same speed.
    drift: f64,
    /// What differs between the sides even then.
    spread: f64,
    /// The correlation of that from one round to the next.
    correlation: f64,
    /// The chance that a round's spread is eight times as large.
    bursts: f64,
    /// Each run falls into one of two modes, which lie this far apart.
    modes: f64,
    /// What the head gains or loses against the base in each of eight layouts. With none, they run as they were built.
    layouts: Option<f64>,
}

const IDLE: Noise =
    Noise { load: 1.0, drift: 0.06, spread: 0.006, correlation: 0.0, bursts: 0.05, modes: 0.0, layouts: None };
/// Six busy processes on two cores.
const BUSY: Noise = Noise { load: 3.5, drift: 0.12, spread: 0.015, correlation: 0.3, ..IDLE };

struct SimulatedMachine {
    programs: [Program; 2],
    noise: Noise,
    random: fastrand::Rng,
    clock: f64,
    speed: f64,
    difference: f64,
    /// In standard deviations.
    luck_of_layouts: [f64; 8],
}

impl SimulatedMachine {
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.random.f64()).ln()).sqrt() * (std::f64::consts::TAU * self.random.f64()).cos()
    }

    /// The next value of a series with this correlation and spread.
    fn follow(&mut self, last: f64, correlation: f64, spread: f64) -> f64 {
        correlation * last + (1.0 - correlation * correlation).sqrt() * spread * self.normal()
    }
}

impl Executor for SimulatedMachine {
    fn run(&mut self, _: [&Invocation; 2], round: RoundRequest) -> Result<[Finished; 2]> {
        let (noise, is_shared) = (self.noise, round.cores == Cores::Shared);
        if is_shared && self.programs[0].holds_a_lock {
            return Err(Failed::error("another instance is running".to_owned(), &[]));
        }
        self.difference = self.follow(self.difference, noise.correlation, noise.spread);
        let difference = self.difference * if self.random.f64() < noise.bursts { 8.0 } else { 1.0 };
        let layouts = noise.layouts.map(|_| round.layouts(self.luck_of_layouts.len()));
        let luck = noise.layouts.zip(layouts).map_or(0.0, |(spread, [_, head])| spread * self.luck_of_layouts[head]);
        let difference = difference + luck;
        Ok([0, 1].map(|side| {
            if side == 0 || !is_shared {
                self.speed = self.follow(self.speed, 0.5, noise.drift);
            }
            let program = self.programs[side];
            let rare = program.rare.filter(|rare| self.random.u32(..rare.one_in) == 0);
            let mode = if self.random.bool() { noise.modes } else { 0.0 };
            let (factor, threads) = if is_shared { (1.0, 1.0) } else { (program.factor_on_all_cores, program.threads) };
            let work = (program.cpu + rare.map_or(0.0, |rare| rare.cpu)) * factor;
            let cpu = work * (self.speed + mode + side as f64 * difference).exp();
            // The polls of a program's threads are a few milliseconds apart.
            let sleep = program.sleep + rare.map_or(0.0, |rare| rare.sleep);
            let blocked = if sleep > 0.0 { (sleep + 0.001 * self.normal()).max(0.0) } else { 0.0 };
            let running = cpu / threads * if threads > 1.0 { (0.01 * noise.load * self.normal()).exp() } else { 1.0 };
            let elapsed = running * noise.load + sleep;
            self.clock += elapsed + 0.003 * noise.load;
            let [elapsed, wall, blocked] = [elapsed, running + blocked, blocked].map(Duration::from_secs_f64);
            let usage = Usage { user_ns: (cpu * 1e9) as i64, ..Usage::default() };
            Finished {
                usage,
                elapsed,
                wall,
                blocked,
                layout: layouts.map(|layouts| layouts[side]),
                recording: round.sampling.map(|_| "samples".into()),
                ..Finished::default()
            }
        }))
    }

    fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.clock)
    }
}

struct Scenario {
    programs: [Program; 2],
    noise: Noise,
    limit: Option<f64>,
    max_time: Option<u64>,
    has_same_files: bool,
}

fn gated(head: Program, noise: Noise) -> Scenario {
    Scenario { programs: [BASE, head], noise, limit: Some(2.0), max_time: None, has_same_files: false }
}

struct Ending {
    judgement: Judgement,
    /// Including the sampled rounds.
    seconds: f64,
    sampled_rounds: usize,
}

fn trial_count() -> u64 {
    std::env::var("SIMULATED_TRIALS").map_or(100, |count| count.parse().unwrap())
}

struct Endings(Vec<Ending>);

impl Scenario {
    fn run(&self, title: &str) -> Endings {
        let trials = trial_count();
        let endings = Endings((0..trials).map(|seed| self.run_once(seed).unwrap()).collect());
        let [passed, failed, undecided] =
            [Gate::Passed, Gate::Failed, Gate::Undecided].map(|gate| endings.gate_pct(gate));
        let mean = endings.0.iter().map(|it| it.seconds).sum::<f64>() / trials as f64;
        println!(
            "{title}: passed {passed:.1}%, failed {failed:.1}%, undecided {undecided:.1}%; {mean:.0} s, at most {:.0} s",
            endings.longest()
        );
        endings
    }

    fn machine(&self, seed: u64) -> SimulatedMachine {
        let random = fastrand::Rng::with_seed(seed);
        let mut machine = SimulatedMachine {
            programs: self.programs,
            noise: self.noise,
            random,
            clock: 0.0,
            speed: 0.0,
            difference: 0.0,
            luck_of_layouts: [0.0; 8],
        };
        if self.noise.layouts.is_some() {
            machine.luck_of_layouts = std::array::from_fn(|_| machine.normal());
        }
        machine
    }

    fn trial(&self, risk_share: f64) -> Trial {
        let benchmark = || PlainCommand::benchmark("simulated", &Site::default());
        let plan = Plan { max_time: self.max_time.map(Duration::from_secs), ..Plan::default() };
        Trial::new([benchmark(), benchmark()], plan, Vec::from_iter(self.limit.map(Limit::on_time)), risk_share)
    }

    fn run_once(&self, seed: u64) -> Result<Ending> {
        let (mut machine, mut trial) = (self.machine(seed), self.trial(1.0));
        trial.warm_up(&mut machine)?;
        trial.has_same_files = self.has_same_files;
        while trial.step(&mut machine)? {}
        trial.sample(&mut machine)?;
        Ok(Ending { judgement: trial.judgement(), seconds: machine.clock, sampled_rounds: trial.sampled.len() })
    }
}

impl Endings {
    fn pct(&self, holds: impl Fn(&Ending) -> bool) -> f64 {
        100.0 * self.0.iter().filter(|ending| holds(ending)).count() as f64 / self.0.len() as f64
    }

    fn gate_pct(&self, gate: Gate) -> f64 {
        self.pct(|ending| ending.judgement.gate == Some(gate))
    }

    fn failed_within_pct(&self, seconds: f64) -> f64 {
        self.pct(|ending| ending.judgement.gate == Some(Gate::Failed) && ending.seconds <= seconds)
    }

    /// How often the bounds of CPU time, wherever measuring stopped, do not hold the truth.
    fn missed_pct(&self, true_pct: f64) -> f64 {
        self.pct(|ending| {
            let change = ending.judgement.metrics[0].found.change;
            !(change.low_pct..=change.high_pct).contains(&true_pct)
        })
    }

    fn longest(&self) -> f64 {
        self.0.iter().map(|ending| ending.seconds).fold(0.0, f64::max)
    }
}

#[test]
fn equal_builds_pass_within_the_default_time() {
    for (title, noise, least_pct) in [("equal, idle", IDLE, 99.0), ("equal, busy", BUSY, 95.0)] {
        let endings = gated(BASE, noise).run(title);
        assert!(endings.gate_pct(Gate::Passed) >= least_pct && endings.gate_pct(Gate::Failed) <= 1.0);
        assert!(endings.longest() <= 65.0);
    }
}

#[test]
fn five_percent_never_passes_and_soon_fails() {
    for (title, noise, seconds) in [("5% slower, idle", IDLE, 15.0), ("5% slower, busy", BUSY, 60.0)] {
        let endings = gated(slower(5.0), noise).run(title);
        println!("  failed within {seconds} s: {:.1}%", endings.failed_within_pct(seconds));
        assert_eq!(endings.gate_pct(Gate::Passed), 0.0);
        assert!(endings.failed_within_pct(seconds) >= 80.0);
    }
}

#[test]
fn one_percent_is_found_in_thirty_seconds_and_nothing_is_not() {
    let scenario = |head| Scenario { limit: Some(0.0), max_time: Some(30), ..gated(head, IDLE) };
    assert!(scenario(slower(1.0)).run("1% slower in 30 s").gate_pct(Gate::Failed) >= 95.0);
    assert!(scenario(BASE).run("equal, with a limit of 0").gate_pct(Gate::Failed) <= 1.0);
}

#[test]
fn sides_that_use_the_same_files_are_done_in_ten_seconds() {
    let endings = Scenario { has_same_files: true, ..gated(BASE, IDLE) }.run("same files");
    assert!(endings.pct(|it| it.judgement.gate == Some(Gate::Passed) && it.seconds <= 10.0) >= 85.0);
}

#[test]
fn the_bounds_hold_wherever_measuring_stops() {
    let plain = Noise { spread: 0.02, bursts: 0.0, ..IDLE };
    for (title, noise) in [
        ("correlated", Noise { correlation: 0.5, ..plain }),
        ("bursts", Noise { bursts: 0.1, ..plain }),
        ("two modes", Noise { modes: 0.1, ..IDLE }),
        ("drift", Noise { drift: 0.25, ..plain }),
        ("layouts", Noise { layouts: Some(0.02), ..IDLE }),
    ] {
        for (true_pct, max_time) in [(0.0, 10), (3.0, 20)] {
            let scenario = Scenario { max_time: Some(max_time), ..gated(slower(true_pct), noise) };
            let missed = scenario.run(&format!("{title}, {true_pct}% in {max_time} s")).missed_pct(true_pct);
            println!("  the bounds missed in {missed:.1}%");
            assert!(missed <= 5.0, "{title}: {missed}");
        }
    }
}

#[test]
fn an_unchanged_suite_has_one_false_alarm_in_a_hundred_at_most() {
    const BENCHMARKS: usize = 10;
    let trials = trial_count();
    let quick = Program { cpu: 0.04, ..BASE };
    let scenario = Scenario { programs: [quick; 2], ..gated(BASE, Noise { spread: 0.01, correlation: 0.3, ..IDLE }) };
    let worst = |seed: u64| {
        let mut machine = scenario.machine(seed);
        let judgements = (0..BENCHMARKS).map(|_| {
            let mut trial = scenario.trial(suite::schedule::risk_share(BENCHMARKS, 1));
            while let Some(cores) = suite::schedule::needed(&trial).filter(|_| trial.rounds.len() < 100) {
                trial.measure(&mut machine, cores, 1).unwrap();
                trial.analyse(false);
            }
            trial.judgement()
        });
        judgements.min_by(Judgement::worst_first).unwrap()
    };
    let endings =
        Endings((0..trials).map(|seed| Ending { judgement: worst(seed), seconds: 0.0, sampled_rounds: 0 }).collect());
    let (alarms, passed) = (endings.pct(|it| it.judgement.outcome == Verdict::Slower), endings.gate_pct(Gate::Passed));
    println!("unchanged suites: one called slower in {alarms:.1}%, all passed in {passed:.1}%");
    assert!(alarms <= 1.0 && passed >= 95.0);
}

#[test]
fn a_slow_command_gets_its_bounds_unless_the_user_limits_the_time() {
    let long = |head: f64| Scenario { programs: [5.0, head].map(|cpu| Program { cpu, ..BASE }), ..gated(BASE, IDLE) };
    assert_eq!(long(10.0).run("5 s to 10 s").gate_pct(Gate::Failed), 100.0);
    assert!(long(5.0).run("5 s on both sides").gate_pct(Gate::Passed) >= 85.0);
    let hurried = Scenario { max_time: Some(20), ..long(10.0) }.run("5 s to 10 s, in 20 s");
    assert_eq!(hurried.gate_pct(Gate::Undecided), 100.0);
}

#[test]
fn rare_slow_runs_and_rare_waits_are_not_trimmed_away() {
    for (title, cpu, sleep) in [("rare slow runs", 3.3, 0.0), ("rare waits", 0.0, 3.3)] {
        let head = Program { rare: Some(Rare { one_in: 11, cpu, sleep }), ..BASE };
        // The thirty rounds before a pass all miss such a run in 6 of 100 trials.
        assert!(gated(head, IDLE).run(title).gate_pct(Gate::Passed) <= 12.0);
    }
}

#[test]
fn what_one_core_hides_is_judged_on_all_cores() {
    let threaded = Program { threads: 2.0, ..BASE };
    let against = |head| Scenario { programs: [threaded, head], ..gated(BASE, IDLE) };
    assert!(against(threaded).run("threads, equal").gate_pct(Gate::Passed) >= 97.0);
    assert!(Scenario { noise: BUSY, ..against(threaded) }.run("threads, equal, busy").gate_pct(Gate::Failed) <= 1.0);
    for (title, head) in [
        ("a pool that doubles its work", Program { factor_on_all_cores: 2.0, ..threaded }),
        ("contention between cores", Program { factor_on_all_cores: 1.2, ..threaded }),
        ("lost parallelism", BASE),
        ("a sleep", Program { sleep: 0.03, ..threaded }),
    ] {
        assert!(against(head).run(title).gate_pct(Gate::Failed) >= 98.0, "{title}");
    }
}

#[test]
fn sides_that_cannot_run_at_once_are_measured_in_turn() {
    let programs = [BASE, slower(100.0)].map(|program| Program { holds_a_lock: true, ..program });
    assert_eq!(Scenario { programs, ..gated(BASE, IDLE) }.run("a lock file").gate_pct(Gate::Failed), 100.0);
}

#[test]
fn only_a_slowdown_gets_more_than_a_few_sampled_rounds() {
    let ungated = |head| Scenario { limit: None, ..gated(head, IDLE) };
    let (faster, slightly_slower) = (ungated(slower(-20.0)).run("20% faster"), ungated(slower(1.0)).run("1% slower"));
    assert!(faster.pct(|it| it.judgement.outcome == Verdict::Faster && it.sampled_rounds <= 3) >= 99.0);
    assert!(slightly_slower.pct(|it| it.judgement.outcome == Verdict::Slower && it.sampled_rounds > 5) >= 95.0);
}
