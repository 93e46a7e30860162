//! A stored comparison's files, one pair for each of its benchmarks. Of two with one name, the later saved stays.

use anyhow::Result;

use super::overwrite;
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::model::Table;
use crate::snapshot::Snapshot;
use crate::store::catalog;

/// The summary goes last, so that whoever sees it can join its rows.
const RELATIONS: [&str; 2] = ["comparison_rows", "comparisons"];

fn owner(name: &str, benchmark: Option<&str>) -> String {
    format!("{name}\n{}", benchmark.unwrap_or_default())
}

pub fn remove(dataset: &Dataset, name: &str, benchmark: Option<&str>) -> Result<()> {
    RELATIONS.iter().try_for_each(|relation| dataset.remove(&layout::rows_file(relation, &owner(name, benchmark))))
}

pub fn write(snapshot: &Snapshot<'_>, dataset: &Dataset, name: &str) -> Result<()> {
    let sql = "SELECT benchmark, max(saved_at) FROM comparisons WHERE comparison = ? GROUP BY 1";
    for (benchmark, saved_at) in snapshot.select::<(Option<String>, String)>(sql, [name])? {
        let owner = owner(name, benchmark.as_deref());
        let mut theirs = Table::default();
        dataset
            .read(&layout::rows_file("comparisons", &owner))?
            .map(|found| parquet::read(found.bytes, &mut theirs))
            .transpose()?;
        if theirs.project(&["saved_at"]).rows.concat().iter().any(|time| time.as_str() > Some(&saved_at)) {
            continue;
        }
        for relation in RELATIONS {
            let table = snapshot.table(
                &format!("SELECT * FROM {relation} WHERE comparison = ? AND benchmark IS ?"),
                (name, &benchmark),
            )?;
            overwrite(
                dataset,
                &layout::rows_file(relation, &owner),
                &parquet::encode(catalog::relation(relation)?, &table.rows, None)?,
            )?;
        }
    }
    Ok(())
}
