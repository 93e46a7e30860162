//! Follows a program's activity, and writes it down with its stacks unwound.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use super::activity::{Activity, ActivityKind, Coverage, MappedCode, StackCopy, Thread, now};
use super::attribute::{BPF_OUTPUT, EventAttribute, SOFTWARE};
use super::file::{PerfFile, Sample};
use super::missed::MissedSamples;
use super::procfs;
use super::request::{Rate, Request};
use super::stacks::{AddressSpace, Chain, UnwindTables};
use super::waits::{BilledWait, WaitSample, Waits};
use crate::binary::{kallsyms, kernel};
use crate::format::perf::{CpuMode, RecorderNotes};
use crate::import::ThreadState;
use crate::model::{Ending, Map, Set};

/// The share of the waiting that may lack a stack before `diagnostics` says so.
const NOTABLE_UNSEEN_SHARE: f64 = 0.05;
/// Nearly every thread has a few moments of waiting that were not seen. Less than this gets no sample.
const NOTABLE_UNSEEN_NS: u64 = 1_000_000;
const SMALLEST_PAGE: u64 = 4096;
const BRIDGED_BYTES: usize = 32 << 10;

pub struct Transcript {
    file: PerfFile,
    command: Vec<String>,
    notes: RecorderNotes,
    sees_kernel: bool,
    missed: Option<MissedSamples>,
    /// The index of the event for waits, if they are recorded.
    off_cpu: Option<usize>,
    tables: Arc<UnwindTables>,
    waits: Waits,
    waited_ns: u64,
    unseen_wait_ns: u64,
    samples: u64,
    lost: u64,
}

#[derive(Default)]
struct Process {
    /// Shared with forked children until one of them changes it.
    space: Rc<AddressSpace>,
    threads: Set<i32>,
    bridged: Set<u64>,
}

impl Process {
    /// The kernel's copy of a stack ends at the first page that was never touched, as in a large local array. Reading
    /// such pages from outside maps them, at no cost in memory, and so later copies get past them.
    fn bridge_gap(&mut self, thread: Thread, copy_end: u64) {
        if copy_end.is_multiple_of(SMALLEST_PAGE) && self.bridged.insert(copy_end) {
            procfs::memory(thread.tid, copy_end, BRIDGED_BYTES);
        }
    }
}

impl Transcript {
    pub fn create(
        path: &Path,
        recorder: &str,
        request: &Request,
        coverage: Coverage,
        tables: Arc<UnwindTables>,
    ) -> io::Result<Self> {
        let Coverage { mut events, sees_kernel, sees_preemption, user_only_period_ns, blind_spots } = coverage;
        let off_cpu = request.waits.then_some(events.len());
        if request.waits {
            events.push(("offcpu-time".to_owned(), EventAttribute::new(SOFTWARE, BPF_OUTPUT, Rate::Period(1))));
        }
        // The last flag always holds, and naming it keeps `diagnostics` from advising it.
        let start = ["pipa-db", "record", &format!("--recorder={recorder}"), "--buildid-mmap"].map(str::to_owned);
        Ok(Self {
            file: PerfFile::create(path, events)?,
            command: [&start[..], &request.words].concat(),
            notes: RecorderNotes { recorder: recorder.to_owned(), sees_preemption, blind_spots, missed_samples: 0 },
            missed: user_only_period_ns.map(MissedSamples::new),
            sees_kernel,
            off_cpu,
            tables,
            waits: Waits::default(),
            waited_ns: 0,
            unseen_wait_ns: 0,
            samples: 0,
            lost: 0,
        })
    }

    /// Returns when the recorder has ended and the file is complete, with the share of the samples that were lost.
    pub fn write_all(mut self, batches: Receiver<Vec<Activity>>) -> io::Result<f64> {
        if self.sees_kernel {
            kernel_code()
                .iter()
                .try_for_each(|code| self.file.map(Thread { pid: -1, tid: 0 }, 0, code, CpuMode::Kernel))?;
        }
        let mut processes = Map::default();
        for batch in batches {
            batch.into_iter().try_for_each(|activity| self.write(activity, &mut processes))?;
            self.file.end_round()?;
        }
        let left = self.waits.settle_all(now());
        self.bill(left, now())?;
        if self.unseen_wait_ns as f64 > NOTABLE_UNSEEN_SHARE * self.waited_ns as f64 {
            self.notes.blind_spots.push(format!(
                "{:.1} ms of waiting has no stack: the waits were too short to be seen, or the program's memory may not be read",
                self.unseen_wait_ns as f64 / 1e6
            ));
        }
        self.notes.missed_samples = self.missed.map_or(0, |missed| missed.count());
        self.file.finish(&self.command, &self.notes)?;
        Ok(self.lost as f64 / (self.samples + self.lost).max(1) as f64)
    }

