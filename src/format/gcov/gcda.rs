//! Reads and writes a gcda file: the counters of one object.

use anyhow::{Context, Result, ensure};

use super::counters::{self, Kind, Values};
use super::framing::{FUNCTION_TAG, FunctionKey, Header, Reader, Writer};
use super::summary::Summary;
use crate::format::bytes::Truncated;

const MAGIC: &[u8; 4] = b"gcda";
const MODULE_TAG: u32 = 0xab00_0000;

#[derive(Clone, Debug, PartialEq)]
pub struct Counts {
    pub header: Header,
    pub(super) summaries: Vec<Summary>,
    /// `None` holds the place of a function that the linker took from another object.
    pub(super) functions: Vec<Option<FunctionCounts>>,
    pub(super) modules: Vec<Module>,
    /// Tags and payloads, to be written back as they are.
    pub(super) unknown: Vec<(u32, Vec<u8>)>,
    /// clang ends a file with two zero words, GCC with one.
    pub(super) long_ending: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionCounts {
    pub key: FunctionKey,
    /// By the index of their kind, in rising order.
    pub(super) records: Vec<(u8, Values)>,
}

/// A source module that Google's branch of GCC 4 compiles along with the object.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub id: u32,
    pub primary: u32,
    pub flags: u32,
    /// Its names and compiler options, which a merge does not change.
    pub description: Vec<u8>,
}

impl FunctionCounts {
    pub(super) fn record(&self, index: u8) -> Option<&Values> {
        self.records.iter().find(|record| record.0 == index).map(|record| &record.1)
    }

    pub(super) fn arcs(&self) -> &Values {
        self.record(0).unwrap_or(&Values::Zeros(0))
    }
}

impl Counts {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (header, mut reader) = Reader::open(bytes, MAGIC)?;
        let mut counts = Self::empty(header);
        loop {
            let offset = bytes.len() - reader.rest().len();
            let tag = reader.word().ok().context("is cut short")?;
            if tag == 0 {
                break;
            }
            counts.read_record(tag, &mut reader).with_context(|| format!("the record at byte {offset} is damaged"))?;
        }
        ensure!(reader.rest().iter().all(|&byte| byte == 0), "has data after its end mark");
        counts.long_ending = !reader.is_empty();
        for function in counts.functions() {
            let mut sites = function.records.iter().map(|(index, values)| counts.kind(*index).site_count(values));
            sites.try_for_each(|sites| sites.map(drop)).with_context(|| format!("function {}", function.key.ident))?;
        }
        Ok(counts)
    }

    pub(super) fn empty(header: Header) -> Self {
        Self { header, summaries: vec![], functions: vec![], modules: vec![], unknown: vec![], long_ending: false }
    }

    fn read_record(&mut self, tag: u32, reader: &mut Reader<'_>) -> Result<()> {
        let length = reader.word()?;
        if let Some(index) = counters::index_of_tag(tag) {
            let values = self.read_values(length, reader)?;
            let function =
                self.functions.last_mut().and_then(Option::as_mut).context("its counters have no function")?;
            ensure!(function.records.last().is_none_or(|last| last.0 < index), "its counters are out of order");
            function.records.push((index, values));
            return Ok(());
        }
        let mut payload = reader.payload(length)?;
        match tag {
            FUNCTION_TAG if payload.is_empty() => self.functions.push(None),
            FUNCTION_TAG => {
                let (ident, line_checksum) = (payload.word()?, payload.word()?);
                let key = FunctionKey { ident, line_checksum, graph_checksum: payload.word().ok() };
                self.functions.push(Some(FunctionCounts { key, records: Vec::new() }));
            }
            MODULE_TAG => {
                let (id, primary, flags) = (payload.word()?, payload.word()?, payload.word()?);
                self.modules.push(Module { id, primary, flags, description: payload.rest().to_vec() });
            }
            _ if Summary::TAGS.contains(&tag) => {
                self.summaries.push(Summary::read(tag, payload, self.header.version, self.functions.is_empty())?);
            }
            _ => self.unknown.push((tag, payload.rest().to_vec())),
        }
        Ok(())
    }

    fn read_values(&self, length: u32, reader: &mut Reader<'_>) -> Result<Values> {
        let all_zero = self.header.version.major >= 11 && length.cast_signed() < 0;
        let bytes = reader.bytes_in(if all_zero { length.wrapping_neg() } else { length });
        ensure!(bytes.is_multiple_of(8), Truncated);
        let count = (bytes / 8) as usize;
        if all_zero {
            return Ok(Values::Zeros(count));
        }
        let mut payload = reader.payload(length)?;
        let mut values = Vec::with_capacity(count);
        values.extend(std::iter::from_fn(|| payload.counter().ok()));
        Ok(Values::Stored(values))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::new(self.header, MAGIC);
        self.summaries.iter().filter(|summary| summary.leads).for_each(|summary| summary.write(&mut writer));
        for function in &self.functions {
            let key = function.iter().map(|function| function.key);
            let words = key.flat_map(|key| [Some(key.ident), Some(key.line_checksum), key.graph_checksum]).flatten();
            writer.record(FUNCTION_TAG, |writer| writer.words(words));
            for (index, values) in function.iter().flat_map(|function| &function.records) {
                let tag = counters::tag_of_index(*index);
                match values {
                    Values::Zeros(count) => writer.zero_record(tag, *count),
                    Values::Stored(values) => writer.record(tag, |writer| writer.counters(values)),
                }
            }
        }
        self.summaries.iter().filter(|summary| !summary.leads).for_each(|summary| summary.write(&mut writer));
        for module in &self.modules {
            writer.record(MODULE_TAG, |writer| {
                writer.words([module.id, module.primary, module.flags]);
                writer.raw(&module.description);
            });
        }
        for (tag, payload) in &self.unknown {
            writer.record(*tag, |writer| writer.raw(payload));
        }
        writer.words(std::iter::repeat_n(0, 1 + usize::from(self.long_ending)));
        writer.finish()
    }

    pub fn functions(&self) -> impl Iterator<Item = &FunctionCounts> {
        self.functions.iter().flatten()
    }

    pub(super) fn kind(&self, index: u8) -> Kind {
        Kind::of(index, self.header.version, !self.modules.is_empty())
    }

    /// The counters of one of its functions, without the records that only say that they are zero.
    pub fn counters<'a>(&'a self, function: &'a FunctionCounts) -> impl Iterator<Item = (Kind, &'a [i64])> {
        function.records.iter().map(|(index, values)| (self.kind(*index), values.stored()))
    }

    /// How many runs of the program the counters add up.
    pub fn runs(&self) -> i64 {
        Summary::runs(&self.summaries)
    }

    /// How many records are of a kind that is not known here.
    pub fn unknown_records(&self) -> usize {
        let kinds = self.functions().flat_map(|function| self.counters(function));
        self.unknown.len() + kinds.filter(|(kind, _)| *kind == Kind::Unknown).count()
    }
}
