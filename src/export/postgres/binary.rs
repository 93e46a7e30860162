//! Adds what a database knows of a binary to what the server has.

use anyhow::Result;
use itertools::Itertools;
use postgres::Client;
use serde::{Deserialize, Serialize};

use super::ledger::{self, Kind};
use super::{copy, tables};
use crate::engine::postgres::select;
use crate::engine::text;
use crate::export::fingerprint::RowHash;
use crate::export::union::{self, Ranked};
use crate::model::{RowSink, Table};
use crate::snapshot::Snapshot;
use crate::store::catalog::{Owner, Relation};

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The rank of the best debug information so far.
    evidence: i64,
    /// A hash of the rows that were last offered.
    offered: String,
}

pub fn merge(client: &mut Client, snapshot: &Snapshot<'_>, key: &str) -> Result<()> {
    let mut hash = RowHash::default();
    let mut offers = Vec::new();
    for relation in tables::in_order(&[Owner::Binary]) {
        let rows = union::own_rows(snapshot, relation, key)?;
        rows.iter().try_for_each(|row| hash.row(row.cells.clone()))?;
        offers.push((relation, rows));
    }
    let known = ledger::lock(client, Kind::Binary, key)?.map(|state| serde_json::from_str(&state)).transpose()?;
    let known: State = known.unwrap_or_default();
    let is_there = client.query_opt("SELECT 1 FROM modules WHERE build_id = $1", &[&key])?.is_some();
    if is_there && known.offered == hash.text() {
        return Ok(());
    }
    let mut merged = Vec::new();
    for (relation, ours) in offers {
        let theirs = if is_there { stored(client, relation, key, known.evidence)? } else { Vec::new() };
        let [before, after] = [&[][..], &ours].map(|offered| {
            union::union(relation, theirs.iter().chain(offered)).into_iter().map(|row| row.cells).collect_vec()
        });
        merged.push((relation, before != after, after));
    }
    // The other rows go with that of `modules`, which is the first.
    let is_all_new = merged[0].1;
    for (relation, _, rows) in merged.into_iter().filter(|(_, has_changed, _)| is_all_new || *has_changed) {
        if is_there {
            client.execute(&format!("DELETE FROM {} WHERE build_id = $1", relation.name), &[&key])?;
        }
        copy::rows(client, relation, rows)?;
    }
    let state = State { evidence: known.evidence.max(union::evidence(snapshot, key)?), offered: hash.text() };
    ledger::record(client, Kind::Binary, key, Some(&serde_json::to_string(&state)?))
}

fn stored(client: &mut Client, relation: &Relation, key: &str, evidence: i64) -> Result<Vec<Ranked>> {
    let columns = relation.columns.iter().map(|column| format!("\"{}\"", column.name)).join(", ");
    let mut table = Table::default();
    select(
        client,
        &format!("SELECT {columns} FROM {} WHERE build_id = {}", relation.name, text::quoted(key)),
        &mut table,
    )?;
    Ok(Ranked::all(table, evidence))
}
