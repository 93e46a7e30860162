//! Users' SQL on the database file.

use anyhow::{Error, Result, anyhow, ensure};
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;

use crate::engine::missing;
use crate::engine::text;
use crate::engine::{Engine, cancellable};
use crate::model::RowSink;
use crate::store::Database;

pub struct SqliteEngine {
    database: Database,
}

impl SqliteEngine {
    pub fn new(database: Database) -> Result<Self> {
        let connection = database.connection();
        connection.pragma_update(None, "query_only", true)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        // Or a mistyped "column" would be taken for a string.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        super::functions::register(connection)?;
        Ok(Self { database })
    }
}

impl Engine for SqliteEngine {
    fn execute(&self, statement: &str, sink: &mut dyn RowSink) -> Result<()> {
        let connection = self.database.connection();
        let handle = connection.get_interrupt_handle();
        let run = || {
            ensure!(connection.prepare(statement)?.readonly(), text::READ_ONLY);
            super::stream(connection, statement, [], sink)
        };
        cancellable(move || handle.interrupt(), run).map_err(|error| explain(error, statement))
    }

    fn database(&self) -> Option<&Connection> {
        Some(self.database.connection())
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