    fn write(&mut self, activity: Activity, processes: &mut Map<i32, Process>) -> io::Result<()> {
        self.missed.iter_mut().for_each(|missed| missed.note(&activity));
        let Activity { time, thread, kind } = activity;
        let space = |pid: i32| processes.get(&pid).map(|process| process.space.clone()).unwrap_or_default();
        match kind {
            ActivityKind::Sample(raw) => {
                self.samples += 1;
                let (event, weight, cpu) = (raw.event, raw.weight, raw.cpu);
                let copy_end = raw.stack.as_ref().and_then(StackCopy::end);
                let chain = space(thread.pid).chain(*raw);
                if let (Ending::StackBytes, Some(end), Some(process)) =
                    (chain.ending, copy_end, processes.get_mut(&thread.pid))
                {
                    process.bridge_gap(thread, end);
                }
                self.file.sample(&Sample { event, thread, time, cpu, weight, chain: &chain })
            }
            ActivityKind::Waiting(stack) => {
                self.waits.add_sample(thread.tid, WaitSample { time, chain: space(thread.pid).unwind(&stack, &[]) });
                Ok(())
            }
            ActivityKind::Switch(state) => {
                if state == ThreadState::Blocked && self.off_cpu.is_some() {
                    self.waits.block(thread, time);
                } else {
                    let ended = self.waits.wake(thread.tid, time);
                    self.bill(ended, time)?;
                }
                self.file.switch(thread, time, state)
            }
            ActivityKind::Map(mut code) => {
                Rc::make_mut(&mut processes.entry(thread.pid).or_default().space).map(&mut code, &self.tables);
                self.file.map(thread, time, &code, CpuMode::User)
            }
            ActivityKind::Name { name, is_exec } => {
                if is_exec {
                    let left = self.waits.settle(thread.tid, time);
                    self.bill(left, time)?;
                    processes
                        .insert(thread.pid, Process { threads: Set::from_iter([thread.tid]), ..Process::default() });
                }
                self.file.name(thread, time, &name, is_exec)
            }
            ActivityKind::Fork { parent } => {
                if parent.pid != thread.pid {
                    let child = Process { space: space(parent.pid), ..Process::default() };
                    processes.insert(thread.pid, child);
                }
                processes.entry(thread.pid).or_default().threads.insert(thread.tid);
                self.file.fork(thread, time, parent)
            }
            ActivityKind::Exit => {
                let left = self.waits.settle(thread.tid, time);
                self.bill(left, time)?;
                let is_last = |process: &mut Process| process.threads.remove(&thread.tid) && process.threads.is_empty();
                if processes.get_mut(&thread.pid).is_some_and(is_last) {
                    processes.remove(&thread.pid);
                }
                self.file.exit(thread, time)
            }
            ActivityKind::Lost(count) => {
                self.lost += count;
                self.file.lost(thread, time, count)
            }
            ActivityKind::Throttled => self.file.throttled(thread, time),
        }
    }

    fn bill(&mut self, waits: impl IntoIterator<Item = BilledWait>, now: u64) -> io::Result<()> {
        let Some(event) = self.off_cpu else { return Ok(()) };
        for BilledWait { thread, nanoseconds, wait_sample } in waits {
            self.waited_ns += nanoseconds;
            if wait_sample.is_none() {
                self.unseen_wait_ns += nanoseconds;
                if nanoseconds < NOTABLE_UNSEEN_NS {
                    continue;
                }
            }
            let WaitSample { time, chain } = wait_sample.unwrap_or(WaitSample { time: now, chain: Chain::none() });
            self.file.sample(&Sample { event, thread, time, cpu: None, weight: nanoseconds.max(1), chain: &chain })?;
        }
        Ok(())
    }
}

/// Where the kernel and its modules are. Addresses that are hidden from this user read as 0.
fn kernel_code() -> Vec<MappedCode> {
    let lines =
        File::open(kallsyms::LIVE).into_iter().flat_map(|list| BufReader::new(list).lines().map_while(Result::ok));
    let image = kallsyms::anchor(lines).map(|(anchor, start)| MappedCode {
        start,
        length: u64::MAX - start,
        offset: start,
        path: format!("[kernel.kallsyms]{anchor}"),
        id: kernel::running_id(None),
        inode: None,
    });
    let modules = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    let modules = modules.lines().filter_map(|line| {
        let [name, size, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(MappedCode {
            start: u64::from_str_radix(address.strip_prefix("0x")?, 16).ok()?,
            length: size.parse().ok()?,
            offset: 0,
            path: format!("[{name}]"),
            id: kernel::running_id(Some(name)),
            inode: None,
        })
    });
    image.into_iter().chain(modules).filter(|code| code.start != 0).collect()
}
