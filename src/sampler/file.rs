//! Writes a perf.data file whose samples hold finished call chains. perf's own tools read it too.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::activity::{MappedCode, Thread, now};
use super::attribute::EventAttribute;
use super::procfs;
use super::stacks::Chain;
use crate::format::perf::{CpuMode, RecorderNotes, field, kind};
use crate::import::ThreadState;

const HEADER_SIZE: u64 = 104;
/// An attribute, then the place and size of its ids.
const ATTRIBUTE_ENTRY_SIZE: u64 = EventAttribute::SIZE as u64 + 16;
const SAMPLE_FIELDS: u64 =
    field::IDENTIFIER | field::IP | field::TID | field::TIME | field::CPU | field::PERIOD | field::CALLCHAIN;
/// The markers in a call chain.
const KERNEL_FRAMES: u64 = -128i64 as u64;
const USER_FRAMES: u64 = -512i64 as u64;
const MOST_KERNEL_FRAMES: usize = 1000;
const NO_CPU: u32 = u32::MAX;

/// The bits of a record's `misc` field.
mod misc {
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const PREEMPTED: u16 = 1 << 14;
    pub const BUILD_ID: u16 = 1 << 14;
}

/// The numbers of the sections that follow the records.
mod feature {
    pub const HOST_NAME: u64 = 3;
    pub const OS_RELEASE: u64 = 4;
    pub const ARCH: u64 = 6;
    pub const COMMAND: u64 = 11;
    pub const EVENT_NAMES: u64 = 12;
    pub const CLOCK: u64 = 29;
}

pub struct Sample<'a> {
    pub event: usize,
    pub thread: Thread,
    pub time: u64,
    pub cpu: Option<u32>,
    pub weight: u64,
    pub chain: &'a Chain,
}

pub struct PerfFile {
    out: BufWriter<File>,
    events: Vec<(String, EventAttribute)>,
}

/// The fields of a record or section, in the order in which they are added.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn i32(self, value: i32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn words(self, words: &[u64]) -> Self {
        words.iter().copied().fold(self, Self::u64)
    }

    fn thread(self, thread: Thread) -> Self {
        self.i32(thread.pid).i32(thread.tid)
    }

    /// Ends in at least one 0, and fills whole words.
    fn text(self, text: &str) -> Self {
        self.bytes(text.as_bytes()).bytes(&[0; 8][text.len() % 8..])
    }

    fn sized_text(self, text: &str) -> Self {
        self.u32((text.len() + 1).next_multiple_of(8) as u32).text(text)
    }
}

fn fields() -> Fields {
    Fields::default()
}

/// perf takes the id 0 for records that it made up.
fn id_of(event: usize) -> u64 {
    event as u64 + 1
}

impl PerfFile {
    pub fn create(path: &Path, events: Vec<(String, EventAttribute)>) -> io::Result<Self> {
        // A recording may hold kernel addresses, so it is private, as perf's are.
        let out = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        let as_written = |(name, opened): (String, EventAttribute)| {
            let attribute = EventAttribute { sample_type: SAMPLE_FIELDS, max_frames: u16::MAX, ..opened };
            (name, EventAttribute { user_registers: 0, stack_bytes: 0, ..attribute })
        };
        let mut file =
            Self { out: BufWriter::with_capacity(1 << 16, out), events: events.into_iter().map(as_written).collect() };
        let mut start = file.header(0, [0; 4]);
        let ids_at = HEADER_SIZE + file.events.len() as u64 * ATTRIBUTE_ENTRY_SIZE;
        for (index, (_, attribute)) in file.events.iter().enumerate() {
            start = start.bytes(&attribute.to_bytes()).u64(ids_at + 8 * index as u64).u64(8);
        }
        file.out.write_all(&(0..file.events.len()).map(id_of).fold(start, Fields::u64).0)?;
        Ok(file)
    }

    fn data_start(&self) -> u64 {
        HEADER_SIZE + self.events.len() as u64 * (ATTRIBUTE_ENTRY_SIZE + 8)
    }

    fn header(&self, data_size: u64, features: [u64; 4]) -> Fields {
        let attributes_size = self.events.len() as u64 * ATTRIBUTE_ENTRY_SIZE;
        let sections = [HEADER_SIZE, attributes_size, self.data_start(), data_size, 0, 0];
        fields().bytes(b"PERFILE2").u64(HEADER_SIZE).u64(ATTRIBUTE_ENTRY_SIZE).words(&sections).words(&features)
    }

