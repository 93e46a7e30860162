//! The table under `benchmark_history`.

use anyhow::Result;
use rusqlite::Connection;

use super::cells::{self, Inserter};
use crate::model::{Map, Table, Value};

/// One metric of one benchmark on one testbed, which has a history of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MetricName {
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
    pub metric: String,
}

/// The first four are the key.
pub const COLUMNS: [&str; 16] = [
    "benchmark",
    "testbed",
    "metric",
    "commit_sha",
    "branch",
    "previous_sha",
    "value",
    "unit",
    "paired",
    "delta_pct",
    "low_pct",
    "high_pct",
    "chained_pct",
    "chained_low_pct",
    "chained_high_pct",
    "chained_value",
];

/// Makes these the rows of the benchmarks that meet SQL's condition `wanted`, and writes only those that differ.
pub fn replace(connection: &Connection, wanted: &str, mut rows: Vec<Vec<Value>>) -> Result<()> {
    let key = |row: &[Value]| Vec::from_iter(row[..4].iter().map(|cell| cell.as_str().map(str::to_owned)));
    let stored = cells::table(
        connection,
        &format!("SELECT {}, rowid FROM _benchmark_points WHERE {wanted}", COLUMNS.join(", ")),
        [],
    )?;
    let mut outdated: Map<_, &[Value]> = stored.rows.iter().map(|row| (key(row), &row[..])).collect();
    rows.retain(|row| {
        let is_stored = outdated.get(&key(row)).is_some_and(|stored| stored.starts_with(row));
        if is_stored {
            outdated.remove(&key(row));
        }
        !is_stored
    });
    let mut delete = connection.prepare_cached("DELETE FROM _benchmark_points WHERE rowid = ?")?;
    for row in outdated.values() {
        delete.execute([row[COLUMNS.len()].as_i64()])?;
    }
    Table { rows, ..Table::new(&COLUMNS) }.deliver(&mut Inserter::new(connection, "_benchmark_points"))
}
