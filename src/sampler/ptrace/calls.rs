//! Keeps tracing from changing what the program's system calls return.
//!
//! Stopping a thread ends the call that it is in, as a signal would. So does a signal that the program ignores, which
//! the kernel drops only for threads that are not traced. The kernel restarts most such calls by itself. But some, such
//! as `epoll_wait`, fail with `EINTR`, and a large `write` returns having done only a part. Here the thread is made to
//! issue such a call again, or the rest of it, and then gets the result that it would have had.

use std::collections::VecDeque;
use std::ffi::CString;

use super::tracee::{IS_ARM64, LAYOUT, Registers, Tracee};
use crate::sampler::activity::now;
use crate::sampler::procfs;

/// On x86-64: where the kernel keeps the number of the call in progress, and where `syscall` puts its return address.
const X86_64_ORIGINAL_NUMBER: usize = 15;
const X86_64_RETURN_ADDRESS: usize = 11;
/// arm64 has only `epoll_pwait`.
const X86_64_EPOLL_WAIT: i64 = 232;
/// On arm64, this register is 0 at the stop on entering a call, and 1 at the stop on leaving it.
const ARM64_DIRECTION: usize = 7;
const MOST_BUFFERS: u64 = 1024;
const INTERRUPTED: i64 = -(libc::EINTR as i64);

#[derive(Clone, Copy)]
struct Call {
    number: i64,
    arguments: [u64; 6],
}

/// An address and a length.
type Buffer = (u64, u64);

/// A call that the thread is making on our behalf.
struct Retry {
    /// As they were when the program's own call ended.
    registers: Registers,
    call: Call,
    /// For a transfer: the buffers that are left, and the bytes that are done.
    transfer: Option<(VecDeque<Buffer>, i64)>,
    has_entered: bool,
}

/// One thread's system calls, as far as they concern us.
#[derive(Default)]
pub struct Calls {
    /// On arm64: the last call that the program entered, and the address that it returns to. A call's result overwrites
    /// its first argument there, so the thread must stop at every call for this to be known.
    entered: Option<(Call, u64)>,
    retry: Option<Retry>,
    /// When the call that is being retried first began, so that its timeout does not start anew.
    began: Option<u64>,
}

impl Calls {
    pub fn needs_stops(&self) -> bool {
        IS_ARM64 || self.retry.is_some()
    }

    /// Whether the thread's registers are not the program's own.
    pub fn is_retrying(&self) -> bool {
        self.retry.is_some()
    }

    /// The call that a stopped thread is just returning from.
    fn returning(&self, registers: &Registers) -> Option<Call> {
        if registers.is_32_bit {
            return None;
        } else if IS_ARM64 {
            return self.entered.filter(|(_, address)| *address == registers.pc()).map(|(call, _)| call);
        }
        let number = registers.words[X86_64_ORIGINAL_NUMBER].cast_signed();
        let arguments = LAYOUT.arguments.map(|index| registers.words[index]);
        (number >= 0 && registers.words[X86_64_RETURN_ADDRESS] == registers.pc()).then_some(Call { number, arguments })
    }

    pub fn is_returning(&self, registers: &Registers) -> bool {
        self.returning(registers).is_some()
    }

    /// Handles a stop at a call. Returns whether the thread is now leaving a call of the program's own.
    pub fn step(&mut self, tracee: Tracee) -> bool {
        if let Some(retry) = self.retry.as_mut().filter(|retry| !retry.has_entered) {
            retry.has_entered = true;
            return false;
        }
        let Some(registers) = tracee.registers() else { return false };
        let Some(mut retry) = self.retry.take() else {
            let is_entering = IS_ARM64 && registers.words[ARM64_DIRECTION] == 0;
            if is_entering {
                let number = registers.words[LAYOUT.call_number].cast_signed();
                let arguments = LAYOUT.arguments.map(|index| registers.words[index]);
                self.entered = Some((Call { number, arguments }, registers.pc()));
            }
            return !is_entering;
        };
        let mut result = registers.words[LAYOUT.result].cast_signed();
        if let Some((buffers, done)) = &mut retry.transfer {
            *done += result.max(0);
            let is_buffer_done = buffers.pop_front().is_some_and(|(_, length)| length.cast_signed() == result);
            result = *done;
            retry.registers.words[LAYOUT.result] = result.cast_unsigned();
            if is_buffer_done && !buffers.is_empty() {
                self.issue(tracee, retry);
                return false;
            }
        }
        self.began = self.began.filter(|_| result == INTERRUPTED);
        retry.registers.words[LAYOUT.result] = result.cast_unsigned();
        tracee.set_registers(retry.registers);
        true
    }

    /// Takes back a retry that the thread has not begun, because it has stopped for something else.
    pub fn withdraw(&mut self, tracee: Tracee) {
        if let Some(retry) = self.retry.take() {
            tracee.set_registers(retry.registers);
        }
    }

    /// A signal that the program handles ends its call, traced or not.
    pub fn let_fail(&mut self) {
        self.began = None;
    }

