//! Follows a program's threads, answers their stops, and samples those that run.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use super::calls::Calls;
use super::maps::Maps;
use super::ticker::Ticker;
use super::tracee::{self, Registers, Stop, Tracee};
use crate::import::ThreadState;
use crate::model::Map;
use crate::sampler::activity::{Activity, ActivityKind, RawSample, Sink, StackCopy, Thread, now};
use crate::sampler::procfs::{self, Schedule};

/// The tracer wakes at least this often, to see whether it is to end.
const LONGEST_TICK_NS: u64 = 5_000_000;
/// With very many threads, the pause between two looks at all of them grows to this many times what a look takes.
const PAUSE_PER_COST: u64 = 3;
/// Activity is passed on this often, so that the writer is not woken for each sample.
const BATCH_NS: u64 = 10_000_000;
/// How long to wait, at the end, for the threads that are still to stop because of us.
const RELEASE_PATIENCE_NS: u64 = 1_000_000_000;
/// A thread that takes longer to stop was not on a CPU.
const PROMPT_STOP_NS: u64 = 300_000;
/// More CPU time than it takes a thread to be let go and to stop again.
const RESUMING_NS: u64 = 40_000;

/// What a thread was doing when it was asked to stop.
#[derive(Clone, Copy)]
enum Found {
    Running,
    /// Threads lose their CPU at some places more than at others, as in system calls.
    WaitingForCpu,
    /// It was there only because a traced thread must wait for its tracer.
    AtOwnStop,
}

impl Found {
    /// A sample needs this much CPU time since the last. Less is left to one that finds the thread running.
    fn least_weight(self, period_ns: u64) -> u64 {
        match self {
            Self::Running => period_ns / 4,
            Self::WaitingForCpu => 4 * period_ns,
            Self::AtOwnStop => 32 * period_ns,
        }
    }
}

struct Traced {
    thread: Thread,
    name: String,
    cpu: Option<u32>,
    /// The CPU time that its samples account for, once it has one.
    billed_ns: Option<u64>,
    /// Its CPU time when it was first seen.
    initial_ns: u64,
    wait: Option<Wait>,
    /// It was blocked at the look before the last, so it may not have run since.
    has_just_woken: bool,
    /// When we asked it to stop, if it has yet to.
    interrupted_at: Option<u64>,
    /// Its CPU time at a stop of its own, such as for a signal, until it is seen to have gone on from there.
    cpu_ns_at_own_stop: Option<u64>,
    calls: Calls,
}

/// A thread was blocked at the last look.
struct Wait {
    since: u64,
    /// While this stays the same, it is still the same wait.
    schedule: Option<Schedule>,
}

pub struct Tracer {
    root: i32,
    /// Then its end is left for another thread of this process to collect.
    is_root_our_child: bool,
    /// Sampling begins with the first `exec`.
    has_begun: bool,
    is_ending: bool,
    period_ns: u64,
    waits: bool,
    /// By thread id, and by process id.
    threads: Map<i32, Traced>,
    maps: Map<i32, Maps>,
    /// What threads used after their last sample. It goes to the first sample of a later thread, so that a program of
    /// many short processes still adds up.
    unbilled_ns: u64,
    unsent: Vec<Activity>,
    sink: Sink,
    ticker: Ticker,
}

impl Tracer {
    pub fn attach(root: i32, period_ns: u64, waits: bool, sink: Sink) -> Result<Self> {
        let ticker = Ticker::start(period_ns.min(LONGEST_TICK_NS))?;
        Tracee(root).seize().context("cannot trace the program")?;
        Ok(Self {
            root,
            is_root_our_child: procfs::status_fields(root, ["PPid"], 10) == Some([std::process::id().into()]),
            has_begun: false,
            is_ending: false,
            period_ns,
            waits,
            threads: Map::default(),
            maps: Map::default(),
            unbilled_ns: 0,
            unsent: Vec::new(),
            sink,
            ticker,
        })
    }

