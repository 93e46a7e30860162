//! Users' SQL on a snapshot: the named queries, their parameters, and the table functions.

pub mod arguments;
mod functions;
pub mod named;

use anyhow::Result;

use crate::compare::history;
use crate::engine::sqlite::SqliteEngine;
use crate::engine::{Engine, Statement, text};
use crate::model::{Cancellation, RowSink, Table};
use crate::snapshot::{Location, Snapshot};
use crate::store::catalog::{Owner, Relation};

/// The engine for a database. A dataset or a cluster brings its own.
#[derive(Clone, Copy)]
pub enum LocalEngine {
    Sqlite,
    /// With the bytes of memory that it may use.
    #[cfg(feature = "datafusion")]
    DataFusion(usize),
}

/// Runs statements that all see one state.
pub struct Reader {
    pub snapshot: Snapshot<'static>,
    location: Location,
    engine: LocalEngine,
}

impl Reader {
    pub fn open(location: Location, engine: LocalEngine, cancellation: Cancellation) -> Result<Self> {
        let snapshot = Snapshot::open(&location, cancellation)?;
        // Table functions and DataFusion open the file again.
        let location = snapshot.migrated_copy().map_or(location, |copy| Location::Database(copy.to_owned()));
        Ok(Self { snapshot, location, engine })
    }

    /// Runs one statement of anyone's, unless it could write.
    pub fn query(&self, sql: &str, sink: &mut dyn RowSink) -> Result<()> {
        let (snapshot, cancellation) = (&self.snapshot, self.snapshot.cancellation());
        let relations = text::relations(sql);
        if relations.iter().any(|relation| relation.owner() == Owner::History) {
            history::stored::complete(snapshot)?;
        }
        let functions = functions::all(&self.location, cancellation);
        let statement = Statement { functions: &functions, ..Statement::new(sql, cancellation) };
        let on_files = |engine: &dyn Engine, sink| {
            engine.query(Statement { computed: &self.lacking(&relations)?, ..statement }, sink)
        };
        match (snapshot.remote(), self.engine, &self.location) {
            (Some(engine), ..) => on_files(engine, sink),
            #[cfg(feature = "datafusion")]
            (None, LocalEngine::DataFusion(memory), Location::Database(path)) => {
                on_files(&crate::engine::datafusion::DataFusion::on_database(path.clone(), memory), sink)
            }
            _ => SqliteEngine(snapshot.connection()).query(statement, sink),
        }
    }

    pub fn table(&self, sql: &str) -> Result<Table> {
        let mut table = Table::default();
        self.query(sql, &mut table)?;
        Ok(table)
    }

    /// The rows of those relations that the snapshot has worked out, as a dataset's files lack them.
    fn lacking(&self, relations: &[&'static Relation]) -> Result<Vec<(&'static Relation, Table)>> {
        let is_lacking = |relation: &&&Relation| relation.owner() == Owner::History && self.snapshot.lacks_history();
        let rows = |&relation: &&'static Relation| {
            Ok((relation, self.snapshot.table(&format!("SELECT * FROM {}", relation.name), [])?))
        };
        relations.iter().filter(is_lacking).map(rows).collect()
    }
}
