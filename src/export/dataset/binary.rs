//! A binary's files. Each row keeps the rank of its debug information in its file's footer.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::until_undisturbed;
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::export::union::{Ranked, own_rows, union};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner, Relation};

pub fn merge(snapshot: &Snapshot<'_>, dataset: &Dataset, key: &str) -> Result<()> {
    for relation in catalog::owned_by(&[Owner::Binary]) {
        let ours = own_rows(snapshot, relation, key)?;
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
