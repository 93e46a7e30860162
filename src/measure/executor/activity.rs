//! Wall time without what other programs took, from brief polls of the state of a command's threads.
//!
//! The kernel counts CPU time exactly, but not how long a command would have taken on a machine of its own. The polls
//! tell for how long no thread wanted a core, and how many wanted one in the rest of the time. With the CPU time,
//! that gives the wall time. It needs only `/proc`, so it works in any container.

use std::path::PathBuf;
use std::time::Duration;

use crate::model::Set;

/// The pause between two polls is a fiftieth of the time so far, within these bounds. For a long command it grows again.
const PAUSES: [Duration; 2] = [Duration::from_micros(250), Duration::from_millis(2)];
/// Polling may take this share of one core, however many threads there are.
const POLLING_SHARE: f64 = 0.05;

/// The processes under a reaper, at one moment.
#[derive(Default)]
pub struct Poll {
    /// Threads that run, or wait only for a core.
    pub runnable: usize,
    /// Threads that have not ended.
    pub alive: usize,
    pub processes: Vec<u32>,
}

impl Poll {
    pub fn at(reaper: u32) -> Self {
        let mut poll = Self::default();
        poll.add_children(&format!("/proc/{reaper}/task/{reaper}"));
        poll
    }

    /// Threads may end at any moment, so a file that cannot be read is passed over.
    fn add_children(&mut self, thread: &str) {
        let listed = std::fs::read_to_string(format!("{thread}/children")).unwrap_or_default();
        for pid in listed.split_whitespace().filter_map(|pid| pid.parse().ok()) {
            self.processes.push(pid);
            for thread in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
                let thread = thread.path().display().to_string();
                let stat = std::fs::read(format!("{thread}/stat")).unwrap_or_default();
                // The state follows the thread's name, which stands in parentheses and may hold any.
                let state = stat.iter().rposition(|byte| *byte == b')').and_then(|end| stat.get(end + 2));
                // A thread that a sampler holds would be running.
                self.runnable += usize::from(matches!(state, Some(b'R' | b't')));
                self.alive += usize::from(!matches!(state, None | Some(b'Z' | b'X')));
                self.add_children(&thread);
            }
        }
    }

    /// The programs and libraries that the processes have mapped.
    pub fn programs(&self) -> Set<PathBuf> {
        let maps = self.processes.iter().filter_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/maps")).ok());
        let programs = |maps: String| {
            let code = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|mode| mode.contains('x')));
            code.filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..]))).collect::<Vec<_>>()
        };
        maps.flat_map(programs).collect()
    }
}

/// How long to wait for the next poll, when the last one took `cost`.
pub fn pause(elapsed: Duration, cost: Duration) -> Duration {
    let usual = (elapsed / 50).clamp(PAUSES[0], PAUSES[1].max(elapsed / 500));
    // An even pause could keep in step with the command's own timers.
    usual.max(cost.div_f64(POLLING_SHARE)).mul_f64(0.5 + fastrand::f64())
}

/// What the polls of one run add up to. Times count from its start.
pub struct Activity {
    cores: usize,
    /// The last poll's time, and the cores that were wanted then.
    last: (Duration, usize),
    /// In which no thread wanted a core.
    blocked: Duration,
    /// The CPU time that the command would have got, had it always had the cores that it wanted.
    demand: Duration,
    /// The command's own process has ended, and nobody waits for the rest.
    has_returned: bool,
}

impl Activity {
    pub fn new(cores: usize) -> Self {
        Self { cores, last: (Duration::ZERO, 1), blocked: Duration::ZERO, demand: Duration::ZERO, has_returned: false }
    }

    /// Each half of the time between two polls is put down to the nearer one.
    pub fn note(&mut self, at: Duration, runnable: usize) {
        let (half, wanted) = (at.saturating_sub(self.last.0) / 2, runnable.min(self.cores));
        for wanted in [self.last.1, wanted] {
            self.demand += half * wanted as u32;
            if wanted == 0 && !self.has_returned {
                self.blocked += half;
            }
        }
        self.last = (at.max(self.last.0), wanted);
    }

    /// A process has ended, for which it had to run.
    pub fn note_end(&mut self, at: Duration, is_the_command: bool) {
        self.note(at, self.last.1.max(1));
        self.has_returned |= is_the_command;
    }

    /// The wall time, and the part of it in which all threads were blocked.
    pub fn wall_and_blocked(&self, elapsed: Duration, cpu: Duration) -> (Duration, Duration) {
        let blocked = self.blocked.min(elapsed);
        let granted = (cpu.as_secs_f64() / self.demand.as_secs_f64().max(f64::MIN_POSITIVE)).min(1.0);
        (blocked + (elapsed - blocked).mul_f64(granted), blocked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each phase is its milliseconds by the clock, and its runnable threads. There are two cores.
    fn wall_and_blocked_ms(phases: &[(u64, usize)], cpu_ms: u64) -> (u128, u128) {
        let (mut activity, mut at) = (Activity::new(2), Duration::ZERO);
        for &(length, runnable) in phases {
            for _ in 0..length * 10 {
                at += Duration::from_micros(100);
                activity.note(at, runnable);
            }
        }
        activity.note_end(at, true);
        let (wall, blocked) = activity.wall_and_blocked(at, Duration::from_millis(cpu_ms));
        let rounded = |time: Duration| (time.as_micros() + 500) / 1000;
        (rounded(wall), rounded(blocked))
    }

    #[test]
    fn time_lost_to_other_programs_is_left_out_and_sleep_is_not() {
        assert_eq!(wall_and_blocked_ms(&[(100, 1), (50, 0), (100, 1)], 200), (250, 50));
        assert_eq!(wall_and_blocked_ms(&[(300, 1), (50, 0), (300, 1)], 200), (250, 50));
    }

    #[test]
    fn threads_count_as_far_as_there_are_cores_for_them() {
        assert_eq!(wall_and_blocked_ms(&[(100, 1), (100, 8)], 300), (200, 0));
        assert_eq!(wall_and_blocked_ms(&[(300, 1), (300, 8)], 300), (200, 0));
    }
}
