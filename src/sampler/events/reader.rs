//! Empties the kernel's buffers, and puts the records of all CPUs in order of time.

use std::sync::atomic::{AtomicBool, Ordering};

use super::ring::{OpenEvent, Ring};
use crate::format::bytes::{Cursor, Endian};
use crate::format::perf::{Attribute, ChainEntry, CpuMode, Record, RecordKind, Sample, kind};
use crate::import::ThreadState;
use crate::model::Map;
use crate::sampler::activity::{Activity, ActivityKind, MappedCode, RawSample, Sink, StackCopy, Thread, now};
use crate::sampler::procfs;

/// The longest pause between two looks at the buffers, in milliseconds.
const PAUSE: i32 = 5;
const PAUSE_WITH_WAITS: i32 = 1;
/// A record is in its buffer this long after its time, so nothing older than this can still arrive from another CPU.
const SETTLED_NS: u64 = 2_000_000;
/// The end of a record other than a sample: its thread, time, CPU and event.
const TRAILER_SIZE: usize = 32;
/// How often the stack of one wait is tried. The first try may come before the thread has quite left its CPU.
const TRIES_FOR_A_WAIT: u8 = 3;

#[derive(Default)]
pub struct Buffers {
    /// One for each CPU, with the first event on that CPU.
    pub rings: Vec<(OpenEvent, Ring)>,
    pub further_events: Vec<OpenEvent>,
    pub event_by_id: Map<u64, usize>,
    /// The fields that each event's samples have.
    pub layouts: Vec<Attribute>,
}

/// What is known of a thread from its latest context switch.
struct LastSwitch {
    thread: Thread,
    time: u64,
    /// Above 0 while it is in a wait whose stack has not been read.
    tries_left: u8,
}

pub struct Reader {
    buffers: Buffers,
    /// By thread id, if waits are recorded.
    switches: Option<Map<i32, LastSwitch>>,
    unsent: Vec<Activity>,
    sink: Sink,
}

impl Reader {
    pub fn new(buffers: Buffers, waits: bool, sink: Sink) -> Self {
        Self { buffers, switches: waits.then(Map::default), unsent: Vec::new(), sink }
    }

    /// Also ends if the writer has failed, which reports that itself.
    pub fn run(mut self, is_stopped: &AtomicBool) {
        let mut readiness: Vec<_> = self.buffers.rings.iter().map(|(event, _)| event.readiness()).collect();
        let pause = if self.switches.is_some() { PAUSE_WITH_WAITS } else { PAUSE };
        loop {
            let (is_last, started) = (is_stopped.load(Ordering::Relaxed), now());
            self.drain();
            self.read_waiting_stacks();
            self.unsent.sort_by_key(|activity| activity.time);
            let settled = self.unsent.partition_point(|activity| is_last || activity.time + SETTLED_NS < started);
            if (settled > 0 && self.sink.send(self.unsent.drain(..settled).collect()).is_err()) || is_last {
                return;
            }
            // SAFETY: the call writes only to the entries that it is given.
            unsafe { libc::poll(readiness.as_mut_ptr(), readiness.len() as libc::nfds_t, pause) };
            // Once the program has ended, its events would be ready without end.
            readiness.retain(|entry| entry.revents & !libc::POLLIN == 0);
        }
    }

    fn drain(&mut self) {
        let Buffers { rings, event_by_id, layouts, .. } = &mut self.buffers;
        let known = self.unsent.len();
        for (_, ring) in rings {
            ring.drain(|record| {
                self.unsent.extend(match record.kind {
                    kind::SAMPLE => sample(record, event_by_id, layouts),
                    _ => side_record(record),
                });
            });
        }
        let Some(switches) = &mut self.switches else { return };
        for &Activity { time, thread, ref kind } in &self.unsent[known..] {
            match kind {
                ActivityKind::Switch(state) if switches.get(&thread.tid).is_none_or(|last| last.time <= time) => {
                    let tries_left = if *state == ThreadState::Blocked { TRIES_FOR_A_WAIT } else { 0 };
                    switches.insert(thread.tid, LastSwitch { thread, time, tries_left });
                }
                _ => {}
            }
        }
    }

