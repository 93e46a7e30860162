//! A binary's rows as the union of what all exporters knew, whatever the order in which they came.

use std::cmp::Ordering;

use anyhow::Result;
use itertools::Itertools;

use crate::export::rows;
use crate::model::{Set, Table, Value};
use crate::snapshot::Snapshot;
use crate::store::catalog::Relation;

#[derive(Clone, Debug, PartialEq)]
pub struct Ranked {
    /// The rank of the debug information that the row came from.
    pub evidence: i64,
    pub cells: Vec<Value>,
}

impl Ranked {
    pub fn all(table: Table, evidence: i64) -> Vec<Self> {
        table.rows.into_iter().map(|cells| Self { evidence, cells }).collect()
    }
}

pub fn evidence(snapshot: &Snapshot<'_>, key: &str) -> Result<i64> {
    Ok(snapshot.one::<(_,)>("SELECT evidence FROM _modules WHERE build_id = ?", [key])?.0)
}

/// What a database knows of a binary.
pub fn own_rows(snapshot: &Snapshot<'_>, relation: &Relation, key: &str) -> Result<Vec<Ranked>> {
    let mut table = Table::default();
    rows::stream_owned(snapshot, relation, key, &mut table)?;
    Ok(Ranked::all(table, evidence(snapshot, key)?))
}

/// The positions of the columns that tell one binary's rows apart.
fn key_columns(relation: &Relation, row: &[Value]) -> Vec<usize> {
    let names: &[&str] = match relation.name {
        "modules" => &[],
        "functions" if cell(relation, row, "address") == &Value::Null => &["address", "function", "symbol"],
        "functions" | "instructions" => &["address"],
        "function_aliases" => &["address", "symbol"],
        "source_functions" => &["function"],
        "source_files" => &["file"],
        "source_lines" => &["file", "line"],
        _ => return (0..row.len()).collect(),
    };
    names.iter().filter_map(|name| position(relation, name)).collect()
}

fn position(relation: &Relation, column: &str) -> Option<usize> {
    relation.columns.iter().position(|known| known.name == column)
}

fn cell<'a>(relation: &Relation, row: &'a [Value], column: &str) -> &'a Value {
    position(relation, column).map_or(&Value::Null, |index| &row[index])
}

/// One row for each key, in the keys' order.
pub fn union<'a>(relation: &Relation, rows: impl Iterator<Item = &'a Ranked>) -> Vec<Ranked> {
    let key = |row: &'a Ranked| key_columns(relation, &row.cells).into_iter().map(|at| &row.cells[at]).collect_vec();
    let keyed = rows.map(|row| (key(row), row)).sorted_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
    let mut merged = Vec::new();
    for same in keyed.as_slice().chunk_by(|a, b| a.0 == b.0) {
        merged.extend(same.iter().map(|(_, row)| (*row).clone()).reduce(|a, b| combine(relation, a, b)));
    }
    if relation.name == "functions" {
        // A function that only a profile named gives way to the symbol.
        let is_placed = |row: &Ranked| cell(relation, &row.cells, "address") != &Value::Null;
        let name = |row: &Ranked| cell(relation, &row.cells, "function").to_string();
        let placed: Set<_> = merged.iter().filter(|row| is_placed(row)).map(name).collect();
        merged.retain(|row| is_placed(row) || !placed.contains(&name(row)));
    }
    merged
}

/// The better row wins, and the other fills its gaps. Between equals the greater value wins, so that order does not matter.
fn combine(relation: &Relation, a: Ranked, b: Ranked) -> Ranked {
    let is_tie = a.evidence == b.evidence;
    let (mut best, other) = if a.evidence >= b.evidence { (a, b) } else { (b, a) };
    for ((kept, offered), column) in best.cells.iter_mut().zip(other.cells).zip(&relation.columns) {
        if offered > *kept && (is_tie || *kept == Value::Null || column.name.starts_with("has_")) {
            *kept = offered;
        }
    }
    best
}
