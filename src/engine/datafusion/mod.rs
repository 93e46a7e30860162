//! The DataFusion engine, on the database file or on a Parquet dataset. Its types, and those of
//! Parquet and `object_store`, do not leave this module.

mod database;
mod dataset;
mod table_function;
mod values;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use datafusion::catalog::TableProvider;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
pub use dataset::{Dataset, Transaction, change, layout};
use futures::StreamExt;
use itertools::Itertools;
use tokio::runtime::Runtime;

use super::arrow::columns;
use super::member::Member;
use super::{Changed, Engine, Remote, Statement, missing, select_owned, text};
use crate::model::{Cancellation, RowSink};
use crate::store::catalog::{self, Relation};

/// What `--memory-limit` allows by default.
pub const DEFAULT_MEMORY_LIMIT: usize = 2 << 30;
const WATCH_PAUSE: Duration = Duration::from_millis(20);
const ATTEMPTS: usize = 20;
/// What a sort may hold back for merging its spilled runs, as a share of the limit.
const MERGE_SHARE: usize = 16;

pub struct DataFusion {
    source: Source,
    memory_limit: usize,
    /// Whether a statement has delivered rows, so that the command cannot start again.
    has_answered: Cell<bool>,
}

enum Source {
    Database(PathBuf),
    Dataset(RefCell<Arc<Dataset>>),
}

impl DataFusion {
    /// The scans open connections of their own. They all see one state while a snapshot keeps writers from committing.
    pub fn on_database(path: PathBuf, memory_limit: usize) -> Self {
        Self { source: Source::Database(path), memory_limit, has_answered: Cell::default() }
    }

    pub fn on_dataset(dataset: Dataset, memory_limit: usize) -> Self {
        Self { source: Source::Dataset(RefCell::new(dataset.into())), memory_limit, has_answered: Cell::default() }
    }

    fn dataset(&self) -> Option<Arc<Dataset>> {
        if let Source::Dataset(dataset) = &self.source { Some(Arc::clone(&dataset.borrow())) } else { None }
    }

    /// Each query has its own. With it come its tables of a dataset.
    fn session(
        &self,
        statement: Statement<'_>,
        hash_joins: bool,
    ) -> Result<(SessionContext, Vec<Arc<dataset::Table>>)> {
        let mut config = SessionConfig::new().with_information_schema(true);
        config.options_mut().optimizer.prefer_hash_join = hash_joins;
        let reserve = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserve = (*reserve).min(self.memory_limit / MERGE_SHARE);
        let pool = Arc::new(FairSpillPool::new(self.memory_limit));
        let session =
            SessionContext::new_with_config_rt(config, RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?);
        let mut dataset_tables = Vec::new();
        for relation in catalog::relations() {
            let computed = statement.computed.iter().find(|(known, _)| known.name == relation.name);
            let table: Arc<dyn TableProvider> = match (computed, &self.source) {
                (Some((_, rows)), _) => values::in_memory(columns::schema(relation, |column| column.kind), rows)?,
                (None, Source::Database(path)) => Arc::new(database::Table::new(path, relation)),
                (None, Source::Dataset(dataset)) => {
                    let table = Arc::new(dataset::Table::new(&dataset.borrow(), relation));
                    dataset_tables.push(Arc::clone(&table));
                    table
                }
            };
            session.register_table(relation.name, table)?;
        }
        for function in statement.functions {
            session.register_udtf(function.name, Arc::new(table_function::Adapter(function.clone())));
        }
        Ok((session, dataset_tables))
    }

