//! Estimates the samples that a plain user does not get, because they fell in the kernel.

use super::activity::{Activity, ActivityKind};
use crate::import::ThreadState;
use crate::model::Map;

pub struct MissedSamples {
    period_ns: u64,
    /// By thread id.
    running_since: Map<i32, u64>,
    running_ns: u64,
    taken: u64,
}

impl MissedSamples {
    pub fn new(period_ns: u64) -> Self {
        Self { period_ns, running_since: Map::default(), running_ns: 0, taken: 0 }
    }

    pub fn note(&mut self, activity: &Activity) {
        let (tid, time) = (activity.thread.tid, activity.time);
        match &activity.kind {
            ActivityKind::Sample(sample) if sample.event == 0 => self.taken += 1,
            ActivityKind::Switch(ThreadState::Running) | ActivityKind::Name { is_exec: true, .. } => {
                self.running_since.entry(tid).or_insert(time);
            }
            ActivityKind::Switch(_) | ActivityKind::Exit => {
                self.running_ns += self.running_since.remove(&tid).map_or(0, |since| time.saturating_sub(since));
            }
            _ => {}
        }
    }

    pub fn count(&self) -> i64 {
        (self.running_ns / self.period_ns.max(1)).saturating_sub(self.taken).cast_signed()
    }
}
