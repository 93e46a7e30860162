//! Users' SQL on the database file.

mod functions;
pub mod symbol_blocks;
mod table_function;

use anyhow::{Error, Result, anyhow, ensure};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;

use super::{Engine, Statement, missing, text};
use crate::model::RowSink;
use crate::store::cells;

/// The connection is a snapshot's, which cancels what runs on it.
pub struct SqliteEngine<'a>(pub &'a Connection);

impl Engine for SqliteEngine<'_> {
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let Self(connection) = self;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        // Or a mistyped "column" would be taken for a string.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        functions::register(connection)?;
        for function in statement.functions {
            table_function::register(connection, function, statement.sql)?;
        }
        let mut run = || {
            let mut prepared = connection.prepare(statement.sql)?;
            ensure!(prepared.readonly(), text::READ_ONLY);
            cells::deliver(prepared.query([])?, sink)
        };
        connection.pragma_update(None, "query_only", true)?;
        let outcome = run().map_err(|error| explain(error, statement.sql));
        outcome.and(connection.pragma_update(None, "query_only", false).map_err(Error::from))
    }
}

fn explain(error: Error, statement: &str) -> Error {
    let message = match error.downcast_ref() {
        Some(
            rusqlite::Error::SqlInputError { msg: message, .. } | rusqlite::Error::SqliteFailure(_, Some(message)),
        ) => message,
        Some(rusqlite::Error::InvalidParameterCount(..)) => {
            return anyhow!("write a parameter as :NAME, and give it with --param NAME=VALUE");
        }
        _ => return error,
    };
    if let Some(name) = message.strip_prefix("no such table: ") {
        missing::relation(name)
    } else if let Some(name) = message.strip_prefix("no such column: ") {
        match name.strip_prefix('"').and_then(|rest| rest.rsplit_once('"')) {
            Some((name, _)) => anyhow!("{} (text goes in single quotes)", missing::column(name, statement)),
            None => missing::column(name, statement),
        }
    } else if message.starts_with("cannot modify") {
        anyhow!(text::READ_ONLY)
    } else {
        anyhow!("{message}")
    }
}
