//! pprof's `profile.proto`. Numbers that stand for text are positions in the string table.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::bytes::Truncated;
use crate::model::{Map, limits};

/// The fields of the outer message.
pub mod tag {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const TIME_NANOS: u32 = 9;
    pub const DURATION_NANOS: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const DEFAULT_SAMPLE_TYPE: u32 = 14;
    pub const LAST: u32 = 15;
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueType {
    #[prost(int64, tag = "1")]
    pub name: i64,
    #[prost(int64, tag = "2")]
    pub unit: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub location_ids: Vec<u64>,
    /// One for each sample type.
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    #[prost(int64, tag = "2")]
    pub text: i64,
    #[prost(int64, tag = "3")]
    pub number: i64,
    #[prost(int64, tag = "4")]
    pub unit: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(int64, tag = "5")]
    pub path: i64,
    #[prost(int64, tag = "6")]
    pub build_id: i64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_files: bool,
    #[prost(bool, tag = "9")]
    pub has_lines: bool,
    #[prost(bool, tag = "10")]
    pub has_inlines: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    /// For a caller, this already points into the call instruction, and is not the return address.
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// Innermost first.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
    #[prost(int64, tag = "3")]
    pub column: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(int64, tag = "2")]
    pub name: i64,
    #[prost(int64, tag = "3")]
    pub system_name: i64,
    #[prost(int64, tag = "4")]
    pub file: i64,
    #[prost(int64, tag = "5")]
    pub start_line: i64,
}

/// Everything but the samples, which are decoded one at a time.
#[derive(Default)]
pub struct Tables<'a> {
    bytes: &'a [u8],
    strings: Vec<&'a [u8]>,
    pub sample_types: Vec<ValueType>,
    pub mappings: Map<u64, Mapping>,
    pub locations: Map<u64, Location>,
    pub functions: Map<u64, Function>,
    pub time_nanos: i64,
    pub duration_nanos: i64,
    pub period_type: Option<ValueType>,
    pub period: i64,
    pub default_sample_type: i64,
}

impl<'a> Tables<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut tables = Self { bytes, ..Self::default() };
        for field in fields(bytes) {
            field.and_then(|field| tables.add(field)).context("is a damaged or incomplete pprof profile")?;
            let entries =
                tables.strings.len() + tables.functions.len() + tables.locations.len() + tables.mappings.len();
            ensure!(
                entries <= limits::PPROF_ENTRIES,
                "has more than the limit of {} table entries",
                limits::PPROF_ENTRIES
            );
        }
        ensure!(!tables.strings.is_empty(), "is an incomplete pprof profile: it has no string table");
        Ok(tables)
    }

    fn add(&mut self, (tag, value): (u32, Value<'a>)) -> Result<()> {
        match (tag, value) {
            (tag::SAMPLE_TYPE, Value::Bytes(body)) => {
                ensure!(self.sample_types.len() < limits::EVENTS, "more than {} sample types", limits::EVENTS);
                self.sample_types.push(decode(body)?);
            }
            (tag::MAPPING, Value::Bytes(body)) => self.mappings.extend([decode(body).map(|it: Mapping| (it.id, it))?]),
            (tag::LOCATION, Value::Bytes(body)) => {
                let mut location: Location = decode(body)?;
                location.lines.drain(..location.lines.len().saturating_sub(limits::INLINE_DEPTH));
                location.lines.shrink_to_fit();
                self.locations.insert(location.id, location);
            }
            (tag::FUNCTION, Value::Bytes(body)) => {
                self.functions.extend([decode(body).map(|it: Function| (it.id, it))?]);
            }
            (tag::STRING, Value::Bytes(text)) => self.strings.push(text),
            (tag::DURATION_NANOS, Value::Number(time)) => self.duration_nanos = time as i64,
            (tag::PERIOD_TYPE, Value::Bytes(body)) => self.period_type = Some(decode(body)?),
            (tag::PERIOD, Value::Number(period)) => self.period = period as i64,
            (tag::DEFAULT_SAMPLE_TYPE, Value::Number(name)) => self.default_sample_type = name as i64,
            (tag::TIME_NANOS, Value::Number(time)) => self.time_nanos = time as i64,
            (tag::SAMPLE_TYPE..=tag::STRING | tag::PERIOD_TYPE, Value::Number(_)) => bail!("field {tag} is a number"),
            _ => {}
        }
        Ok(())
    }

    /// None for a position outside the table.
    pub fn string(&self, index: i64) -> Option<Cow<'a, str>> {
        let bytes = self.strings.get(usize::try_from(index).ok()?)?;
        Some(String::from_utf8_lossy(&bytes[..bytes.len().min(limits::NAME)]))
    }

    /// Each sample, with its length in bytes.
    pub fn samples(&self) -> impl Iterator<Item = (Result<Sample>, usize)> + use<'a> {
        fields(self.bytes).filter_map(|field| match field {
            Ok((tag::SAMPLE, Value::Bytes(body))) => Some((decode(body), body.len())),
            _ => None,
        })
    }
}

/// Decodes a message after checking its size, as the decoded form is many times larger.
fn decode<T: Message + Default>(body: &[u8]) -> Result<T> {
    ensure!(body.len() <= limits::LINE, "a message is larger than the limit of {} MiB", limits::LINE >> 20);
    Ok(T::decode(body)?)
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The fields of the outer message, up to and including the first error.
fn fields(mut bytes: &[u8]) -> impl Iterator<Item = Result<(u32, Value<'_>)>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| field(&mut bytes).inspect_err(|_| bytes = &[])))
}

fn field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, Value<'a>)> {
    let (tag, wire_type) = decode_key(bytes)?;
    let length = match wire_type {
        WireType::Varint => return Ok((tag, Value::Number(decode_varint(bytes)?))),
        WireType::LengthDelimited => usize::try_from(decode_varint(bytes)?)?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => bail!("field {tag} is a group"),
    };
    Ok((tag, Value::Bytes(bytes.split_off(..length).ok_or(Truncated)?)))
}

/// Whether a file starts with the fields of a profile. The format has no magic, and writers differ in their order.
pub fn recognises(head: &[u8]) -> bool {
    const EXAMINED: usize = 32;
    let mut tables = Tables::default();
    let mut messages = 0;
    for (tag, value) in fields(head).take(EXAMINED).map_while(Result::ok) {
        let is_plausible = match (tag, value) {
            (tag::STRING, Value::Bytes(text)) => text.is_empty() || !tables.strings.is_empty(),
            (tag::SAMPLE, Value::Bytes(body)) => decode(body).is_ok_and(|sample: Sample| !sample.values.is_empty()),
            // Each of these starts with a small field number, which no text does.
            (tag::SAMPLE_TYPE..=tag::FUNCTION | tag::PERIOD_TYPE, Value::Bytes(body)) => {
                body.first().is_none_or(|key| [0x08, 0x10, 0x18, 0x22].contains(key))
            }
            _ => tag <= tag::LAST || messages > 2,
        };
        if !is_plausible || tables.add((tag, value)).is_err() {
            return false;
        }
        messages += usize::from(tag <= tag::STRING);
    }
    messages >= 2
}
