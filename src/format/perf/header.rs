//! What a recording says about itself: in a file's header and feature sections, or in a pipe's records.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};

use super::attribute::FIRST_SIZE;
use super::record::{CpuMode, Record, kind};
use super::{Attribute, event_names};
use crate::format::bytes::{Cursor, Endian, Truncated};
use crate::model::{BuildId, Map, limits};

const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
const FIRST_SIMPLEPERF_FEATURE: u64 = 128;
/// simpleperf's copies of whole binaries.
const DEBUG_UNWIND_FILES: u64 = 131;
/// In a build-id's record: the byte after the id is its length.
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

pub struct ListedBinary {
    pub path: String,
    pub id: BuildId,
    pub mode: CpuMode,
}

/// What pipa-db's own recorders say of a recording, as JSON in a feature section.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct RecorderNotes {
    /// Its name, as `--recorder` takes it.
    pub recorder: String,
    /// Whether its context switches include those of a thread that loses its CPU to another.
    pub sees_preemption: bool,
    /// What it could not see, in sentences.
    pub blind_spots: Vec<String>,
    /// How many more samples it would have taken, could it see the kernel.
    pub missed_samples: i64,
}

impl RecorderNotes {
    /// perf numbers its own features from 1 up, and simpleperf from 128. Both skip those that they do not know.
    pub const FEATURE: u64 = 127;
}

pub struct Header {
    pub endian: Endian,
    pub attributes: Vec<Attribute>,
    pub build_ids: Vec<ListedBinary>,
    pub host: Option<String>,
    pub os_release: Option<String>,
    pub arch: Option<String>,
    pub command: Option<String>,
    /// One moment, in nanoseconds since 1970 and on the records' clock.
    pub clock_reference: Option<(u64, u64)>,
    /// Present if pipa-db made the recording. Its samples then hold whole chains, and say how each ends.
    pub notes: Option<RecorderNotes>,
    /// simpleperf's feature sections, by bit.
    pub extensions: Map<u64, Vec<u8>>,
    /// The `data` file of a folder, whose samples are in the files beside it.
    pub is_folder_head: bool,
    pub is_pipe: bool,
    /// The recorder has turned its copies of the stack into call chains, as simpleperf does.
    pub is_unwound: bool,
    /// The recorder never finished the file, or its end is missing.
    pub is_unfinished: bool,
    pub damaged_sections: i64,
    /// Where the records are.
    pub(super) data: Range<u64>,
    attribute_by_id: Map<u64, usize>,
    tracepoints: Map<u64, String>,
}

impl Header {
    pub fn read(file: &File) -> Result<Self> {
        let size = file.metadata()?.len();
        let start = section(file, 0, size.min(FILE_HEADER_SIZE))?;
        let endian = if start.starts_with(b"PERF") { Endian::Little } else { Endian::Big };
        let mut header = Self {
            endian,
            attributes: Vec::new(),
            build_ids: Vec::new(),
            host: None,
            os_release: None,
            arch: None,
            command: None,
            clock_reference: None,
            notes: None,
            extensions: Map::default(),
            is_folder_head: false,
            is_pipe: true,
            is_unwound: false,
            is_unfinished: false,
            damaged_sections: 0,
            data: PIPE_HEADER_SIZE..size,
            attribute_by_id: Map::default(),
            tracepoints: Map::default(),
        };
        let words: Vec<u64> = Cursor::new(&start, endian).words().collect();
        match words[..] {
            [_, PIPE_HEADER_SIZE, ..] => {}
            [_, header_size, entry_size, attributes_at, attributes_size, data_at, data_size, _, _, ref bitmap @ ..] => {
                header.is_pipe = false;
                let table = section(file, attributes_at, attributes_size).context("its list of events is damaged")?;
                header.read_attributes(file, &table, entry_size).context("its list of events is damaged")?;
                ensure!(
                    (PIPE_HEADER_SIZE..=size).contains(&data_at),
                    "its header is damaged: the records lie outside the file"
                );
                // A recorder that was killed leaves the size at 0, and no sections after the records.
                let data_end = data_at.saturating_add(data_size);
                header.is_unfinished = data_end > size || (data_size == 0 && data_at < size);
                header.data = data_at..if header.is_unfinished { size } else { data_end };
                if !header.is_unfinished && header_size >= FILE_HEADER_SIZE {
                    header.read_features(file, bitmap);
                }
            }
            _ => anyhow::bail!("ends inside its perf.data header"),
        }
        Ok(header)
    }

