//! Constructs perf.data files, whose right answers are then known.

const MARK_USER: u64 = -512_i64 as u64;
/// IP, TID, TIME, CALLCHAIN, CPU, PERIOD and IDENTIFIER.
const SAMPLE_TYPE: u64 = 0x1 | 0x2 | 0x4 | 0x20 | 0x80 | 0x100 | 0x10000;
const ATTR_SIZE: u64 = 128;

pub const CYCLES: (u32, u64) = (0, 0);
pub const INSTRUCTIONS: (u32, u64) = (0, 1);
pub const CPU_CLOCK: (u32, u64) = (1, 0);

/// Fields in one byte order.
#[derive(Clone, Default)]
pub struct Fields {
    pub big_endian: bool,
    pub bytes: Vec<u8>,
}

impl Fields {
    fn integer(mut self, value: u64, size: usize) -> Self {
        match self.big_endian {
            true => self.bytes.extend(&value.to_be_bytes()[8 - size..]),
            false => self.bytes.extend(&value.to_le_bytes()[..size]),
        }
        self
    }

    pub fn u16(self, value: u16) -> Self {
        self.integer(value.into(), 2)
    }

    pub fn u32(self, value: u32) -> Self {
        self.integer(value.into(), 4)
    }

    pub fn words(self, values: &[u64]) -> Self {
        values.iter().fold(self, |fields, &value| fields.integer(value, 8))
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.bytes.extend(bytes);
        self
    }

    /// Text, ended and padded with NULs to a multiple of eight bytes.
    pub fn text(self, text: &str) -> Self {
        self.raw(text.as_bytes()).raw(&vec![0; 8 - text.len() % 8])
    }
}

/// Each record takes the task, CPU, time and event that were last set; the time then moves on.
#[derive(Clone)]
pub struct PerfFile {
    pub big_endian: bool,
    /// Each event's `type` and `config`.
    pub events: Vec<(u32, u64)>,
    pub sample_type: u64,
    /// Overwrites 64-bit words of every attribute, by offset.
    pub attribute_words: Vec<(usize, u64)>,
    /// Feature sections by bit, in order.
    pub features: Vec<(usize, Vec<u8>)>,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub time: u64,
    pub event: u64,
    data: Vec<u8>,
}

impl PerfFile {
    pub fn new(events: &[(u32, u64)]) -> Self {
        Self {
            big_endian: false,
            events: events.to_vec(),
            sample_type: SAMPLE_TYPE,
            attribute_words: Vec::new(),
            features: Vec::new(),
            pid: 100,
            tid: 100,
            cpu: 0,
            time: 1_000_000_000,
            event: 0,
            data: Vec::new(),
        }
    }

    pub fn fields(&self) -> Fields {
        Fields { big_endian: self.big_endian, bytes: Vec::new() }
    }

    pub fn task(&mut self, pid: u32, tid: u32) -> &mut Self {
        (self.pid, self.tid) = (pid, tid);
        self
    }

    /// A record with no trailer.
    pub fn bare_record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let record = self.fields().u32(kind).u16(misc).u16(body.len() as u16 + 8).raw(body);
        self.data.extend(record.bytes);
        self.time += 1_000_000;
        self
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: Fields) -> &mut Self {
        let whole = body.u32(self.pid).u32(self.tid).words(&[self.time]).u32(self.cpu).u32(0).words(&[self.event + 1]);
        self.bare_record(kind, misc, &whole.bytes)
    }

    pub fn comm(&mut self, name: &str) -> &mut Self {
        self.record(3, 0, self.fields().u32(self.pid).u32(self.tid).text(name))
    }

    pub fn mmap(&mut self, start: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        self.record(1, 2, self.fields().u32(self.pid).u32(self.tid).words(&[start, length, offset]).text(path))
    }

    /// A sample in user code. `stack` is the instruction pointer, then return addresses.
    pub fn sample(&mut self, stack: &[u64], period: u64) -> &mut Self {
        self.sample_with(2, stack[0], &[&[MARK_USER], stack].concat(), period, &[])
    }

    /// `tail` is what `sample_type` has after the call chain.
    pub fn sample_with(&mut self, misc: u16, ip: u64, chain: &[u64], period: u64, tail: &[u8]) -> &mut Self {
        let head = self.fields().words(&[self.event + 1, ip]).u32(self.pid).u32(self.tid).words(&[self.time]);
        let body = head.u32(self.cpu).u32(0).words(&[period, chain.len() as u64]).words(chain).raw(tail);
        self.bare_record(9, misc, &body.bytes)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let count = self.events.len() as u64;
        let (ids_at, entry_size) = (104, ATTR_SIZE + 16);
        let attributes_at = ids_at + 8 * count;
        let data_at = attributes_at + entry_size * count;
        let mut bitmap = [0; 4];
        self.features.iter().for_each(|(bit, _)| bitmap[bit / 64] |= 1 << (bit % 64));
        let mut file = self.fields().words(&[u64::from_le_bytes(*b"PERFILE2"), 104, entry_size]);
        file = file.words(&[attributes_at, entry_size * count, data_at, self.data.len() as u64, 0, 0]).words(&bitmap);
        file = file.words(&(1..=count).collect::<Vec<_>>());
        // sample_id_all is bit 18 of a C bit field, which a big-endian compiler fills from the top.
        let flags = if self.big_endian { 1 << (63 - 18) } else { 1 << 18 };
        for (index, &(kind, config)) in self.events.iter().enumerate() {
            let mut attribute =
                self.fields().u32(kind).u32(ATTR_SIZE as u32).words(&[config, 1, self.sample_type, 0, flags]);
            attribute.bytes.resize(ATTR_SIZE as usize, 0);
            for &(offset, word) in &self.attribute_words {
                attribute.bytes[offset..offset + 8].copy_from_slice(&self.fields().words(&[word]).bytes);
            }
            file = file.raw(&attribute.bytes).words(&[ids_at + 8 * index as u64, 8]);
        }
        file = file.raw(&self.data);
        let mut section_at = (file.bytes.len() + 16 * self.features.len()) as u64;
        for (_, section) in &self.features {
            file = file.words(&[section_at, section.len() as u64]);
            section_at += section.len() as u64;
        }
        self.features.iter().fold(file, |file, (_, section)| file.raw(section)).bytes
    }
}
