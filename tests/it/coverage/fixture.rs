//! Builds gcda files word by word in the layout of Google's branch of GCC 4.8, which no packaged compiler writes.

pub const ARCS: u32 = 0;
pub const SINGLE: u32 = 3;
pub const IOR: u32 = 7;
pub const CALL_TOPN: u32 = 8;
pub const DIRECT_CALL: u32 = 9;
pub const REUSE_DISTANCE: u32 = 10;

pub struct Gcda(Vec<u32>);

fn halves(counters: &[i64]) -> Vec<u32> {
    counters.iter().flat_map(|&counter| [counter as u32, (counter >> 32) as u32]).collect()
}

impl Gcda {
    pub fn new() -> Self {
        Self(vec![u32::from_be_bytes(*b"gcda"), u32::from_be_bytes(*b"408*"), 99])
    }

    pub fn record(mut self, tag: u32, words: &[u32]) -> Self {
        self.0.extend([tag, words.len() as u32].iter().chain(words));
        self
    }

    /// `totals` are sum_all, run_max and sum_max. A bucket is its index, counters, least and sum.
    pub fn summary(self, program: u32, runs: u32, totals: [i64; 3], buckets: &[(u32, u32, i64, i64)]) -> Self {
        let mut bitmap = [0; 8];
        buckets.iter().for_each(|bucket| bitmap[bucket.0 as usize / 32] |= 1 << (bucket.0 % 32));
        let mut words = [&[program, 3, runs], &halves(&totals)[..], &bitmap].concat();
        for &(_, counters, least, sum) in buckets {
            words.extend([vec![counters], halves(&[least, sum])].concat());
        }
        self.record(0xa300_0000, &words)
    }

    pub fn function(self, ident: u32) -> Self {
        self.record(0x0100_0000, &[ident, 11, 12])
    }

    pub fn placeholder(self) -> Self {
        self.record(0x0100_0000, &[])
    }

    pub fn counters(self, kind: u32, counters: &[i64]) -> Self {
        self.record(0x01a1_0000 + kind * 0x2_0000, &halves(counters))
    }

    /// With 512 as its memory, 1 as its language, no options, and `name` for both its files.
    pub fn module(self, id: u32, flags: u32, name: &[u8; 4]) -> Self {
        let name = u32::from_ne_bytes(*name);
        self.record(0xab00_0000, &[id, (id == 1).into(), flags, 512, 1, 0, 0, 0, 0, 0, 0, 1, name, 1, name])
    }

    pub fn little_endian(&self) -> Vec<u8> {
        self.0.iter().chain(&[0]).flat_map(|word| word.to_le_bytes()).collect()
    }

    pub fn big_endian(&self) -> Vec<u8> {
        self.0.iter().chain(&[0]).flat_map(|word| word.to_be_bytes()).collect()
    }
}
