//! The `stack_frames` view, with each chain and place read once however many stacks share it.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use itertools::Itertools;
use rusqlite::Connection;

use super::columns::{self, BATCH_ROWS};
use super::lookup::{self, Lookup};
use super::select::{Emit, Scan, sql_limit};
use crate::store::profile::stack_frames::{FRAMES, Stacks};

/// Bounds what is held in memory.
const STACKS_AT_ONCE: usize = 1 << 18;

#[derive(Default)]
struct Frames {
    stack_ids: Vec<i64>,
    depths: Vec<i64>,
    rows: Vec<u32>,
}

/// Stops soon after `limit` frames, as each stack has at least one.
pub fn read(
    connection: &Connection,
    scan: &Scan,
    ids: &Range<i64>,
    mut limit: usize,
    emit: &mut Emit<'_>,
) -> Result<()> {
    let wanted = lookup::offered(connection, FRAMES, &scan.schema)?;
    for start in ids.clone().step_by(STACKS_AT_ONCE) {
        let window = start..start.saturating_add(STACKS_AT_ONCE as i64).min(ids.end);
        let stacks = Stacks::load(connection, window, &scan.rows, sql_limit(limit))?;
        limit -= stacks.iter().len();
        let lookup = Lookup::load(connection, FRAMES, Arc::clone(&wanted), stacks.places.iter().copied())?;
        let mut frames = Frames::default();
        for (id, links) in stacks.iter() {
            let rows = links.flat_map(|link| lookup.rows_of(link.place));
            for (depth, row) in (0..).zip(rows) {
                frames.stack_ids.push(id);
                frames.depths.push(depth);
                frames.rows.push(row);
            }
            if frames.rows.len() >= BATCH_ROWS {
                emit(std::mem::take(&mut frames).batch(scan, &lookup)?)?;
            }
        }
        emit(frames.batch(scan, &lookup)?)?;
    }
    Ok(())
}

impl Frames {
    fn batch(self, scan: &Scan, lookup: &Lookup) -> Result<RecordBatch> {
        let rows = UInt32Array::from(self.rows);
        let [stack_ids, depths] =
            [self.stack_ids, self.depths].map(|values| Arc::new(Int64Array::from(values)) as ArrayRef);
        let column = |name: &str| match name {
            "stack_id" => Ok(Arc::clone(&stack_ids)),
            "depth" => Ok(Arc::clone(&depths)),
            _ => lookup.pick(name, &rows),
        };
        let columns = scan.schema.fields().iter().map(|field| column(field.name())).try_collect()?;
        columns::batch(&scan.schema, columns, rows.len())
    }
}
