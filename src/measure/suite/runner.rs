//! Runs the rounds of a suite, and keeps one benchmark's failure from ending the others.

use std::time::Duration;

use anyhow::{Context, Error, Result};
use itertools::Itertools;

use super::calibration::{Calibration, Cost};
use super::schedule::{self, Time};
use crate::compare::judge::{Cores, Reading, Round};
use crate::compare::suite::Absence;
use crate::measure::Failed;
use crate::measure::ab::Event;
use crate::measure::executor::{Executor, Finished, Invocation, sample_without_losses};
use crate::measure::harness::{Request, Skipped};
use crate::measure::schedule::{CROSSED_ROUNDS, Plan};
use crate::measure::trial::{Purpose, SampledRound, Trial};
use crate::model::{Metric, interrupt};

const BOTH: [usize; 2] = [0, 1];
/// A sampled round has this many times the iterations of the others.
const LONGER_WHEN_SAMPLED: u32 = 4;

pub struct Member {
    pub trial: Trial,
    calibration: Calibration,
    /// Why it is no longer measured.
    pub absence: Option<Absence>,
    /// How long its last run took.
    last_run: Option<Duration>,
}

impl Member {
    pub fn new(trial: Trial) -> Self {
        Self { trial, calibration: Calibration::new(), absence: None, last_run: None }
    }

    fn request(&self, cores: Cores, is_sampled: bool) -> Request {
        let times = if is_sampled && self.last_run < Some(Duration::from_secs(2)) { LONGER_WHEN_SAMPLED } else { 1 };
        let Calibration { iterations, time, .. } = self.calibration;
        Request { iterations: iterations * u64::from(times), time: time * times, cores, is_sampled }
    }
}

pub struct Runner<'a> {
    pub members: Vec<Member>,
    pub executor: &'a mut dyn Executor,
    pub plan: Plan,
    pub first_run: Option<[Finished; 2]>,
    pub progress: &'a mut dyn FnMut(Event<'_>),
    /// How long the rounds may take.
    pub planned: Duration,
}

