//! Deletes runs from a dataset, with the binaries and source files that only they used.

use anyhow::Result;

use super::{comparison, history, prepare, run};
use crate::engine::datafusion::{Dataset, layout};
use crate::model::{Set, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog::{self, Owner};

/// The runs of `json_each(?1)` that use something, less the other runs that do.
fn only_of_runs(snapshot: &Snapshot<'_>, uses: &str, runs: &[String]) -> Result<Vec<String>> {
    let of = |test: &str| {
        format!("SELECT used FROM ({uses}) WHERE used NOTNULL AND run {test} (SELECT value FROM json_each(?1))")
    };
    snapshot.column(&format!("{} EXCEPT {}", of("IN"), of("NOT IN")), [serde_json::to_string(runs)?])
}

/// `snapshot` is of the dataset at `place`. A run's file in `runs` goes last, so a removal that is killed can be repeated.
pub fn remove(snapshot: &Snapshot<'_>, place: &str, runs: &[String], comparisons: &[String]) -> Result<()> {
    let (mut dataset, location) = (Dataset::open(place)?, Location::dataset(place)?);
    let sql = "SELECT DISTINCT comparison, benchmark FROM comparisons";
    for (name, benchmark) in snapshot.select::<(String, Option<String>)>(sql, [])? {
        if comparisons.contains(&name) {
            comparison::remove(&dataset, &name, benchmark.as_deref())?;
        }
    }
    if runs.is_empty() {
        return Ok(());
    }
    snapshot.choose(&snapshot.run_names()?);
    let binaries = only_of_runs(snapshot, "SELECT run, build_id AS used FROM run_modules", runs)?;
    let texts = "SELECT run, text_hash AS used FROM run_modules JOIN source_files USING (build_id)
                 UNION ALL SELECT run, text_hash FROM coverage_files";
    let texts = only_of_runs(snapshot, texts, runs)?;
    let benchmarks: Set<_> = runs.iter().map(|run| snapshot.benchmark(run)).collect::<Result<_>>()?;

    prepare(&mut dataset, &location)?;
    runs.iter().try_for_each(|name| run::release_name(&dataset, name))?;
    texts.iter().try_for_each(|hash| dataset.remove(&layout::text_file(hash)))?;
    for key in binaries {
        catalog::owned_by(&[Owner::Binary]).try_for_each(|it| dataset.remove(&layout::rows_file(it.name, &key)))?;
    }
    for name in runs {
        interrupt::check()?;
        run::relations().try_for_each(|relation| dataset.remove(&layout::rows_file(relation.name, name)))?;
    }
    history::update(&dataset, &location, &[], Some(&benchmarks))
}
