//! What Android's simpleperf adds to perf.data: feature sections and records that carry names and symbols.

mod files;
pub mod proguard;

use std::io::Read;

use anyhow::{Result, ensure};

use super::bytes::{Cursor, Endian, Truncated};
use crate::model::{Map, limits};
pub use files::{FileKind, FileSymbols, Symbol};

mod feature {
    pub const FILE: u64 = 128;
    pub const META_INFO: u64 = 129;
    pub const FILE2: u64 = 132;
    pub const INIT_MAP: u64 = 134;
}

mod kind {
    pub const COMPRESSED: u32 = 81;
    pub const KERNEL_SYMBOLS: u32 = 32769;
    pub const DSO: u32 = 32770;
    pub const SYMBOL: u32 = 32771;
    pub const SPLIT: u32 = 32772;
    pub const SPLIT_END: u32 = 32773;
}

/// The path under which a recording lists the kernel.
pub const KERNEL: &str = "[kernel.kallsyms]";

#[derive(Debug, Default)]
pub struct Extensions {
    pub meta: Map<String, String>,
    /// By path on the device.
    pub files: Map<String, FileSymbols>,
    /// Records of the mappings and threads that were there before the first sample.
    pub initial_records: Vec<u8>,
    /// Sections and records that could not be read to their end.
    pub damaged: i64,
    /// The oldest versions send files and symbols as records, which name a file by number.
    numbered_files: Map<u64, String>,
    /// The pieces of a record that was too long for its size field.
    pieces: Vec<u8>,
}

impl Extensions {
    /// `sections` are the feature sections by bit.
    pub fn parse(sections: &Map<u64, Vec<u8>>, endian: Endian) -> Self {
        let mut found = Self::default();
        for bit in [feature::FILE, feature::META_INFO, feature::FILE2, feature::INIT_MAP] {
            let section = sections.get(&bit).map(|bytes| Cursor::new(bytes, endian));
            found.damaged += i64::from(section.is_some_and(|section| found.section(bit, section, endian).is_err()));
        }
        found
    }

    fn section(&mut self, bit: u64, mut body: Cursor<'_>, endian: Endian) -> Result<()> {
        if bit == feature::INIT_MAP {
            self.initial_records = unpacked_records(body, endian)?;
            return Ok(());
        }
        while !body.is_empty() {
            if bit == feature::META_INFO {
                self.meta.insert(body.string().into_owned(), body.string().into_owned());
                continue;
            }
            let size = body.u32()?;
            let entry = body.take(size.into())?;
            let (path, file) = if bit == feature::FILE { files::entry(entry)? } else { files::message(entry.rest())? };
            self.files.insert(path, file);
        }
        Ok(())
    }

    /// Takes in one of simpleperf's own records. Those that are only aids to debugging are passed over.
    pub fn record(&mut self, kind: u32, body: Cursor<'_>, endian: Endian) {
        let outcome = match kind {
            kind::SPLIT if (self.pieces.len() as u64) < limits::RECORD => {
                self.pieces.extend(body.rest());
                Ok(())
            }
            kind::SPLIT_END => {
                let joined = std::mem::take(&mut self.pieces);
                let mut joined = Cursor::new(&joined, endian);
                joined.u32().and_then(|kind| joined.u32().and_then(|_size| self.whole_record(kind, joined)))
            }
            _ => self.whole_record(kind, body),
        };
        self.damaged += i64::from(outcome.is_err());
    }

    fn whole_record(&mut self, kind: u32, mut body: Cursor<'_>) -> Result<(), Truncated> {
        match kind {
            kind::KERNEL_SYMBOLS => {
                let size = body.u32()?;
                let symbols = files::kallsyms(&String::from_utf8_lossy(body.bytes(size.into())?));
                self.files.entry(KERNEL.to_owned()).or_default().symbols.extend(symbols);
            }
            kind::DSO => {
                let (kind, number, min_address) = (FileKind::of(body.u64()?), body.u64()?, body.u64()?);
                let path = body.string().into_owned();
                self.files.entry(path.clone()).or_insert(FileSymbols { kind, min_address, ..FileSymbols::default() });
                self.numbered_files.insert(number, path);
            }
            kind::SYMBOL => {
                let (start, size, number) = (body.u64()?, body.u64()?, body.u64()?);
                let file =
                    self.numbered_files.get(&number).and_then(|path| self.files.get_mut(path)).ok_or(Truncated)?;
                file.symbols.extend([Symbol { start, size, name: body.string().into() }]);
            }
            _ => {}
        }
        Ok(())
    }

    /// The name, `type` and `config` of each event, in the order of the attributes.
    pub fn events(&self) -> Vec<(&str, u32, u64)> {
        let lines = self.meta.get("event_type_info").into_iter().flat_map(|text| text.lines());
        let events = lines.filter_map(|line| {
            let mut fields = line.rsplitn(3, ',');
            let (config, kind) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
            Some((fields.next()?, kind, config))
        });
        events.take(limits::EVENTS).collect()
    }
}

/// A list of records, with the compressed ones among them unpacked at its end. Those form one zstd stream.
fn unpacked_records(mut list: Cursor<'_>, endian: Endian) -> Result<Vec<u8>> {
    let (mut records, mut packed) = (Vec::new(), Vec::new());
    while !list.is_empty() {
        let mut header = list;
        let (kind, _misc, size) = (header.u32()?, header.u16()?, header.u16()?);
        let mut record = Cursor::new(list.bytes(size.into())?, endian);
        let whole = record.rest();
        record.bytes(8)?;
        if kind == kind::COMPRESSED { packed.extend(record.rest()) } else { records.extend(whole) }
    }
    if !packed.is_empty() {
        match zstd::Decoder::new(&packed[..])?.take(limits::RECORD).read_to_end(&mut records) {
            Ok(size) => ensure!((size as u64) < limits::RECORD, "too large"),
            // The zstd stream may lack its end marker, which is no error.
            Err(error) => ensure!(error.kind() == std::io::ErrorKind::UnexpectedEof, error),
        }
    }
    Ok(records)
}
