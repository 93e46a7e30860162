//! A transaction on a PostgreSQL schema, as a store that many databases share. Writers take turns by an advisory lock.

mod ledger;
mod tables;

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};
use itertools::Itertools;
use postgres::Client;

use super::rows::ExportedRun;
use super::sharing::fingerprint::RowHash;
use super::sharing::{Options, Rows, SharedStore};
use crate::engine::member::{Member, SAMPLE_RELATIONS};
use crate::engine::postgres::{Postgres, Server, Session, copy, explain, select};
use crate::engine::text;
use crate::model::{RowSink, Table, Value, interrupt};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner, Relation};

struct Transaction {
    /// Its snapshots read through the same session, and so see its changes.
    session: Rc<RefCell<Session>>,
    schema: String,
    has_sample_tables: bool,
    lacks_history: bool,
}

/// Does `work` and commits it. Only an export, which has `options`, creates the tables.
pub fn change<T>(
    server: &Server,
    options: Option<&Options>,
    work: impl FnOnce(&mut dyn SharedStore) -> Result<T>,
) -> Result<T> {
    // After a failure the session is dropped, which rolls the transaction back.
    let attempt = || {
        let mut session = Session::open(server, &interrupt::cancellation())?;
        let client = &mut session.client;
        client.batch_execute("BEGIN")?;
        client.execute("SELECT pg_advisory_xact_lock(hashtext('pipa-db'), hashtext($1))", &[&server.schema])?;
        let prepared = tables::prepare(client, &server.schema, options)?;
        let lacks_history = ledger::forget_deleted(client)? || prepared.was_migrated;
        if lacks_history {
            for relation in Member::History(None).relations() {
                client.execute(&format!("DELETE FROM {}", relation.name), &[])?;
            }
            client.execute("DELETE FROM _published WHERE kind = $1", &[&Member::History(None).kind()])?;
        }
        let (session, schema) = (Rc::new(RefCell::new(session)), server.schema.clone());
        let mut transaction = Transaction { session, schema, has_sample_tables: prepared.has_samples, lacks_history };
        let outcome = work(&mut transaction)?;
        interrupt::check()?;
        transaction.client().batch_execute("COMMIT")?;
        Ok(outcome)
    };
    attempt().map_err(explain)
}

/// SQL's condition for a member's rows.
fn rows_of(member: &Member, relation: &Relation) -> Result<String> {
    Ok(match member {
        Member::Run(run) if relation.owner() == Owner::Comparison => {
            format!("run = {} AND comparison IS NULL", text::quoted(run))
        }
        Member::Run(name) | Member::Binary(name) | Member::Comparison(name) => {
            format!("{} = {}", relation.owner().column(), text::quoted(name))
        }
        Member::History(Some(benchmark)) => format!("benchmark = {}", text::quoted(benchmark)),
        Member::History(None) => "benchmark IS NULL".to_owned(),
        Member::Commits => "true".to_owned(),
        Member::Text(_) | Member::Outline(_) => bail!("a server keeps no source files"),
    })
}

impl Transaction {
    fn client(&self) -> RefMut<'_, Client> {
        RefMut::map(self.session.borrow_mut(), |session| &mut session.client)
    }

    fn delete(&self, relation: &Relation, condition: &str) -> Result<()> {
        Ok(self.client().batch_execute(&format!("DELETE FROM {} WHERE {condition}", relation.name))?)
    }

    /// The rows that refer to one of `runs` or `modules` go with it.
    fn delete_all(&self, member: &Member) -> Result<()> {
        let mut unreferring = member.relations().filter(|relation| tables::foreign_key(relation).is_none());
        unreferring.try_for_each(|relation| self.delete(relation, &rows_of(member, relation)?))
    }

    /// Writes only the commits whose rows differ, so that the table does not grow by its own size with each export.
    fn put_history(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>) -> Result<()> {
        // By relation and commit, a hash of the rows.
        type Hashes = BTreeMap<String, BTreeMap<String, String>>;
        let known = self.state(member)?.map(|state| serde_json::from_str(&state)).transpose()?;
        let mut hashes: Hashes = known.unwrap_or_default();
        for (relation, rows) in relations {
            let column = relation.columns.iter().position(|it| it.name == Owner::History.column()).unwrap_or_default();
            let mut outdated = hashes.remove(relation.name).unwrap_or_default();
            let (current, mut new) = (hashes.entry(relation.name.to_owned()).or_default(), Vec::new());
            for (commit, rows) in rows.into_iter().into_group_map_by(|row| row[column].to_string()) {
                let mut hash = RowHash::default();
                rows.iter().try_for_each(|row| hash.row(row.clone()))?;
                if outdated.get(&commit) == Some(&hash.text()) {
                    outdated.remove(&commit);
                } else {
                    new.extend(rows);
                }
                current.insert(commit, hash.text());
            }
            if !outdated.is_empty() {
                let commits = outdated.keys().map(|commit| text::quoted(commit)).join(", ");
                self.delete(relation, &format!("{} AND commit_sha IN ({commits})", rows_of(member, relation)?))?;
            }
            copy::rows(&mut self.client(), relation, new)?;
        }
        ledger::record(&mut self.client(), member, Some(&serde_json::to_string(&hashes)?))
    }
}

