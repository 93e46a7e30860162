//! The kinds of counter, and how each lays out the places in the code that it watches: its sites.

use anyhow::{Result, ensure};

use super::framing::Version;

const FIRST_TAG: u32 = 0x01a1_0000;
const TAG_STEP: u32 = 0x2_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Arcs,
    Interval,
    Pow2,
    Operand(Tracking),
    IndirectCall(Tracking),
    Delta(Tracking),
    Average,
    Ior,
    Time,
    Conditions,
    Paths,
    /// Evictions, then four pairs of callee and count.
    IndirectCallTopN,
    /// Callee and count.
    DirectCall,
    /// Mean distance, mean size, count, and the sum of distance times size.
    ReuseDistance,
    Unknown,
}

/// How a site keeps its commonest values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// Value, count and total, in Google's branch of GCC 4.
    Tally,
    /// The same up to GCC 9, where other values lower the count.
    Vote,
    /// GCC 10: total, then four pairs of value and count, with each count times four.
    Four,
    /// From GCC 11: total, the number of pairs, and the pairs.
    List,
}

/// One record's counters. An all-zero record keeps only its length, because the file's size does not bound that length.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Zeros(usize),
    Stored(Vec<i64>),
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Zeros(count) => *count,
            Self::Stored(values) => values.len(),
        }
    }

    pub fn stored(&self) -> &[i64] {
        match self {
            Self::Zeros(_) => &[],
            Self::Stored(values) => values,
        }
    }
}

/// One value or count that was recorded at a site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub site: usize,
    pub value: Option<i64>,
    pub count: Option<i64>,
    pub total: Option<i64>,
}

impl Kind {
    /// The kind of a record, by its place in the compiler's list.
    pub fn of(index: u8, version: Version, has_modules: bool) -> Self {
        use Kind::*;
        use Tracking::*;
        // GCC itself had only the first eight kinds before 4.9.
        let googles = !version.at_least(4, 9) || (version.major == 4 && has_modules);
        let later: &[Self] = match version.major {
            _ if googles => &[
                Operand(Tally),
                Delta(Tally),
                IndirectCall(Tally),
                Average,
                Ior,
                IndirectCallTopN,
                DirectCall,
                ReuseDistance,
            ],
            ..=6 => &[Operand(Vote), Delta(Vote), IndirectCall(Vote), Average, Ior, Time, IndirectCallTopN],
            7..=9 => &[Operand(Vote), IndirectCall(Vote), Average, Ior, Time, IndirectCallTopN],
            10 => &[Operand(Four), IndirectCall(Four), Average, Ior, Time],
            _ => &[Operand(List), IndirectCall(List), Average, Ior, Time, Conditions, Paths],
        };
        [Arcs, Interval, Pow2].iter().chain(later).nth(index.into()).copied().unwrap_or(Unknown)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Arcs => "arcs",
            Self::Interval => "interval",
            Self::Pow2 => "pow2",
            Self::Operand(Tracking::Tally | Tracking::Vote) => "single",
            Self::Operand(_) => "topn",
            Self::IndirectCall(_) => "indirect_call",
            Self::Delta(_) => "delta",
            Self::Average => "average",
            Self::Ior => "ior",
            Self::Time => "time",
            Self::Conditions => "conditions",
            Self::Paths => "paths",
            Self::IndirectCallTopN => "indirect_call_topn",
            Self::DirectCall => "direct_call",
            Self::ReuseDistance => "reuse_distance",
            Self::Unknown => "unknown",
        }
    }

    fn tracking(self) -> Option<Tracking> {
        if let Self::Operand(tracking) | Self::IndirectCall(tracking) = self { Some(tracking) } else { None }
    }

    /// How many counters a site has. For a list, only those before its pairs.
    pub fn width(self) -> usize {
        match (self, self.tracking()) {
            (Self::IndirectCallTopN, _) | (_, Some(Tracking::Four)) => 9,
            (Self::Delta(_) | Self::ReuseDistance, _) => 4,
            (_, Some(Tracking::Tally | Tracking::Vote)) => 3,
            (Self::Average | Self::DirectCall, _) | (_, Some(Tracking::List)) => 2,
            _ => 1,
        }
    }

    /// The whole sites at the start of `values`.
    pub fn sites(self, mut values: &[i64]) -> impl Iterator<Item = &[i64]> {
        let (width, is_list) = (self.width(), self.tracking() == Some(Tracking::List));
        std::iter::from_fn(move || {
            let pairs = if is_list { u32::try_from(*values.get(1)?).ok()? as usize } else { 0 };
            values.split_off(..width + 2 * pairs)
        })
    }

    /// Fails unless the counters are whole sites.
    pub fn site_count(self, values: &Values) -> Result<usize> {
        let (sites, used) = match values {
            Values::Stored(values) if self.width() > 1 => {
                self.sites(values).fold((0, 0), |(sites, used), site| (sites + 1, used + site.len()))
            }
            _ => (values.len() / self.width(), values.len() - values.len() % self.width()),
        };
        ensure!(used == values.len(), "its {} counters end in the middle of a site", self.name());
        Ok(sites)
    }

    /// The observations of all sites whose counters are not all zero.
    pub fn observations(self, values: &[i64]) -> Vec<Observation> {
        let mut found = Vec::new();
        for (site, counters) in self.sites(values).enumerate().filter(|(_, site)| site.iter().any(|&word| word != 0)) {
            let mut add = |value, count, total| found.push(Observation { site, value, count, total });
            let mut add_pairs = |pairs: &[i64], scale: i64, total: Option<i64>| {
                let mut seen = pairs.chunks_exact(2).filter(|pair| pair[1] != 0).peekable();
                if seen.peek().is_none() {
                    add(None, None, total);
                }
                seen.for_each(|pair| add(Some(pair[0]), Some(pair[1] / scale), total));
            };
            match (self, self.tracking(), counters) {
                (Self::Arcs | Self::Interval | Self::Pow2, _, &[count]) => add(None, Some(count), None),
                (_, Some(Tracking::List), &[total, _, ref pairs @ ..]) => add_pairs(pairs, 1, Some(total)),
                (_, Some(Tracking::Four), &[total, ref pairs @ ..]) => add_pairs(pairs, 4, Some(total)),
                (Self::IndirectCallTopN, _, [_, pairs @ ..]) => add_pairs(pairs, 1, None),
                (Self::ReuseDistance, _, &[distance, _, count, _]) => add(Some(distance), Some(count), None),
                (_, _, &[.., value, count, total]) => add(Some(value), Some(count), Some(total)),
                (_, _, rest) => add(rest.first().copied(), rest.get(1).copied(), None),
            }
        }
        found
    }
}

/// The index of the kind of counter that a record holds, if it holds counters.
pub fn index_of_tag(tag: u32) -> Option<u8> {
    let offset = tag.checked_sub(FIRST_TAG).filter(|offset| offset % TAG_STEP == 0)?;
    (tag >> 24 == FIRST_TAG >> 24).then_some((offset / TAG_STEP) as u8)
}

pub fn tag_of_index(index: u8) -> u32 {
    FIRST_TAG + u32::from(index) * TAG_STEP
}
