//! The requests of `ptrace`, and the registers of a stopped thread.
//!
//! A thread can be killed at any moment, even while it is stopped. Requests then fail, and its end is reported next, so
//! their failures need no handling.

use std::io;

use crate::sampler::activity::REGISTERS;

/// Where an architecture keeps things in the registers that `ptrace` returns, by index.
pub struct Layout {
    words: usize,
    /// The index of each register, in perf's numbering.
    by_perf_number: &'static [Option<usize>],
    pub pc: usize,
    pub stack_pointer: usize,
    /// Where a system call takes its number and arguments, and leaves its result.
    pub call_number: usize,
    pub arguments: [usize; 6],
    pub result: usize,
    pub call_instruction_size: u64,
}

const X86_64: Layout = Layout {
    words: 27,
    by_perf_number: &[
        Some(10),
        Some(5),
        Some(11),
        Some(12),
        Some(13),
        Some(14),
        Some(4),
        Some(19),
        Some(16),
        None,
        None,
        None,
        None,
        None,
        None,
        None,
        Some(9),
        Some(8),
        Some(7),
        Some(6),
        Some(3),
        Some(2),
        Some(1),
        Some(0),
    ],
    pc: 16,
    stack_pointer: 19,
    call_number: 10,
    arguments: [14, 13, 12, 7, 9, 8],
    result: 10,
    call_instruction_size: 2,
};

const ARM64: Layout = Layout {
    words: 34,
    by_perf_number: &{
        let (mut same, mut number) = ([None; REGISTERS], 0);
        while number < REGISTERS {
            same[number] = Some(number);
            number += 1;
        }
        same
    },
    pc: 32,
    stack_pointer: 31,
    call_number: 8,
    arguments: [0, 1, 2, 3, 4, 5],
    result: 0,
    call_instruction_size: 4,
};

pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");
pub const LAYOUT: Layout = if IS_ARM64 { ARM64 } else { X86_64 };
/// The size of a 32-bit x86 thread's registers, and their indexes in perf's numbering.
const X86_SIZE: usize = 17 * 4;
const X86_BY_PERF_NUMBER: [usize; 9] = [6, 0, 1, 2, 3, 4, 5, 15, 12];
const X86_STACK_POINTER: usize = 15;
const X86_PC: usize = 12;

#[derive(Clone, Copy)]
pub struct Registers {
    pub words: [u64; ARM64.words],
    pub is_32_bit: bool,
}

impl Registers {
    pub fn by_perf_number(&self) -> [Option<u64>; REGISTERS] {
        std::array::from_fn(|number| {
            let index = if self.is_32_bit {
                *X86_BY_PERF_NUMBER.get(number)?
            } else {
                (*LAYOUT.by_perf_number.get(number)?)?
            };
            Some(self.words[index])
        })
    }

    pub fn pc(&self) -> u64 {
        self.words[if self.is_32_bit { X86_PC } else { LAYOUT.pc }]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.words[if self.is_32_bit { X86_STACK_POINTER } else { LAYOUT.stack_pointer }]
    }
}

/// Why a traced thread needs attention.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// We interrupted it, it is new, or it was continued after a job-control stop.
    Trap,
    /// Job control has stopped its process.
    Group,
    /// It is about to get this signal.
    Signal(i32),
    /// It is entering or leaving a system call.
    Call,
    Exec,
    /// It has made a thread or a process, which will report itself.
    Clone,
    Exiting,
    /// It has ended without a stop, as after `SIGKILL`.
    Gone,
}

/// A thread id. Only the thread that seized it may make requests.
#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

