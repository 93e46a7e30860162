//! An open event of the kernel, and the ring buffer that it writes records to.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use crate::format::bytes::Endian;
use crate::format::perf::Record;
use crate::sampler::attribute::EventAttribute;

const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;
/// The `ioctl` requests `PERF_EVENT_IOC_SET_OUTPUT` and `PERF_EVENT_IOC_ID`.
const SET_OUTPUT: libc::Ioctl = 0x2405;
const GET_ID: libc::Ioctl = libc::_IOR::<*mut u64>(0x24, 7);
/// The places in the buffer's first page that say how far the kernel has written, and how far we have read.
const HEAD_AT: usize = 1024;
const TAIL_AT: usize = 1032;

pub struct OpenEvent(OwnedFd);

impl OpenEvent {
    /// A `pid` of 0 is this thread, and a `cpu` of -1 is any.
    pub fn open(attribute: EventAttribute, pid: i32, cpu: i32) -> io::Result<Self> {
        let mut bytes = attribute.to_bytes();
        // SAFETY: the attribute is as large as it says, and a descriptor that the call returns is ours alone.
        unsafe {
            match libc::syscall(libc::SYS_perf_event_open, bytes.as_mut_ptr(), pid, cpu, -1, CLOSE_ON_EXEC) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor as i32))),
            }
        }
    }

    /// The number that its samples start with.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: the request writes one word.
        succeeded(unsafe { libc::ioctl(self.0.as_raw_fd(), GET_ID, &mut id) }).map(|()| id)
    }

    /// Sends its records to the buffer of another event on the same CPU.
    pub fn share_buffer_of(&self, other: &Self) -> io::Result<()> {
        // SAFETY: the request takes a descriptor, and touches no memory.
        succeeded(unsafe { libc::ioctl(self.0.as_raw_fd(), SET_OUTPUT, other.0.as_raw_fd()) })
    }

    pub fn readiness(&self) -> libc::pollfd {
        libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 }
    }
}

fn succeeded(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub struct Ring {
    /// A page of bookkeeping, and then `size` bytes of records.
    memory: MmapRaw,
    size: usize,
    /// Room for a record that wraps around the end.
    joined: Vec<u8>,
}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub fn map(event: &OpenEvent, size: usize) -> io::Result<Self> {
        // SAFETY: the call only returns a number.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        Ok(Self { memory: MmapOptions::new().len(page + size).map_raw(&event.0)?, size, joined: Vec::new() })
    }

    /// Visits the records that have arrived since the last call.
    pub fn drain(&mut self, mut visit: impl FnMut(&Record<'_>)) {
        let (base, size) = (self.memory.as_mut_ptr(), self.size);
        // SAFETY: both words are aligned and lie in the mapping, and the kernel too accesses them atomically.
        let [head, tail] = [HEAD_AT, TAIL_AT].map(|at| unsafe { AtomicU64::from_ptr(base.add(at).cast()) });
        // SAFETY: it is called only for bytes between the tail and the head, which the kernel leaves alone.
        let part = |at: usize, length: usize| unsafe {
            std::slice::from_raw_parts(base.add(self.memory.len() - size + at), length)
        };
        let (mut position, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        while position < end {
            // Records are whole words long, so the header that ends in their length never wraps.
            let at = position as usize % size;
            let header = part(at, 8);
            let length = usize::from(u16::from_le_bytes([header[6], header[7]])).max(8);
            let bytes = if at + length <= size {
                part(at, length)
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(part(at, size - at));
                self.joined.extend_from_slice(part(0, at + length - size));
                &self.joined
            };
            if let Ok(Some((record, _))) = Record::split(bytes, Endian::Little) {
                visit(&record);
            }
            position += length as u64;
            tail.store(position, Ordering::Release);
        }
    }
}
