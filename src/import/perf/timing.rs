//! Divides a recording's wall time into running, waiting, and time lost to other programs.

use crate::model::{Map, Timing};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ThreadState {
    Running,
    /// It could run, and has no CPU.
    Preempted,
    Blocked,
}

impl ThreadState {
    /// From the `misc` field of a context switch's record.
    pub fn after_switch(misc: u16) -> Self {
        const SWITCH_OUT: u16 = 1 << 13;
        const PREEMPTED: u16 = 1 << 14;
        match (misc & SWITCH_OUT, misc & PREEMPTED) {
            (0, _) => Self::Running,
            (_, 0) => Self::Blocked,
            _ => Self::Preempted,
        }
    }
}

#[derive(Default)]
pub struct Clock {
    /// The times of the first and the last record.
    span: Option<(u64, u64)>,
    /// By thread id.
    threads: Map<i32, ThreadState>,
    /// How many threads are running, and how many are preempted.
    counts: [u32; 2],
    counts_since: Option<u64>,
    /// The time that was spent with each value of `counts`.
    spent: Map<[u32; 2], u64>,
    pub has_switches: bool,
}

impl Clock {
    /// A record that perf made up has the time 0.
    #[inline]
    fn tick(&mut self, time: u64) {
        if time > 0 {
            self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        }
    }

    /// `None` is the end of the thread.
    #[inline]
    pub fn set(&mut self, tid: i32, state: Option<ThreadState>, time: u64) {
        self.tick(time);
        let before = self.threads.get(&tid).copied();
        if before == state || time == 0 {
            return;
        }
        if let Some(since) = self.counts_since.replace(time) {
            let spent = self.spent.entry(self.counts).or_default();
            *spent = spent.saturating_add(time.saturating_sub(since));
        }
        for (count, counted) in self.counts.iter_mut().zip([ThreadState::Running, ThreadState::Preempted]) {
            *count = *count + u32::from(state == Some(counted)) - u32::from(before == Some(counted));
        }
        match state {
            Some(state) => self.threads.insert(tid, state),
            None => self.threads.remove(&tid),
        };
    }

    /// Threads that take a CPU from each other lose the program no time. So only as many count as ever ran at once.
    pub fn timing(&self) -> Timing {
        let cpus = self.spent.keys().map(|[running, _]| *running).max().unwrap_or(0).max(1);
        let lost = |(&[running, preempted], &time): (&[u32; 2], &u64)| {
            let wanted = (running + preempted).min(cpus);
            time as f64 * f64::from(wanted - running) / f64::from(wanted.max(1))
        };
        let signed = |time: u64| i64::try_from(time).unwrap_or(i64::MAX);
        Timing {
            duration_ns: self.span.map(|(first, last)| signed(last - first)),
            blocked_ns: self.has_switches.then(|| signed(self.spent.get(&[0, 0]).copied().unwrap_or(0))),
            preempted_ns: self.has_switches.then(|| self.spent.iter().map(lost).sum::<f64>() as i64),
            cpu_ns: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ThreadState::*;
    use super::*;

    #[test]
    fn waiting_is_kept_apart_from_preemption_by_others_and_by_its_own_threads() {
        let mut clock = Clock { has_switches: true, ..Clock::default() };
        for (time, tid, state) in [
            (100, 1, Some(Running)),
            (110, 1, Some(Blocked)),
            (140, 1, Some(Running)),
            (150, 1, Some(Preempted)),
            (157, 1, Some(Running)),
            (160, 2, Some(Preempted)),
            (180, 1, None),
            (180, 2, Some(Running)),
            (200, 2, None),
        ] {
            clock.set(tid, state, time);
        }
        let Timing { duration_ns, blocked_ns, preempted_ns, .. } = clock.timing();
        assert_eq!([duration_ns, blocked_ns, preempted_ns], [100, 30, 7].map(Some));
    }
}
