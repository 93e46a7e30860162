//! A dataset's `commits` and `function_history`. They follow from the runs of all exporters, so they are worked out
//! from the dataset itself, and again if another exporter came between.

use anyhow::Result;

use super::{overwrite, until_undisturbed};
use crate::compare::history;
use crate::engine::datafusion::{Dataset, layout, parquet};
use crate::engine::text;
use crate::export::sharing::{self, Positions};
use crate::model::{Set, Value, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog;
use crate::store::commits::Commit;

type Benchmarks = Set<Option<String>>;

/// `known` are the exporter's commits. `given` are the benchmarks whose runs have changed; `None` is all.
pub fn update(dataset: &Dataset, location: &Location, known: &[Commit], given: Option<&Benchmarks>) -> Result<()> {
    let mut touched = given;
    let (open, path) = (|| Snapshot::open(location, interrupt::cancellation()), layout::rows_file("commits", "all"));
    until_undisturbed(|| {
        let (found, snapshot) = (dataset.read(&path)?, open()?);
        let runs = snapshot.run_names()?;
        if sharing::arrange_commits(&snapshot, known)? == Positions::Shifted {
            touched = None;
        }
        let bytes = encode(&snapshot, "commits", "ORDER BY position")?;
        if found.as_ref().is_none_or(|found| found.bytes != bytes)
            && !dataset.swap(&path, found.as_ref(), bytes.clone())?
        {
            return Ok(None);
        }
        let all: Vec<Option<String>> =
            snapshot.column("SELECT DISTINCT benchmark FROM runs WHERE commit_sha IS NOT NULL", [])?;
        for gone in given.into_iter().flatten().filter(|benchmark| !all.contains(benchmark)) {
            dataset.remove(&history_file(gone))?;
        }
        for benchmark in all.into_iter().filter(|benchmark| touched.is_none_or(|touched| touched.contains(benchmark))) {
            history::stored::refresh_points(&snapshot, |other| *other == benchmark)?;
            let rows = encode(&snapshot, "function_history", "ORDER BY event, function_key, position")?;
            overwrite(dataset, &history_file(&benchmark), &rows)?;
        }
        let is_current = open()?.run_names()? == runs && dataset.read(&path)?.is_some_and(|found| found.bytes == bytes);
        Ok(is_current.then_some(()))
    })
}

fn history_file(benchmark: &Option<String>) -> String {
    layout::rows_file("function_history", &text::literal(&Value::from(benchmark.clone())))
}

fn encode(snapshot: &Snapshot<'_>, relation: &str, order: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    parquet::write_rows(
        snapshot.connection(),
        catalog::relation(relation)?,
        &format!("{relation} {order}"),
        &mut bytes,
    )?;
    Ok(bytes)
}
