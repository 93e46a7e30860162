//! What a gcda says about the whole program, by which the compiler tells hot code from cold.

use anyhow::{Context, Result};

use super::counter;
use super::framing::{Reader, Version, Writer};
use super::histogram::Histogram;

const OBJECT_TAG: u32 = 0xa100_0000;
const PROGRAM_TAG: u32 = 0xa300_0000;

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    tag: u32,
    /// Whether it comes before the functions.
    pub leads: bool,
    runs: u32,
    detail: Detail,
}

#[derive(Clone, Debug, PartialEq)]
enum Detail {
    /// From GCC 9: the sum of each run's largest counter.
    SumMax(u32),
    /// clang has no totals, and GCC no histogram before 4.8.
    Program { checksum: u32, counters: u32, totals: Option<Totals>, histogram: Option<Histogram> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Totals {
    sum_all: i64,
    run_max: i64,
    sum_max: i64,
}

impl Summary {
    pub const TAGS: [u32; 2] = [OBJECT_TAG, PROGRAM_TAG];

    pub fn read(tag: u32, mut payload: Reader<'_>, version: Version, leads: bool) -> Result<Self> {
        if version.major >= 9 {
            return Ok(Self { tag, leads, runs: payload.word()?, detail: Detail::SumMax(payload.word()?) });
        }
        let (checksum, counters, runs) = (payload.word()?, payload.word()?, payload.word()?);
        let mut totals = None;
        if !payload.is_empty() {
            totals =
                Some(Totals { sum_all: payload.counter()?, run_max: payload.counter()?, sum_max: payload.counter()? });
        }
        let histogram = (!payload.is_empty()).then(|| Histogram::read(payload)).transpose()?;
        Ok(Self { tag, leads, runs, detail: Detail::Program { checksum, counters, totals, histogram } })
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.record(self.tag, |writer| match &self.detail {
            Detail::SumMax(sum_max) => writer.words([self.runs, *sum_max]),
            Detail::Program { checksum, counters, totals, histogram } => {
                writer.words([*checksum, *counters, self.runs]);
                totals.iter().for_each(|totals| writer.counters(&[totals.sum_all, totals.run_max, totals.sum_max]));
                histogram.iter().for_each(|histogram| histogram.write(writer));
            }
        });
    }

    /// The number of runs. The object summary is used if there is one, as it covers all programs that link the object.
    pub fn runs(summaries: &[Self]) -> i64 {
        let own = summaries.iter().find(|summary| summary.tag == OBJECT_TAG);
        own.map_or_else(|| summaries.iter().map(|summary| i64::from(summary.runs)).sum(), |own| own.runs.into())
    }

    /// Equal for the summaries that a merge adds up.
    pub fn identity(&self) -> (u32, u32) {
        match self.detail {
            Detail::Program { checksum, .. } if self.tag == PROGRAM_TAG => (self.tag, checksum),
            _ => (self.tag, 0),
        }
    }

    /// A copy of this summary with its counts set to zero.
    pub fn cleared(&self) -> Self {
        let mut cleared = Self { runs: 0, ..self.clone() };
        match &mut cleared.detail {
            Detail::SumMax(sum_max) => *sum_max = 0,
            Detail::Program { totals, .. } => *totals = totals.map(|_| Totals::default()),
        }
        cleared
    }

    /// Leaves the histogram to [`super::rebuild_histograms`].
    pub fn add(&mut self, other: &Self, weight: i64) -> Result<()> {
        let weighted = |value: i64| i128::from(value) * i128::from(weight);
        self.runs = self.runs.checked_add(other.runs).context("the number of runs overflows 32 bits")?;
        match (&mut self.detail, &other.detail) {
            // Saturate instead of failing: ordinary long runs overflow these 32 bits, and the value only sets a
            // threshold.
            (Detail::SumMax(sum), Detail::SumMax(more)) => {
                *sum = u32::try_from(i128::from(*sum) + weighted((*more).into())).unwrap_or(u32::MAX);
            }
            (Detail::Program { totals: Some(sum), .. }, Detail::Program { totals: Some(more), .. }) => {
                sum.sum_all = counter(i128::from(sum.sum_all) + weighted(more.sum_all))?;
                sum.run_max = sum.run_max.max(counter(weighted(more.run_max))?);
                sum.sum_max = counter(i128::from(sum.sum_max) + weighted(more.sum_max))?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn histogram(&mut self) -> Option<(u32, &mut Histogram)> {
        match &mut self.detail {
            Detail::Program { checksum, histogram: Some(histogram), .. } => Some((*checksum, histogram)),
            _ => None,
        }
    }
}
