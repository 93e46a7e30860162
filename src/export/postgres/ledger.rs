//! `_published`: the state of each member that has one.

use anyhow::Result;
use postgres::Client;

use crate::engine::member::Member;

/// Other names may be longer than an index entry can be.
fn name(member: &Member) -> String {
    match member {
        Member::Run(name) | Member::Binary(name) => name.clone(),
        other => format!("{:016x}", other.id()),
    }
}

pub fn state(client: &mut Client, member: &Member) -> Result<Option<String>> {
    let sql = "SELECT state FROM _published WHERE kind = $1 AND name = $2";
    Ok(client.query_opt(sql, &[&member.kind(), &name(member)])?.and_then(|row| row.get(0)))
}

pub fn record(client: &mut Client, member: &Member, state: Option<&str>) -> Result<()> {
    match state {
        Some(state) => {
            let sql = "INSERT INTO _published VALUES ($1, $2, $3) ON CONFLICT (kind, name) DO UPDATE SET state = $3";
            client.execute(sql, &[&member.kind(), &name(member), &state])?
        }
        None => {
            client.execute("DELETE FROM _published WHERE kind = $1 AND name = $2", &[&member.kind(), &name(member)])?
        }
    };
    Ok(())
}

/// Forgets the runs and binaries whose rows someone has deleted with SQL. Returns whether there was such a run.
pub fn forget_deleted(client: &mut Client) -> Result<bool> {
    let binaries =
        "DELETE FROM _published WHERE kind = 'binary' AND NOT EXISTS (SELECT FROM modules WHERE build_id = name)";
    client.execute(binaries, &[])?;
    let runs = "DELETE FROM _published WHERE kind = 'run' AND NOT EXISTS (SELECT FROM runs WHERE run = name)
                AND state NOT LIKE '%\"removed\":{%'";
    Ok(client.execute(runs, &[])? > 0)
}
