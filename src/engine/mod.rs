//! The engines that run read-only SQL over the relations: SQLite, DataFusion, Trino and PostgreSQL.

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "datafusion")]
pub mod datafusion;
pub mod member;
mod missing;
pub mod postgres;
pub mod sqlite;
pub mod text;
pub mod trino;

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use self::member::Member;
use crate::model::{Cancellation, RowSink, Table};
use crate::store::catalog::{ColumnType, Owner, Relation};

/// One statement, with all that belongs to it alone.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub sql: &'a str,
    pub cancellation: &'a Cancellation,
    /// Trino and PostgreSQL have none of these.
    pub functions: &'a [TableFunction],
    /// The history, where a dataset lacks it.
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

    /// A server may lack the relations with samples.
    fn has(&self, _relation: &Relation) -> bool {
        true
    }

    /// A source file or its outline.
    fn text(&self, _member: Member) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether its history has yet to be worked out, as in a migrated copy.
    fn lacks_history(&self) -> bool {
        false
    }
}

/// A writer has replaced rows of this dataset that a reader had yet to read. The reader can start again.
#[derive(Clone, Debug)]
pub struct Changed(String);

impl std::fmt::Display for Changed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} was changed while it was being read; try again", self.0)
    }
}

impl std::error::Error for Changed {}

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
