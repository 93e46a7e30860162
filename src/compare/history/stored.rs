//! Keeps a database's `commits`, `benchmark_history` and `function_history` up to date.
//!
//! Triggers note the benchmarks whose runs or comparisons change, and only those are looked at.

use anyhow::Result;

use super::function_points::{self, PointUpdate};
use super::{benchmarks, commits, measurements};
use crate::model::Set;
use crate::snapshot::Snapshot;
use crate::store::points::{self, StoredPoint};
use crate::store::{benchmark_points, outdated_histories};

/// Without `with_source`, new commits get no author or subject.
pub fn refresh(snapshot: &Snapshot<'_>, with_source: bool) -> Result<()> {
    let is_reordered = commits::refresh(snapshot, with_source)?;
    let connection = snapshot.connection();
    let is_all_due = is_reordered || snapshot.remote().is_some();
    let wanted = if is_all_due { measurements::ALL } else { outdated_histories::CONDITION };
    let (commits, measured) = (snapshot.commits()?, measurements::read(snapshot, wanted)?);

    let metrics = measured.iter().flat_map(|(benchmark, it)| benchmarks::of_benchmark(benchmark, it, &commits));
    benchmark_points::replace(connection, wanted, metrics.flat_map(|metric| metric.rows()).collect())?;

    // These may have lost their last cost.
    let mut touched_keys = Set::default();
    let mut remove = |point: &StoredPoint| {
        touched_keys.extend(points::key_ids(connection, point)?);
        points::remove(connection, point)
    };
    let mut stored = points::read(connection, wanted)?;
    for measurements in measured.values() {
        function_points::update(snapshot, measurements, &commits, &mut stored, &mut |update| {
            let PointUpdate { name, old, new, runs, costs } = update;
            remove(&old)?;
            let metric = measurements::metric_of_event(&name.trend.event);
            costs.map_or(Ok(()), |costs| points::insert(connection, &name, &new, runs, &metric, &costs))
        })?;
    }
    stored.values().try_for_each(remove)?;
    points::remove_unused_keys(connection, touched_keys)?;
    outdated_histories::clear(connection)
}

/// Works out the history that a migrated copy, or a dataset of an earlier format, does not hold.
pub fn complete(snapshot: &Snapshot<'_>) -> Result<()> {
    if snapshot.migrated_copy().is_some() {
        // Commits that are new to the copy get no author or subject that the file would not get.
        refresh(snapshot, snapshot.exists("SELECT 1 FROM _texts", [])?)?;
        // DataFusion reads the copy on connections of its own.
        snapshot.connection().execute_batch("COMMIT; BEGIN")?;
    } else if snapshot.lacks_history() && snapshot.keep_own_history()? {
        refresh(snapshot, true)?;
    }
    Ok(())
}