    /// The kernel gives the stack of a context switch only to root, so a blocked thread's is read from outside.
    fn read_waiting_stacks(&mut self) {
        let Some(switches) = &mut self.switches else { return };
        switches.retain(|_, last| {
            let time = now();
            if last.tries_left > 0
                && let Some(stack) = procfs::waiting_stack(last.thread)
            {
                self.unsent.push(Activity { time, thread: last.thread, kind: ActivityKind::Waiting(Box::new(stack)) });
                return false;
            }
            last.tries_left = last.tries_left.saturating_sub(1);
            last.tries_left > 0
        });
    }
}

fn sample(record: &Record<'_>, event_by_id: &Map<u64, usize>, layouts: &[Attribute]) -> Option<Activity> {
    let event = *event_by_id.get(&record.body.words().next()?)?;
    let sample = Sample::parse(record, &layouts[event], Endian::Little).ok()?;
    let (mut kernel_chain, mut frame_pointer_chain, mut mode) = (Vec::new(), Vec::new(), sample.mode);
    for entry in sample.chain() {
        match (entry, mode) {
            (ChainEntry::Context(next), _) => mode = next,
            (ChainEntry::Address(address), CpuMode::Kernel) => kernel_chain.push(address),
            (ChainEntry::Address(address), CpuMode::User) => frame_pointer_chain.push(address),
            _ => {}
        }
    }
    if sample.mode == CpuMode::Kernel && kernel_chain.is_empty() {
        kernel_chain.extend(sample.ip.map(|ip| ip.0).filter(|&ip| ip != 0));
    }
    let stack = sample.user.as_ref().map(|user| StackCopy {
        is_32_bit: user.is_32_bit,
        registers: std::array::from_fn(|number| user.register(number as u32)),
        bytes: user.stack.to_vec(),
    });
    let raw = RawSample { event, weight: sample.period, cpu: sample.cpu, kernel_chain, frame_pointer_chain, stack };
    let (pid, tid) = sample.thread?;
    Some(Activity { time: sample.time?, thread: Thread { pid, tid }, kind: ActivityKind::Sample(Box::new(raw)) })
}

fn side_record(record: &Record<'_>) -> Option<Activity> {
    let body = record.body.rest();
    let mut trailer = Cursor::new(&body[body.len().checked_sub(TRAILER_SIZE)?..], Endian::Little);
    let (mut thread, time) = (Thread { pid: trailer.i32().ok()?, tid: trailer.i32().ok()? }, trailer.u64().ok()?);
    let kind = match record.parse().ok()? {
        RecordKind::Mmap(mmap) if mmap.is_executable() => ActivityKind::Map(Box::new(MappedCode {
            start: mmap.start.0,
            length: mmap.length,
            offset: mmap.offset.0,
            path: mmap.path.into_owned(),
            id: mmap.id,
            inode: mmap.inode,
        })),
        RecordKind::Comm { pid, tid, name, is_exec } => {
            thread = Thread { pid, tid };
            ActivityKind::Name { name: name.into_owned(), is_exec }
        }
        RecordKind::Fork { task, .. } => {
            thread = Thread { pid: task.pid, tid: task.tid };
            ActivityKind::Fork { parent: Thread { pid: task.parent_pid, tid: task.parent_tid } }
        }
        RecordKind::Exit(task) => {
            thread = Thread { pid: task.pid, tid: task.tid };
            ActivityKind::Exit
        }
        RecordKind::LostRecords(count) | RecordKind::LostSamples(count) => ActivityKind::Lost(count),
        RecordKind::Throttle => ActivityKind::Throttled,
        _ if record.kind == kind::SWITCH => ActivityKind::Switch(ThreadState::after_switch(record.misc)),
        _ => return None,
    };
    Some(Activity { time, thread, kind })
}
