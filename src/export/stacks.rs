//! Walks the distinct stacks of a run.

use anyhow::Result;
use rusqlite::Row;

use crate::snapshot::Snapshot;
use crate::snapshot::frames::in_order;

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

const PLACE: &str = "build_id, function, address, file_offset, file, line";

fn frame(row: &Row<'_>) -> rusqlite::Result<Frame> {
    let (build_id, function, address, file_offset) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
    Ok(Frame { build_id, function, address, file_offset, file: row.get(4)?, line: row.get(5)?, inlined: row.get(6)? })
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
    let sql = format!("SELECT {PLACE}, inlined, depth FROM stack_frames WHERE stack_id = ?");
    for &(id, weight) in &stacks {
        let mut frames: Vec<(i64, _)> = Vec::new();
        snapshot.each_row(&sql, [id], |row| {
            frames.push((row.get(7)?, frame(row)?));
            Ok(())
        })?;
        visit(Stack { id: Some(id), frames: in_order(frames)?, weight })?;
    }
    if stacks.is_empty() {
        let sql = format!("SELECT {PLACE}, 0, weight FROM epm WHERE run = ? AND event = ? AND samples > 0");
        snapshot.each_row(&sql, [run, event], |row| {
            visit(Stack { id: None, frames: vec![frame(row)?], weight: row.get(7)? })
        })?;
    }
    Ok(())
}
