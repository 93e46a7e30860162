//! Sums of samples and weight.

use std::ops::AddAssign;

use anyhow::Result;
use rusqlite::Row;

use super::scope::{Measure, Scope};
use crate::model::Map;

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

/// The total cost of each module. A function is added up over the binaries that share a module's name, such as
/// loads of JIT code, and one stack may hold several of them. Its module counts that sample once, and so bounds it.
pub struct ModuleTotals(Map<String, Cost>);

impl ModuleTotals {
    pub fn read(scope: &Scope<'_>, measure: &Measure) -> Result<Self> {
        let mut totals: Map<String, Cost> = Map::default();
        let sql = "SELECT module, total_samples, total_weight FROM module_costs WHERE run = ?1 AND event = ?2";
        scope.each_row(measure, sql, &[], |row| {
            *totals.entry(row.get(0)?).or_default() += Cost::read_optional(row, 1)?.unwrap_or_default();
            Ok(())
        })?;
        Ok(Self(totals))
    }

    pub fn bound(&self, module: &str, costs: &mut Costs) {
        if let Some((total, most)) = costs.total.as_mut().zip(self.0.get(module))
            && total.samples > most.samples
        {
            *total = *most;
        }
    }
}
