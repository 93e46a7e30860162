//! The `samples` view, with its joins done in memory.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use itertools::Itertools;
use rusqlite::Connection;

use super::columns::{self, BATCH_ROWS};
use super::lookup::{self, Lookup};
use super::select::{Emit, Scan};
use crate::model::{Interner, Sample};
use crate::store::profile::for_each_sample;
use crate::store::runs::RunRanges;

const DAMAGED: &str = "a run's stacks or tasks are missing; `pipa-db check` says more";

// Each of these gives exactly one row, so an id's position is its row.
const EVENT: &str = "SELECT r.name AS run, e.name AS event
  FROM (SELECT ? AS id) k LEFT JOIN _events e ON e.id = k.id LEFT JOIN _runs r ON r.id = e.run_id";
const PLACE: &str = "SELECT m.build_id AS build_id, m.name AS module, l.address AS address,
    l.file_offset AS file_offset, (SELECT function FROM _functions WHERE id = l.function_id) AS function
  FROM (SELECT ? AS id) k LEFT JOIN _locations l ON l.id = k.id
  LEFT JOIN _modules m ON m.id = l.module_id";
const TASK: &str = "SELECT t.pid AS pid, t.tid AS tid, t.comm AS comm, t.cpu AS cpu, t.process AS process,
    t.label_set AS label_set
  FROM (SELECT ? AS id) k LEFT JOIN _tasks t ON t.id = k.id";

/// Columns that a sample's stack or task leads to.
struct Join {
    key: fn(&Sample) -> usize,
    /// The row of `lookup` for each key.
    rows: Vec<u32>,
    lookup: Lookup,
}

pub fn read(connection: &Connection, scan: &Scan, ranges: &RunRanges, emit: &mut Emit<'_>) -> Result<()> {
    let [stack, task]: [fn(&Sample) -> usize; 2] = [|sample| sample.stack.index(), |sample| sample.task.index()];
    let sides = [
        (EVENT, stack, "event_id FROM _stacks", &ranges.stacks),
        (PLACE, stack, "location_id FROM _stacks", &ranges.stacks),
        (TASK, task, "id FROM _tasks", &ranges.tasks),
    ];
    let mut joins = Vec::new();
    for (sql, key, link, keys) in sides {
        let columns = lookup::offered(connection, sql, &scan.schema)?;
        if !columns.fields().is_empty() {
            let (rows, ids) = follow(connection, link, keys)?;
            joins.push(Join { key, rows, lookup: Lookup::load(connection, sql, columns, ids)? });
        }
    }
    let mut samples = Vec::with_capacity(BATCH_ROWS);
    for_each_sample(connection, ranges, |sample| {
        samples.push(sample);
        if samples.len() == BATCH_ROWS {
            emit(widen(&samples, ranges, &joins, scan)?)?;
            samples.clear();
        }
        Ok(())
    })?;
    emit(widen(&samples, ranges, &joins, scan)?)
}

/// The distinct ids that the rows `keys` of a table link to, and for each key the position of its id.
fn follow(connection: &Connection, link: &str, keys: &Range<i64>) -> Result<(Vec<u32>, Interner<i64>)> {
    let mut statement =
        connection.prepare_cached(&format!("SELECT id, {link} WHERE id >= ? AND id < ? ORDER BY id"))?;
    let mut found = statement.query([keys.start, keys.end])?;
    let (mut positions, mut ids) = (Vec::new(), Interner::default());
    while let Some(row) = found.next()? {
        let expected = keys.start + positions.len() as i64;
        ensure!(row.get::<_, i64>(0)? == expected, DAMAGED);
        positions.push(ids.insert_full(row.get(1)?).0 as u32);
    }
    Ok((positions, ids))
}

fn widen(samples: &[Sample], ranges: &RunRanges, joins: &[Join], scan: &Scan) -> Result<RecordBatch> {
    let rows_in = |join: &Join| -> Result<UInt32Array> {
        let rows = samples.iter().map(|sample| join.rows.get((join.key)(sample)).copied());
        Ok(rows.collect::<Option<Vec<u32>>>().context(DAMAGED)?.into())
    };
    let rows: Vec<_> = joins.iter().map(rows_in).try_collect()?;
    let column = |name: &str| -> Result<ArrayRef> {
        let own: Int64Array = match name {
            "time_ns" => samples.iter().map(|sample| sample.time_ns).collect(),
            "weight" => samples.iter().map(|sample| sample.weight).collect(),
            "stack_id" => samples.iter().map(|sample| ranges.stacks.start + i64::from(sample.stack.0)).collect(),
            _ => {
                let join = joins.iter().position(|join| join.lookup.has(name));
                let join = join.with_context(|| format!("no reader has column {name}"))?;
                return joins[join].lookup.pick(name, &rows[join]);
            }
        };
        Ok(Arc::new(own))
    };
    let wide = scan.schema.fields().iter().map(|field| column(field.name())).try_collect()?;
    columns::batch(&scan.schema, wide, samples.len())
}