impl Tracee {
    fn request(self, request: i32, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the callers pass addresses only of memory that is as large as their request needs.
        let result =
            unsafe { libc::syscall(libc::SYS_ptrace, request as libc::c_long, self.0 as libc::c_long, address, data) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Traces the thread and all that it starts, without stopping it. If the tracer ends, they all just go on.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACEEXIT
            | libc::PTRACE_O_TRACESYSGOOD;
        self.request(libc::PTRACE_SEIZE as i32, 0, options as usize)
    }

    /// Traces only this thread, and asks for no stops.
    pub fn seize_alone(self) -> io::Result<()> {
        self.request(libc::PTRACE_SEIZE as i32, 0, 0)
    }

    pub fn interrupt(self) {
        _ = self.request(libc::PTRACE_INTERRUPT as i32, 0, 0);
    }

    /// A `signal` of 0 is none.
    pub fn resume(self, signal: i32, stops_at_calls: bool) {
        let request = if stops_at_calls { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT };
        _ = self.request(request as i32, 0, signal as usize);
    }

    /// Leaves it stopped by job control, until a signal continues it.
    pub fn listen(self) {
        _ = self.request(libc::PTRACE_LISTEN as i32, 0, 0);
    }

    pub fn detach(self) {
        _ = self.request(libc::PTRACE_DETACH as i32, 0, 0);
    }

    /// Takes the report of its stop. After an `exec` that changed a thread's id, the kernel refuses requests until then.
    pub fn acknowledge(self) {
        let flags = libc::WSTOPPED | libc::WNOHANG | libc::__WALL;
        // SAFETY: all zeros is a valid `siginfo_t`, and the call writes only to it.
        unsafe { libc::waitid(libc::P_PID, self.0.cast_unsigned(), &mut std::mem::zeroed(), flags) };
    }

    /// After `exec`: the id that the thread had before it took over that of its process.
    pub fn former_id(self) -> Option<i32> {
        let mut id: libc::c_ulong = 0;
        self.request(libc::PTRACE_GETEVENTMSG as i32, 0, (&raw mut id).expose_provenance()).ok().map(|()| id as i32)
    }

    /// `None` also for a kind of thread that we cannot unwind, such as one of 32-bit ARM.
    pub fn registers(self) -> Option<Registers> {
        let mut words = [0; ARM64.words];
        let mut place = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: 8 * LAYOUT.words };
        let kind = libc::NT_PRSTATUS as usize;
        self.request(libc::PTRACE_GETREGSET as i32, kind, (&raw mut place).expose_provenance()).ok()?;
        if place.iov_len == X86_SIZE && !IS_ARM64 {
            let halves = std::array::from_fn(|index| (words[index / 2] >> (32 * (index % 2))) & u64::from(u32::MAX));
            return Some(Registers { words: halves, is_32_bit: true });
        }
        (place.iov_len == 8 * LAYOUT.words).then_some(Registers { words, is_32_bit: false })
    }

    /// Only for a 64-bit thread.
    pub fn set_registers(self, mut registers: Registers) {
        let mut place = libc::iovec { iov_base: registers.words.as_mut_ptr().cast(), iov_len: 8 * LAYOUT.words };
        _ = self.request(
            libc::PTRACE_SETREGSET as i32,
            libc::NT_PRSTATUS as usize,
            (&raw mut place).expose_provenance(),
        );
    }

    /// Takes the report of a thread that is [`Stop::Gone`], which passes its end on to its real parent.
    pub fn reap(self) {
        // SAFETY: no status is asked for, so the call writes nothing.
        unsafe { libc::waitpid(self.0, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL) };
    }
}

/// Waits for a thread that this thread traces. A signal ends the wait with `Interrupted`.
///
/// The report stays in place until the thread is resumed or reaped. So if we are killed in between, a signal that the
/// thread was about to get is still delivered.
pub fn next_stop() -> io::Result<(Tracee, Stop)> {
    // The last flag leaves alone the children of this process's other threads.
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zeros is a valid `siginfo_t`, the call writes only to it, and it then describes a child.
    let (tid, code, status) = unsafe {
        let mut info = std::mem::zeroed::<libc::siginfo_t>();
        if libc::waitid(libc::P_ALL, 0, &mut info, flags) < 0 {
            return Err(io::Error::last_os_error());
        }
        (info.si_pid(), info.si_code, info.si_status())
    };
    let stop = match (status >> 8, status & 0xff) {
        _ if code != libc::CLD_TRAPPED && code != libc::CLD_STOPPED => Stop::Gone,
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Call,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Trap,
        (libc::PTRACE_EVENT_STOP, _) => Stop::Group,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Stop::Exiting,
        _ => Stop::Clone,
    };
    Ok((Tracee(tid), stop))
}
