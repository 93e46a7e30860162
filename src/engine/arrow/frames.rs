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
use crate::model::{Interner, Map};

/// Bounds what is held in memory.
const STACKS_AT_ONCE: usize = 1 << 18;

const CHAIN: &str = "SELECT location_id FROM _links WHERE chain_id = ? AND depth >= 0 ORDER BY depth";
const FRAMES: &str = "SELECT m.build_id AS build_id, m.name AS module, n.function AS function, l.address AS address,
    l.file_offset AS file_offset, p.path AS file, f.line AS line, f.inlined AS inlined
  FROM _locations l JOIN _frames f ON f.location_id = l.id JOIN _functions n ON n.id = f.function_id
  JOIN _modules m ON m.id = l.module_id LEFT JOIN _files p ON p.id = f.file_id
  WHERE l.id = ? ORDER BY f.level";

/// Stacks, with each place as its position in `places`.
#[derive(Default)]
struct Stacks {
    places: Interner<i64>,
    links: Vec<u32>,
    /// Each stack's id, leaf, and callers in `links`.
    stacks: Vec<(i64, u32, Range<usize>)>,
}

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
        let Stacks { places, links, stacks } = load(connection, &scan.rows, window, limit)?;
        limit -= stacks.len();
        let lookup = Lookup::load(connection, FRAMES, Arc::clone(&wanted), places)?;
        let mut frames = Frames::default();
        for (id, leaf, callers) in stacks {
            let rows = [leaf].into_iter().chain(links[callers].iter().copied()).flat_map(|place| lookup.rows_of(place));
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

fn load(connection: &Connection, condition: &str, ids: Range<i64>, limit: usize) -> Result<Stacks> {
    let mut select = connection.prepare_cached(&format!(
        "SELECT id AS stack_id, location_id, chain_id FROM _stacks WHERE id >= ? AND id < ? AND {condition} LIMIT ?"
    ))?;
    let mut select_chain = connection.prepare_cached(CHAIN)?;
    let (mut all, mut chains) = (Stacks::default(), Map::<i64, Range<usize>>::default());
    for stack in select.query_map([ids.start, ids.end, sql_limit(limit)], |row| row.try_into())? {
        let (id, leaf, chain): (i64, i64, i64) = stack?;
        if let std::collections::hash_map::Entry::Vacant(new) = chains.entry(chain) {
            let start = all.links.len();
            for place in select_chain.query_map([chain], |row| row.get(0))? {
                all.links.push(all.places.insert_full(place?).0 as u32);
            }
            new.insert(start..all.links.len());
        }
        all.stacks.push((id, all.places.insert_full(leaf).0 as u32, chains[&chain].clone()));
    }
    Ok(all)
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