    /// If the thread is returning from a call that was cut short, makes it go on with that call when it is resumed.
    pub fn retry_if_cut(&mut self, tracee: Tracee, registers: Registers, blocked_since: Option<u64>) {
        let Some(mut call) = self.returning(&registers) else { return };
        let result = registers.words[LAYOUT.result].cast_signed();
        // A descriptor is closed even where `close` fails.
        if result == INTERRUPTED && call.number != libc::SYS_close {
            let began = *self.began.get_or_insert(blocked_since.unwrap_or_else(now));
            let is_epoll = call.number == libc::SYS_epoll_pwait || (!IS_ARM64 && call.number == X86_64_EPOLL_WAIT);
            let timeout_ms = call.arguments[3] as i32;
            if is_epoll && timeout_ms > 0 {
                call.arguments[3] = (timeout_ms as u64).saturating_sub((now() - began) / 1_000_000);
            }
            self.issue(tracee, Retry { registers, call, transfer: None, has_entered: false });
        } else if let Some((call, buffers)) = (result > 0).then(|| remainder(tracee, call, result as u64)).flatten() {
            self.issue(tracee, Retry { registers, call, transfer: Some((buffers, result)), has_entered: false });
        }
    }

    /// Moves the thread back onto its call instruction, with the arguments of the retry.
    fn issue(&mut self, tracee: Tracee, retry: Retry) {
        let (mut registers, Call { number, mut arguments }) = (retry.registers, retry.call);
        if let Some(&(address, length)) = retry.transfer.as_ref().and_then(|(buffers, _)| buffers.front()) {
            let first = usize::from(number != libc::SYS_getrandom);
            (arguments[first], arguments[first + 1]) = (address, length);
        }
        registers.words[LAYOUT.pc] -= LAYOUT.call_instruction_size;
        registers.words[LAYOUT.call_number] = number.cast_unsigned();
        LAYOUT.arguments.into_iter().zip(arguments).for_each(|(index, value)| registers.words[index] = value);
        tracee.set_registers(registers);
        self.retry = Some(Retry { has_entered: false, ..retry });
    }
}

/// For a call that transfers all of its bytes unless it is interrupted: the buffers that are left after `done` bytes,
/// and a call that takes one of them. Where it was short for another reason, the retry fails and changes nothing.
fn remainder(tracee: Tracee, call: Call, done: u64) -> Option<(Call, VecDeque<Buffer>)> {
    let [descriptor, second, third, fourth, ..] = call.arguments;
    let words = |address: u64, count: u64| -> Vec<u64> {
        let bytes = procfs::memory(tracee.0, address, 8 * count as usize);
        bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
    };
    let listed = |address: u64, count: u64| -> Vec<Buffer> {
        words(address, 2 * count.min(MOST_BUFFERS))
            .as_chunks()
            .0
            .iter()
            .map(|&[start, length]| (start, length))
            .collect()
    };
    let with = |number: i64, flags: u64| Call { number, arguments: [descriptor, 0, 0, flags, 0, 0] };
    let (next, buffers) = match call.number {
        libc::SYS_write | libc::SYS_read => (call, vec![(second, third)]),
        libc::SYS_getrandom => (call, vec![(descriptor, second)]),
        libc::SYS_writev => (with(libc::SYS_write, 0), listed(second, third)),
        libc::SYS_sendto | libc::SYS_recvfrom => (with(call.number, fourth), vec![(second, third)]),
        libc::SYS_sendmsg => {
            let [_name, _name_length, list, count] = words(second, 4)[..] else { return None };
            (with(libc::SYS_sendto, third), listed(list, count))
        }
        _ => return None,
    };
    let mut to_skip = done;
    let left = buffers.into_iter().filter_map(|(start, length)| {
        let skipped = to_skip.min(length);
        to_skip -= skipped;
        (skipped < length).then_some((start.wrapping_add(skipped), length - skipped))
    });
    let left: VecDeque<Buffer> = left.collect();
    let link = format!("/proc/{}/fd/{}", tracee.0, descriptor as i32);
    let target = || std::fs::read_link(&link).unwrap_or_default().to_string_lossy().into_owned();
    let would_finish = || match call.number {
        // Other reads return what there is, and the program expects that.
        libc::SYS_read => ["/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"].contains(&target().as_str()),
        libc::SYS_recvfrom => {
            fourth as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL && is_stream(&link)
        }
        // A write to a file is never interrupted.
        libc::SYS_write | libc::SYS_writev => {
            ["pipe:", "socket:", "/dev/"].iter().any(|kind| target().starts_with(kind)) || is_fifo(&link)
        }
        _ => true,
    };
    (!left.is_empty() && would_finish()).then_some((next, left))
}

fn is_fifo(link: &str) -> bool {
    std::fs::metadata(link).is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type()))
}

/// Whether a socket carries a stream of bytes. More must not be read from one that carries messages.
fn is_stream(link: &str) -> bool {
    let (Ok(path), mut name) = (CString::new(link), [0u8; 32]) else { return false };
    // SAFETY: both names end in 0, and the call writes at most the length that it is given.
    unsafe { libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len()) };
    name.starts_with(b"TCP") || name.starts_with(b"UNIX-STREAM")
}
