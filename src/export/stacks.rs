//! Walks the distinct stacks of a run.

use anyhow::Result;
use rusqlite::Row;

use crate::model::Interner;
use crate::snapshot::Snapshot;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub build_id: String,
    pub function: String,
    pub address: Option<i64>,
    pub file_offset: Option<i64>,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub inlined: bool,
}

pub(super) struct Stack {
    /// None in a histogram.
    pub id: Option<i64>,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub weight: i64,
}

/// From the columns that [`Snapshot::stack_frames`] gives.
fn frame(row: &Row<'_>) -> rusqlite::Result<Frame> {
    let (function, inlined, file, line) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
    Ok(Frame { function, inlined, file, line, address: row.get(5)?, file_offset: row.get(6)?, build_id: row.get(7)? })
}

/// A histogram has no stacks; each of its addresses stands for one of a single frame.
pub(super) fn for_each_stack(
    snapshot: &Snapshot<'_>,
    run: &str,
    event: &str,
    mut visit: impl FnMut(Stack) -> Result<()>,
) -> Result<()> {
    snapshot.require_stacks(&[run.to_owned()])?;
    let stacks: Vec<(i64, i64)> =
        snapshot.select("SELECT stack_id, weight FROM stacks WHERE run = ? AND event = ?", [run, event])?;
    let mut frames = Interner::default();
    let of_stacks = snapshot.stack_frames(run, event, |row| Ok(frames.insert_full(frame(row)?).0))?;
    for &(id, weight) in &stacks {
        let frames = of_stacks.get(&id).into_iter().flatten().map(|&position| frames[position].clone()).collect();
        visit(Stack { id: Some(id), frames, weight })?;
    }
    if stacks.is_empty() {
        let sql = "SELECT module, function, 0, file, line, address, file_offset, build_id, weight FROM epm
                   WHERE run = ? AND event = ? AND samples > 0";
        snapshot.each_row(sql, [run, event], |row| {
            visit(Stack { id: None, frames: vec![frame(row)?], weight: row.get(8)? })
        })?;
    }
    Ok(())
}
