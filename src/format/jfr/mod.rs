//! Java Flight Recorder files: chunks that each describe their own types, and hold constants and events.

mod metadata;
mod reader;

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::bytes::{Cursor, Endian};
use crate::model::Map;
use metadata::{Field, Type};
use reader::{Reader, Text};

pub const MAGIC: &[u8] = b"FLR\0";
pub const HEADER_SIZE: u64 = 68;
const METADATA: u64 = 0;
const CONSTANTS: u64 = 1;
/// Types nest three deep or so. A damaged file may make one contain itself.
const DEEPEST_TYPE: usize = 16;

pub struct Header {
    /// In bytes, with the header.
    pub size: u64,
    metadata_at: u64,
    /// Since 1970.
    pub start_ns: u64,
    pub duration_ns: u64,
    start_ticks: u64,
    ticks_per_second: u64,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes.strip_prefix(MAGIC).context("a chunk does not start here")?, Endian::Big);
        let (major, minor) = (cursor.u16()?, cursor.u16()?);
        ensure!(major == 2, "is a JFR file of version {major}.{minor}, and this pipa-db reads version 2");
        let (size, _constants_at, metadata_at) = (cursor.u64()?, cursor.u64()?, cursor.u64()?);
        let (start_ns, duration_ns) = (cursor.u64()?, cursor.u64()?);
        let (start_ticks, ticks_per_second) = (cursor.u64()?, cursor.u64()?);
        ensure!((HEADER_SIZE..size).contains(&metadata_at), "a chunk was never finished; stop or dump the recording");
        ensure!(ticks_per_second > 0, "a chunk's clock stands still");
        Ok(Self { size, metadata_at, start_ns, duration_ns, start_ticks, ticks_per_second })
    }

    pub fn nanoseconds(&self, ticks: i64) -> i64 {
        (ticks as f64 * (1e9 / self.ticks_per_second as f64)) as i64
    }

    /// A reading of the chunk's clock, in nanoseconds since 1970.
    pub fn time_ns(&self, ticks: i64) -> u64 {
        self.start_ns.saturating_add_signed(self.nanoseconds(ticks.wrapping_sub_unsigned(self.start_ticks)))
    }
}

pub struct Chunk<'a> {
    bytes: &'a [u8],
    types: Map<u64, Type>,
    /// By type and key, where each constant's fields start.
    constants: Map<(u64, u64), Reader<'a>>,
}

/// An event or a constant. Its fields are decoded when they are asked for, so those of no concern never are.
#[derive(Clone, Copy)]
pub struct Object<'c> {
    chunk: &'c Chunk<'c>,
    kind: &'c Type,
    fields: Reader<'c>,
}

impl<'a> Chunk<'a> {
    /// `bytes` are the whole chunk.
    pub fn parse(bytes: &'a [u8], header: &Header) -> Result<Self> {
        let described = records(&bytes[header.metadata_at as usize..]).next().flatten();
        let types = described.filter(|(kind, _)| *kind == METADATA).and_then(|(_, body)| metadata::types(body));
        let mut chunk = Self { bytes, types: types.context("its types cannot be read")?, constants: Map::default() };
        for record in records(&bytes[HEADER_SIZE as usize..]) {
            if let (CONSTANTS, body) = record.context("an event has an impossible size")? {
                chunk.add_constants(body).context("its constants cannot be read")?;
            }
        }
        Ok(chunk)
    }

    fn add_constants(&mut self, mut body: Reader<'a>) -> Option<()> {
        let (_start, _duration, _previous, _purpose) = (body.number()?, body.number()?, body.number()?, body.byte()?);
        for _ in 0..body.number()? {
            let id = body.number()?;
            for _ in 0..body.number()? {
                self.constants.insert((id, body.number()?), body);
                self.skip_value(self.types.get(&id)?, &mut body, DEEPEST_TYPE)?;
            }
        }
        Some(())
    }

