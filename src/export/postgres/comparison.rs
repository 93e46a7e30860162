//! Stored comparisons. Of two with one name and benchmark, the later saved stays.

use anyhow::Result;
use postgres::Client;

use super::copy;
use super::ledger::{self, Kind};
use crate::export::fingerprint::RowHash;
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner};
use crate::store::texts;

pub fn publish(client: &mut Client, snapshot: &Snapshot<'_>, names: &[String]) -> Result<()> {
    let published = ledger::states(client, Kind::Comparison)?;
    let select = |relation: &str| format!("SELECT * FROM {relation} WHERE comparison = ? AND benchmark IS ?");
    for name in names {
        let parts = "SELECT benchmark, max(saved_at) FROM comparisons WHERE comparison = ? GROUP BY 1";
        for (benchmark, saved_at) in snapshot.select::<(Option<String>, String)>(parts, [name])? {
            let mut hash = RowHash::default();
            snapshot.stream(&select("comparisons"), (name, &benchmark), &mut hash)?;
            // It starts with the time, so that a later state is also the greater text.
            let state = format!("{saved_at} {}", hash.text());
            let key = texts::hash(&serde_json::to_vec(&(name, &benchmark))?);
            if published.get(&key) >= Some(&state) {
                continue;
            }
            ledger::in_transaction(client, |client| {
                if ledger::lock(client, Kind::Comparison, &key)?.as_ref() >= Some(&state) {
                    return Ok(());
                }
                for relation in catalog::owned_by(&[Owner::Comparison]) {
                    let condition = "comparison = $1 AND benchmark IS NOT DISTINCT FROM $2";
                    client.execute(&format!("DELETE FROM {} WHERE {condition}", relation.name), &[name, &benchmark])?;
                    let rows = snapshot.table(&select(relation.name), (name, &benchmark))?.rows;
                    copy::rows(client, relation, rows)?;
                }
                ledger::record(client, Kind::Comparison, &key, Some(&state))
            })?;
        }
    }
    Ok(())
}
