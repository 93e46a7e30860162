//! What the rounds of a paired measurement yield.

use crate::model::Metric;

/// How the two sides of a round ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cores {
    /// At once, on one core. They meet the same machine, which gives CPU time closely and hides parallelism.
    Shared,
    /// One after the other, on all cores, as the program is really used. The manual calls this a solo round.
    All,
}

impl Cores {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::All => "all",
        }
    }
}

/// The values of one side in one round.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub values: Vec<(Metric, f64)>,
    /// Where it is set, the values are per iteration.
    pub iterations: Option<u64>,
}

impl Reading {
    pub fn value(&self, metric: &Metric) -> Option<f64> {
        self.values.iter().find(|(own, _)| own == metric).map(|(_, value)| *value)
    }
}

/// The base and the head, each run once.
#[derive(Clone, Debug)]
pub struct Round {
    pub cores: Cores,
    pub readings: [Reading; 2],
    /// The base's layout and the head's. `None` if they ran as they were built.
    pub layouts: Option<[usize; 2]>,
}

impl Round {
    /// The base's and the head's value, if both have one.
    pub fn pair(&self, metric: &Metric) -> Option<[f64; 2]> {
        Some([self.readings[0].value(metric)?, self.readings[1].value(metric)?])
    }
}
