//! Whether a slowdown could be due to where the linker put the code.

use anyhow::Result;
use itertools::Itertools;

use super::builds::Builds;
use super::evidence::Evidence;
use crate::compare::{Diff, DiffRow, Verdict};
use crate::snapshot::Snapshot;

/// A slowdown is real work if this share of it is in changed machine code, or comes through a line that was idle before.
const OF_REAL_WORK: f64 = 0.4;
/// A line was idle if it had less than this share of its present cost.
const IDLE: f64 = 0.25;

/// Whether the time went to functions that are compiled as before, while some that ran have other addresses.
pub fn lies_in_moved_code(snapshot: &Snapshot<'_>, found: &Diff) -> Result<bool> {
    let (evidence, sides) = (Evidence::of_work(snapshot, found)?, super::selections(snapshot, found)?);
    let (mut in_changed_code, mut has_moved) = (0.0, false);
    for rows in evidence.own.rows.iter().into_group_map_by(|row| &row.module).into_values() {
        let Some(builds) = Builds::of(&sides, rows[0])? else { continue };
        let shifts = builds.shifts_of_unchanged()?;
        has_moved |= rows.iter().any(|row| shifts.get(&row.function).is_some_and(|shift| *shift != 0));
        let changed = rows.iter().filter(|row| !shifts.contains_key(&row.function));
        in_changed_code += changed.map(|row| row.net_delta).sum::<f64>();
    }
    // Beside a small slowdown, the few samples that a line gets by chance would be enough.
    let has_woken = |row: &DiffRow| row.verdict == Verdict::Slower && row.base_weight < IDLE * row.head_weight;
    let is_new_work = |row: &DiffRow| has_woken(row) && row.net_delta >= OF_REAL_WORK * evidence.excess;
    Ok(has_moved && in_changed_code < OF_REAL_WORK * evidence.excess && !evidence.with_calls().iter().any(is_new_work))
}
