//! What `/proc` says of a thread. Every answer is `None` once the thread is gone.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use super::activity::{REGISTERS, StackCopy, Thread};
use crate::unwind::Convention;

/// How much of a waiting thread's stack is copied.
const WAITING_STACK_BYTES: usize = 128 << 10;

pub struct Status {
    pub name: String,
    /// It is on a CPU, or is waiting for one.
    pub is_runnable: bool,
    /// A tracer has stopped it.
    pub is_trapped: bool,
    pub cpu: Option<u32>,
}

/// The scheduler's counts. They change whenever the thread has had a CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    pub cpu_ns: u64,
    turns: u64,
}

/// For files that one read returns whole. They are read thousands of times a second, so this saves system calls.
fn read_short(thread: Thread, name: &str) -> Option<String> {
    let mut bytes = [0; 1024];
    let length = File::open(format!("/proc/{}/task/{}/{name}", thread.pid, thread.tid)).ok()?.read(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

pub fn status(thread: Thread) -> Option<Status> {
    // The file's fields count from 1. The second is the name, which may hold any character, and the 39th is the CPU.
    let text = read_short(thread, "stat")?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let cpu = rest.split(' ').nth(39 - 3).and_then(|cpu| cpu.parse().ok());
    Some(Status { name: name.to_owned(), is_runnable: rest.starts_with('R'), is_trapped: rest.starts_with('t'), cpu })
}

/// Also `None` on a kernel that keeps no such counts.
pub fn schedule(thread: Thread) -> Option<Schedule> {
    let text = read_short(thread, "schedstat")?;
    let mut numbers = text.split_ascii_whitespace().map(|number| number.parse().ok());
    let (cpu_ns, turns) = (numbers.next()??, numbers.nth(1)??);
    (turns > 0).then_some(Schedule { cpu_ns, turns })
}

/// The values of these lines of a thread's `status` file.
pub fn status_fields<const N: usize>(tid: i32, names: [&str; N], radix: u32) -> Option<[u64; N]> {
    let bytes = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let value = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let values = names.iter().map(|name| u64::from_str_radix(value(name)?.trim(), radix).ok());
    values.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Up to `length` bytes, as far as they are mapped.
pub fn memory(tid: i32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::<u8>::with_capacity(length);
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
    // SAFETY: the call writes at most `length` bytes to the vector's spare room, and says how many.
    unsafe {
        if let Ok(copied) = usize::try_from(libc::process_vm_readv(tid, &local, 1, &remote, 1, 0)) {
            bytes.set_len(copied);
            return bytes;
        }
    }
    // Older container profiles allow ptrace but not that call.
    bytes.resize(length, 0);
    let copied = File::open(format!("/proc/{tid}/mem")).and_then(|memory| memory.read_at(&mut bytes, address));
    bytes.truncate(copied.unwrap_or(0));
    bytes
}

/// The stack of a blocked thread, read without waking it. Of its registers, the kernel shows only the stack pointer
/// and the program counter. `None` if the thread ran meanwhile.
pub fn waiting_stack(thread: Thread) -> Option<StackCopy> {
    let call = read_short(thread, "syscall")?;
    let mut words =
        call.split_ascii_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (pc, stack_pointer) = (words.next()??, words.next()??);
    // A 64-bit program may keep a stack at a low address, but not also the code of its system calls.
    let is_32_bit = (pc | stack_pointer) >> 32 == 0;
    let mut registers = [None; REGISTERS];
    let [pc_number, stack_pointer_number] = Convention::of_recording(None, is_32_bit)?.perf_pc_and_stack_pointer();
    (registers[pc_number], registers[stack_pointer_number]) = (Some(pc), Some(stack_pointer));
    let bytes = memory(thread.tid, stack_pointer, WAITING_STACK_BYTES);
    (pc != 0 && read_short(thread, "syscall")? == call).then_some(StackCopy { is_32_bit, registers, bytes })
}

/// A setting under `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().to_owned())
}

pub fn kernel_number(name: &str) -> Option<i64> {
    kernel_setting(name)?.parse().ok()
}
