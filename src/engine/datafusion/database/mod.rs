//! The database's relations as DataFusion tables, read on several connections at once.

mod exec;
mod filter;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::external;
use crate::engine::arrow::columns;
use crate::engine::arrow::scan::{self, Reader, Scan};
use crate::store::Database;
use crate::store::catalog::Owner;
use crate::store::catalog::Relation;

#[derive(Debug)]
pub struct Table {
    path: PathBuf,
    relation: &'static Relation,
}

impl Table {
    pub fn new(path: &Path, relation: &'static Relation) -> Self {
        Self { path: path.to_owned(), relation }
    }

    /// The filter in SQLite's dialect, if SQLite decides it alike and is the quicker to.
    fn translate(&self, filter: &Expr) -> Option<String> {
        let is_narrow = |known: &[&str]| self.names_owners(filter) || only_reads(filter, known);
        let sql = filter::sql(filter, self.relation)?;
        Reader::of(self.relation).filterable().is_none_or(is_narrow).then_some(sql)
    }

    /// Whether the filter picks whole runs or binaries.
    fn names_owners(&self, filter: &Expr) -> bool {
        let owner = self.relation.owner();
        matches!(owner, Owner::Run | Owner::Binary) && only_reads(filter, &[owner.column()])
    }
}

fn only_reads(filter: &Expr, columns: &[&str]) -> bool {
    filter.column_refs().iter().all(|column| columns.contains(&column.name()))
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        columns::schema(self.relation, |column| column.kind)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.translate(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let condition = |of_owners: bool| {
            let filters = filters.iter().filter(|filter| self.names_owners(filter) == of_owners);
            let sql = filters.filter_map(|filter| self.translate(filter)).join(" AND ");
            if sql.is_empty() { scan::ALL.to_owned() } else { sql }
        };
        let schema = match projection {
            Some(columns) => Arc::new(self.schema().project(columns)?),
            None => self.schema(),
        };
        let scan = Scan { relation: self.relation, schema, owners: condition(true), rows: condition(false), limit };
        let threads = state.config().target_partitions();
        let parts = Database::open(&self.path).and_then(|database| scan.parts(database.connection(), threads));
        Ok(Arc::new(exec::SqliteExec::new(self.path.clone(), scan, parts.map_err(external)?, threads)))
    }
}