    /// The kernel releases whatever is still traced when the calling thread ends.
    pub fn run(mut self, is_stopped: &AtomicBool) -> Result<()> {
        let (mut next_look, mut next_batch) = (0, 0);
        while !is_stopped.load(Ordering::Relaxed) {
            let time = now();
            if time >= next_batch && !self.unsent.is_empty() {
                next_batch = time + BATCH_NS;
                // A writer that has failed reports that itself.
                if self.sink.send(std::mem::take(&mut self.unsent)).is_err() {
                    break;
                }
            }
            // The program's stops wake this thread too. Were they to bring a look on, it would find the program at them.
            let tick = self.ticker.last_tick(time);
            if tick >= next_look && self.has_begun {
                self.look();
                // Half a tick early, so that the tick which is due is not missed.
                let pause = self.period_ns - self.period_ns.min(LONGEST_TICK_NS) / 2;
                next_look = tick + pause.max(PAUSE_PER_COST * (now() - time));
            }
            if !self.answer_next_stop()? {
                break;
            }
        }
        self.release()?;
        _ = self.sink.send(self.unsent);
        Ok(())
    }

    /// Leaves no thread in a call that we cut short or made for it.
    fn release(&mut self) -> Result<()> {
        self.is_ending = true;
        let deadline = now() + RELEASE_PATIENCE_NS;
        for traced in self.threads.values_mut().filter(|traced| traced.calls.is_retrying()) {
            traced.interrupt();
        }
        let is_unsettled =
            |traced: &Traced| traced.calls.is_retrying() || (traced.interrupted_at.is_some() && traced.wait.is_none());
        while self.threads.values().any(is_unsettled) && now() < deadline && self.answer_next_stop()? {}
        Ok(())
    }

    /// Returns at the next tick if nothing stops, and `false` if there is nothing left to trace.
    fn answer_next_stop(&mut self) -> Result<bool> {
        match tracee::next_stop() {
            Ok((tracee, Stop::Gone)) => {
                self.forget(tracee.0);
                if tracee.0 == self.root && self.is_root_our_child {
                    return Ok(false);
                }
                tracee.reap();
            }
            Ok((tracee, stop)) => self.answer(tracee, stop),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(false),
            Err(error) => return Err(error).context("cannot wait for the program"),
        }
        Ok(true)
    }

    fn answer(&mut self, tracee: Tracee, stop: Stop) {
        if stop == Stop::Exec {
            return self.exec(tracee);
        } else if stop == Stop::Exiting {
            self.forget(tracee.0);
            return tracee.detach();
        } else if !self.threads.contains_key(&tracee.0) {
            self.adopt(tracee.0);
        }
        let Some(traced) = self.threads.get_mut(&tracee.0) else {
            return tracee.resume(if let Stop::Signal(signal) = stop { signal } else { 0 }, false);
        };
        let mut signal = 0;
        if stop != Stop::Call {
            traced.calls.withdraw(tracee);
        }
        let is_our_doing = match stop {
            Stop::Group => {
                traced.interrupted_at = None;
                return tracee.listen();
            }
            Stop::Trap => true,
            // Any stop takes the place of the one that an interrupt asked for.
            Stop::Call => traced.calls.step(tracee) && traced.interrupted_at.is_some(),
            Stop::Signal(number) if is_ignored(tracee, number) => true,
            Stop::Signal(number) => {
                traced.calls.let_fail();
                signal = number;
                false
            }
            _ => false,
        };
        let interrupted_at = traced.interrupted_at.take_if(|_| is_our_doing || stop != Stop::Call);
        let lingers = traced.lingers_at_own_stop(stop);
        let Some(registers) = is_our_doing.then(|| tracee.registers()).flatten() else {
            return tracee.resume(signal, traced.calls.needs_stops());
        };
        // The CPU time of a thread that is only now leaving its wait was spent elsewhere, before that wait.
        let is_waking = (traced.has_just_woken || traced.wait.is_some()) && traced.calls.is_returning(&registers);
        let stack = interrupted_at.filter(|_| !is_waking && !self.is_ending).map(|time| {
            let bytes = self.maps.entry(traced.thread.pid).or_default().stack_bytes(registers.stack_pointer());
            let found = match now() - time {
                _ if lingers => Found::AtOwnStop,
                ..=PROMPT_STOP_NS => Found::Running,
                _ => Found::WaitingForCpu,
            };
            (found, procfs::memory(tracee.0, registers.stack_pointer(), bytes))
        });
        if !self.is_ending {
            traced.calls.retry_if_cut(tracee, registers, traced.wait.as_ref().map(|wait| wait.since));
        }
        tracee.resume(0, traced.calls.needs_stops());
        if let Some((found, stack)) = stack {
            self.sample(tracee.0, &registers, stack, found);
        }
    }

