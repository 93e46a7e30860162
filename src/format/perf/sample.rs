//! A sample record, whose fields its event's attribute lists.

use super::attribute::field;
use super::{Attribute, CpuMode, Record};
use crate::format::bytes::{Cursor, Endian, Truncated};
use crate::model::RuntimeAddress;

/// The bits of `read_format`.
const READ_TIMES: u64 = 0b11;
const READ_ID: u64 = 1 << 2;
const READ_GROUP: u64 = 1 << 3;
const READ_LOST: u64 = 1 << 4;
const BRANCH_HARDWARE_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;
const ABI_32_BIT: u64 = 1;
/// Markers in a call chain.
const USER: i64 = -512;
const DEFERRED: i64 = -640;
/// perf writes the sums of short waits at the end of a recording, with made-up times from this one on.
pub const NO_TIME: u64 = u64::MAX << 32;

pub struct Sample<'a> {
    pub ip: Option<RuntimeAddress>,
    pub mode: CpuMode,
    /// Process and thread id.
    pub thread: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    /// The bytes after the CPU. perf leaves them 0, and pipa-db's recorders put the number of the stack's `Ending` there.
    pub ending_number: u8,
    pub period: u64,
    /// The running totals of a sampled group, as pairs of id and value.
    pub counters: Vec<(u64, u64)>,
    pub user: Option<UserState<'a>>,
    chain: Cursor<'a>,
    /// The user part of the chain, where that came in a later record.
    deferred_chain: Option<Cursor<'a>>,
    raw: Cursor<'a>,
    branches: Cursor<'a>,
    endian: Endian,
}

/// The registers and the top of the stack of the interrupted thread.
pub struct UserState<'a> {
    pub is_32_bit: bool,
    /// A bit for each register that is present, in perf's numbering.
    mask: u64,
    registers: Cursor<'a>,
    pub stack: &'a [u8],
}

impl UserState<'_> {
    pub fn register(&self, number: u32) -> Option<u64> {
        let before = (self.mask & ((1 << number) - 1)).count_ones();
        let mut registers = self.registers;
        registers.bytes(8 * u64::from(before)).ok()?;
        registers.u64().ok().filter(|_| self.mask >> number & 1 == 1)
    }
}

#[derive(Clone, Copy)]
pub enum ChainEntry {
    /// The entries that follow lie in this address space. The first was interrupted; the others are return addresses.
    Context(CpuMode),
    /// The user part was to come in a later record, and did not. What follows is no address.
    Deferred,
    Address(u64),
}

pub struct Branch {
    pub from: RuntimeAddress,
    pub to: RuntimeAddress,
    pub mispredicted: bool,
}

