//! Bills the time that threads were blocked to the stacks at which they were seen waiting.
//!
//! A recorder looks at blocked threads about once a millisecond, so it sees every long wait and only some short ones.
//! The time of the waits that it missed goes to the thread's next wait of a like length that it does see.

use super::activity::Thread;
use super::stacks::Chain;
use crate::model::Map;

/// A wait stands for missed ones if it is at most this many times as long as the longest of them.
const LIKE_LENGTH: u64 = 4;

#[derive(Clone)]
pub struct WaitSample {
    pub time: u64,
    pub chain: Chain,
}

pub struct BilledWait {
    pub thread: Thread,
    pub nanoseconds: u64,
    /// `None` if the thread was never seen in such a wait.
    pub wait_sample: Option<WaitSample>,
}

struct ThreadWaits {
    thread: Thread,
    blocked_since: Option<u64>,
    wait_sample: Option<WaitSample>,
    missed_ns: u64,
    longest_missed_ns: u64,
    /// The last sample that stood for missed waits.
    stand_in: Option<WaitSample>,
}

#[derive(Default)]
pub struct Waits {
    /// By thread id.
    accounts: Map<i32, ThreadWaits>,
}

impl Waits {
    pub fn block(&mut self, thread: Thread, time: u64) {
        let new = || ThreadWaits {
            thread,
            blocked_since: None,
            wait_sample: None,
            missed_ns: 0,
            longest_missed_ns: 0,
            stand_in: None,
        };
        self.accounts.entry(thread.tid).or_insert_with(new).blocked_since.get_or_insert(time);
    }

    pub fn add_sample(&mut self, tid: i32, wait_sample: WaitSample) {
        if let Some(account) = self.accounts.get_mut(&tid).filter(|account| account.blocked_since.is_some()) {
            account.wait_sample = Some(wait_sample);
        }
    }

    pub fn wake(&mut self, tid: i32, time: u64) -> Option<BilledWait> {
        let account = self.accounts.get_mut(&tid)?;
        let mut nanoseconds = time.saturating_sub(account.blocked_since.take()?);
        let Some(wait_sample) = account.wait_sample.take() else {
            account.missed_ns += nanoseconds;
            account.longest_missed_ns = account.longest_missed_ns.max(nanoseconds);
            return None;
        };
        if nanoseconds <= LIKE_LENGTH * account.longest_missed_ns {
            nanoseconds += std::mem::take(&mut account.missed_ns);
            (account.longest_missed_ns, account.stand_in) = (0, Some(wait_sample.clone()));
        }
        Some(BilledWait { thread: account.thread, nanoseconds, wait_sample: Some(wait_sample) })
    }

    /// Bills all that is left, when a thread or its program ends.
    pub fn settle(&mut self, tid: i32, time: u64) -> Vec<BilledWait> {
        let last = self.wake(tid, time);
        let missed = self.accounts.remove(&tid).filter(|account| account.missed_ns > 0).map(|account| BilledWait {
            thread: account.thread,
            nanoseconds: account.missed_ns,
            wait_sample: account.stand_in,
        });
        last.into_iter().chain(missed).collect()
    }

    pub fn settle_all(&mut self, time: u64) -> Vec<BilledWait> {
        let tids: Vec<i32> = self.accounts.keys().copied().collect();
        tids.into_iter().flat_map(|tid| self.settle(tid, time)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missed_waits_go_to_a_seen_wait_of_like_length() {
        let (mut waits, thread, mut time) = (Waits::default(), Thread { pid: 1, tid: 1 }, 0);
        let mut billed = Vec::new();
        for (length, is_seen) in [(10, false), (1000, true), (10, false), (12, true), (7, false)] {
            waits.block(thread, time);
            if is_seen {
                waits.add_sample(1, WaitSample { time: length, chain: Chain::none() });
            }
            time += length;
            billed.extend(waits.wake(1, time));
        }
        billed.extend(waits.settle_all(time));
        let billed: Vec<_> =
            billed.into_iter().map(|wait| (wait.wait_sample.unwrap().time, wait.nanoseconds)).collect();
        assert_eq!(billed, [(1000, 1000), (12, 32), (12, 7)]);
    }
}
