//! `_published`: the state in which each thing was sent. Its row is also the lock on that thing.

use anyhow::Result;
use postgres::Client;

use crate::model::Map;

#[derive(Clone, Copy)]
pub enum Kind {
    Run,
    Binary,
    Comparison,
    /// There is one, with no name.
    History,
    /// A benchmark's rows of `function_history` at one commit.
    Point,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Binary => "binary",
            Self::Comparison => "comparison",
            Self::History => "history",
            Self::Point => "point",
        }
    }
}

/// The states by name.
pub fn states(client: &mut Client, kind: Kind) -> Result<Map<String, String>> {
    let rows =
        client.query("SELECT name, state FROM _published WHERE kind = $1 AND state IS NOT NULL", &[&kind.as_str()])?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// Waits until no other job works on the thing, keeps it until the transaction ends, and gives its state.
pub fn lock(client: &mut Client, kind: Kind, name: &str) -> Result<Option<String>> {
    let sql = "INSERT INTO _published VALUES ($1, $2) ON CONFLICT (kind, name) DO UPDATE SET name = $2 RETURNING state";
    Ok(client.query_one(sql, &[&kind.as_str(), &name])?.try_get(0)?)
}

pub fn record(client: &mut Client, kind: Kind, name: &str, state: Option<&str>) -> Result<()> {
    let sql = "INSERT INTO _published VALUES ($1, $2, $3) ON CONFLICT (kind, name) DO UPDATE SET state = $3";
    client.execute(sql, &[&kind.as_str(), &name, &state])?;
    Ok(())
}

/// The work lands whole or not at all.
pub fn in_transaction<T>(client: &mut Client, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
    client.batch_execute("BEGIN")?;
    let outcome = work(client);
    let ended = client.batch_execute(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" });
    outcome.and_then(|value| Ok(ended.map(|()| value)?))
}
