//! The line to name for a slowdown.

use anyhow::Result;
use rusqlite::Connection;

use super::measured::{Cost, Measure};
use super::{By, Diff, DiffRequest, DiffRow, Status, Verdict, diff};

/// An edit is named if at least this share of the guilty line's slowdown went through it.
const EXPLAINED: f64 = 0.5;

pub struct Blame {
    /// Where the time went.
    pub line: DiffRow,
    /// If that line was not edited, as a library's is not: the edited one that calls or inlines it.
    pub edit: Option<DiffRow>,
}

/// `found` is the answer to `request`.
pub fn blame(connection: &Connection, request: &DiffRequest<'_>, found: &Diff) -> Result<Option<Blame>> {
    let Some(&worst) = found.slowdowns().first() else { return Ok(None) };
    let by_line = |cost: Cost| {
        diff(
            connection,
            &DiffRequest { by: By::Line, measure: Measure { cost, ..request.measure.clone() }, ..*request },
        )
    };
    let own = (request.by != By::Line).then(|| by_line(Cost::Own)).transpose()?;
    // If no line got slower by itself, one of the worst function's is named.
    let is_suspect = |row: &DiffRow| row.verdict == Verdict::Slower || row.function == worst.function;
    let Some(line) = slowest(own.as_ref().unwrap_or(found), is_suspect) else { return Ok(None) };
    let explains =
        |row: &DiffRow| is_edited(row) && row.verdict == Verdict::Slower && row.net_delta >= EXPLAINED * line.net_delta;
    let totals = (found.has_totals && !is_edited(&line)).then(|| by_line(Cost::Total)).transpose()?;
    Ok(Some(Blame { edit: totals.and_then(|totals| slowest(&totals, explains)), line }))
}

fn slowest(lines: &Diff, is_suspect: impl Fn(&DiffRow) -> bool) -> Option<DiffRow> {
    let suspects = lines.rows.iter().filter(|row| row.file.is_some() && row.net_delta > 0.0 && is_suspect(row));
    suspects.max_by(|a, b| a.net_delta.total_cmp(&b.net_delta)).cloned()
}

/// Without its text, a line's status is only its function's.
fn is_edited(row: &DiffRow) -> bool {
    row.source.is_some() && matches!(row.status, Status::Changed | Status::Added)
}
