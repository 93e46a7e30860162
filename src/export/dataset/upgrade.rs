//! Brings the files of a format 1 dataset to format 2. Readers of either format can read it meanwhile.

use anyhow::Result;

use super::overwrite;
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::model::interrupt;
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog;

/// The relations that gained columns. Tools such as DuckDB want all files of a relation to have the same ones.
const WIDENED: [&str; 3] = ["runs", "events", "coverage_files"];

pub fn add_columns(dataset: &Dataset, location: &Location) -> Result<()> {
    let snapshot = Snapshot::open(location, interrupt::cancellation())?;
    let runs = snapshot.run_names()?;
    snapshot.choose(&runs);
    for name in WIDENED {
        let relation = catalog::relation(name)?;
        overwrite(dataset, &layout::schema_file(relation), &parquet::encode(relation, &[], None)?)?;
        for run in &runs {
            let table = snapshot.table(&format!("SELECT * FROM {name} WHERE run = ?"), [run])?;
            if !table.rows.is_empty() {
                overwrite(dataset, &layout::rows_file(name, run), &parquet::encode(relation, &table.rows, None)?)?;
            }
        }
    }
    Ok(())
}
