//! The engines that run read-only SQL over the relations: SQLite, DataFusion, Trino and PostgreSQL.

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "datafusion")]
pub mod datafusion;
mod missing;
pub mod postgres;
pub mod sqlite;
pub mod text;
pub mod trino;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use crate::model::{Cancellation, RowSink, Table};
use crate::store::catalog::{ColumnType, Owner, Relation};

/// One statement, with all that belongs to it alone.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sql: &'a str,
    pub cancellation: &'a Cancellation,
    /// Trino and PostgreSQL have none of these.
    pub functions: &'a [TableFunction],
    /// Relations that an older database or dataset lacks, for an engine that reads the files by itself.
    #[cfg_attr(not(feature = "datafusion"), allow(dead_code))]
    pub computed: &'a [(&'static Relation, Table)],
}

impl<'a> Statement<'a> {
    pub fn new(sql: &'a str, cancellation: &'a Cancellation) -> Self {
        Self { sql, cancellation, functions: &[], computed: &[] }
    }
}

pub type TypedColumns = Vec<(&'static str, ColumnType)>;
type Call = dyn Fn(&[String]) -> Result<Table> + Send + Sync + std::panic::RefUnwindSafe;

/// Rust code that SQL reads as a table, as in `FROM diff('a', 'b')`. Its arguments are text.
#[derive(Clone)]
pub struct TableFunction {
    pub name: &'static str,
    pub most_arguments: usize,
    /// The columns of a call. An argument is `None` where only running the statement will tell it.
    pub columns: fn(&[Option<String>]) -> TypedColumns,
    pub call: Arc<Call>,
}

pub trait Engine {
    /// Runs a statement that `text::ensure_read_only` let through, until it ends or is cancelled.
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()>;

    /// Runs one statement of anyone's, unless it could write.
    fn query(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        text::ensure_read_only(statement.sql)?;
        self.execute(statement, sink).or_else(|error| statement.cancellation.check().and(Err(error)))
    }
}

/// An engine whose relations are not in a SQLite file.
pub trait Remote: Engine {
    /// Gives `sink` the rows of some runs or binaries, or of all.
    fn rows(
        &self,
        relation: &Relation,
        owners: Option<&[String]>,
        cancellation: &Cancellation,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        self.query(Statement::new(&select_owned(relation, owners), cancellation), sink)
    }

    /// A whole source file, compressed.
    fn packed_text(&self, _hash: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Whether it is of a format that has no commits or history.
    fn is_older(&self) -> bool {
        false
    }
}

fn select_owned(relation: &Relation, owners: Option<&[String]>) -> String {
    let listed = owners.map(|owners| owners.iter().map(|owner| text::quoted(owner)).join(", "));
    let condition = listed.map(|listed| match relation.owner() {
        Owner::Stack => format!(" WHERE stack_id IN (SELECT stack_id FROM stacks WHERE run IN ({listed}))"),
        owner => format!(" WHERE {} IN ({listed})", owner.column()),
    });
    format!("SELECT * FROM {}{}", relation.name, condition.unwrap_or_default())
}

#[cfg(not(feature = "datafusion"))]
pub fn needs_datafusion(what: &str) -> anyhow::Error {
    anyhow::anyhow!("{what} needs the datafusion feature, which this build lacks; build without --no-default-features")
}
