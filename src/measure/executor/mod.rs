//! The executor: runs commands, and reports what the kernel counted for them.
//!
//! It is the only part of measuring that has effects on processes, so tests put a simulated machine in its place.

mod activity;
mod in_layouts;
mod input;
mod machine;
mod process;
mod running;

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
pub use in_layouts::InLayouts;
pub use input::StandardInput;
pub use machine::Machine;
use process::Process;

use super::Failed;
use crate::compare::judge::Cores;
use crate::model::{Set, Usage, interrupt};
use crate::sampler::SampleOptions;

/// While nothing else is to be done, Ctrl-C is looked for this often.
const INTERRUPT_PAUSE: Duration = Duration::from_millis(20);
const BEARABLE_LOSS: f64 = 0.02;
const RETRIES_AFTER_LOSSES: usize = 3;

/// A command, ready to run.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// What messages call it.
    pub name: String,
    /// The program and its arguments.
    pub words: Vec<OsString>,
    pub folder: PathBuf,
    /// Changes to this program's own. `None` removes a variable.
    pub environment: Vec<(OsString, Option<OsString>)>,
}

/// How to run one round, in which the base and the head run once each.
#[derive(Clone, Copy)]
pub struct RoundRequest {
    /// It varies the order, the core, the layout and the size of the environment. 0 is the warm-up.
    pub number: usize,
    /// The sides get different layouts, which shows how far layout alone moves them.
    pub is_crossed: bool,
    pub cores: Cores,
    pub sampling: Option<SampleOptions>,
    /// A command that runs for longer is taken to hang.
    pub patience: Duration,
}

impl RoundRequest {
    /// The base's and the head's, of `count` layouts. Each pass starts one further on, so that a layout does not always
    /// meet one order of the sides.
    pub fn layouts(&self, count: usize) -> [usize; 2] {
        let layout = self.number + self.number / count;
        [layout % count, (layout + usize::from(self.is_crossed)) % count]
    }
}

/// One side's part in a round.
#[derive(Clone, Default)]
pub struct Finished {
    /// Of all its processes, including those that nobody waited for.
    pub usage: Usage,
    /// By the clock, until the command's own process ended.
    pub elapsed: Duration,
    /// The same without the time that was lost to other programs, or to the other side.
    pub wall: Duration,
    /// The part of that in which every thread slept or waited.
    pub blocked: Duration,
    /// The files that hold its standard output and its errors, until the next round.
    pub printed: [PathBuf; 2],
    /// The programs and libraries that it was seen to run. They are collected only in the warm-up.
    pub programs: Set<PathBuf>,
    pub recording: Option<PathBuf>,
    /// The share of its samples that the recorder lost.
    pub lost_share: f64,
    /// `None` if it ran as it was built.
    pub layout: Option<usize>,
}

pub trait Executor {
    /// Runs the base and the head. If one of them fails, the error is [`Failed`].
    fn run(&mut self, invocations: [&Invocation; 2], round: RoundRequest) -> Result<[Finished; 2]>;

    /// The time since measuring began.
    fn elapsed(&self) -> Duration;
}

/// Runs a sampled round, and runs it again at a lower rate while the recorder loses samples, as it may on a busy
/// machine. Losses come in bursts and hit one side more than the other, so they would point to the wrong line.
pub fn sample_without_losses(
    mut options: SampleOptions,
    mut run: impl FnMut(SampleOptions) -> Result<[Finished; 2]>,
) -> Result<[Finished; 2]> {
    for _ in 0..RETRIES_AFTER_LOSSES {
        let finished = run(options)?;
        if finished.iter().all(|side| side.lost_share <= BEARABLE_LOSS) {
            return Ok(finished);
        }
        log::info!("the recorder lost samples, so the round is run again at half the rate");
        // It stays odd, so that no loop keeps in step with it.
        options.period_ns = 2 * options.period_ns + 1;
    }
    run(options)
}

/// Runs a command that is not measured, such as a build, with all that it prints in the file `log`.
pub fn run_to_end(invocation: &Invocation, log: &Path) -> Result<()> {
    let output = File::create(log).with_context(|| log.display().to_string())?;
    let mut process = Process::start(invocation, Stdio::null(), [output.try_clone()?, output])?;
    process.release()?;
    loop {
        interrupt::check()?;
        if wait_for_any(&[process.descriptor()], INTERRUPT_PAUSE).contains(&true) {
            match process.next_ended()?.with_context(|| format!("lost sight of {}", invocation.name))? {
                ended if ended.pid != process.pid => {}
                ended if ended.status.success() => return Ok(()),
                ended => return Err(Failed::error(format!("{} failed ({})", invocation.name, ended.status), &[log])),
            }
        }
    }
}

/// Waits until one of the descriptors can be read, and says which can. A signal ends the wait early.
fn wait_for_any(descriptors: &[RawFd], wait: Duration) -> Vec<bool> {
    let mut watched: Vec<_> =
        descriptors.iter().map(|&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    let timeout = libc::timespec { tv_sec: wait.as_secs() as _, tv_nsec: wait.subsec_nanos().into() };
    // SAFETY: the call writes only within `watched`.
    unsafe { libc::ppoll(watched.as_mut_ptr(), watched.len() as _, &timeout, std::ptr::null()) };
    watched.iter().map(|one| one.revents != 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The periods at which a round is run, if the head loses half its samples at any period below `fastest_whole_ns`.
    fn periods(fastest_whole_ns: u64) -> Vec<u64> {
        let mut periods = Vec::new();
        let run = |SampleOptions { period_ns, .. }| {
            periods.push(period_ns);
            let lost_share = if period_ns < fastest_whole_ns { 0.5 } else { 0.0 };
            Ok([Finished::default(), Finished { lost_share, ..Finished::default() }])
        };
        sample_without_losses(SampleOptions { period_ns: 100, waits: false }, run).unwrap();
        periods
    }

    #[test]
    fn a_round_that_loses_samples_is_run_again_more_slowly_but_not_for_ever() {
        assert_eq!(
            [periods(100), periods(300), periods(u64::MAX)],
            [&[100][..], &[100, 201, 403], &[100, 201, 403, 807]]
        );
    }
}
