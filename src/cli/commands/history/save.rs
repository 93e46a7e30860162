//! `history --save`

use anyhow::Result;

use crate::cli::terminal;
use crate::compare::history::Trend;
use crate::compare::{self, DiffRequest, Measure};
use crate::jobs::{self, CommitTexts};
use crate::snapshot::Snapshot;
use crate::store::{Database, comparisons};

/// Stores a comparison for each benchmark and pair of neighbouring commits that has none.
pub fn missing(
    database: &Database,
    measure: &Measure,
    trends: impl FnOnce(&Snapshot<'_>) -> Result<Vec<Trend>>,
) -> Result<()> {
    let count = jobs::write(database, CommitTexts::LikeSource, |connection| {
        let (snapshot, mut count) = (jobs::snapshot_of(connection), 0);
        for Trend { event, points, .. } in trends(&snapshot)? {
            for (base, head) in points.iter().filter_map(|point| Some((&points[point.previous?], point))) {
                let Some((old, new)) = base.commit.as_ref().zip(head.commit.as_ref()) else { continue };
                let sql = "SELECT 1 FROM comparisons WHERE base_commit = ? AND head_commit = ? AND benchmark IS ? AND event = ?";
                if snapshot.exists(sql, (old, new, snapshot.benchmark(&head.runs[head.runs.len() - 1])?, &event))? {
                    continue;
                }
                let measure = Measure { event: Some(event.clone()), ..measure.clone() };
                let request = DiffRequest { measure, ..DiffRequest::new(&base.runs, &head.runs, None) };
                let comparison =
                    compare::compare(&snapshot, [&format!("commit={old}"), &format!("commit={new}")], &request)?;
                // The pair's other benchmarks may be there already.
                let name = format!("{}..{}", base.label(), head.label());
                let mut parts = comparisons::load(connection, &name)?;
                parts.extend(comparison.stored(&snapshot)?);
                comparisons::save(connection, &name, &parts, true)?;
                count += 1;
            }
        }
        Ok(count)
    })?;
    terminal::note(&format!("{count} comparison{} saved", if count == 1 { "" } else { "s" }));
    Ok(())
}
