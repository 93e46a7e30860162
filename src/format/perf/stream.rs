//! One file's records in file order, in blocks, decompressed if necessary.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::Arc;

use anyhow::{Result, ensure};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::{Header, Record, kind};
use crate::format::bytes::Endian;
use crate::model::limits;
use crate::model::mapping::Mapping;

const MAPPED_BLOCK: u64 = 2 << 20;
const UNPACKED_BLOCK: usize = 512 << 10;

/// Bytes that hold whole records. A block stays in memory while any of its records waits to be sorted.
pub type Block = Arc<Bytes>;

pub enum Bytes {
    Mapped(Mapping),
    Unpacked(Vec<u8>),
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Unpacked(bytes) => bytes,
        }
    }
}

/// Takes what a stream holds.
pub trait Visitor {
    /// The record starts `at` this place in `block`.
    fn record(&mut self, record: &Record<'_>, block: &Block, at: usize) -> Result<()>;
    fn tracing_data(&mut self, data: &[u8]) -> Result<()>;
}

pub struct Stream<'a> {
    file: &'a File,
    endian: Endian,
    is_pipe: bool,
    unread: Range<u64>,
    /// All compressed records of a file form one zstd stream, and records span its pieces.
    decoder: Option<Decoder<'static>>,
    unpacked_rest: Vec<u8>,
    unpacked_budget: u64,
    /// Why the records stopped before the file did.
    pub damage: Option<Damage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The last record is incomplete.
    CutShort,
    /// The bytes where a record should start are not a record.
    Garbled,
    /// perf ended its last round with compressed data still unwritten. It does so when that data would not
    /// fit the last compressed record, and loses no more than one zstd block of 128 KiB.
    Unflushed,
}

impl<'a> Stream<'a> {
    pub fn new(header: &Header, file: &'a File, records: Range<u64>) -> Self {
        let unpacked_budget = limits::unpacked(records.end - records.start);
        Self {
            file,
            endian: header.endian,
            is_pipe: header.is_pipe,
            unread: records,
            decoder: None,
            unpacked_rest: Vec::new(),
            unpacked_budget,
            damage: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.unread.is_empty() || self.damage.is_some()
    }

    /// Visits the records of the next block, and returns how many bytes of the file they took.
    pub fn advance(&mut self, visitor: &mut impl Visitor) -> Result<u64> {
        let start = self.unread.start;
        let block = Arc::new(Bytes::Mapped(self.map(start, MAPPED_BLOCK)?));
        let (mut at, mut has_round_ended) = (0, false);
        while at < block.len() && self.damage.is_none() {
            let (record, size) = match Record::split(&block[at..], self.endian) {
                Ok(Some(found)) => found,
                Ok(None) if start + (block.len() as u64) < self.unread.end => break,
                Ok(None) => return Ok(self.stop(Damage::CutShort)),
                // perf's closing messages end up here if its standard error went into the same pipe.
                Err(_) if self.is_pipe && is_text(&block[at..]) => {
                    at = block.len();
                    break;
                }
                Err(_) => return Ok(self.stop(Damage::Garbled)),
            };
            match record.kind {
                kind::COMPRESSED | kind::COMPRESSED2 => self.unpack(&record, visitor)?,
                _ => visitor.record(&record, &block, at)?,
            }
            has_round_ended = record.kind == kind::FINISHED_ROUND;
            at += size;
            if matches!(record.kind, kind::AUXTRACE | kind::HEADER_TRACING_DATA) {
                match self.payload(&record, start + at as u64, visitor)? {
                    Some(size) => at += size as usize,
                    None => return Ok(self.stop(Damage::CutShort)),
                }
            }
        }
        self.unread.start = start + at as u64;
        if self.unread.is_empty() && !self.unpacked_rest.is_empty() {
            self.damage.get_or_insert(if has_round_ended { Damage::Unflushed } else { Damage::CutShort });
        }
        Ok(at as u64)
    }

    fn stop(&mut self, damage: Damage) -> u64 {
        self.damage = Some(damage);
        self.unread.end - self.unread.start
    }

    fn map(&self, at: u64, most: u64) -> Result<Mapping> {
        ensure!(self.file.metadata()?.len() >= self.unread.end, "shrank while it was read");
        Ok(Mapping::of_part(self.file, at..self.unread.end.min(at + most))?)
    }

    /// The size of the data that follows a record outside its stated size. `None` if it is not all there.
    fn payload(&self, record: &Record<'_>, at: u64, visitor: &mut impl Visitor) -> Result<Option<u64>> {
        let mut body = record.body;
        let is_trace = record.kind == kind::AUXTRACE;
        let size = if is_trace { body.u64().ok() } else { body.u32().ok().map(u64::from) };
        // Old simpleperf puts the tracing data inside the record.
        if !is_trace && body.rest().len() > 8 {
            visitor.tracing_data(body.rest())?;
            return Ok(Some(0));
        }
        let size = size.filter(|&size| size <= self.unread.end - at);
        if let (false, Some(size)) = (is_trace, size) {
            visitor.tracing_data(&self.map(at, size.min(limits::RECORD))?)?;
        }
        Ok(size)
    }

    fn unpack(&mut self, record: &Record<'_>, visitor: &mut impl Visitor) -> Result<()> {
        let mut body = record.body;
        // The newer record is padded, and states its data's size; some versions state too much.
        let stated = if record.kind == kind::COMPRESSED2 { body.u64().unwrap_or(0) } else { u64::MAX };
        let mut input = InBuffer::around(body.bytes(stated).unwrap_or(body.rest()));
        loop {
            let decoder = match &mut self.decoder {
                Some(decoder) => decoder,
                None => self.decoder.insert(Decoder::new()?),
            };
            let mut bytes = std::mem::take(&mut self.unpacked_rest);
            let carried = bytes.len();
            bytes.reserve_exact(UNPACKED_BLOCK);
            if decoder.run(&mut input, &mut OutBuffer::around_pos(&mut bytes, carried)).is_err() {
                self.damage = Some(Damage::Garbled);
            }
            let (fresh, is_full) = ((bytes.len() - carried) as u64, bytes.len() == bytes.capacity());
            ensure!(fresh <= self.unpacked_budget, "unpacks to more than {} times its size", limits::UNPACK_RATIO);
            self.unpacked_budget -= fresh;
            bytes.shrink_to_fit();
            self.visit_unpacked(&Arc::new(Bytes::Unpacked(bytes)), visitor)?;
            if self.damage.is_some() || (!is_full && input.pos() == input.src.len()) {
                return Ok(());
            }
        }
    }

    fn visit_unpacked(&mut self, block: &Block, visitor: &mut impl Visitor) -> Result<()> {
        let mut at = 0;
        loop {
            match Record::split(&block[at..], self.endian) {
                Ok(Some((record, size))) => {
                    visitor.record(&record, block, at)?;
                    at += size;
                }
                Ok(None) => break self.unpacked_rest = block[at..].to_vec(),
                Err(_) => break self.damage = Some(Damage::Garbled),
            }
        }
        Ok(())
    }
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}
