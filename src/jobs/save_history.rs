//! `history --save`: stores the comparisons of neighbouring commits.

use anyhow::Result;

use super::CommitTexts;
use crate::compare::history::Trend;
use crate::compare::{self, DiffRequest, Measure, Question};
use crate::snapshot::Snapshot;
use crate::store::comparisons::StoredComparison;
use crate::store::identity::ComparisonKey;
use crate::store::{Database, comparisons};

/// Stores a comparison for each benchmark, testbed and pair of neighbouring commits that has none, and returns how many.
pub fn missing(
    database: &Database,
    measure: &Measure,
    trends: impl FnOnce(&Snapshot<'_>) -> Result<Vec<Trend>>,
) -> Result<usize> {
    super::write(database, CommitTexts::LikeSource, |connection| {
        let snapshot = super::snapshot_of(connection);
        compare_missing(&snapshot, measure, trends(&snapshot)?, |name, parts| {
            comparisons::save(connection, name, &parts, true)
        })
    })
}

/// Works those comparisons out, and gives each to `save` with its name.
pub fn compare_missing(
    snapshot: &Snapshot<'_>,
    measure: &Measure,
    trends: Vec<Trend>,
    mut save: impl FnMut(&str, Vec<StoredComparison>) -> Result<()>,
) -> Result<usize> {
    let mut count = 0;
    for Trend { event, points, .. } in trends {
        for (base, head) in points.iter().filter_map(|point| Some((&points[point.previous?], point))) {
            let Some((old, new)) = base.commit.as_ref().zip(head.commit.as_ref()) else { continue };
            let (benchmark, testbed): (Option<String>, Option<String>) =
                snapshot.one("SELECT benchmark, testbed FROM runs WHERE run = ?", [head.runs.last()])?;
            let sql = "SELECT 1 FROM comparisons
                           WHERE base_commit = ? AND head_commit = ? AND benchmark IS ? AND testbed IS ? AND event = ?";
            if snapshot.exists(sql, (old, new, &benchmark, &testbed, &event))? {
                continue;
            }
            let measure = Measure { event: Some(event.clone()), ..measure.clone() };
            let request = DiffRequest { measure, ..DiffRequest::new(&base.runs, &head.runs, None) };
            let question = Question::of([&format!("commit={old}"), &format!("commit={new}")]);
            let mut comparison = compare::compare(snapshot, question, &request)?;
            comparison.explain(snapshot, &[])?;
            let mut key = ComparisonKey { name: format!("{}..{}", base.label(), head.label()), benchmark, testbed };
            // The comparison of another event has that name already.
            if snapshot
                .exists(&format!("SELECT 1 FROM comparisons WHERE {}", ComparisonKey::CONDITION), key.parameters())?
            {
                key.name = format!("{} {event}", key.name);
            }
            save(&key.name, comparison.stored(snapshot)?)?;
            count += 1;
        }
    }
    Ok(count)
}
