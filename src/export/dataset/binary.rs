//! A binary's files: the union of what all exporters knew, whatever the order in which they came.
//!
//! Each row keeps the rank of the debug information that it came from, in its file's footer.

use std::cmp::Ordering;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::until_undisturbed;
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::export::rows;
use crate::model::{Set, Table, Value};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner, Relation};

#[derive(Clone, Debug, PartialEq)]
struct Ranked {
    evidence: i64,
    cells: Vec<Value>,
}

pub fn merge(snapshot: &Snapshot<'_>, dataset: &Dataset, key: &str) -> Result<()> {
    let (evidence,) = snapshot.one("SELECT evidence FROM _modules WHERE build_id = ?", [key])?;
    for relation in catalog::owned_by(&[Owner::Binary]) {
        let mut table = Table::default();
        rows::stream_owned(snapshot, relation, key, &mut table)?;
        let ours = table.rows.into_iter().map(|cells| Ranked { evidence, cells }).collect_vec();
        let path = layout::rows_file(relation.name, key);
        let attempt = || {
            let found = dataset.read(&path)?;
            let theirs = found.as_ref().map(|found| decode(relation, &found.bytes)).transpose()?.unwrap_or_default();
            let merged = union(relation, theirs.iter().chain(&ours));
            Ok((merged == theirs || dataset.swap(&path, found.as_ref(), encode(relation, merged)?)?).then_some(()))
        };
        if !ours.is_empty() {
            until_undisturbed(attempt).with_context(|| path.clone())?;
        }
    }
    Ok(())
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
fn union<'a>(relation: &Relation, rows: impl Iterator<Item = &'a Ranked>) -> Vec<Ranked> {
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

fn encode(relation: &Relation, rows: Vec<Ranked>) -> Result<Vec<u8>> {
    let stretches = rows.iter().map(|row| row.evidence).dedup_with_count().collect_vec();
    let cells = rows.into_iter().map(|row| row.cells).collect_vec();
    parquet::encode(relation, &cells, Some(serde_json::to_string(&stretches)?))
}

fn decode(relation: &Relation, bytes: &[u8]) -> Result<Vec<Ranked>> {
    let (rows, note) = parquet::decode(relation, bytes)?;
    let stretches: Vec<(usize, i64)> = serde_json::from_str(&note.context("was not written by pipa-db")?)?;
    let count = rows.len();
    let ranks = stretches.into_iter().flat_map(|(length, evidence)| std::iter::repeat_n(evidence, length));
    let ranked = rows.into_iter().zip(ranks).map(|(cells, evidence)| Ranked { evidence, cells }).collect_vec();
    ensure!(ranked.len() == count, "has rows without a rank");
    Ok(ranked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_row_of_each_key_wins_in_any_order() {
        let relation = catalog::relation("source_lines").unwrap();
        let row = |evidence, line: i64, text: &str| Ranked {
            evidence,
            cells: vec!["id".into(), "a.c".into(), line.into(), text.into()],
        };
        let exports = [row(1, 1, "poor"), row(3, 2, "best"), row(2, 1, "fair"), row(1, 3, "only")];
        for order in exports.iter().permutations(exports.len()) {
            let merged = order.into_iter().fold(Vec::new(), |stored, new| {
                let stored = decode(relation, &encode(relation, stored).unwrap()).unwrap();
                union(relation, stored.iter().chain([new]))
            });
            assert_eq!(merged, [row(2, 1, "fair"), row(3, 2, "best"), row(1, 3, "only")]);
        }
    }
}
