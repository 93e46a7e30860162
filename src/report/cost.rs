//! Sums of samples and weight.

use std::ops::AddAssign;

use anyhow::Result;
use rusqlite::Row;

/// Samples and their weight, summed over the repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: i64,
    pub weight: i64,
}

impl Cost {
    /// Reads the samples at `column` and the weight after it.
    pub fn read(row: &Row<'_>, column: usize) -> Result<Self> {
        Ok(Self { samples: row.get(column)?, weight: row.get(column + 1)? })
    }

    /// The same for totals, which a histogram lacks.
    pub fn read_optional(row: &Row<'_>, column: usize) -> Result<Option<Self>> {
        let (samples, weight): (Option<i64>, Option<i64>) = (row.get(column)?, row.get(column + 1)?);
        Ok(samples.zip(weight).map(|(samples, weight)| Self { samples, weight }))
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// What to rank by. A pprof profile that is itself a difference has negative weights.
    pub fn size(self) -> u64 {
        self.weight.unsigned_abs()
    }

    pub fn percent_of(self, whole: Self) -> Option<f64> {
        (whole.weight != 0).then(|| 100.0 * self.weight as f64 / whole.weight as f64)
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

/// The cost of something itself, and with all that it calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Costs {
    pub own: Cost,
    pub total: Option<Cost>,
}

impl Costs {
    /// Reads self samples, self weight, total samples and total weight, from `column` on.
    pub fn read(row: &Row<'_>, column: usize) -> Result<Self> {
        Ok(Self { own: Cost::read(row, column)?, total: Cost::read_optional(row, column + 2)? })
    }

    pub fn rank(self) -> (u64, u64) {
        (self.own.size(), self.total.unwrap_or_default().size())
    }
}

impl AddAssign for Costs {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        if let Some(total) = other.total {
            *self.total.get_or_insert_default() += total;
        }
    }
}