    /// Starts again, while no row has been delivered, where another try can help.
    async fn run(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        let mut hash_joins = true;
        let (first, rest, tables) = loop {
            let (session, tables) = self.session(statement, hash_joins)?;
            let plan = session.state().create_logical_plan(statement.sql).await?;
            ensure!(read_only.verify_plan(&plan).is_ok(), text::READ_ONLY);
            let mut batches = session.execute_logical_plan(plan).await?.execute_stream().await?;
            let first = batches.next().await.transpose();
            ensure_unchanged(&tables).await?;
            match first {
                // A hash join cannot spill, and a merge join can.
                Err(error) if hash_joins && is_out_of_memory(&error) => hash_joins = false,
                first => break (first?, batches, tables),
            }
        };
        self.has_answered.set(true);
        sink.columns(&rest.schema().fields().iter().map(|field| field.name().clone()).collect_vec())?;
        let mut batches = futures::stream::iter(first.map(Ok)).chain(rest);
        while let Some(batch) = batches.next().await {
            if batch.is_err() {
                ensure_unchanged(&tables).await?;
            }
            values::deliver(&batch?, sink)?;
            statement.cancellation.check()?;
        }
        ensure_unchanged(&tables).await
    }

    fn run_until_cancelled(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let mut work = std::pin::pin!(self.run(statement, sink));
        loop {
            match block_on(async { tokio::time::timeout(WATCH_PAUSE, &mut work).await }) {
                Ok(outcome) => return outcome.map_err(|error| explain(error, statement.sql)),
                Err(_still_running) => statement.cancellation.check()?,
            }
        }
    }

    /// Makes a [`Changed`] final once rows have been delivered, as a second try would deliver them again.
    fn final_once_answered(&self, error: Error) -> Error {
        if self.has_answered.get() && error.is::<Changed>() { anyhow!("{error:#}") } else { error }
    }
}

async fn ensure_unchanged(tables: &[Arc<dataset::Table>]) -> Result<()> {
    for table in tables {
        table.ensure_unchanged().await?;
    }
    Ok(())
}

impl Engine for DataFusion {
    /// The first statement on a dataset moves on to a later revision, if a writer comes between.
    fn execute(&self, statement: Statement<'_>, sink: &mut dyn RowSink) -> Result<()> {
        let may_move_on = self.dataset().is_some_and(|dataset| !dataset.has_been_read());
        let mut outcome = self.run_until_cancelled(statement, sink);
        for _ in 1..ATTEMPTS {
            let Source::Dataset(dataset) = &self.source else { break };
            if !may_move_on || self.has_answered.get() || !outcome.as_ref().is_err_and(Error::is::<Changed>) {
                break;
            }
            let latest = dataset.borrow().reopen()?;
            dataset.replace(latest.into());
            outcome = self.run_until_cancelled(statement, sink);
        }
        outcome.map_err(|error| self.final_once_answered(error))
    }
}

impl Remote for DataFusion {
    /// A dataset's files are quicker to read than to query.
    fn rows(
        &self,
        relation: &Relation,
        owners: Option<&[String]>,
        cancellation: &Cancellation,
        sink: &mut dyn RowSink,
    ) -> Result<()> {
        let Some(dataset) = self.dataset() else {
            return self.query(Statement::new(&select_owned(relation, owners), cancellation), sink);
        };
        cancellation.check()?;
        let members = owners.map(|owners| owners.iter().map(|owner| Member::owning(relation, owner)).collect_vec());
        dataset.rows(relation, members.as_deref(), sink).map_err(|error| self.final_once_answered(error))
    }

    fn text(&self, member: Member) -> Result<Option<String>> {
        self.dataset().map_or(Ok(None), |dataset| dataset.text(member).map_err(|it| self.final_once_answered(it)))
    }

    fn lacks_history(&self) -> bool {
        self.dataset().is_some_and(|dataset| dataset.lacks_history())
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads for the query engine"));
    RUNTIME.block_on(work)
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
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
        DataFusionError::External(cause) if let Some(changed) = cause.downcast_ref::<Changed>() => {
            changed.clone().into()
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
    let changed = error.downcast_ref::<Changed>().cloned();
    DataFusionError::External(changed.map_or_else(|| format!("{error:#}").into(), Into::into))
}
