//! `perf_event_attr`: what an event counts, and which fields its records have.

use crate::format::bytes::{Cursor, Endian, Truncated};

/// The bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

/// The size of the first version of `perf_event_attr`, whose size field holds 0.
pub const FIRST_SIZE: u64 = 64;
/// The end of the last field that is read here.
const KNOWN_SIZE: usize = 112;
/// `kernel.perf_event_max_stack`, which holds unless the attribute says otherwise.
const DEFAULT_MAX_STACK: usize = 127;
const BRANCH_CALL_STACK: u64 = 1 << 11;

#[derive(Clone, Debug)]
pub struct Attribute {
    pub kind: u32,
    pub config: u64,
    /// The period, or the frequency if `is_frequency`.
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
    pub max_stack: usize,
    /// The POSIX clock of the records' times, where it is not perf's own.
    pub clock_id: Option<i32>,
    pub inherits: bool,
    pub is_frequency: bool,
    pub precise_ip: u8,
    /// Whether records other than samples end in a task, time and id.
    pub sample_id_all: bool,
    pub excludes_user: bool,
    pub excludes_kernel: bool,
    /// The event's name, if the recorder wrote one.
    pub name: Option<String>,
}

impl Attribute {
    /// Older attributes lack the later fields, and newer ones have more.
    pub fn parse(bytes: &[u8], endian: Endian) -> Result<Self, Truncated> {
        let mut padded = [0; KNOWN_SIZE];
        let known = bytes.len().min(KNOWN_SIZE);
        padded[..known].copy_from_slice(&bytes[..known]);
        let at = |offset: usize| Cursor::new(&padded[offset..], endian);
        // A big-endian compiler fills a bit field from the top.
        let (flags, precise_ip) = match (at(40).u64()?, endian) {
            (bits, Endian::Little) => (bits, bits >> 15),
            (bits, Endian::Big) => (bits.reverse_bits(), bits >> 47),
        };
        let flag = |bit: u32| flags >> bit & 1 == 1;
        Ok(Self {
            kind: at(0).u32()?,
            config: at(8).u64()?,
            period: at(16).u64()?,
            sample_type: at(24).u64()?,
            read_format: at(32).u64()?,
            branch_sample_type: at(72).u64()?,
            user_registers: at(80).u64()?,
            max_stack: Some(at(108).u16()?.into()).filter(|&frames| frames > 0).unwrap_or(DEFAULT_MAX_STACK),
            clock_id: flag(25).then_some(at(92).i32()?),
            inherits: flag(1),
            excludes_user: flag(4),
            excludes_kernel: flag(5),
            is_frequency: flag(10),
            precise_ip: (precise_ip & 3) as u8,
            sample_id_all: flag(18),
            name: None,
        })
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// How many bytes this event's records spend on `fields`. Each of the fields must be one word long.
    #[inline]
    pub fn size_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }

    pub fn has_callchain(&self) -> bool {
        self.has(field::CALLCHAIN)
    }

    pub fn copies_stack(&self) -> bool {
        self.has(field::REGS_USER) && self.has(field::STACK_USER)
    }

    pub fn has_lbr_stack(&self) -> bool {
        self.has(field::BRANCH_STACK) && self.branch_sample_type & BRANCH_CALL_STACK != 0
    }

    /// The event of `perf record --off-cpu`, which a BPF program writes.
    pub fn is_off_cpu(&self) -> bool {
        (self.kind, self.config) == (1, 10) && self.name.as_deref().is_some_and(|name| name.starts_with("offcpu-time"))
    }

    /// The event that perf adds only to carry mappings and tasks.
    pub fn is_dummy(&self) -> bool {
        (self.kind, self.config) == (1, 9)
    }
}
