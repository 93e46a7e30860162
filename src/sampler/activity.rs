//! What our own recorders see of a program, in the terms that both share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread::JoinHandle;

use anyhow::Result;

use super::attribute::EventAttribute;
use crate::import::ThreadState;
use crate::model::BuildId;
use crate::unwind::Convention;

/// arm64 has the most: 31 general registers, the stack pointer and the program counter.
pub const REGISTERS: usize = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
}

pub struct Activity {
    /// Nanoseconds on the monotonic clock.
    pub time: u64,
    pub thread: Thread,
    pub kind: ActivityKind,
}

pub enum ActivityKind {
    Sample(Box<RawSample>),
    /// Where a blocked thread is waiting.
    Waiting(Box<StackCopy>),
    Switch(ThreadState),
    Map(Box<MappedCode>),
    Name {
        name: String,
        is_exec: bool,
    },
    Fork {
        parent: Thread,
    },
    Exit,
    /// This many records did not fit in the kernel's buffer.
    Lost(u64),
    Throttled,
}

/// A sample whose stack is not unwound yet.
pub struct RawSample {
    /// An index into [`Coverage::events`].
    pub event: usize,
    pub weight: u64,
    pub cpu: Option<u32>,
    /// Innermost first. Empty for a sample in user space.
    pub kernel_chain: Vec<u64>,
    /// What the kernel found along the program's frame pointers, if it looked.
    pub frame_pointer_chain: Vec<u64>,
    pub stack: Option<StackCopy>,
}

pub struct StackCopy {
    pub is_32_bit: bool,
    /// In perf's numbering.
    pub registers: [Option<u64>; REGISTERS],
    /// The memory from the stack pointer upwards.
    pub bytes: Vec<u8>,
}

impl StackCopy {
    /// The address of the first byte that was not copied.
    pub fn end(&self) -> Option<u64> {
        let [_, stack_pointer] = Convention::of_recording(None, self.is_32_bit)?.perf_pc_and_stack_pointer();
        self.registers[stack_pointer]?.checked_add(self.bytes.len() as u64)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct MappedCode {
    pub start: u64,
    pub length: u64,
    pub offset: u64,
    pub path: String,
    pub id: Option<BuildId>,
    /// Number and generation.
    pub inode: Option<(u64, u64)>,
}

/// What a recording holds and what it lacks, as known when it starts.
pub struct Coverage {
    /// With their names.
    pub events: Vec<(String, EventAttribute)>,
    pub sees_kernel: bool,
    pub sees_preemption: bool,
    /// The CPU time between two samples of the first event, if those that fall in the kernel are dropped.
    pub user_only_period_ns: Option<u64>,
    /// Sentences for `diagnostics`.
    pub blind_spots: Vec<String>,
}

/// Takes batches of activity, in order of time.
pub type Sink = SyncSender<Vec<Activity>>;

/// The thread on which a recorder runs. Dropping it ends the thread.
pub struct Collector {
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Collector {
    /// `collect` must return within a few milliseconds of its flag being set.
    pub fn spawn(collect: impl FnOnce(&AtomicBool) -> Result<()> + Send + 'static) -> Result<Self> {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let flag = is_stopped.clone();
        let thread = std::thread::Builder::new().name("pipa-sample".to_owned()).spawn(move || {
            ask_for_prompt_turns();
            collect(&flag)
        })?;
        Ok(Self { is_stopped, thread: Some(thread) })
    }

    pub fn finish(mut self) -> Result<()> {
        self.is_stopped.store(true, Ordering::Relaxed);
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        // The recording was given up, so its outcome does not matter.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Asks for short turns on the CPU for this thread, which since Linux 6.12 come sooner on a busy machine. The thread
/// gets no more time in all, and this takes no privilege.
fn ask_for_prompt_turns() {
    const SHORTEST_TURN_NS: u64 = 100_000;
    // SAFETY: all zeros is a valid `sched_attr`, and the calls stay within its size. A refusal changes nothing.
    unsafe {
        let mut wish = std::mem::zeroed::<libc::sched_attr>();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut wish, size_of_val(&wish), 0) == 0;
        if is_known && wish.sched_policy == libc::SCHED_OTHER as u32 {
            wish.sched_runtime = SHORTEST_TURN_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const wish, 0);
        }
    }
}

/// The monotonic clock, in nanoseconds. JIT compilers and benchmark harnesses use the same one.
pub fn now() -> u64 {
    // SAFETY: all zeros is a valid `timespec`, and the call writes only to it.
    let time = unsafe {
        let mut time = std::mem::zeroed::<libc::timespec>();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