    /// The index of the event that a sample's or counter's id belongs to.
    #[inline]
    pub fn attribute_of(&self, id: u64) -> Option<usize> {
        if self.attributes.len() == 1 { Some(0) } else { self.attribute_by_id.get(&id).copied() }
    }

    pub fn add_id(&mut self, id: u64, attribute: usize) {
        if attribute < self.attributes.len() {
            self.attribute_by_id.insert(id, attribute);
        }
    }

    pub fn event_name(&self, attribute: &Attribute) -> String {
        attribute.name.clone().unwrap_or_else(|| event_names::derived(attribute, &self.tracepoints))
    }

    pub fn add_tracing_data(&mut self, data: &[u8]) {
        self.tracepoints.extend(event_names::tracepoints(data));
    }

    /// Each entry is an attribute, then the place and size of its ids.
    fn read_attributes(&mut self, file: &File, table: &[u8], entry_size: u64) -> Result<()> {
        ensure!(entry_size >= FIRST_SIZE + 16, "an entry has {entry_size} bytes");
        let mut table = Cursor::new(table, self.endian);
        let mut id_bytes = 0u64;
        while let Ok(mut entry) = table.take(entry_size) {
            let attribute = Attribute::parse(entry.bytes(entry_size - 16)?, self.endian)?;
            let (ids_at, ids_size) = (entry.u64()?, entry.u64()?);
            id_bytes = id_bytes.saturating_add(ids_size);
            ensure!(id_bytes <= limits::RECORD, "it claims {id_bytes} bytes of ids");
            self.add_attribute(attribute, Cursor::new(&section(file, ids_at, ids_size)?, self.endian))?;
        }
        ensure!(!self.attributes.is_empty(), "it is empty");
        Ok(())
    }

    fn add_attribute(&mut self, attribute: Attribute, ids: Cursor<'_>) -> Result<()> {
        ensure!(self.attributes.len() < limits::EVENTS, "has more than {} events", limits::EVENTS);
        self.attribute_by_id.extend(ids.words().map(|id| (id, self.attributes.len())));
        self.attributes.push(attribute);
        Ok(())
    }

    /// After the records comes the place and size of a section for each bit that is set.
    fn read_features(&mut self, file: &File, bitmap: &[u64]) {
        const HOST_NAME: u64 = 1 << 3;
        // A 32-bit big-endian recorder wrote the bitmap in 32-bit words, which swaps the halves. The host name's bit is
        // always set, so its position shows whether that happened.
        let first = bitmap.first().copied().unwrap_or_default();
        let rotation =
            if self.endian == Endian::Big && first & HOST_NAME == 0 && first >> 32 & HOST_NAME != 0 { 32 } else { 0 };
        let bits = (0..64 * bitmap.len()).filter(|bit| bitmap[bit / 64].rotate_left(rotation) >> (bit % 64) & 1 == 1);
        let endian = self.endian;
        let mut budget = file.metadata().map_or(0, |metadata| metadata.len());
        for (entry_at, bit) in (self.data.end..).step_by(16).zip(bits) {
            let mut read = || -> Result<()> {
                let entry = section(file, entry_at, 16)?;
                let mut entry = Cursor::new(&entry, endian);
                let (at, size) = (entry.u64()?, entry.u64()?);
                if bit as u64 != DEBUG_UNWIND_FILES {
                    // Sections do not overlap, so together they are no larger than the file.
                    budget = budget.checked_sub(size).ok_or(Truncated)?;
                    self.add_feature(bit as u64, Cursor::new(&section(file, at, size)?, endian))?;
                }
                Ok(())
            };
            if read().is_err() {
                self.damaged_sections += 1;
            }
        }
    }

    fn add_feature(&mut self, bit: u64, mut body: Cursor<'_>) -> Result<(), Truncated> {
        match bit {
            1 => self.add_tracing_data(body.rest()),
            2 => {
                while !body.is_empty() {
                    let (_, misc, size) = (body.u32()?, body.u16()?, body.u16()?);
                    self.add_build_id(misc, body.take(u64::from(size).checked_sub(8).ok_or(Truncated)?)?)?;
                }
            }
            3 => self.host = Some(sized_string(&mut body)?),
            4 => self.os_release = Some(sized_string(&mut body)?),
            6 => self.arch = Some(sized_string(&mut body)?),
            11 => {
                let words: Result<Vec<_>, _> = (0..body.u32()?).map(|_| sized_string(&mut body)).collect();
                self.command = Some(words?.join(" "));
            }
            12 => self.add_event_descriptions(body)?,
            24 => self.is_folder_head = true,
            29 => {
                let _version_and_clock = body.u64()?;
                self.clock_reference = Some((body.u64()?, body.u64()?));
            }
            RecorderNotes::FEATURE => self.notes = Some(serde_json::from_slice(body.rest()).map_err(|_| Truncated)?),
            FIRST_SIMPLEPERF_FEATURE.. => drop(self.extensions.insert(bit, body.rest().to_vec())),
            _ => {}
        }
        Ok(())
    }

