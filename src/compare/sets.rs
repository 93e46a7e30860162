//! Set algebra on what runs met. The work is done by the queries `function-set`, `line-set` and `edge-set`.

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::measured::shared_event;
use crate::model::Value;
use crate::query::named;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SetTable {
    Function,
    Line,
    Edge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperation {
    Union,
    Intersect,
    /// What only the first side has.
    Except,
    /// What only one side has.
    Xor,
}

pub struct SetRequest {
    query: &'static str,
    sides: [Vec<Value>; 2],
    event: Value,
}

impl SetRequest {
    pub fn new(
        connection: &Connection,
        sides: &[Vec<String>; 2],
        table: SetTable,
        event: Option<&str>,
    ) -> Result<Self> {
        let event = shared_event(connection, &sides.concat(), event)?;
        ensure!(event.is_some() || table != SetTable::Edge, "gcov runs have no call edges");
        let query = match table {
            SetTable::Function => "function-set",
            SetTable::Line => "line-set",
            SetTable::Edge => "edge-set",
        };
        let sides = sides.clone().map(|runs| runs.into_iter().map(Value::from).collect());
        Ok(Self { query, sides, event: event.unwrap_or_default().into() })
    }

    /// SQL that every engine runs.
    pub fn sql(&self, operation: SetOperation) -> Result<String> {
        let operation = match operation {
            SetOperation::Union => "union",
            SetOperation::Intersect => "intersect",
            SetOperation::Except => "except",
            SetOperation::Xor => "xor",
        };
        let ([a, b], event) = (&self.sides, std::slice::from_ref(&self.event));
        named::sql(self.query, &[("a", a), ("b", b), ("event", event), ("operation", &[operation.into()])])
    }
}
