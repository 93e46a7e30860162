//! What the replay needs of a sample whose stack it has seen before. The thread that reads the recording works it out.

use super::known_stacks::ChainKey;
use crate::format::perf::{Header, Record, Sample, kind};

pub struct SampleSummary {
    /// The index of its attribute.
    pub attribute: usize,
    /// Process and thread id.
    pub thread: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub period: u64,
    pub chain: Option<ChainKey>,
}

impl SampleSummary {
    #[inline]
    pub fn new(attribute: usize, sample: &Sample<'_>) -> Self {
        let &Sample { thread, time, cpu, period, .. } = sample;
        Self { attribute, thread, time, cpu, period, chain: ChainKey::of(sample) }
    }

    /// `None` unless the record is a sample that has no counters, and waits for no later part of its chain.
    pub fn of_plain(header: &Header, record: &Record<'_>) -> Option<Self> {
        let (attribute, sample) = (record.kind == kind::SAMPLE).then(|| parse_sample(header, record))??;
        (sample.counters.is_empty() && sample.cookie().is_none()).then(|| Self::new(attribute, &sample))
    }
}

/// The sample, and the index of its attribute.
#[inline(always)]
pub fn parse_sample<'a>(header: &Header, record: &Record<'a>) -> Option<(usize, Sample<'a>)> {
    let index = header.attribute_for(record)?;
    let (attribute, endian) = (&header.attributes[index], header.endian);
    let sample = Sample::parse(record, attribute, endian).ok()?;
    Some((index, if attribute.is_off_cpu() { sample.into_wait().ok()? } else { sample }))
}
