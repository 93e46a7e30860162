//! A dataset's relation as a DataFusion table, which opens only the files of the runs or binaries asked for.
//!
//! A writer may replace a file at any moment. So the files that are small, or likely to change, are read into memory
//! while the query is planned. The others are read in place, and [`Table::ensure_unchanged`] tells whether that was sound.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use super::layout::{Shard, ShardFile};
use super::part::Part;
use super::storage::{self, REQUESTS_AT_ONCE};
use super::{Dataset, batches};
use crate::engine::datafusion::external;
use crate::engine::member::Member;
use crate::model::Set;
use crate::store::catalog::{Column, Owner, Relation};

/// A scan whose files have no more bytes than this reads them all into memory.
const SMALL_SCAN_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub struct Table {
    dataset: Arc<Dataset>,
    relation: &'static Relation,
    /// With the numbers of their shards.
    read_in_place: Mutex<Vec<(&'static Relation, u64, ShardFile)>>,
}

impl Table {
    pub fn new(dataset: &Arc<Dataset>, relation: &'static Relation) -> Self {
        Self { dataset: Arc::clone(dataset), relation, read_in_place: Mutex::default() }
    }

    fn read_in_place(&self) -> MutexGuard<'_, Vec<(&'static Relation, u64, ShardFile)>> {
        self.read_in_place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if a writer has replaced a file that a scan has read in place.
    pub async fn ensure_unchanged(&self) -> anyhow::Result<()> {
        let files = self.read_in_place().clone();
        if files.is_empty() { Ok(()) } else { self.dataset.ensure_unchanged(&files).await }
    }

    /// The only runs, binaries or comparisons whose rows can pass the filter, if it says.
    fn owners<'a>(&self, filter: &'a Expr) -> Option<Vec<&'a str>> {
        let owner = Some(self.relation.owner()).filter(|owner| *owner != Owner::History)?;
        let is_key = |expr: &Expr| expr.try_as_col().is_some_and(|column| column.name() == owner.column());
        let name = |expr: &'a Expr| {
            let key = expr.as_literal()?.try_as_str()??;
            if owner == Owner::Stack { Some(key.rsplit_once(':')?.0) } else { Some(key) }
        };
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_key(left) => Some(vec![name(right)?]),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Some([self.owners(left)?, self.owners(right)?].concat())
            }
            Expr::InList(list) if !list.negated && is_key(&list.expr) => list.list.iter().map(name).collect(),
            _ => None,
        }
    }

    async fn parts(&self, files: &[(&Shard, ShardFile)]) -> Result<Vec<Arc<Part>>> {
        let reads = files.iter().map(|&(shard, file)| self.dataset.part(self.relation, shard, file)).collect_vec();
        futures::stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await.map_err(external)
    }

    /// For the relations with times, which are small, and whose timestamps must become text.
    fn decoded(&self, parts: &[Arc<Part>]) -> anyhow::Result<MemTable> {
        let (schema, mut all) = (self.schema(), Vec::new());
        for part in parts {
            for batch in part.batches(|_| true)? {
                all.push(batches::convert(&batch?, &schema)?);
            }
        }
        Ok(MemTable::try_new(schema, vec![all])?)
    }

    /// Each file comes with its number of rows.
    async fn parquet_scan(
        &self,
        state: &dyn Session,
        store: Arc<dyn ObjectStore>,
        files: Vec<(PartitionedFile, usize)>,
        projection: Option<&[usize]>,
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, rows) = (self.schema(), files.iter().map(|(_, rows)| rows).sum());
        let group = FileGroup::new(files.into_iter().map(|(file, _)| file).collect());
        let url = ObjectStoreUrl::parse(format!("dataset://scan-{}", storage::random()))?;
        state.runtime_env().register_object_store(url.as_ref(), store);
        let scan = FileScanConfigBuilder::new(url, Arc::new(ParquetSource::new(Arc::clone(&schema))))
            .with_file_groups(group.split_files(state.config().target_partitions()))
            .with_statistics(Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(rows)))
            .with_projection_indices(projection.map(<[usize]>::to_vec))?
            .with_limit(limit);
        ParquetFormat::new().create_physical_plan(state, scan.build()).await
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        batches::shown_schema(self.relation)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let owners = filters.iter().filter_map(|filter| self.owners(filter)).min_by_key(Vec::len);
        let id = |name: &str| Member::owning(self.relation, name).id();
        let members: Option<Set<u64>> = owners.map(|names| names.into_iter().map(id).collect());
        let files = self.dataset.files(self.relation, members.as_ref());
        if files.is_empty() || self.relation.columns.iter().any(Column::is_time) {
            let table = self.decoded(&self.parts(&files).await?).map_err(external)?;
            return table.scan(state, projection, &[], limit).await;
        }
        let path = |&(shard, file): &(&Shard, ShardFile)| shard.path(self.relation.name, file);
        let is_small = files.iter().map(|(_, file)| file.bytes).sum::<u64>() <= SMALL_SCAN_BYTES;
        let (mut in_memory, mut in_place) = (Vec::new(), Vec::new());
        for file in files {
            let is_in_place = self.dataset.is_in_place(&path(&file)).await.map_err(external)?;
            let is_settled = is_in_place && !file.0.is_open && self.relation.owner() != Owner::History;
            if is_settled && !is_small { in_place.push(file) } else { in_memory.push(file) }
        }

        let mut scans = Vec::new();
        if !in_memory.is_empty() {
            let (memory, mut listed) = (InMemory::new(), Vec::new());
            for (file, part) in in_memory.iter().zip(self.parts(&in_memory).await?) {
                memory.put(&path(file).into(), part.bytes.clone().into()).await?;
                listed.push((PartitionedFile::new(path(file), part.bytes.len() as u64), file.1.rows));
            }
            scans.push(self.parquet_scan(state, Arc::new(memory), listed, projection, limit).await?);
        }
        if !in_place.is_empty() {
            self.read_in_place().extend(in_place.iter().map(|&(shard, file)| (self.relation, shard.number, file)));
            let listed = in_place.iter().map(|it| (PartitionedFile::new(path(it), it.1.bytes), it.1.rows)).collect();
            let store = Arc::clone(&self.dataset.storage.store);
            scans.push(self.parquet_scan(state, store, listed, projection, limit).await?);
        }
        UnionExec::try_new(scans)
    }
}
