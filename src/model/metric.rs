//! What is measured of a benchmark as a whole. A metric has one name, unit and direction, whichever tool measured it.

use std::borrow::Cow;

use super::{Event, Memory, Unit};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub unit: Cow<'static, str>,
}

const NANOSECONDS: &str = "nanoseconds";
const BYTES: &str = "bytes";
const COUNT: &str = "count";

impl Metric {
    pub const CPU_TIME: Self = Self::known("cpu_time", NANOSECONDS);
    /// For `ab`, it leaves out the time that was lost to other programs.
    pub const WALL_TIME: Self = Self::known("wall_time", NANOSECONDS);
    /// The time by the clock, including what was lost to other programs.
    pub const ELAPSED_TIME: Self = Self::known("elapsed_time", NANOSECONDS);
    /// The part of the wall time in which every thread slept or waited.
    pub const BLOCKED_TIME: Self = Self::known("blocked_time", NANOSECONDS);
    pub const USER_TIME: Self = Self::known("user_time", NANOSECONDS);
    pub const SYSTEM_TIME: Self = Self::known("system_time", NANOSECONDS);
    pub const PEAK_MEMORY: Self = Self::known("peak_memory", BYTES);
    pub const MINOR_FAULTS: Self = Self::known("minor_faults", COUNT);
    pub const MAJOR_FAULTS: Self = Self::known("major_faults", COUNT);
    pub const VOLUNTARY_SWITCHES: Self = Self::known("voluntary_switches", COUNT);
    pub const INVOLUNTARY_SWITCHES: Self = Self::known("involuntary_switches", COUNT);
    pub const ALLOCATIONS: Self = Self::known("allocations", COUNT);
    pub const ALLOCATED_BYTES: Self = Self::known("allocated_bytes", BYTES);

    const fn known(name: &'static str, unit: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), unit: Cow::Borrowed(unit) }
    }

    pub fn new(name: impl Into<String>, unit: impl Into<String>) -> Self {
        Self { name: name.into().into(), unit: unit.into().into() }
    }

    /// The direction follows from the unit: a rate, such as `bytes/s`, should be high, and any other amount low.
    pub fn is_higher_better(&self) -> bool {
        self.unit.ends_with("/s")
    }

    /// What a headline calls a worse result and a better one. `None` for time, and what stands for it.
    pub fn amount_words(&self) -> Option<[&'static str; 2]> {
        match Memory::of_event(&self.name).map(Memory::unit) {
            Some(Unit::Count) => Some(["More allocations", "Fewer allocations"]),
            _ if self.name.split('-').next() == Some(Event::IDLE) => Some(["More idle time", "Less idle time"]),
            _ => (self.unit == BYTES || self.unit.starts_with("bytes per ")).then_some(["More memory", "Less memory"]),
        }
    }

    /// Whether a user's word names it. Letter case, and dashes or spaces for underscores, make no difference.
    pub fn is_called(&self, word: &str) -> bool {
        let plain = |name: &str| name.trim().replace(['-', ' '], "_").to_lowercase();
        plain(&self.name) == plain(word)
    }
}
