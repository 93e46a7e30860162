//! The histogram that the summaries of GCC 4.8 to 8 hold.

use std::collections::BTreeMap;

use anyhow::Result;

use super::counter;
use super::framing::{Reader, Writer};

const BITMAP_WORDS: usize = 8;

/// The program's arc counters by size: four buckets for each power of two.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram(BTreeMap<u8, Bucket>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Bucket {
    counters: u32,
    least: i64,
    sum: i64,
}

impl Histogram {
    pub fn read(mut payload: Reader<'_>) -> Result<Self> {
        let bitmap = (0..BITMAP_WORDS).map(|_| payload.word()).collect::<Result<Vec<_>, _>>()?;
        let mut histogram = Self::default();
        for index in (0..=u8::MAX).filter(|index| bitmap[usize::from(index / 32)] >> (index % 32) & 1 == 1) {
            let bucket = Bucket { counters: payload.word()?, least: payload.counter()?, sum: payload.counter()? };
            histogram.0.insert(index, bucket);
        }
        Ok(histogram)
    }

    pub fn write(&self, writer: &mut Writer) {
        let mut bitmap = [0; BITMAP_WORDS];
        self.0.keys().for_each(|index| bitmap[usize::from(index / 32)] |= 1 << (index % 32));
        writer.words(bitmap);
        for bucket in self.0.values() {
            writer.words([bucket.counters]);
            writer.counters(&[bucket.least, bucket.sum]);
        }
    }

    pub fn of(arcs: impl Iterator<Item = i64>) -> Result<Self> {
        let mut histogram = Self::default();
        for value in arcs {
            let index = match value {
                ..4 => value.max(0),
                _ => 4 * i64::from(value.ilog2() - 1) + (value >> (value.ilog2() - 2) & 3),
            };
            histogram.add(index as u8, Bucket { counters: 1, least: value, sum: value })?;
        }
        Ok(histogram)
    }

    pub fn include(&mut self, other: &Self) -> Result<()> {
        other.0.iter().try_for_each(|(index, bucket)| self.add(*index, *bucket))
    }

    fn add(&mut self, index: u8, more: Bucket) -> Result<()> {
        let bucket = self.0.entry(index).or_insert(Bucket { counters: 0, least: more.least, sum: 0 });
        bucket.counters = bucket.counters.saturating_add(more.counters);
        bucket.least = bucket.least.min(more.least);
        bucket.sum = counter(i128::from(bucket.sum) + i128::from(more.sum))?;
        Ok(())
    }
}