    fn record(&mut self, kind: u32, misc: u16, body: Fields) -> io::Result<()> {
        let size = u16::try_from(8 + body.0.len()).map_err(io::Error::other)?;
        [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), &body.0]
            .into_iter()
            .try_for_each(|part| self.out.write_all(part))
    }

    /// A record other than a sample, which ends in its thread and time.
    fn side_record(&mut self, kind: u32, misc: u16, body: Fields, thread: Thread, time: u64) -> io::Result<()> {
        self.record(kind, misc, body.thread(thread).u64(time).u32(NO_CPU).u32(0).u64(id_of(0)))
    }

    pub fn sample(&mut self, sample: &Sample<'_>) -> io::Result<()> {
        let Chain { kernel, user, ending } = sample.chain;
        let mut chain = Vec::with_capacity(2 + kernel.len() + user.len());
        for (marker, frames) in [(KERNEL_FRAMES, &kernel[..kernel.len().min(MOST_KERNEL_FRAMES)]), (USER_FRAMES, user)]
        {
            if !frames.is_empty() {
                chain.push(marker);
                chain.extend_from_slice(frames);
            }
        }
        let body = fields().u64(id_of(sample.event)).u64(chain.get(1).copied().unwrap_or(0));
        // The four bytes after the CPU are unused in perf's own files.
        let body = body.thread(sample.thread).u64(sample.time).u32(sample.cpu.unwrap_or(NO_CPU)).u32(*ending as u32);
        let body = body.u64(sample.weight).u64(chain.len() as u64).words(&chain);
        self.record(kind::SAMPLE, if kernel.is_empty() { misc::USER } else { misc::KERNEL }, body)
    }

    pub fn map(&mut self, thread: Thread, time: u64, code: &MappedCode, mode: CpuMode) -> io::Result<()> {
        let mode = if mode == CpuMode::Kernel { misc::KERNEL } else { misc::USER };
        let body = fields().thread(thread).u64(code.start).u64(code.length).u64(code.offset);
        let (body, misc) = match (&code.id, code.inode.unwrap_or_default()) {
            (Some(id), _) => {
                let padded = id.short();
                let length = id.as_bytes().len().min(padded.as_bytes().len());
                (body.u32(length as u32).bytes(padded.as_bytes()), mode | misc::BUILD_ID)
            }
            (None, (inode, generation)) => (body.u64(0).u64(inode).u64(generation), mode),
        };
        let body = body.i32(libc::PROT_READ | libc::PROT_EXEC).i32(libc::MAP_PRIVATE).text(&code.path);
        self.side_record(kind::MMAP2, misc, body, thread, time)
    }

    pub fn name(&mut self, thread: Thread, time: u64, name: &str, is_exec: bool) -> io::Result<()> {
        let misc = if is_exec { misc::EXEC } else { 0 };
        self.side_record(kind::COMM, misc, fields().thread(thread).text(name), thread, time)
    }

    pub fn fork(&mut self, thread: Thread, time: u64, parent: Thread) -> io::Result<()> {
        self.task_change(kind::FORK, thread, time, parent)
    }

    pub fn exit(&mut self, thread: Thread, time: u64) -> io::Result<()> {
        self.task_change(kind::EXIT, thread, time, thread)
    }

    fn task_change(&mut self, kind: u32, thread: Thread, time: u64, parent: Thread) -> io::Result<()> {
        let body = fields().i32(thread.pid).i32(parent.pid).i32(thread.tid).i32(parent.tid).u64(time);
        self.side_record(kind, 0, body, thread, time)
    }

    pub fn switch(&mut self, thread: Thread, time: u64, state: ThreadState) -> io::Result<()> {
        let misc = match state {
            ThreadState::Running => 0,
            ThreadState::Blocked => misc::SWITCH_OUT,
            ThreadState::Preempted => misc::SWITCH_OUT | misc::PREEMPTED,
        };
        self.side_record(kind::SWITCH, misc, fields(), thread, time)
    }

    pub fn lost(&mut self, thread: Thread, time: u64, count: u64) -> io::Result<()> {
        self.side_record(kind::LOST, 0, fields().u64(id_of(0)).u64(count), thread, time)
    }

    pub fn throttled(&mut self, thread: Thread, time: u64) -> io::Result<()> {
        self.side_record(kind::THROTTLE, 0, fields().u64(time).u64(id_of(0)).u64(id_of(0)), thread, time)
    }

    /// Tells readers that they need not hold earlier records back for sorting.
    pub fn end_round(&mut self) -> io::Result<()> {
        self.record(kind::FINISHED_ROUND, 0, fields())
    }

    pub fn finish(mut self, command: &[String], notes: &RecorderNotes) -> io::Result<()> {
        // A file with no records at all would look like one whose recorder was killed.
        self.end_round()?;
        let setting = |name: &str| fields().sized_text(&procfs::kernel_setting(name).unwrap_or_default());
        let command = command.iter().fold(fields().u32(command.len() as u32), |list, word| list.sized_text(word));
        let mut names = fields().u32(self.events.len() as u32).u32(EventAttribute::SIZE as u32);
        for (index, (name, attribute)) in self.events.iter().enumerate() {
            names = names.bytes(&attribute.to_bytes()).u32(1).sized_text(name).u64(id_of(index));
        }
        let since_1970 = jiff::Timestamp::now().as_nanosecond() as u64;
        let sections = [
            (feature::HOST_NAME, setting("hostname")),
            (feature::OS_RELEASE, setting("osrelease")),
            (feature::ARCH, fields().sized_text(std::env::consts::ARCH)),
            (feature::COMMAND, command),
            (feature::EVENT_NAMES, names),
            (feature::CLOCK, fields().u32(1).i32(libc::CLOCK_MONOTONIC).u64(since_1970).u64(now())),
            (RecorderNotes::FEATURE, Fields(serde_json::to_vec(notes)?)),
        ];
        let data_end = self.out.stream_position()?;
        let (mut at, mut bitmap) = (data_end + 16 * sections.len() as u64, [0; 4]);
        for (number, section) in &sections {
            bitmap[*number as usize / 64] |= 1 << (number % 64);
            self.out.write_all(&fields().u64(at).u64(section.0.len() as u64).0)?;
            at += section.0.len() as u64;
        }
        sections.iter().try_for_each(|(_, section)| self.out.write_all(&section.0))?;
        self.out.rewind()?;
        self.out.write_all(&self.header(data_end - self.data_start(), bitmap).0)?;
        self.out.flush()
    }
}