    fn add_build_id(&mut self, misc: u16, mut body: Cursor<'_>) -> Result<(), Truncated> {
        let (_pid, field) = (body.u32()?, body.bytes(24)?);
        let length = if misc & MISC_BUILD_ID_SIZE != 0 { usize::from(field[20]).min(20) } else { 20 };
        let path = body.string().into_owned();
        self.build_ids.extend(BuildId::new(&field[..length]).map(|id| ListedBinary {
            path,
            id,
            mode: CpuMode::of(misc),
        }));
        Ok(())
    }

    fn add_event_descriptions(&mut self, mut body: Cursor<'_>) -> Result<(), Truncated> {
        let (count, attribute_size) = (body.u32()?, body.u32()?);
        for position in 0..count as usize {
            body.bytes(attribute_size.into())?;
            let (id_count, name) = (body.u32()?, sized_string(&mut body)?);
            let first_id = body.take_array(id_count.into(), 8)?.words().next();
            let index = first_id.and_then(|id| self.attribute_by_id.get(&id).copied()).unwrap_or(position);
            self.name_attribute(index, name);
        }
        Ok(())
    }

    fn name_attribute(&mut self, index: usize, name: String) {
        if let Some(attribute) = self.attributes.get_mut(index).filter(|_| !name.is_empty()) {
            attribute.name.get_or_insert(name);
        }
    }

    /// Whether records of this kind describe the recording, and so are for [`Self::absorb`].
    #[inline]
    pub(super) fn absorbs(kind: u32) -> bool {
        use kind::*;
        matches!(
            kind,
            HEADER_ATTR
                | HEADER_EVENT_TYPE
                | HEADER_BUILD_ID
                | HEADER_FEATURE
                | EVENT_UPDATE
                | SIMPLEPERF_EVENT_ID
                | SIMPLEPERF_TRACING_DATA
        )
    }

    pub(super) fn absorb(&mut self, record: &Record<'_>) -> Result<()> {
        const UPDATE_NAME: u64 = 2;
        let mut body = record.body;
        match record.kind {
            kind::HEADER_ATTR => {
                let mut start = body;
                let (_kind, size) = (start.u32()?, u64::from(start.u32()?));
                let attribute = Attribute::parse(body.bytes(size.max(FIRST_SIZE))?, self.endian)?;
                self.add_attribute(attribute, body)?;
            }
            kind::HEADER_EVENT_TYPE => {
                let (config, name) = (body.u64()?, body.string());
                self.tracepoints.entry(config).or_insert(name.into_owned());
            }
            kind::HEADER_BUILD_ID => self.add_build_id(record.misc, body)?,
            kind::HEADER_FEATURE => self.add_feature(body.u64()?, body)?,
            kind::EVENT_UPDATE => {
                if let (UPDATE_NAME, Some(index)) = (body.u64()?, self.attribute_of(body.u64()?)) {
                    self.name_attribute(index, body.string().into_owned());
                }
            }
            kind::SIMPLEPERF_EVENT_ID => {
                for _ in 0..body.u64()? {
                    let (attribute, id) = (body.u64()?, body.u64()?);
                    self.add_id(id, attribute as usize);
                }
            }
            kind::SIMPLEPERF_TRACING_DATA => self.add_tracing_data(body.rest()),
            _ => {}
        }
        Ok(())
    }
}

fn section(file: &File, at: u64, size: u64) -> Result<Vec<u8>> {
    let inside = at.checked_add(size).is_some_and(|end| file.metadata().is_ok_and(|metadata| end <= metadata.len()));
    ensure!(size == 0 || inside, "a section lies outside the file");
    ensure!(size <= limits::RECORD, "a section is larger than the limit of {} MiB", limits::RECORD >> 20);
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, at)?;
    Ok(bytes)
}

fn sized_string(body: &mut Cursor<'_>) -> Result<String, Truncated> {
    let size = body.u32()?;
    Ok(body.take(size.into())?.string().into_owned())
}
