//! A transaction on a PostgreSQL schema, as a store that many databases share. Writers take turns by an advisory lock.

mod ledger;
mod tables;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use anyhow::{Result, bail};
use itertools::Itertools;
use postgres::Client;

use self::tables::BENCHMARK_NAME;
use super::rows::ExportedRun;
use super::sharing::{Options, Rows, SharedStore};
use crate::engine::member::{Member, RowKeys, SAMPLE_RELATIONS};
use crate::engine::postgres::{Postgres, Server, Session, copy, explain, select};
use crate::engine::text;
use crate::model::{Table, Value, interrupt};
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
        Member::History(Some(name)) => format!("benchmark NOTNULL AND {BENCHMARK_NAME} = {}", text::quoted(name)),
        Member::History(None) => format!("benchmark IS NULL AND {BENCHMARK_NAME} = '(none)'"),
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
        let sql = format!("SELECT {columns} FROM {} WHERE {}", relation.name, rows_of(member, relation)?);
        select(&mut self.client(), &sql, &mut table)?;
        Ok(table.rows)
    }

    fn has_samples(&mut self, run: &str) -> Result<bool> {
        let sql = "SELECT FROM stacks WHERE run = $1 LIMIT 1";
        Ok(self.has_sample_tables && self.client().query_opt(sql, &[&run])?.is_some())
    }

    fn put(&mut self, member: &Member, relations: Vec<(&'static Relation, Rows)>, state: Option<String>) -> Result<()> {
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

    fn amend(&mut self, member: &Member, relation: &'static Relation, dropped: RowKeys, added: Rows) -> Result<()> {
        for (values, commits) in &dropped.commits {
            let test = |(column, value): (&&str, &Option<String>)| match value {
                Some(value) => format!(" AND {column} = {}", text::quoted(value)),
                None => format!(" AND {column} IS NULL"),
            };
            let tests = dropped.columns.iter().zip(values).map(test).join("");
            let commits = commits.iter().map(|commit| text::quoted(commit)).join(", ");
            self.delete(relation, &format!("{}{tests} AND commit_sha IN ({commits})", rows_of(member, relation)?))?;
        }
        copy::rows(&mut self.client(), relation, added)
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