impl Runner<'_> {
    /// A benchmark's last calibrating run is its first round.
    pub fn calibrate(&mut self, time: Time) -> Result<()> {
        let is_open = |member: &Member| member.absence.is_none() && !member.calibration.is_done;
        for group in self.groups((0..self.members.len()).collect()) {
            loop {
                let open = group.iter().copied().filter(|&at| is_open(&self.members[at])).collect_vec();
                if open.is_empty() {
                    break;
                } else if time.is_firm && self.executor.elapsed() > time.for_rounds {
                    open.iter().for_each(|&at| self.members[at].absence = Some(Absence::OutOfTime));
                } else {
                    self.measure(&open, Cores::All)?;
                }
            }
        }
        Ok(())
    }

    /// Gives one more round to each benchmark that needs one. Returns whether any got one.
    pub fn measure_undecided(&mut self, time: Time) -> Result<bool> {
        let mut has_run = false;
        for cores in [Cores::Shared, Cores::All] {
            let needs_it = |member: &Member| member.absence.is_none() && schedule::needed(&member.trial) == Some(cores);
            for mut group in self.groups(self.members.iter().positions(needs_it).collect()) {
                group.retain(|&at| time.allows(&self.members[at].trial, cores, self.executor.elapsed()));
                if !group.is_empty() {
                    self.measure(&group, cores)?;
                    has_run = true;
                }
            }
        }
        Ok(has_run)
    }

    /// Runs the rounds that show how far layout alone moves each benchmark. One that fails in them does without the figure.
    pub fn cross_layouts(&mut self, time: Time) -> Result<()> {
        for cores in [Cores::Shared, Cores::All].into_iter().flat_map(|cores| [cores; CROSSED_ROUNDS[0]]) {
            let needs_it = |it: &Member| {
                it.absence.is_none() && it.trial.has_several_layouts() && schedule::best_kind(&it.trial) == cores
            };
            for group in self.groups(self.members.iter().positions(needs_it).collect()) {
                if time.is_firm && self.executor.elapsed() > time.for_samples {
                    return Ok(());
                }
                let finished = self.run(&group, BOTH, cores, Purpose::Crossed).ok();
                interrupt::check()?;
                for &at in &group {
                    let trial = &mut self.members[at].trial;
                    trial.crossed.extend(finished.as_ref().and_then(|finished| read(trial, finished, cores).ok()));
                }
            }
        }
        Ok(())
    }

    /// Runs a benchmark's sampled rounds. Its verdict stands without them, so this returns why they failed if they did.
    pub fn sample(&mut self, position: usize) -> Result<Option<Error>> {
        while let Some((cores, options)) = schedule::sampled(&self.members[position].trial) {
            let finished =
                sample_without_losses(options, |options| self.run(&[position], BOTH, cores, Purpose::Sampled(options)));
            let trial = &mut self.members[position].trial;
            match finished.and_then(|finished| sampled_round(trial, &finished, cores)) {
                Ok(round) => trial.sampled.push(round),
                Err(error) => return interrupt::check().map(|()| Some(error)),
            }
        }
        Ok(None)
    }

    /// The benchmarks that one process can run are one group, and any other is a group by itself.
    fn groups(&self, positions: Vec<usize>) -> Vec<Vec<usize>> {
        let is_joint = positions.first().is_some_and(|&at| self.members[at].trial.benchmarks[1].runs_jointly());
        if is_joint { vec![positions] } else { positions.into_iter().map(|at| vec![at]).collect() }
    }

    /// Runs one round of a group, and adds it to each member.
    fn measure(&mut self, group: &[usize], cores: Cores) -> Result<()> {
        let finished = match (self.run(group, BOTH, cores, Purpose::Judged), group) {
            (Ok(finished), _) => finished,
            (Err(error), _) if !error.is::<Failed>() => return Err(error),
            (Err(error), [only]) => return self.diagnose(*only, cores, error),
            // One of them ends the whole process, and halving finds it.
            (Err(_), _) => return group.chunks(group.len().div_ceil(2)).try_for_each(|half| self.measure(half, cores)),
        };
        let rounds = group.iter().map(|&at| read(&self.members[at].trial, &finished, cores)).collect_vec();
        // The benchmarks of one process share its start and their set-ups equally.
        let untimed = BOTH.map(|side| {
            let timed = rounds.iter().flatten().map(|round| timed(&round.readings[side])).sum();
            finished[side].wall.saturating_sub(timed) / group.len() as u32
        });
        for (&at, round) in group.iter().zip(rounds) {
            match round {
                Ok(round) => self.add(at, round, &finished, untimed[0].max(untimed[1])),
                Err(error) => self.diagnose(at, cores, error)?,
            }
        }
        self.first_run.get_or_insert(finished);
        self.show_progress();
        Ok(())
    }

    fn add(&mut self, position: usize, round: Round, finished: &[Finished; 2], untimed: Duration) {
        let Member { trial, calibration, last_run, .. } = &mut self.members[position];
        *last_run = finished.iter().map(|side| side.elapsed).max();
        if !calibration.is_done {
            let slower = std::cmp::max_by_key(&round.readings[0], &round.readings[1], |reading| timed(reading));
            calibration.learn(Cost { iterations: slower.iterations.unwrap_or(1), timed: timed(slower), untimed });
            if !calibration.is_done {
                return;
            }
        }
        // Without its CPU time, a benchmark on a shared core would be charged for the other side's turns.
        let has_cpu_time = round.pair(&Metric::CPU_TIME).is_some();
        trial.cannot_share |= self.plan.is_solo || !has_cpu_time;
        if !has_cpu_time {
            trial.rounds.retain(|round| round.cores == Cores::All);
        }
        trial.rounds.extend((has_cpu_time || round.cores == Cores::All).then_some(round));
        if trial.rounds.iter().any(|round| round.pair(&Metric::CPU_TIME).is_none()) {
            let readings = trial.rounds.iter_mut().flat_map(|round| &mut round.readings);
            readings.for_each(|reading| reading.values.retain(|(metric, _)| *metric != Metric::CPU_TIME));
        }
        trial.analyse(false);
    }

    /// Runs each side of a benchmark that failed by itself, to learn which of them is at fault.
    fn diagnose(&mut self, position: usize, cores: Cores, error: Error) -> Result<()> {
        let mut alone = |side: usize| {
            let finished = self.run(&[position], [side; 2], Cores::All, Purpose::Judged);
            let outcome = finished.and_then(|finished| {
                // The side that ran last has left its files.
                let trial = &self.members[position].trial;
                let number =
                    trial.request(Purpose::Judged, Cores::All, self.first_run.is_some(), Duration::ZERO).number;
                let last = &finished[1 - number % 2];
                trial.benchmarks[side].read(last, Cores::All)
            });
            interrupt::check().map(|()| outcome.err())
        };
        let (base, head) = (alone(0)?, alone(1)?);
        let member = &mut self.members[position];
        let crash = |error: Error| {
            let output = error.downcast_ref::<Failed>().map(|failed| failed.output.clone()).unwrap_or_default();
            Absence::Crashed { reason: format!("{error:#}"), output }
        };
        member.absence = match (base, head) {
            (base, Some(head)) => Some(match head.downcast_ref::<Skipped>() {
                Some(Skipped { reason, is_error }) if !is_error || base.is_some() => Absence::Skipped(reason.clone()),
                _ => crash(head),
            }),
            (Some(base), None) => Some(Absence::BrokenInBase(format!("{base:#}"))),
            // They may hold a port or a lock file.
            (None, None) if cores == Cores::Shared => {
                member.trial.rounds.retain(|round| round.cores == Cores::All);
                member.trial.cannot_share = true;
                member.trial.analyse(false);
                None
            }
            (None, None) => Some(crash(error.context("it fails now and then"))),
        };
        Ok(())
    }

    /// `sides` are the two that run, which are the base and the head unless a failure is being examined.
    fn run(&mut self, group: &[usize], sides: [usize; 2], cores: Cores, purpose: Purpose) -> Result<[Finished; 2]> {
        let (leader, sampling) = (&self.members[group[0]], purpose.sampling());
        let request = leader.request(cores, sampling.is_some());
        let all = group.iter().map(|&at| &self.members[at]);
        let all = all
            .map(|it| (it.trial.benchmarks[1].name(), it.request(cores, sampling.is_some()).iterations))
            .collect_vec();
        let invocation = |side: usize| {
            let benchmark = &leader.trial.benchmarks[side];
            let invocation =
                if all.len() > 1 { benchmark.joint_invocation(&all, request) } else { benchmark.invocation(request) };
            anyhow::Ok(Invocation { name: "it".to_owned(), ..invocation? })
        };
        let invocations = [invocation(sides[0])?, invocation(sides[1])?];
        let patience = self.plan.patience(leader.last_run).max(Duration::from_secs(all.len() as u64));
        let round = leader.trial.request(purpose, cores, self.first_run.is_some(), patience);
        self.executor.run(invocations.each_ref(), round)
    }

    fn show_progress(&mut self) {
        let is_done =
            |it: &&Member| it.absence.is_some() || it.calibration.is_done && schedule::needed(&it.trial).is_none();
        let (done, all) = (self.members.iter().filter(is_done).count(), self.members.len());
        let unseen = self.members.iter().filter(|it| it.absence.is_none() && it.trial.rounds.is_empty()).count();
        (self.progress)(Event::Suite { elapsed: self.executor.elapsed(), planned: self.planned, done, unseen, all });
    }
}

