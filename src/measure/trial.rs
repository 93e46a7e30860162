//! One benchmark under measurement: it runs the rounds that the schedule asks for, and keeps what they yield.

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Failed;
use super::executor::{Executor, Finished, RoundRequest, sample_without_losses};
use super::harness::{Benchmark, Recording, Request};
use super::schedule::{Plan, Progress, Step};
use crate::compare::judge::{self, Analysis, Cores, Evidence, Judgement, Limit, Paired, Pairing, Round};
use crate::model::{Usage, interrupt, suggestion};
use crate::sampler::SampleOptions;

/// A round that was sampled. Sampling slows a program, so the verdict does not rest on its values.
pub struct SampledRound {
    pub round: Round,
    pub recordings: [Recording; 2],
    /// Those of a harness's benchmark would be mostly its set-up, so it has none.
    pub usages: Option<[Usage; 2]>,
}

/// What a round is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Judged,
    Crossed,
    Sampled(SampleOptions),
}

impl Purpose {
    pub fn sampling(self) -> Option<SampleOptions> {
        if let Self::Sampled(options) = self { Some(options) } else { None }
    }
}

pub struct Trial {
    pub name: String,
    /// The base's and the head's.
    pub benchmarks: [Box<dyn Benchmark>; 2],
    plan: Plan,
    pub limits: Vec<Limit>,
    risk_share: f64,
    pub rounds: Vec<Round>,
    /// Those in which the sides had different layouts. The verdict does not rest on them.
    pub crossed: Vec<Round>,
    pub sampled: Vec<SampledRound>,
    /// What the rounds so far show.
    pub paired: Paired,
    pub is_out_of_time: bool,
    /// The sides failed when they ran at the same time.
    pub cannot_share: bool,
    /// Both sides used the very same files.
    pub has_same_files: bool,
    spent: [Duration; 2],
    warm_up: Option<Duration>,
}

