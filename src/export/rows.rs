//! The rows of each relation that belong to some runs.

use anyhow::Result;
use rusqlite::Connection;

use crate::engine::owner::Owner;
use crate::engine::sqlite;
use crate::engine::text;
use crate::model::RowSink;
use crate::snapshot::selector;
use crate::store::catalog::Relation;

/// A run to export, whole or one event of it.
pub struct Selection {
    pub run: String,
    pub event: Option<String>,
}

impl Selection {
    pub fn new(connection: &Connection, run: &str, event: Option<&str>) -> Result<Self> {
        let event = event.map(|event| selector::event(connection, run, Some(event))).transpose()?;
        Ok(Self { run: run.to_owned(), event })
    }

    /// SQL to follow FROM, for the run's rows of a relation that runs or their stacks own.
    pub fn source(&self, relation: &Relation) -> String {
        let by_stack = Owner::of(relation) == Owner::Stack;
        let has_event = by_stack || relation.columns.iter().any(|column| column.name == "event");
        let mut condition = format!("run = {}", text::quoted(&self.run));
        if let Some(event) = self.event.as_ref().filter(|_| has_event) {
            condition = format!("{condition} AND event = {}", text::quoted(event));
        }
        if by_stack {
            condition = format!("stack_id IN (SELECT stack_id FROM stacks WHERE {condition})");
        }
        format!("{} WHERE {condition}", relation.name)
    }

    pub fn stream(&self, connection: &Connection, relation: &Relation, sink: &mut dyn RowSink) -> Result<()> {
        sqlite::stream(connection, &format!("SELECT * FROM {}", self.source(relation)), [], sink)
    }
}

/// The keys of the binaries that the runs touch.
pub fn binaries(connection: &Connection, selections: &[Selection]) -> Result<Vec<String>> {
    let mut select = connection.prepare_cached("SELECT build_id FROM run_modules WHERE run = ?")?;
    let mut keys = std::collections::BTreeSet::new();
    for selection in selections {
        keys.extend(select.query_map([&selection.run], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?);
    }
    Ok(keys.into_iter().collect())
}

/// Streams a binary's rows of a relation that binaries own.
pub fn stream_binary(connection: &Connection, relation: &Relation, key: &str, sink: &mut dyn RowSink) -> Result<()> {
    sqlite::stream(connection, &format!("SELECT * FROM {} WHERE build_id = ?", relation.name), [key], sink)
}
