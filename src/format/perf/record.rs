//! Records other than samples.

use std::borrow::Cow;

use crate::format::bytes::{Cursor, Endian, Truncated};
use crate::model::{BuildId, FileOffset, RuntimeAddress};

pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    pub const LAST_OF_KERNEL: u32 = 22;
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_EVENT_TYPE: u32 = 65;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const LAST_OF_PERF: u32 = 84;
    pub const FIRST_OF_SIMPLEPERF: u32 = 32769;
    pub const SIMPLEPERF_EVENT_ID: u32 = 32774;
    pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;
    pub const LAST_OF_SIMPLEPERF: u32 = 32778;
}

pub const HEADER_SIZE: usize = 8;
/// Means "exec" on COMM, "made up" on FORK, and "not code" on MMAP.
const MISC_VARIANT: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
/// Samples that a BPF filter dropped on purpose.
const MISC_LOST_TO_FILTER: u16 = 1 << 15;
const PROT_EXEC: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuMode {
    Kernel,
    User,
    /// A hypervisor, a guest, or not stated.
    Other,
}

impl CpuMode {
    pub fn of(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Cursor<'a>,
}

pub enum RecordKind<'a> {
    Sample,
    Mmap(Mmap<'a>),
    Comm {
        pid: i32,
        tid: i32,
        name: Cow<'a, str>,
        is_exec: bool,
    },
    /// `is_real` is false for a task that was there before the recording.
    Fork {
        task: TaskChange,
        is_real: bool,
    },
    Exit(TaskChange),
    /// Records that did not fit in the buffer.
    LostRecords(u64),
    /// Lost samples as each event counts them, which repeats `LostRecords`, or samples that the hardware dropped.
    LostSamples(u64),
    Throttle,
    /// Code that the kernel generated, such as a BPF program.
    KernelSymbol {
        start: RuntimeAddress,
        length: u64,
        name: Cow<'a, str>,
    },
    /// The user part of the call chains that end in `cookie`, which the kernel walks as their thread leaves it.
    DeferredChain {
        cookie: u64,
        chain: Cursor<'a>,
    },
    /// A hardware trace, such as Intel PT.
    Trace,
    /// Known, and of no concern to a profile.
    Other,
    Unknown,
}

pub struct TaskChange {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
}

pub struct Mmap<'a> {
    pub pid: i32,
    pub start: RuntimeAddress,
    pub length: u64,
    pub offset: FileOffset,
    pub path: Cow<'a, str>,
    pub id: Option<BuildId>,
    /// Number and generation.
    pub inode: Option<(u64, u64)>,
    pub protection: u32,
    pub mode: CpuMode,
}

impl Mmap<'_> {
    pub fn is_executable(&self) -> bool {
        self.protection & PROT_EXEC != 0
    }
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`, and its size. `Ok(None)` if there is only part of one.
    #[inline]
    pub fn split(bytes: &'a [u8], endian: Endian) -> Result<Option<(Self, usize)>, Truncated> {
        let mut cursor = Cursor::new(bytes, endian);
        let (Ok(kind), Ok(misc), Ok(size)) = (cursor.u32(), cursor.u16(), cursor.u16()) else { return Ok(None) };
        // No recorder uses such a type, so this is no record. It may be text that perf printed into its own pipe.
        if kind == 0 || kind > 0xffff {
            return Err(Truncated);
        }
        let body_size = usize::from(size).checked_sub(HEADER_SIZE).ok_or(Truncated)?;
        Ok(cursor.take(body_size as u64).ok().map(|body| (Self { kind, misc, body }, size.into())))
    }

    #[inline]
    pub(super) fn word_at(&self, offset: usize) -> Option<u64> {
        let mut body = self.body;
        body.bytes(offset as u64).and_then(|_| body.u64()).ok()
    }

    #[inline]
    pub fn parse(&self) -> Result<RecordKind<'a>, Truncated> {
        let mut body = self.body;
        let variant = self.misc & MISC_VARIANT != 0;
        Ok(match self.kind {
            kind::SAMPLE => RecordKind::Sample,
            kind::MMAP | kind::MMAP2 => RecordKind::Mmap(self.mmap()?),
            kind::COMM => {
                RecordKind::Comm { pid: body.i32()?, tid: body.i32()?, name: body.string(), is_exec: variant }
            }
            kind::FORK => RecordKind::Fork { task: task_change(body)?, is_real: !variant },
            kind::EXIT => RecordKind::Exit(task_change(body)?),
            kind::LOST => RecordKind::LostRecords(self.word_at(8).ok_or(Truncated)?),
            kind::LOST_SAMPLES if self.misc & MISC_LOST_TO_FILTER == 0 => RecordKind::LostSamples(body.u64()?),
            kind::THROTTLE => RecordKind::Throttle,
            kind::KSYMBOL => {
                let (start, length) = (RuntimeAddress(body.u64()?), body.u32()?.into());
                match (body.u16()?, body.u16()?) {
                    (_kind, 0) => RecordKind::KernelSymbol { start, length, name: body.string() },
                    _removed => RecordKind::Other,
                }
            }
            kind::CALLCHAIN_DEFERRED => {
                let (cookie, length) = (body.u64()?, body.u64()?);
                RecordKind::DeferredChain { cookie, chain: body.take_array(length, 8)? }
            }
            kind::AUXTRACE => RecordKind::Trace,
            ..=kind::LAST_OF_KERNEL
            | kind::HEADER_ATTR..=kind::LAST_OF_PERF
            | kind::FIRST_OF_SIMPLEPERF..=kind::LAST_OF_SIMPLEPERF => RecordKind::Other,
            _ => RecordKind::Unknown,
        })
    }

    fn mmap(&self) -> Result<Mmap<'a>, Truncated> {
        let mut body = self.body;
        let (pid, _tid) = (body.i32()?, body.i32()?);
        let (start, length, offset) = (RuntimeAddress(body.u64()?), body.u64()?, FileOffset(body.u64()?));
        let (mut id, mut inode) = (None, None);
        let mut protection = if self.misc & MISC_VARIANT == 0 { PROT_EXEC } else { 0 };
        if self.kind == kind::MMAP2 {
            let mut identity = body.take(24)?;
            if self.misc & MISC_MMAP_BUILD_ID != 0 {
                let size = identity.bytes(4)?[0];
                id = BuildId::new(identity.bytes(size.min(20).into())?);
            } else {
                let _device = identity.u64()?;
                inode = Some((identity.u64()?, identity.u64()?)).filter(|&(number, _)| number != 0);
            }
            // Some recorders leave the protection field at 0, so it only adds to what the record's header says.
            protection |= body.u32()?;
            let _flags = body.u32()?;
        }
        Ok(Mmap {
            pid,
            start,
            length,
            offset,
            path: body.string(),
            id,
            inode,
            protection,
            mode: CpuMode::of(self.misc),
        })
    }
}

fn task_change(mut body: Cursor<'_>) -> Result<TaskChange, Truncated> {
    Ok(TaskChange { pid: body.i32()?, parent_pid: body.i32()?, tid: body.i32()?, parent_tid: body.i32()? })
}