impl Trial {
    /// `risk_share` is its share of the chance of a false alarm, which the benchmarks of a suite divide among them.
    pub fn new(benchmarks: [Box<dyn Benchmark>; 2], plan: Plan, limits: Vec<Limit>, risk_share: f64) -> Self {
        Self {
            name: benchmarks[1].name().to_owned(),
            benchmarks,
            plan,
            limits,
            risk_share,
            rounds: Vec::new(),
            crossed: Vec::new(),
            sampled: Vec::new(),
            paired: Paired::default(),
            is_out_of_time: false,
            cannot_share: false,
            has_same_files: false,
            spent: [Duration::ZERO; 2],
            warm_up: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs both sides without counting them. They run one after the other, so that a first run fills its caches alone.
    pub fn warm_up(&mut self, executor: &mut dyn Executor) -> Result<[Finished; 2]> {
        let start = executor.elapsed();
        let (round, finished) = self.run(executor, Cores::All)?;
        self.warm_up = Some(executor.elapsed() - start);
        let metrics = round.readings[1].values.iter().map(|(metric, _)| metric).collect_vec();
        let mut named = self.limits.iter().filter_map(|limit| limit.metric.as_deref());
        if let Some(word) = named.find(|word| !metrics.iter().any(|metric| metric.is_called(word))) {
            let names = metrics.iter().map(|metric| metric.name.to_string()).collect_vec();
            bail!("{} has no metric {word}; {}", self.name(), suggestion(word, "metrics", &names));
        }
        Ok(finished)
    }

    /// Runs the next rounds. Returns false, and runs none, once enough is known or the time is spent.
    pub fn step(&mut self, executor: &mut dyn Executor) -> Result<bool> {
        let step = match self.rounds.is_empty() {
            true => Step::Measure(Cores::All, 1),
            false => self.plan.next(&self.progress(&self.judgement(), executor)),
        };
        log::debug!("{}: {step:?}", self.name());
        if let Step::Measure(cores, count) = step {
            self.measure(executor, cores, count)?;
        }
        self.is_out_of_time = step == Step::OutOfTime;
        self.analyse(self.is_out_of_time);
        Ok(matches!(step, Step::Measure(..)))
    }

    /// Works out what the rounds so far show.
    pub fn analyse(&mut self, is_final: bool) {
        self.paired = Paired::of(&self.rounds, Analysis { is_final, risk_share: self.risk_share });
    }

    pub fn measure(&mut self, executor: &mut dyn Executor, cores: Cores, count: usize) -> Result<()> {
        for _ in 0..count {
            let start = executor.elapsed();
            match self.run(executor, cores) {
                Ok((round, _)) => self.rounds.push(round),
                // Each ran well alone, so they may hold a port or a lock file. If not, a solo round will fail too.
                Err(error) if cores == Cores::Shared && error.is::<Failed>() => {
                    log::info!("{error} beside the other side, so from now on they run in turn");
                    self.rounds.retain(|round| round.cores == Cores::All);
                    self.cannot_share = true;
                    return self.measure(executor, Cores::All, 1);
                }
                Err(error) => return Err(error),
            }
            self.spent[cores as usize] += executor.elapsed() - start;
        }
        Ok(())
    }

    pub fn has_several_layouts(&self) -> bool {
        !self.rounds.iter().filter_map(|round| round.layouts).all_equal()
    }

    /// Runs the rounds that show how far layout alone moves the benchmark.
    pub fn cross_layouts(&mut self, executor: &mut dyn Executor) -> Result<()> {
        let (cores, count) = self.plan.crossed_rounds(&self.progress(&self.judgement(), executor));
        while self.has_several_layouts() && self.crossed.len() < count {
            let finished = self.execute(executor, Purpose::Crossed, cores)?;
            self.crossed.push(self.read(&finished, cores)?);
        }
        Ok(())
    }

    /// What a round of this kind is asked with. Each kind counts its own rounds, so that the order swaps within each
    /// however the kinds take turns. `is_warm` says that the sides have run before.
    pub fn request(&self, purpose: Purpose, cores: Cores, is_warm: bool, patience: Duration) -> RoundRequest {
        let earlier = self.rounds.iter().chain(self.sampled.iter().map(|it| &it.round)).filter(|it| it.cores == cores);
        let is_crossed = matches!(purpose, Purpose::Crossed);
        let number = if is_crossed { self.crossed.len() } else { earlier.count() } + usize::from(is_warm);
        let sampling = purpose.sampling().filter(|_| !self.benchmarks[1].samples_itself());
        RoundRequest { number, is_crossed, cores, sampling, patience }
    }

    /// Runs the sampled rounds. Where nothing may sample, the verdict stands without them, and this returns why.
    pub fn sample(&mut self, executor: &mut dyn Executor) -> Result<Option<anyhow::Error>> {
        for (cores, options) in self.plan.sampled_rounds(&self.progress(&self.judgement(), executor)) {
            let finished =
                sample_without_losses(options, |options| self.execute(executor, Purpose::Sampled(options), cores));
            let (round, [base, head]) = match finished.and_then(|it| Ok((self.read(&it, cores)?, it))) {
                Ok(outcome) => outcome,
                Err(error) => return interrupt::check().map(|()| Some(error)),
            };
            if let Some(recordings) = self.benchmarks[0].recording(&base)?.zip(self.benchmarks[1].recording(&head)?) {
                self.sampled.push(SampledRound {
                    round,
                    recordings: recordings.into(),
                    usages: Some([base.usage, head.usage]),
                });
            }
        }
        Ok(None)
    }

    /// What the judge says of the rounds so far. There must be one.
    pub fn judgement(&self) -> Judgement {
        let Paired { changes, doubt, .. } = &self.paired;
        let evidence =
            Evidence { changes, pairing: Pairing::Paired, doubt: doubt.as_deref(), title: None, settling_command: "" };
        judge::judge(&evidence, &self.limits)
    }

    fn progress<'a>(&'a self, judgement: &'a Judgement, executor: &dyn Executor) -> Progress<'a> {
        Progress {
            paired: &self.paired,
            judgement,
            spent: self.spent,
            warm_up: self.warm_up.unwrap_or_default(),
            elapsed: executor.elapsed(),
            cannot_share: self.cannot_share,
            has_same_files: self.has_same_files,
        }
    }

    fn run(&self, executor: &mut dyn Executor, cores: Cores) -> Result<(Round, [Finished; 2])> {
        let finished = self.execute(executor, Purpose::Judged, cores)?;
        Ok((self.read(&finished, cores)?, finished))
    }

    pub fn read(&self, finished: &[Finished; 2], cores: Cores) -> Result<Round> {
        let read = |side: usize| self.benchmarks[side].read(&finished[side], cores);
        let layouts = finished[0].layout.zip(finished[1].layout).map(Into::into);
        Ok(Round { cores, readings: [read(0)?, read(1)?], layouts })
    }

    fn execute(&self, executor: &mut dyn Executor, purpose: Purpose, cores: Cores) -> Result<[Finished; 2]> {
        let once = Request::once(cores, purpose.sampling().is_some());
        let request = self.request(purpose, cores, self.warm_up.is_some(), self.plan.patience(self.warm_up));
        let invocations = [self.benchmarks[0].invocation(once)?, self.benchmarks[1].invocation(once)?];
        let finished = executor.run(invocations.each_ref(), request)?;
        log::debug!(
            "round {} on {} cores: {:?}",
            request.number,
            cores.name(),
            finished.each_ref().map(|it| (it.usage.cpu_ns(), it.wall, it.elapsed))
        );
        Ok(finished)
    }
}
