//! The PostgreSQL engine: read-only SQL on a schema that `export` has published to.

mod certificate;
pub mod copy;
pub mod dialect;
pub mod migration;
mod password;
mod server;
mod session;
mod tls;

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use itertools::Itertools;
use postgres::error::SqlState;
use postgres::types::Type;
use postgres::{Client, SimpleQueryMessage};
pub use server::{DEFAULT_SCHEMA, Server, is_url};
pub use session::{Session, explain};

use super::member::SAMPLE_RELATIONS;
use super::{Engine, Remote, Statement, missing, select_owned, text};
use crate::model::{Cancellation, RowSink, Value, iso_time};
use crate::store::catalog::Relation;

/// The version of the tables' layout, and the table that records it.
pub const FORMAT: i32 = 3;
pub const FORMAT_TABLE: &str = "_pipa_db";
pub const NOTHING_PUBLISHED: &str = "nothing is published there; `pipa-db export --format postgres` does that";

const ROWS_PER_FETCH: usize = 10_000;

pub struct Postgres {
    session: Rc<RefCell<Session>>,
    schema: String,
    has_samples: bool,
}

impl Postgres {
    /// All its statements see one state, and the server lets none of them write.
    pub fn open(server: &Server, cancellation: &Cancellation) -> Result<Self> {
        let open = || {
            let mut session = Session::open(server, cancellation)?;
            let client = &mut session.client;
            client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
            let mut has = |table: &str| {
                let name = format!("{}.{table}", dialect::identifier(&server.schema));
                client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&name])?.try_get::<_, bool>(0)
            };
            let (is_published, has_samples) = (has(FORMAT_TABLE)?, has("stacks")?);
            ensure!(is_published, NOTHING_PUBLISHED);
            let mut schema = server.schema.as_str();
            if is_older(client)? {
                // Even temporary tables cannot be made in a transaction that is read-only.
                client.batch_execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE")?;
                migration::show(client, schema).map_err(explain).context("cannot show its older format as this one")?;
                client.batch_execute("SET TRANSACTION READ ONLY")?;
                schema = "pg_temp";
            }
            Ok(Self::within(Rc::new(RefCell::new(session)), schema, has_samples))
        };
        open().map_err(explain).with_context(|| server.to_string())
    }

    /// Reads within the transaction that a session has open.
    pub fn within(session: Rc<RefCell<Session>>, schema: &str, has_samples: bool) -> Self {
        Self { session, schema: schema.to_owned(), has_samples }
    }
}

/// Whether the tables are of an older format. A newer one is refused.
pub fn is_older(client: &mut Client) -> Result<bool> {
    let format: i32 = client.query_one(&format!("SELECT format FROM {FORMAT_TABLE}"), &[])?.try_get(0)?;
    ensure!(
        format <= FORMAT,
        "its tables are of format {format}, and this pipa-db reads up to {FORMAT}; upgrade pipa-db"
    );
    Ok(format < FORMAT)
}

impl Engine for Postgres {
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let lacking = text::relations(statement.sql).into_iter().find(|relation| !self.has(relation));
        let sql = dialect::translate(statement.sql, &self.schema);
        select(&mut self.session.borrow_mut().client, &sql, sink).map_err(|error| {
            let said = error.downcast_ref().and_then(postgres::Error::as_db_error);
            let name = said.and_then(|said| said.message().split('"').nth(1).or(said.message().split(' ').nth(1)));
            match (said.map(|said| said.code()).zip(name), lacking) {
                (Some((&SqlState::UNDEFINED_TABLE, _)), Some(relation)) => {
                    anyhow!("{} is published only by `export --samples`", relation.name)
                }
                (Some((&SqlState::UNDEFINED_TABLE, name)), None) => missing::relation(name),
                (Some((&SqlState::UNDEFINED_COLUMN, name)), _) => missing::column(name, statement.sql),
                _ => explain(error),
            }
        })
    }
}

impl Remote for Postgres {
    fn has(&self, relation: &Relation) -> bool {
        self.has_samples || !SAMPLE_RELATIONS.contains(&relation.name)
    }

    fn rows(
        &self,
        relation: &Relation,
        owners: Option<&[String]>,
        cancellation: &Cancellation,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        if !self.has(relation) {
            return Ok(());
        }
        self.query(Statement::new(&select_owned(relation, owners), cancellation), sink)
    }
}

/// Streams a statement's rows, within a transaction. They come as text, which every type has.
pub fn select(client: &mut Client, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
    // This also refuses several statements in one.
    let prepared = client.prepare(sql)?;
    let columns = prepared.columns();
    sink.columns(&columns.iter().map(|column| column.name().to_owned()).collect_vec())?;
    let mut deliver = |messages: Vec<SimpleQueryMessage>| {
        let mut count = 0;
        for message in messages {
            let SimpleQueryMessage::Row(row) = message else { continue };
            let cell =
                |(at, column): (usize, &postgres::Column)| row.get(at).map(|it| value(it, column.type_())).into();
            sink.row(columns.iter().enumerate().map(cell).collect())?;
            count += 1;
        }
        Ok::<_, Error>(count)
    };
    if text::words(sql).next().is_some_and(|first| ["explain", "show"].contains(&first.as_str())) {
        return deliver(client.simple_query(sql)?).map(drop);
    }
    let fetch = format!("FETCH {ROWS_PER_FETCH} FROM result");
    let mut request = format!("CLOSE ALL; DECLARE result NO SCROLL CURSOR FOR {sql}\n; {fetch}");
    while deliver(client.simple_query(&request)?)? == ROWS_PER_FETCH {
        request.clone_from(&fetch);
    }
    Ok(())
}

/// Truth is 1 or 0 and a time is ISO 8601 text, as in SQLite.
fn value(text: &str, kind: &Type) -> Value {
    let typed = match *kind {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => text::number(text),
        Type::FLOAT4 | Type::FLOAT8 => text.parse().map(Value::Real).ok(),
        Type::BOOL => Some(i64::from(text == "t").into()),
        Type::TIMESTAMPTZ => text.parse().map(|time| iso_time(time).into()).ok(),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}
