//! A dataset's relation as a DataFusion table, which opens only the files of the runs or binaries asked for.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::{Dataset, layout};
use crate::engine::arrow::columns;
use crate::model::Set;
use crate::store::catalog::Owner;
use crate::store::catalog::Relation;

const LOOKUPS_AT_ONCE: usize = 32;
/// Only ranks the sides of a join; reading every footer for the true count would cost more.
const LIKELY_BYTES_PER_ROW: u64 = 4;

#[derive(Debug)]
pub struct Table {
    dataset: Arc<Dataset>,
    relation: &'static Relation,
}

impl Table {
    pub fn new(dataset: &Arc<Dataset>, relation: &'static Relation) -> Self {
        Self { dataset: Arc::clone(dataset), relation }
    }

    /// The only runs or binaries whose rows can pass the filter, if it says.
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

    async fn files(&self, relation: &str, owners: Option<&[&str]>) -> object_store::Result<Vec<ObjectMeta>> {
        let store = &self.dataset.store;
        let Some(owners) = owners else {
            let is_rows = |file: &ObjectMeta| file.location.filename().is_some_and(layout::is_rows_file);
            return store
                .list(Some(&relation.into()))
                .try_filter(|file| std::future::ready(is_rows(file)))
                .try_collect()
                .await;
        };
        let paths = owners.iter().unique().map(|owner| layout::rows_file(relation, owner)).collect_vec();
        let heads = futures::stream::iter(paths).map(|path| async move { store.head(&path.into()).await });
        let found: Vec<_> = heads.buffered(LOOKUPS_AT_ONCE).collect().await;
        found.into_iter().filter(|file| !matches!(file, Err(object_store::Error::NotFound { .. }))).collect()
    }

    /// Leaves out the runs whose first export has not ended.
    async fn whole_files(&self, owners: Option<&[&str]>) -> object_store::Result<Vec<ObjectMeta>> {
        if !matches!(self.relation.owner(), Owner::Run | Owner::Stack) || self.relation.name == layout::RUNS {
            return self.files(self.relation.name, owners).await;
        }
        let runs = self.files(layout::RUNS, owners).await?;
        let whole: Set<_> = runs.iter().map(|file| file.location.filename()).collect();
        let mut files = self.files(self.relation.name, owners).await?;
        files.retain(|file| whole.contains(&file.location.filename()));
        Ok(files)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        columns::schema(self.relation, layout::column_type)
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
        let mut files = self.whole_files(owners.as_deref()).await?;
        let schema = self.schema();
        if files.is_empty() {
            let projected = projection.map(|columns| schema.project(columns)).transpose()?;
            return Ok(Arc::new(EmptyExec::new(projected.map_or(schema, Arc::new))));
        }
        files.sort_by(|a, b| a.location.cmp(&b.location));
        let rows = files.iter().map(|file| file.size / LIKELY_BYTES_PER_ROW).sum::<u64>() as usize;
        let group = FileGroup::new(files.into_iter().map(Into::into).collect());
        let url = ObjectStoreUrl::parse("dataset://root")?;
        state.runtime_env().register_object_store(url.as_ref(), Arc::clone(&self.dataset.store));
        let scan = FileScanConfigBuilder::new(url, Arc::new(ParquetSource::new(Arc::clone(&schema))))
            .with_file_groups(group.split_files(state.config().target_partitions()))
            .with_statistics(Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(rows)))
            .with_projection_indices(projection.map(<[usize]>::to_vec))?
            .with_limit(limit);
        ParquetFormat::new().create_physical_plan(state, scan.build()).await
    }
}
