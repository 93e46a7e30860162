//! `commits` and `function_history`. They follow from the runs of all publishers, so they are worked out from the
//! server's own rows, by one job at a time.

use anyhow::Result;
use itertools::Itertools;
use postgres::Client;

use super::copy;
use super::ledger::{self, Kind};
use crate::compare::history;
use crate::engine::postgres::Server;
use crate::export::fingerprint::RowHash;
use crate::export::sharing::{self, Positions};
use crate::model::{RowSink, Set, interrupt};
use crate::snapshot::{Location, Snapshot};
use crate::store::commits::Commit;
use crate::store::{catalog, texts};

/// Notes that a run's history is out of date. The note outlasts a job that is killed before it mends that.
pub fn mark_as_pending(client: &mut Client, run: &str) -> Result<()> {
    let sql = "INSERT INTO _pending (benchmark) SELECT benchmark FROM runs WHERE run = $1 AND commit_sha IS NOT NULL";
    client.execute(sql, &[&run])?;
    Ok(())
}

/// `known` are the publisher's commits.
pub fn update(client: &mut Client, server: &Server, known: &[Commit]) -> Result<()> {
    ledger::lock(client, Kind::History, "")?;
    // These are read before the runs are, so that the history has all that they stand for.
    let pending = client.query("DELETE FROM _pending RETURNING benchmark", &[])?;
    let pending: Set<Option<String>> = pending.iter().map(|row| row.get(0)).collect();
    let deleted = "DELETE FROM _published WHERE (kind, name) IN (
        SELECT kind, name FROM _published WHERE kind = 'run' AND name NOT IN (SELECT run FROM runs) FOR UPDATE SKIP LOCKED)";
    let has_lost_runs = client.execute(deleted, &[])? > 0;
    let having = |has: fn(&&Commit) -> bool| known.iter().filter(has).map(|commit| &commit.sha).collect_vec();
    let (dated, titled) = (having(|it| it.committed_at.is_some()), having(|it| it.subject.is_some()));
    let less_known = "SELECT 1 FROM commits
        WHERE committed_at IS NULL AND commit_sha = ANY ($1) OR subject IS NULL AND commit_sha = ANY ($2)";
    if pending.is_empty() && !has_lost_runs && client.query(less_known, &[&dated, &titled])?.is_empty() {
        return Ok(());
    }

    let shared = Snapshot::open(&Location::Postgres(server.clone()), interrupt::cancellation())?;
    let is_all = sharing::arrange_commits(&shared, known)? == Positions::Shifted || has_lost_runs;
    client.execute("DELETE FROM commits", &[])?;
    copy::rows(client, catalog::relation("commits")?, shared.table("SELECT * FROM commits", [])?.rows)?;
    let is_touched = |benchmark: &Option<String>| is_all || pending.contains(benchmark);
    history::stored::refresh_points(&shared, is_touched)?;
    write_points(client, &shared, is_touched)
}

/// A benchmark and a commit.
type Point = (Option<String>, String);

/// Writes only the points that differ from the server's, so that the table does not grow by its own size each time.
fn write_points(
    client: &mut Client,
    shared: &Snapshot<'_>,
    is_touched: impl Fn(&Option<String>) -> bool,
) -> Result<()> {
    let mut published = ledger::states(client, Kind::Point)?;
    let delete = "DELETE FROM function_history WHERE benchmark IS NOT DISTINCT FROM $1 AND commit_sha = $2";
    for point in shared.select::<Point>("SELECT DISTINCT benchmark, commit_sha FROM function_history", [])? {
        let select = "SELECT * FROM function_history WHERE benchmark IS ? AND commit_sha = ?";
        let (rows, mut hash) = (shared.table(select, (&point.0, &point.1))?.rows, RowHash::default());
        rows.iter().try_for_each(|row| hash.row(row.clone()))?;
        let (key, state) = (texts::hash(&serde_json::to_vec(&point)?), serde_json::to_string(&(&point, hash.text()))?);
        if published.remove(&key).as_ref() != Some(&state) {
            client.execute(delete, &[&point.0, &point.1])?;
            copy::rows(client, catalog::relation("function_history")?, rows)?;
            ledger::record(client, Kind::Point, &key, Some(&state))?;
        }
    }
    for (key, state) in published {
        let ((benchmark, commit), _): (Point, String) = serde_json::from_str(&state)?;
        if is_touched(&benchmark) {
            client.execute(delete, &[&benchmark, &commit])?;
            ledger::record(client, Kind::Point, &key, None)?;
        }
    }
    Ok(())
}