    /// Its weight is the CPU time that the thread has used since its last one.
    fn sample(&mut self, tid: i32, registers: &Registers, bytes: Vec<u8>, found: Found) {
        let Some(traced) = self.threads.get_mut(&tid) else { return };
        let (thread, cpu, billed) = (traced.thread, traced.cpu, traced.billed_ns.unwrap_or(traced.initial_ns));
        let used = procfs::schedule(thread).map_or(billed + self.period_ns, |schedule| schedule.cpu_ns);
        let mut weight = used.saturating_sub(billed);
        if traced.billed_ns.is_none() {
            weight += std::mem::take(&mut self.unbilled_ns);
        } else if weight < found.least_weight(self.period_ns) {
            return;
        }
        traced.billed_ns = Some(used);
        if !self.maps.entry(thread.pid).or_default().suffice_for_sample(tid, registers.pc()) {
            self.refresh_maps(thread);
        }
        let stack = Some(StackCopy { is_32_bit: registers.is_32_bit, registers: registers.by_perf_number(), bytes });
        let (kernel_chain, frame_pointer_chain) = Default::default();
        let sample = RawSample { event: 0, weight: weight.max(1), cpu, kernel_chain, frame_pointer_chain, stack };
        self.report(thread, ActivityKind::Sample(Box::new(sample)));
    }

    /// Interrupts the threads that run. Those that are blocked are never disturbed.
    fn look(&mut self) {
        let (mut threads, started) = (std::mem::take(&mut self.threads), now());
        threads.values_mut().for_each(|traced| self.look_at(traced, started));
        self.threads = threads;
    }

    fn look_at(&mut self, traced: &mut Traced, look_started: u64) {
        let thread = traced.thread;
        if traced.wait.as_ref().is_some_and(|wait| wait.schedule.is_some() && wait.schedule == procfs::schedule(thread))
        {
            return;
        }
        // This comes first, because the thread must have no time to block between being seen to run and being stopped.
        if self.maps.entry(thread.pid).or_default().is_due(now()) {
            self.refresh_maps(thread);
        }
        let Some(status) = procfs::status(thread).filter(|status| !status.is_trapped) else { return };
        if status.is_runnable {
            traced.interrupt();
        }
        traced.cpu = status.cpu;
        if status.name != traced.name {
            traced.name.clone_from(&status.name);
            self.report(thread, ActivityKind::Name { name: status.name, is_exec: false });
        }
        traced.has_just_woken = traced.wait.take().is_some();
        if traced.has_just_woken {
            self.report(thread, ActivityKind::Switch(ThreadState::Running));
        }
        if !status.is_runnable {
            traced.wait = Some(Wait { since: now(), schedule: procfs::schedule(thread) });
            self.report(thread, ActivityKind::Switch(ThreadState::Blocked));
            if let Some(stack) = self.waits.then(|| procfs::waiting_stack(thread)).flatten() {
                // A long wait is seen only once, and its stack may pass through a library that was just loaded.
                if self.maps.entry(thread.pid).or_default().is_older_than(look_started) {
                    self.refresh_maps(thread);
                }
                self.report(thread, ActivityKind::Waiting(Box::new(stack)));
            }
        }
    }

    fn refresh_maps(&mut self, thread: Thread) {
        for code in self.maps.entry(thread.pid).or_default().refresh(thread.tid) {
            self.report(thread, ActivityKind::Map(Box::new(code)));
        }
    }

