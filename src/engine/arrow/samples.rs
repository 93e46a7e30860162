//! The `samples` view, with its joins done in memory.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use rusqlite::Connection;

use super::columns;
use super::lookup::{self, Lookup};
use super::select::{self, Emit, Scan};
use crate::model::Interner;
use crate::store::runs::RunRanges;

/// The view's columns that `_samples` holds itself.
pub const STORED: [&str; 3] = ["time_ns", "weight", "stack_id"];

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

/// Columns that a key of `_samples` leads to.
struct Join {
    key: &'static str,
    first_key: i64,
    /// The row of `lookup` for each key from the first.
    rows: Vec<u32>,
    lookup: Lookup,
}

pub fn read(connection: &Connection, scan: &Scan, ranges: &RunRanges, emit: &mut Emit<'_>) -> Result<()> {
    let sides = [
        (EVENT, "stack_id", "event_id FROM _stacks", &ranges.stacks),
        (PLACE, "stack_id", "location_id FROM _stacks", &ranges.stacks),
        (TASK, "task_id", "id FROM _tasks", &ranges.tasks),
    ];
    let mut joins = Vec::new();
    for (sql, key, link, keys) in sides {
        let columns = lookup::offered(connection, sql, &scan.schema)?;
        if !columns.fields().is_empty() {
            let (rows, ids) = follow(connection, link, keys)?;
            joins.push(Join { key, first_key: keys.start, rows, lookup: Lookup::load(connection, sql, columns, ids)? });
        }
    }
    let stored = STORED.into_iter().filter(|name| scan.schema.index_of(name).is_ok());
    let narrow = stored.chain(joins.iter().map(|join| join.key)).unique();
    let narrow = Arc::new(Schema::new(narrow.map(|name| Field::new(name, DataType::Int64, true)).collect_vec()));
    let Range { start, end } = ranges.samples;
    let source = format!("_samples WHERE id >= {start} AND id < {end} AND {}", scan.rows);
    select::select(connection, &narrow, &source, &[], &mut |batch| emit(widen(&batch, &joins, scan)?))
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

fn widen(narrow: &RecordBatch, joins: &[Join], scan: &Scan) -> Result<RecordBatch> {
    let stored = |name: &str| narrow.column_by_name(name).with_context(|| format!("no reader has column {name}"));
    let rows_in = |join: &Join| -> Result<UInt32Array> {
        let row = |key: &i64| join.rows.get(usize::try_from(key.checked_sub(join.first_key)?).ok()?).copied();
        let keys = stored(join.key)?.as_primitive::<Int64Type>().values();
        Ok(keys.iter().map(row).collect::<Option<Vec<u32>>>().context(DAMAGED)?.into())
    };
    let rows: Vec<_> = joins.iter().map(rows_in).try_collect()?;
    let column = |name: &str| -> Result<ArrayRef> {
        match joins.iter().position(|join| join.lookup.has(name)) {
            Some(index) => joins[index].lookup.pick(name, &rows[index]),
            None => stored(name).cloned(),
        }
    };
    let wide = scan.schema.fields().iter().map(|field| column(field.name())).try_collect()?;
    columns::batch(&scan.schema, wide, narrow.num_rows())
}