impl<'a> Sample<'a> {
    /// Reads as far as the user stack. No later field says anything about a profile.
    #[inline(always)]
    pub fn parse(record: &Record<'a>, attribute: &Attribute, endian: Endian) -> Result<Self, Truncated> {
        let mut body = record.body;
        let word = |body: &mut Cursor<'a>, field: u64| attribute.has(field).then(|| body.u64()).transpose();
        let pair = |body: &mut Cursor<'a>, field: u64| {
            attribute.has(field).then(|| Ok((body.i32()?, body.i32()?))).transpose()
        };
        word(&mut body, field::IDENTIFIER)?;
        let ip = word(&mut body, field::IP)?.map(RuntimeAddress);
        let thread = pair(&mut body, field::TID)?;
        let time = word(&mut body, field::TIME)?;
        body.bytes(attribute.size_of(field::ADDR | field::ID | field::STREAM_ID) as u64)?;
        let (cpu, after_cpu) = pair(&mut body, field::CPU)?.unwrap_or((-1, 0));
        let fixed_period = if attribute.is_frequency { 1 } else { attribute.period };
        let period = word(&mut body, field::PERIOD)?.unwrap_or(fixed_period);
        let counters =
            if attribute.has(field::READ) { counters(&mut body, attribute.read_format)? } else { Vec::new() };
        let chain_length = word(&mut body, field::CALLCHAIN)?.unwrap_or(0);
        let chain = body.take_array(chain_length, 8)?;
        let raw_size = if attribute.has(field::RAW) { body.u32()? } else { 0 };
        let raw = body.take(raw_size.into())?;
        let branches = branches(&mut body, attribute)?;
        let user = if attribute.copies_stack() { user_state(&mut body, attribute.user_registers)? } else { None };
        Ok(Self {
            ip,
            mode: CpuMode::of(record.misc),
            thread,
            time,
            cpu: u32::try_from(cpu).ok(),
            ending_number: after_cpu as u8,
            period,
            counters,
            user,
            chain,
            deferred_chain: None,
            raw,
            branches,
            endian,
        })
    }

    /// Reads a sample of `perf record --off-cpu` as one that starts with its wait. Since perf 6.16 the thread, the wait
    /// and the stack are in the raw data.
    pub fn into_wait(mut self) -> Result<Self, Truncated> {
        let mut raw = self.raw;
        self.time = self.time.filter(|&time| time < NO_TIME);
        // The raw data is at least padded, even where there is none.
        if raw.rest().len() >= 24 {
            (self.thread, self.period) = (Some((raw.i32()?, raw.i32()?)), raw.u64()?);
            let length = raw.u64()?;
            self.chain = raw.take_array(length, 8)?;
            self.time = self.time.map(|end| end.saturating_sub(self.period));
            (self.mode, self.ip) = (CpuMode::User, self.chain.words().nth(1).map(RuntimeAddress));
        }
        Ok(self)
    }

    /// What ties the sample to the record with the user part of its chain.
    #[inline]
    pub fn cookie(&self) -> Option<u64> {
        let mut end = self.chain;
        end.bytes((self.chain.rest().len() as u64).checked_sub(16)?).ok()?;
        (end.u64().ok()?.cast_signed() == DEFERRED).then(|| end.u64().ok())?
    }

    /// Puts that part in the place of the cookie.
    pub fn complete(&mut self, user_part: Cursor<'a>) -> Result<(), Truncated> {
        self.chain = self.chain.take((self.chain.rest().len() as u64).saturating_sub(16))?;
        self.deferred_chain = Some(user_part);
        Ok(())
    }

    #[inline]
    pub fn chain(&self) -> impl Iterator<Item = ChainEntry> + use<'a> {
        let user_part = self.deferred_chain.map(|chain| [USER.cast_unsigned()].into_iter().chain(chain.words()));
        self.chain.words().chain(user_part.into_iter().flatten()).map(|word| match word.cast_signed() {
            -128 => ChainEntry::Context(CpuMode::Kernel),
            USER => ChainEntry::Context(CpuMode::User),
            DEFERRED => ChainEntry::Deferred,
            -4095..=-1 => ChainEntry::Context(CpuMode::Other),
            _ => ChainEntry::Address(word),
        })
    }

    /// The bytes of the call chain, if the sample says nothing else about its stack.
    #[inline]
    pub fn sole_chain(&self) -> Option<&'a [u8]> {
        (self.user.is_none() && self.branches.is_empty() && self.deferred_chain.is_none()).then_some(self.chain.rest())
    }

    /// Latest first.
    pub fn branches(&self) -> impl Iterator<Item = Branch> + use<'a> {
        let mispredicted_bit = if self.endian == Endian::Big { 1 << 63 } else { 1 };
        let mut entries = self.branches;
        std::iter::from_fn(move || {
            let (from, to) = (RuntimeAddress(entries.u64().ok()?), RuntimeAddress(entries.u64().ok()?));
            Some(Branch { from, to, mispredicted: entries.u64().ok()? & mispredicted_bit != 0 })
        })
        // Slots that the hardware has not filled yet.
        .filter(|branch| (branch.from.0, branch.to.0) != (0, 0))
    }
}

/// Reads pairs of counter id and value. Values without ids are skipped, as their event is unknown.
fn counters(body: &mut Cursor<'_>, format: u64) -> Result<Vec<(u64, u64)>, Truncated> {
    let words = |bits: u64| u64::from((format & bits).count_ones());
    let first = body.u64()?;
    body.take_array(words(READ_TIMES), 8)?;
    let mut counters = Vec::new();
    let is_group = format & READ_GROUP != 0;
    for _ in 0..if is_group { first } else { 1 } {
        let value = if is_group { body.u64()? } else { first };
        if format & READ_ID != 0 {
            counters.push((body.u64()?, value));
        }
        body.take_array(words(READ_LOST), 8)?;
    }
    Ok(counters)
}

#[inline]
fn branches<'a>(body: &mut Cursor<'a>, attribute: &Attribute) -> Result<Cursor<'a>, Truncated> {
    if !attribute.has(field::BRANCH_STACK) {
        return body.take(0);
    }
    let count = body.u64()?;
    if attribute.branch_sample_type & BRANCH_HARDWARE_INDEX != 0 {
        body.u64()?;
    }
    let entries = body.take_array(count, 24)?;
    if attribute.branch_sample_type & BRANCH_COUNTERS != 0 {
        body.take_array(count, 8)?;
    }
    Ok(entries)
}

/// `None` for a kernel thread.
fn user_state<'a>(body: &mut Cursor<'a>, mask: u64) -> Result<Option<UserState<'a>>, Truncated> {
    let abi = body.u64()?;
    if abi == 0 {
        return Ok(None);
    }
    let registers = body.take_array(mask.count_ones().into(), 8)?;
    let room = body.u64()?;
    let stack = body.bytes(room)?;
    let used = if room == 0 { 0 } else { body.u64()?.min(room) };
    Ok(Some(UserState { is_32_bit: abi == ABI_32_BIT, mask, registers, stack: &stack[..used as usize] }))
}
