//! Follows commands from their start until their last process has ended.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::activity::{self, Activity, Poll};
use super::process::{self, Ended, Process};
use super::{Finished, INTERRUPT_PAUSE, Invocation, RoundRequest, wait_for_any};
use crate::compare::judge::Cores;
use crate::measure::Failed;
use crate::model::{Usage, interrupt};

/// On a shared core the polls only watch for rare long waits, so they are this many times further apart.
const SHARED_PAUSE: u32 = 4;
/// Processes that stay busy after the command has returned are ended after this many times its own time, or these seconds.
const BUSY_BACKGROUND: (u32, Duration) = (10, Duration::from_secs(10));

pub struct Running<'a> {
    invocation: &'a Invocation,
    pub process: Process,
    /// Processes that stay after the command has returned are ended once they have been idle for this long.
    idle_allowance: Duration,
    started: Duration,
    last_busy: Duration,
    /// What the shell used before the command started.
    shell_ns: i64,
    activity: Activity,
    has_returned: bool,
    /// Whether some of its processes had to be ended, as a daemon has to.
    pub has_left_daemons: bool,
    is_done: bool,
    failure: Option<anyhow::Error>,
    pub finished: Finished,
}

impl<'a> Running<'a> {
    /// `cores` is how many it may use.
    pub fn new(invocation: &'a Invocation, process: Process, cores: usize, idle_allowance: Duration) -> Self {
        Self {
            invocation,
            process,
            idle_allowance,
            started: Duration::ZERO,
            last_busy: Duration::ZERO,
            shell_ns: 0,
            activity: Activity::new(cores),
            has_returned: false,
            has_left_daemons: false,
            is_done: false,
            failure: None,
            finished: Finished::default(),
        }
    }

    fn release(&mut self) -> Result<()> {
        self.shell_ns = self.process.cpu_so_far().as_nanos() as i64;
        self.started = process::now();
        self.process.release()
    }

    fn take(&mut self, ended: Option<Ended>) -> Result<()> {
        let Some(Ended { pid, status, at, usage }) = ended else {
            ensure!(self.has_returned, "lost sight of {}", self.invocation.name);
            self.finish();
            return Ok(());
        };
        let (at, is_the_command) = (at.saturating_sub(self.started), pid == self.process.pid);
        self.finished.usage = sum(self.finished.usage, usage);
        self.activity.note_end(at, is_the_command);
        if is_the_command {
            let printed = self.finished.printed.each_ref().map(AsRef::as_ref);
            let failure = || Failed::error(format!("{} failed ({status})", self.invocation.name), &printed);
            self.failure = (!status.success()).then(failure);
            (self.has_returned, self.last_busy, self.finished.elapsed) = (true, at, at);
        }
        Ok(())
    }

    fn finish(&mut self) {
        let Finished { usage, elapsed, .. } = &mut self.finished;
        let from_system = self.shell_ns.min(usage.system_ns);
        usage.system_ns -= from_system;
        usage.user_ns = (usage.user_ns - (self.shell_ns - from_system)).max(0);
        let cpu = Duration::from_nanos(usage.cpu_ns() as u64);
        (self.finished.wall, self.finished.blocked) = self.activity.wall_and_blocked(*elapsed, cpu);
        self.is_done = true;
    }

    fn poll(&mut self, round: RoundRequest) -> Result<()> {
        let (at, poll) = (process::now() - self.started, Poll::at(self.process.reaper()));
        // With nothing alive, its end is only waiting to be reported.
        if poll.alive > 0 {
            self.activity.note(at, poll.runnable);
        }
        if round.number == 0 {
            self.finished.programs.extend(poll.programs());
        }
        if poll.runnable > 0 || poll.alive == 0 && !self.has_returned {
            self.last_busy = at;
        }
        ensure!(
            self.has_returned || at <= round.patience,
            "{} has not ended in {} s; raise --max-time if it needs longer",
            self.invocation.name,
            round.patience.as_secs()
        );
        let too_long = BUSY_BACKGROUND.1.max(self.finished.elapsed * BUSY_BACKGROUND.0);
        if self.has_returned && (at.saturating_sub(self.last_busy) > self.idle_allowance || at > too_long) {
            self.has_left_daemons |= poll.alive > 0;
            self.process.kill();
        }
        Ok(())
    }
}

/// Starts the commands together, and returns when all their processes have ended. If one fails, the other is left to
/// finish, as a program that is killed may leave its lock file behind.
pub fn follow(commands: &mut [Running<'_>], round: RoundRequest) -> Result<()> {
    commands.iter_mut().try_for_each(Running::release)?;
    let (start, mut cost) = (process::now(), Duration::ZERO);
    loop {
        let mut open = commands.iter_mut().filter(|command| !command.is_done).collect_vec();
        if open.is_empty() {
            return commands.iter_mut().find_map(|command| command.failure.take()).map_or(Ok(()), Err);
        }
        interrupt::check()?;
        let pause = activity::pause(process::now() - start, cost);
        let pause = if round.cores == Cores::Shared { pause * SHARED_PAUSE } else { pause };
        let descriptors = open.iter().map(|command| command.process.descriptor()).collect_vec();
        let have_news = wait_for_any(&descriptors, pause.min(10 * INTERRUPT_PAUSE));
        let before = process::own_cpu();
        for (command, has_news) in open.iter_mut().zip(have_news) {
            if has_news {
                let ended = command.process.next_ended()?;
                command.take(ended)?;
            } else {
                command.poll(round)?;
            }
        }
        cost = process::own_cpu() - before;
    }
}

/// Peak memory is that of the largest process.
fn sum(one: Usage, other: Usage) -> Usage {
    Usage {
        user_ns: one.user_ns + other.user_ns,
        system_ns: one.system_ns + other.system_ns,
        peak_bytes: one.peak_bytes.max(other.peak_bytes),
        minor_faults: one.minor_faults + other.minor_faults,
        major_faults: one.major_faults + other.major_faults,
        voluntary_switches: one.voluntary_switches + other.voluntary_switches,
        involuntary_switches: one.involuntary_switches + other.involuntary_switches,
    }
}