/// How long all iterations of a solo round took.
fn timed(reading: &Reading) -> Duration {
    let each_ns = reading.value(&Metric::WALL_TIME).unwrap_or(0.0);
    Duration::from_nanos((each_ns * reading.iterations.unwrap_or(1) as f64) as u64)
}

fn read(trial: &Trial, finished: &[Finished; 2], cores: Cores) -> Result<Round> {
    let round = trial.read(finished, cores)?;
    log::debug!("{} on {} cores: {:?}", trial.name, cores.name(), round.readings);
    Ok(round)
}

/// The samples are weighed as if every run of the benchmark had had the same iterations.
fn sampled_round(trial: &Trial, finished: &[Finished; 2], cores: Cores) -> Result<SampledRound> {
    let round = read(trial, finished, cores)?;
    let common = trial.sampled.first().map_or(&round, |first| &first.round).readings[0].iterations.unwrap_or(1) as f64;
    let recording = |side: usize| {
        let recording = trial.benchmarks[side].recording(&finished[side])?;
        let (mut recording, reading) = (recording.context("no samples were taken")?, &round.readings[side]);
        // A harness's own calibration is timed too, and is in no count of iterations.
        let sampled_iterations = match recording.timed_cpu_ns.zip(reading.value(&Metric::CPU_TIME)) {
            Some((all_ns, each_ns)) if each_ns > 0.0 => all_ns / each_ns,
            _ => reading.iterations.unwrap_or(1) as f64,
        };
        recording.timed.scale = common / sampled_iterations;
        anyhow::Ok(recording)
    };
    Ok(SampledRound { recordings: [recording(0)?, recording(1)?], usages: None, round })
}