    /// The events whose type is among `names`, each with the position of that name.
    pub fn events(&self, names: &[&str]) -> impl Iterator<Item = (usize, Object<'_>)> {
        let position = |kind: &Type| names.iter().position(|name| *name == kind.name);
        let wanted: Map<_, _> =
            self.types.iter().filter_map(|(id, kind)| Some((*id, (position(kind)?, kind)))).collect();
        records(&self.bytes[HEADER_SIZE as usize..]).flatten().filter_map(move |(id, fields)| {
            wanted.get(&id).map(|&(position, kind)| (position, Object { chunk: self, kind, fields }))
        })
    }

    pub fn type_name(&self, id: u64) -> Option<&str> {
        Some(&self.types.get(&id)?.name)
    }

    fn skip_value(&self, kind: &Type, reader: &mut Reader<'_>, depth: usize) -> Option<()> {
        match kind.primitive {
            Some(primitive) => reader.skip(primitive),
            // Each value must take a byte, or a huge array of nothing would take forever.
            None if kind.fields.is_empty() => None,
            None => kind.fields.iter().try_for_each(|field| self.skip_field(field, reader, depth.checked_sub(1)?)),
        }
    }

    fn skip_field(&self, field: &Field, reader: &mut Reader<'_>, depth: usize) -> Option<()> {
        for _ in 0..if field.is_array { reader.number()? } else { 1 } {
            match field.primitive {
                Some(primitive) => reader.skip(primitive)?,
                None => self.skip_value(self.types.get(&field.type_id)?, reader, depth)?,
            }
        }
        Some(())
    }
}

/// Each record's type and the rest of it. `None` ends the list where a size is impossible.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = Option<(u64, Reader<'_>)>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut bytes)).filter(|rest| !rest.is_empty())?;
        let mut split = || {
            let (record, after) = rest.split_at_checked(Reader::new(rest).number()?.try_into().ok()?)?;
            let mut body = Reader::new(record);
            let (_size, kind) = (body.number()?, body.number()?);
            bytes = after;
            Some((kind, body))
        };
        Some(split())
    })
}

impl<'c> Object<'c> {
    fn find(&self, name: &str) -> Option<(&'c Field, Reader<'c>)> {
        let mut reader = self.fields;
        for field in &self.kind.fields {
            if field.name == name {
                return Some((field, reader));
            }
            self.chunk.skip_field(field, &mut reader, DEEPEST_TYPE)?;
        }
        None
    }

    /// An integer or a flag, or the key of a constant. Keys hold within a chunk.
    pub fn number(&self, name: &str) -> Option<i64> {
        self.find(name)?.1.number().map(u64::cast_signed)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        let (field, mut fields) = self.find(name)?;
        if field.is_constant {
            fields = *self.chunk.constants.get(&(field.type_id, fields.number()?))?;
        }
        Some(Self { kind: self.chunk.types.get(&field.type_id)?, fields, ..*self })
    }

    /// The elements of an array of structures.
    pub fn objects(&self, name: &str) -> Option<impl Iterator<Item = Self> + use<'c>> {
        let (field, mut reader) = self.find(name).filter(|(field, _)| field.is_array && !field.is_constant)?;
        let (chunk, kind) = (self.chunk, self.chunk.types.get(&field.type_id)?);
        Some((0..reader.number()?).map_while(move |_| {
            let fields = reader;
            chunk.skip_value(kind, &mut reader, DEEPEST_TYPE).map(|()| Self { chunk, kind, fields })
        }))
    }

    /// A string, or the string in a constant that wraps one, such as a symbol or a thread's state.
    pub fn text(&self, name: &str) -> Option<Cow<'c, str>> {
        let mut value = self.object(name)?;
        if let [only] = &value.kind.fields[..] {
            value = value.object(&only.name)?;
        }
        let mut text = value.fields.text()?;
        if let Text::Constant(key) = text {
            text = self.chunk.constants.get(&(value.kind.id, key))?.clone().text()?;
        }
        if let Text::Inline(text) = text { Some(text) } else { None }
    }
}