    fn adopt(&mut self, tid: i32) {
        let Some([pid, parent]) = procfs::status_fields(tid, ["Tgid", "PPid"], 10) else { return };
        let thread = Thread { pid: pid as i32, tid };
        let parent = if thread.pid == tid { parent as i32 } else { thread.pid };
        self.report(thread, ActivityKind::Fork { parent: Thread { pid: parent, tid: parent } });
        self.report(thread, ActivityKind::Switch(ThreadState::Running));
        self.threads.insert(tid, Traced::new(thread));
    }

    /// The process now has one thread, which has the process's id.
    fn exec(&mut self, tracee: Tracee) {
        let thread = Thread { pid: tracee.0, tid: tracee.0 };
        tracee.acknowledge();
        // Its CPU time is that of the thread that made the call, and not that of the one whose id it has taken.
        let (mut traced, former) = (Traced::new(thread), tracee.former_id().unwrap_or(thread.tid));
        match self.threads.get(&former).filter(|_| self.has_begun) {
            Some(before) => (traced.billed_ns, traced.initial_ns) = (before.billed_ns, before.initial_ns),
            None => traced.initial_ns = procfs::schedule(thread).map_or(0, |schedule| schedule.cpu_ns),
        }
        if former != thread.tid {
            self.forget(former);
        }
        tracee.resume(0, traced.calls.needs_stops());
        traced.name = procfs::status(thread).map(|status| status.name).unwrap_or_default();
        self.has_begun = true;
        self.report(thread, ActivityKind::Name { name: traced.name.clone(), is_exec: true });
        self.maps.remove(&thread.pid);
        self.threads.insert(thread.tid, traced);
    }

    fn forget(&mut self, tid: i32) {
        let Some(Traced { thread, billed_ns, initial_ns, .. }) = self.threads.remove(&tid) else { return };
        let used = procfs::schedule(thread).map_or(0, |schedule| schedule.cpu_ns);
        self.unbilled_ns += used.saturating_sub(billed_ns.unwrap_or(initial_ns)).min(self.period_ns);
        if self.threads.values().all(|other| other.thread.pid != thread.pid) {
            self.maps.remove(&thread.pid);
        }
        self.report(thread, ActivityKind::Exit);
    }

    fn report(&mut self, thread: Thread, kind: ActivityKind) {
        if self.has_begun {
            self.unsent.push(Activity { time: now(), thread, kind });
        }
    }
}

impl Traced {
    fn new(thread: Thread) -> Self {
        Self {
            thread,
            name: String::new(),
            cpu: None,
            billed_ns: None,
            initial_ns: 0,
            wait: None,
            has_just_woken: false,
            interrupted_at: None,
            cpu_ns_at_own_stop: None,
            calls: Calls::default(),
        }
    }

    /// Notes a stop, and returns whether the thread has hardly run since it stopped for a reason of its own.
    fn lingers_at_own_stop(&mut self, stop: Stop) -> bool {
        let is_own = stop != Stop::Trap;
        if !is_own && self.cpu_ns_at_own_stop.is_none() {
            return false;
        }
        let used = procfs::schedule(self.thread).map(|schedule| schedule.cpu_ns);
        let lingers = used.zip(self.cpu_ns_at_own_stop).is_some_and(|(used, before)| used < before + RESUMING_NS);
        self.cpu_ns_at_own_stop = used.filter(|_| is_own || lingers);
        lingers
    }

    fn interrupt(&mut self) {
        self.interrupted_at.get_or_insert_with(now);
        Tracee(self.thread.tid).interrupt();
    }
}

/// Whether the signal would have done nothing at all to a thread that is not traced.
fn is_ignored(tracee: Tracee, signal: i32) -> bool {
    let Some([ignored, handled]) = procfs::status_fields(tracee.0, ["SigIgn", "SigCgt"], 16) else { return false };
    let is_in = |set: u64| set >> (signal - 1) & 1 == 1;
    is_in(ignored)
        || (!is_in(handled) && [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].contains(&signal))
}
