//! Measures the benchmarks of a harness, each against its namesake on the other side.
//!
//! All are first screened in a few short rounds. The time that is left goes to those that are still in doubt.

mod calibration;
mod edits;
mod pairing;
mod runner;
pub mod schedule;
mod session;

use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use runner::{Member, Runner};
pub use session::{Job, Kept, Revisions};

use super::ab::Event;
use super::executor::{Executor, Finished};
use super::trial::Trial;
use super::workspace::watch::{Opened, opened_during};
use crate::compare::Verdict;
use crate::compare::suite::SuiteNotes;
use crate::model::suggestion;

/// A suite whose benchmarks have been measured.
struct Measured {
    pub trials: Vec<Trial>,
    /// The first run of both sides that succeeded.
    pub first_run: Option<[Finished; 2]>,
    /// What the benchmarks opened in their first runs.
    pub opened: Option<[Opened; 2]>,
    pub warnings: Vec<String>,
}

/// What becomes of a benchmark that cannot be compared is added to `notes`.
fn measure(
    trials: Vec<Trial>,
    job: &Job<'_>,
    executor: &mut dyn Executor,
    notes: &mut SuiteNotes,
    progress: &mut dyn FnMut(Event<'_>),
) -> Result<Measured> {
    let plan = job.settings.plan;
    let time = schedule::Time::new(plan, trials.len());
    let members = trials.into_iter().map(Member::new).collect();
    let mut runner = Runner { members, executor, plan, first_run: None, progress, planned: time.for_rounds };
    let (calibrated, opened) = opened_during(job.trees(), || runner.calibrate(time));
    calibrated?;
    refuse_unknown_metrics(&mut runner.members)?;
    while runner.measure_undecided(time)? {}
    for member in runner.members.iter_mut().filter(|member| member.absence.is_none()) {
        let is_out_of_time = schedule::needed(&member.trial).is_some();
        member.trial.is_out_of_time = is_out_of_time;
        member.trial.analyse(is_out_of_time);
    }
    let mut warnings = Vec::new();
    if !plan.is_brief {
        warnings = sample_slower(&mut runner, time.for_samples)?;
        runner.cross_layouts(time)?;
    }
    let mut trials = Vec::new();
    for Member { trial, absence, .. } in runner.members {
        match absence {
            Some(absence) => notes.absent.push((trial.name, absence)),
            None => trials.push(trial),
        }
    }
    Ok(Measured { trials, first_run: runner.first_run, opened, warnings })
}

/// A limit on a metric applies to the benchmarks that have it, and some benchmark must.
fn refuse_unknown_metrics(members: &mut [Member]) -> Result<()> {
    let mut trials = members.iter_mut().filter(|it| it.absence.is_none()).map(|it| &mut it.trial).collect_vec();
    let metrics_of =
        |trial: &Trial| trial.rounds[0].readings[1].values.iter().map(|(metric, _)| metric.clone()).collect_vec();
    let all = trials.iter().flat_map(|trial| metrics_of(trial)).unique().collect_vec();
    for trial in &mut trials {
        let mut named = trial.limits.iter().filter_map(|limit| limit.metric.as_deref());
        if let Some(word) = named.find(|word| !all.iter().any(|metric| metric.is_called(word))) {
            let names = all.iter().map(|metric| &metric.name).collect_vec();
            bail!("the suite has no metric {word}; {}", suggestion(word, "metrics", &names));
        }
        let own = metrics_of(trial);
        trial.limits.retain(|limit| limit.metric.as_ref().is_none_or(|word| own.iter().any(|it| it.is_called(word))));
    }
    Ok(())
}

/// Samples the slower benchmarks, the worst first. The first few are sampled even when `until` has passed.
fn sample_slower(runner: &mut Runner<'_>, until: Duration) -> Result<Vec<String>> {
    const ALWAYS_SAMPLED: usize = 3;
    let judged = runner.members.iter().enumerate().filter(|(_, member)| member.absence.is_none());
    let judged = judged.map(|(position, member)| (position, member.trial.judgement()));
    let slower = judged.filter(|(_, it)| it.outcome == Verdict::Slower).sorted_by(|a, b| a.1.worst_first(&b.1));
    for (rank, (position, _)) in slower.enumerate() {
        if rank >= ALWAYS_SAMPLED && runner.executor.elapsed() > until {
            return Ok(vec![
                "the time ran out before every slower benchmark was sampled; --filter finds the line of one".into(),
            ]);
        }
        (runner.progress)(Event::Sampling);
        if let Some(error) = runner.sample(position)? {
            return Ok(vec![format!("sampling failed, so not every slower benchmark has its line: {error:#}")]);
        }
    }
    Ok(Vec::new())
}
