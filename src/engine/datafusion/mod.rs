//! The DataFusion engine, on the database file or on a Parquet dataset. Its types, and those of
//! Arrow, Parquet and `object_store`, do not leave this module.

mod columns;
mod database;
mod dataset;

use std::sync::{Arc, LazyLock};

use anyhow::{Error, Result, anyhow, ensure};
use datafusion::catalog::TableProvider;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
pub use dataset::{Dataset, Staged, layout, parquet};
use futures::StreamExt;
use futures::future::{AbortHandle, Abortable};
use itertools::Itertools;
use rusqlite::Connection;
use tokio::runtime::Runtime;

use super::{Engine, cancellable};
use super::{missing, text};
use crate::model::RowSink;
use crate::store::{Database, catalog};

const ATTEMPTS: usize = 4;
/// What a sort may hold back for merging its spilled runs, as a share of the limit.
const MERGE_SHARE: usize = 16;

pub struct DataFusion {
    source: Source,
    memory_limit: usize,
}

enum Source {
    Database(Database),
    Dataset(Arc<Dataset>),
}

impl DataFusion {
    pub fn on_database(database: Database, memory_limit: usize) -> Self {
        Self { source: Source::Database(database), memory_limit }
    }

    pub fn on_dataset(dataset: Dataset, memory_limit: usize) -> Self {
        Self { source: Source::Dataset(Arc::new(dataset)), memory_limit }
    }

    /// Each query has its own, so that none sees files as an earlier one found them.
    fn session(&self, hash_joins: bool) -> Result<SessionContext> {
        let mut config = SessionConfig::new().with_information_schema(true);
        config.options_mut().optimizer.prefer_hash_join = hash_joins;
        let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserve = (*reserve).min(self.memory_limit / MERGE_SHARE);
        let pool = Arc::new(FairSpillPool::new(self.memory_limit));
        let session =
            SessionContext::new_with_config_rt(config, RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?);
        for relation in catalog::relations() {
            let table: Arc<dyn TableProvider> = match &self.source {
                Source::Database(database) => Arc::new(database::Table::new(database.path(), relation)),
                Source::Dataset(dataset) => Arc::new(dataset::Table::new(dataset, relation)),
            };
            session.register_table(relation.name, table)?;
        }
        Ok(session)
    }

    /// Starts again, while no row has been delivered, where another try can help.
    async fn run(&self, statement: &str, sink: &mut dyn RowSink) -> Result<()> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        let (mut attempt, mut hash_joins) = (1, true);
        let (first, rest) = loop {
            let session = self.session(hash_joins)?;
            let plan = session.state().create_logical_plan(statement).await?;
            ensure!(read_only.verify_plan(&plan).is_ok(), text::READ_ONLY);
            let mut batches = session.execute_logical_plan(plan).await?.execute_stream().await?;
            match batches.next().await.transpose() {
                // A hash join cannot spill, and a merge join can.
                Err(error) if hash_joins && is_out_of_memory(&error) => hash_joins = false,
                Err(error) if attempt < ATTEMPTS && may_be_replaced_file(&error) => attempt += 1,
                first => break (first?, batches),
            }
        };
        sink.columns(&rest.schema().fields().iter().map(|field| field.name().clone()).collect_vec())?;
        let mut batches = futures::stream::iter(first.map(Ok)).chain(rest);
        while let Some(batch) = batches.next().await {
            columns::deliver(&batch?, sink)?;
            crate::model::interrupt::check()?;
        }
        Ok(())
    }
}

impl Engine for DataFusion {
    fn execute(&self, statement: &str, sink: &mut dyn RowSink) -> Result<()> {
        // While this read lock keeps writers from committing, the scans' connections all see one state.
        let _snapshot = self.database().map(hold_snapshot).transpose()?;
        let (handle, registration) = AbortHandle::new_pair();
        let work = Abortable::new(self.run(statement, sink), registration);
        cancellable(move || handle.abort(), || block_on(work))?.map_err(|error| explain(error, statement))
    }

    fn database(&self) -> Option<&Connection> {
        match &self.source {
            Source::Database(database) => Some(database.connection()),
            Source::Dataset(_) => None,
        }
    }
}

fn hold_snapshot(connection: &Connection) -> Result<rusqlite::Transaction<'_>> {
    let transaction = connection.unchecked_transaction()?;
    transaction.query_row("SELECT count(*) FROM runs", [], |_| Ok(()))?;
    Ok(transaction)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads for the query engine"));
    RUNTIME.block_on(work)
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// An exporter may put a new file under a name between two reads of it.
fn may_be_replaced_file(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ParquetError(_) | DataFusionError::ObjectStore(_))
        || error.to_string().contains("Parquet")
}

fn explain(error: Error, statement: &str) -> Error {
    let Some(cause) = error.downcast_ref::<DataFusionError>() else { return error };
    match cause.find_root() {
        DataFusionError::SchemaError(fault, _) if let SchemaError::FieldNotFound { field, .. } = &**fault => {
            missing::column(&field.flat_name(), statement)
        }
        DataFusionError::Plan(message) if let Some(name) = missing_table(message) => missing::relation(name),
        DataFusionError::ResourcesExhausted(_) => {
            anyhow!("the query needs more memory than --memory-limit allows, even with spilling")
        }
        DataFusionError::SQL(fault, _) => anyhow!("{fault}"),
        root => anyhow!("{}", root.strip_backtrace().split_whitespace().format(" ")),
    }
}

fn missing_table(message: &str) -> Option<&str> {
    message.strip_prefix("table '")?.strip_suffix("' not found")
}