impl SharedStore for Transaction {
    fn snapshot(&mut self) -> Result<Snapshot<'static>> {
        let engine = Postgres::within(Rc::clone(&self.session), &self.schema, self.has_sample_tables);
        Snapshot::of_remote(Box::new(engine), interrupt::cancellation())
    }

    fn state(&mut self, member: &Member) -> Result<Option<String>> {
        ledger::state(&mut self.client(), member)
    }

    fn rows(&mut self, member: &Member, relation: &Relation) -> Result<Rows> {
        let (columns, mut table) = (copy::column_list(relation), Table::default());
        let order = if *member == Member::Commits { " ORDER BY position" } else { "" };
        let sql = format!("SELECT {columns} FROM {} WHERE {}{order}", relation.name, rows_of(member, relation)?);
        select(&mut self.client(), &sql, &mut table)?;
        Ok(table.rows)
    }

    fn has_samples(&mut self, run: &str) -> Result<bool> {
        let sql = "SELECT FROM stacks WHERE run = $1 LIMIT 1";
        Ok(self.has_sample_tables && self.client().query_opt(sql, &[&run])?.is_some())
    }

    fn put(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>, state: Option<String>) -> Result<()> {
        if matches!(member, Member::History(_)) {
            return self.put_history(member, relations);
        }
        let mut relations: Vec<(&Relation, Vec<Vec<Value>>)> = relations;
        // A binary's other rows go with its row of `modules`, and so must be written again.
        if relations.iter().any(|(relation, _)| relation.name == "modules") {
            for relation in catalog::owned_by(&[Owner::Binary]) {
                if relations.iter().all(|(given, _)| given.name != relation.name) {
                    relations.push((relation, self.rows(member, relation)?));
                }
            }
        }
        relations.sort_by_key(|(relation, _)| tables::foreign_key(relation).is_some());
        for (relation, rows) in relations {
            self.delete(relation, &rows_of(member, relation)?)?;
            copy::rows(&mut self.client(), relation, rows)?;
        }
        state.map_or(Ok(()), |state| ledger::record(&mut self.client(), member, Some(&state)))
    }

    fn put_run(&mut self, source: &Snapshot<'_>, run: &ExportedRun, with_samples: bool, state: String) -> Result<()> {
        let member = Member::Run(run.run.clone());
        self.delete_all(&member)?;
        for relation in tables::in_order(member.relations()) {
            if with_samples || !SAMPLE_RELATIONS.contains(&relation.name) {
                copy::stream(&mut self.client(), relation, &run.run, |sink| run.stream(source, relation, sink))?;
            }
        }
        ledger::record(&mut self.client(), &member, Some(&state))
    }

    fn thin(&mut self, run: &str) -> Result<()> {
        let mut client = self.client();
        if self.has_sample_tables {
            client.execute("DELETE FROM samples WHERE run = $1", &[&run])?;
            client.execute("DELETE FROM stacks WHERE run = $1", &[&run])?;
        }
        client.execute("UPDATE runs SET thinned = 1 WHERE run = $1", &[&run])?;
        Ok(())
    }

    fn remove(&mut self, member: &Member, state: Option<String>) -> Result<()> {
        self.delete_all(member)?;
        ledger::record(&mut self.client(), member, state.as_deref())
    }

    fn take_over_history(&mut self) -> bool {
        std::mem::take(&mut self.lacks_history)
    }

    fn always_takes_samples(&self) -> bool {
        false
    }
}
