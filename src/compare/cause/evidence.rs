//! The costs by line that show where a slowdown lies.

use anyhow::Result;
use itertools::Itertools;

use crate::compare::measured::{Cost, Measure};
use crate::compare::{By, Diff, DiffRequest, DiffRow, Side, Verdict, diff, rounds};
use crate::snapshot::{Selection, Snapshot};

const OFF_CPU: &str = "off-cpu";
/// A user's line stands for a library's if this share of the slowdown there went through it.
const THROUGH: f64 = 0.5;

pub struct Evidence {
    pub own: Diff,
    totals: Option<Diff>,
    /// The slowdown, in their weights.
    pub excess: f64,
}

impl Evidence {
    pub fn of_work(snapshot: &Snapshot<'_>, found: &Diff) -> Result<Self> {
        let of_whole =
            Some(found.whole.pct / 100.0 * found.base_total).filter(|excess| excess.is_finite() && *excess > 0.0);
        Self::new(snapshot, &found.request(), of_whole)
    }

    /// Time off the CPU if that rose, or else the CPU time of runs on all cores, which holds spinning.
    pub fn of_waiting(snapshot: &Snapshot<'_>, found: &Diff) -> Result<Option<Self>> {
        let [base, head] = found.rounds.as_ref().map_or_else(|| found.runs.clone(), |all| rounds::sides(&all.solo));
        let Some(wall) = found.wall.as_ref().filter(|_| !base.is_empty()) else { return Ok(None) };
        let both = Selection::new(snapshot, [&base[..], &head].concat())?;
        // A benchmark's wall time is that of one iteration, so its runs are weighed alike.
        let lost = wall.change.pct / 100.0 * wall.values[Side::Base];
        for event in [OFF_CPU, &found.event].into_iter().filter(|event| both.event(Some(event)).is_ok()) {
            let mut request = DiffRequest::new(&base, &head, Some(event));
            request.measure.scale = found.measure.scale.clone();
            let evidence = Self::new(snapshot, &request, None)?;
            if evidence.excess >= THROUGH * lost && evidence.with_calls().iter().any(|row| row.file.is_some()) {
                return Ok(Some(Self { excess: evidence.excess.min(lost), ..evidence }));
            }
        }
        Ok(None)
    }

    fn new(snapshot: &Snapshot<'_>, request: &DiffRequest<'_>, excess: Option<f64>) -> Result<Self> {
        let by_line = |cost| {
            let measure = Measure { cost, ..request.measure.clone() };
            diff(snapshot, &DiffRequest { by: By::Line, measure, ..*request })
        };
        let own = by_line(Cost::Own)?;
        let totals = own.has_totals.then(|| by_line(Cost::Total)).transpose()?;
        Ok(Self { excess: excess.unwrap_or(own.head_total - own.base_total), own, totals })
    }

    /// Each line's cost with all that it calls, where the profile tells that.
    pub fn with_calls(&self) -> &[DiffRow] {
        &self.totals.as_ref().unwrap_or(&self.own).rows
    }

    /// The costliest change of a line, in the function whose own cost rose most.
    pub fn slowest(&self) -> Option<&DiffRow> {
        let by_function = self.own.rows.iter().into_group_map_by(|row| (&row.module, &row.function));
        let rise = |rows: &Vec<&DiffRow>| {
            (rows.iter().any(|row| row.verdict == Verdict::Slower), rows.iter().map(|row| row.net_delta).sum::<f64>())
        };
        let functions = by_function
            .into_iter()
            .sorted_by_key(|(name, _)| *name)
            .map(|(_, rows)| (rise(&rows), rows))
            .filter(|((_, rise), _)| *rise > 0.0);
        let (_, rows) = functions.max_by(|a, b| a.0.0.cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)))?;
        rows.into_iter().max_by(|a, b| a.net_delta.total_cmp(&b.net_delta))
    }

    /// Bills the cost of a library or the kernel to the nearest line of the user's that led to it.
    pub fn landing(&self, is_users_file: impl Fn(&str) -> bool) -> Option<&DiffRow> {
        let is_users = |row: &&DiffRow| row.source.is_some() && row.file.as_deref().is_some_and(&is_users_file);
        let slowest = self.slowest()?;
        let callers = self
            .with_calls()
            .iter()
            .filter(is_users)
            .filter(|row| row.net_delta >= THROUGH * slowest.net_delta.max(self.excess));
        let nearest = callers.min_by(|a, b| a.head_weight.total_cmp(&b.head_weight));
        Some(slowest).filter(is_users).or(nearest).or(Some(slowest).filter(|row| row.file.is_some()))
    }
}
