//! What an event's weights mean. Every importer states it, and wording and statistics follow from it alone.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    pub unit: Unit,
    pub direction: Direction,
    pub evidence: EvidenceKind,
}

impl Quantity {
    /// Something that a program should use little of.
    pub fn cost(unit: Unit, evidence: EvidenceKind) -> Self {
        Self { unit, direction: Direction::LowerIsBetter, evidence }
    }

    /// Something that is neither good nor bad, such as idle time.
    pub fn neutral(unit: Unit, evidence: EvidenceKind) -> Self {
        Self { unit, direction: Direction::Neutral, evidence }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Cycles,
    Instructions,
    Bytes,
    Count,
    /// A count that has fractions, stored in this many parts of one.
    PartsOfCount(u64),
    /// A unit that only the profile knows, in its own spelling.
    Other(String),
}

impl Unit {
    const NAMES: [(Self, &str); 8] = [
        (Self::Nanoseconds, "nanoseconds"),
        (Self::Microseconds, "microseconds"),
        (Self::Milliseconds, "milliseconds"),
        (Self::Seconds, "seconds"),
        (Self::Cycles, "cycles"),
        (Self::Instructions, "instructions"),
        (Self::Bytes, "bytes"),
        (Self::Count, "count"),
    ];

    /// Reads the text of `events.unit`, and the short spellings that profiles use.
    pub fn named(name: &str) -> Self {
        let lowered = name.to_lowercase();
        let known =
            Self::NAMES.into_iter().find(|(_, known)| [*known, known.trim_end_matches('s')].contains(&&*lowered));
        let parts = name.strip_prefix("count/").and_then(|parts| parts.parse().ok()).filter(|&parts| parts > 0);
        match (known, parts, &*lowered) {
            (Some((unit, _)), ..) => unit,
            (_, Some(parts), _) => Self::PartsOfCount(parts),
            (.., "ns" | "nanos" | "nsec") => Self::Nanoseconds,
            (.., "us" | "µs" | "micros" | "usec") => Self::Microseconds,
            (.., "ms" | "millis" | "msec") => Self::Milliseconds,
            (.., "s" | "sec") => Self::Seconds,
            (.., "b") => Self::Bytes,
            _ => Self::Other(name.to_owned()),
        }
    }

    /// The length of one unit. `None` unless it is a unit of time.
    pub fn nanoseconds(&self) -> Option<i64> {
        match self {
            Self::Nanoseconds => Some(1),
            Self::Microseconds => Some(1_000),
            Self::Milliseconds => Some(1_000_000),
            Self::Seconds => Some(1_000_000_000),
            _ => None,
        }
    }

    /// The unit in which weights are shown and compared, and what to multiply them by to get there.
    pub fn canonical(&self) -> (Self, f64) {
        match (self, self.nanoseconds()) {
            (_, Some(length)) => (Self::Nanoseconds, length as f64),
            (Self::PartsOfCount(parts), _) => (Self::Count, 1.0 / *parts as f64),
            _ => (self.clone(), 1.0),
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PartsOfCount(parts) => write!(f, "count/{parts}"),
            Self::Other(name) => f.write_str(name),
            _ => f.write_str(Self::NAMES.iter().find(|(unit, _)| unit == self).map_or("", |(_, name)| name)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    LowerIsBetter,
    /// A change is neither a gain nor a loss, so no gate fails on it.
    Neutral,
}

impl Direction {
    /// The text of `events.direction`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::LowerIsBetter => "lower_is_better",
            Self::Neutral => "neutral",
        }
    }

    pub fn named(name: &str) -> Self {
        if name == Self::Neutral.as_str() { Self::Neutral } else { Self::LowerIsBetter }
    }
}

/// How the weights were obtained, which says how much they can differ by chance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvidenceKind {
    /// Everything was counted, as instructions are by callgrind and allocations by heaptrack.
    Exact,
    /// A clock timed every call. Nothing is left to chance, but no two runs take the same time.
    Measured,
    /// Each record is one sample.
    Sampled,
    /// A record stands for any number of samples, added up or scaled up.
    Scaled {
        /// What one sample weighs, if the profile tells.
        sample_weight: Option<f64>,
    },
}

impl EvidenceKind {
    /// Scaled samples, of a weight that must be inferred from the records.
    pub const SCALED: Self = Self::Scaled { sample_weight: None };

    pub fn scaled_by(sample_weight: f64) -> Self {
        Self::Scaled { sample_weight: Some(sample_weight).filter(|weight| weight.is_finite() && *weight > 0.0) }
    }

    /// The text of `events.evidence`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Measured => "measured",
            Self::Sampled => "sampled",
            Self::Scaled { .. } => "scaled",
        }
    }

    pub fn named(name: &str, sample_weight: Option<f64>) -> Self {
        let others = [Self::Exact, Self::Measured, Self::Sampled];
        others.into_iter().find(|kind| kind.as_str() == name).unwrap_or(Self::Scaled { sample_weight })
    }

    pub fn sample_weight(self) -> Option<f64> {
        if let Self::Scaled { sample_weight } = self { sample_weight } else { None }
    }

    /// Whether there are samples at all, so that their number is worth showing.
    pub fn has_samples(self) -> bool {
        !matches!(self, Self::Exact | Self::Measured)
    }
}

/// What memory profilers measure, under names that are the same for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Allocations,
    AllocatedBytes,
    /// At the moment that the profile describes: the heap's peak, or else when the profile was written.
    InUseBytes,
    InUseObjects,
    /// Still in use when the program ended.
    LeakedBytes,
    /// Those that were freed before the next one was made.
    TemporaryAllocations,
}

impl Memory {
    const ALL: [Self; 6] = [
        Self::Allocations,
        Self::AllocatedBytes,
        Self::InUseBytes,
        Self::InUseObjects,
        Self::LeakedBytes,
        Self::TemporaryAllocations,
    ];

    /// The common name, and then those that pprof, JFR and valgrind's execution trees use.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Self::Allocations => &["allocations", "alloc_objects", "totBk"],
            Self::AllocatedBytes => &["allocated_bytes", "alloc_space", "alloc", "totB"],
            Self::InUseBytes => &["in_use_bytes", "inuse_space", "space", "curB"],
            Self::InUseObjects => &["in_use_objects", "inuse_objects", "objects", "curBk"],
            Self::LeakedBytes => &["leaked_bytes"],
            Self::TemporaryAllocations => &["temporary_allocations"],
        }
    }

    pub fn of_event(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|memory| memory.names().contains(&name))
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::AllocatedBytes | Self::InUseBytes | Self::LeakedBytes => Unit::Bytes,
            Self::Allocations | Self::InUseObjects | Self::TemporaryAllocations => Unit::Count,
        }
    }
}
