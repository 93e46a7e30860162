//! The DataFusion engine, on the database file or on a Parquet dataset. Its types, and those of
//! Parquet and `object_store`, do not leave this module.

mod database;
mod dataset;
mod table_function;
mod values;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use datafusion::catalog::TableProvider;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
pub use dataset::{Dataset, Found, Staged, layout, parquet};
use futures::StreamExt;
use itertools::Itertools;
use tokio::runtime::Runtime;

use super::arrow::columns;
use super::{Engine, Remote, Statement, missing, select_owned, text};
use crate::model::{Cancellation, RowSink};
use crate::store::catalog::{self, Relation};

const WATCH_PAUSE: Duration = Duration::from_millis(20);
const ATTEMPTS: usize = 4;
/// What a sort may hold back for merging its spilled runs, as a share of the limit.
const MERGE_SHARE: usize = 16;

pub struct DataFusion {
    source: Source,
    memory_limit: usize,
}

enum Source {
    Database(PathBuf),
    Dataset(Arc<Dataset>),
}

impl DataFusion {
    /// The scans open connections of their own. They all see one state while a snapshot keeps writers from committing.
    pub fn on_database(path: PathBuf, memory_limit: usize) -> Self {
        Self { source: Source::Database(path), memory_limit }
    }

    pub fn on_dataset(dataset: Dataset, memory_limit: usize) -> Self {
        Self { source: Source::Dataset(Arc::new(dataset)), memory_limit }
    }

    /// Each query has its own, so that none sees files as an earlier one found them.
    fn session(&self, statement: Statement<'_>, hash_joins: bool) -> Result<SessionContext> {
        let mut config = SessionConfig::new().with_information_schema(true);
        config.options_mut().optimizer.prefer_hash_join = hash_joins;
        let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserve = (*reserve).min(self.memory_limit / MERGE_SHARE);
        let pool = Arc::new(FairSpillPool::new(self.memory_limit));
        let session =
            SessionContext::new_with_config_rt(config, RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?);
        for relation in catalog::relations() {
            let computed = statement.computed.iter().find(|(known, _)| known.name == relation.name);
            let table: Arc<dyn TableProvider> = match (computed, &self.source) {
                (Some((_, rows)), _) => values::in_memory(columns::schema(relation, |column| column.kind), rows)?,
                (None, Source::Database(path)) => Arc::new(database::Table::new(path, relation)),
                (None, Source::Dataset(dataset)) => Arc::new(dataset::Table::new(dataset, relation)),
            };
            session.register_table(relation.name, table)?;
        }
        for function in statement.functions {
            session.register_udtf(function.name, Arc::new(table_function::Adapter(function.clone())));
        }
        Ok(session)
    }

    /// Starts again, while no row has been delivered, where another try can help.
    async fn run(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        let (mut attempt, mut hash_joins) = (1, true);
        let (first, rest) = loop {
            let session = self.session(statement, hash_joins)?;
            let plan = session.state().create_logical_plan(statement.sql).await?;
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
            values::deliver(&batch?, sink)?;
            statement.cancellation.check()?;
        }
        Ok(())
    }
}

impl Engine for DataFusion {
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let mut work = std::pin::pin!(self.run(statement, sink));
        loop {
            match block_on(async { tokio::time::timeout(WATCH_PAUSE, &mut work).await }) {
                Ok(outcome) => return outcome.map_err(|error| explain(error, statement.sql)),
                Err(_still_running) => statement.cancellation.check()?,
            }
        }
    }
}

impl Remote for DataFusion {
    /// The rows of one owner are one file, which is quicker to read than to query.
    fn rows(
        &self,
        relation: &Relation,
        owners: Option<&[String]>,
        cancellation: &Cancellation,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        let (Source::Dataset(dataset), Some(owners)) = (&self.source, owners) else {
            return self.query(Statement::new(&select_owned(relation, owners), cancellation), sink);
        };
        for owner in owners {
            cancellation.check()?;
            let path = layout::rows_file(relation.name, owner);
            if let Some(file) = dataset.read(&path)? {
                parquet::read(file.bytes, sink).with_context(|| path)?;
            }
        }
        Ok(())
    }

    fn packed_text(&self, hash: &str) -> Result<Option<Vec<u8>>> {
        let Source::Dataset(dataset) = &self.source else { return Ok(None) };
        Ok(dataset.read(&layout::text_file(hash))?.map(|file| file.bytes))
    }

    fn is_older(&self) -> bool {
        matches!(&self.source, Source::Dataset(dataset) if dataset.is_older())
    }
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
        DataFusionError::External(cause) => anyhow!("{cause}"),
        DataFusionError::SQL(fault, _) => anyhow!("{fault}"),
        root => anyhow!("{}", root.strip_backtrace().split_whitespace().format(" ")),
    }
}

fn missing_table(message: &str) -> Option<&str> {
    message.strip_prefix("table '")?.strip_suffix("' not found")
}

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(format!("{error:#}").into())
}
