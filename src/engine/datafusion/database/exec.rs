//! The plan node that reads a scan's parts, each partition on a connection of its own.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use itertools::Itertools;

use crate::engine::arrow::scan::{ALL, Part, Scan};
use crate::store::Database;

const QUEUED_BATCHES: usize = 4;

#[derive(Debug)]
pub struct SqliteExec {
    path: PathBuf,
    scan: Scan,
    partitions: Vec<Vec<Part>>,
    properties: Arc<PlanProperties>,
}

impl SqliteExec {
    pub fn new(path: PathBuf, scan: Scan, parts: Vec<Part>, threads: usize) -> Self {
        // A limit is met soonest, and by the same rows each time, in one partition.
        let count = if scan.limit.is_some() { 1 } else { threads.min(parts.len()).max(1) };
        let mut partitions = vec![Vec::new(); count];
        parts.into_iter().enumerate().for_each(|(index, part)| partitions[index % count].push(part));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&scan.schema)),
            Partitioning::UnknownPartitioning(count),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self { path, scan, partitions, properties: Arc::new(properties) }
    }
}

impl DisplayAs for SqliteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { relation, schema, owners, rows, limit } = &self.scan;
        let columns = schema.fields().iter().map(|field| field.name()).format(", ");
        write!(f, "SqliteExec: {}, partitions={}, projection=[{columns}]", relation.name, self.partitions.len())?;
        write!(f, ", filter=[{}]", [owners, rows].into_iter().filter(|condition| *condition != ALL).format(" AND "))?;
        limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for SqliteExec {
    fn name(&self) -> &str {
        "SqliteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Lets a join build its table from the smaller side.
    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let chosen =
            self.partitions.iter().enumerate().filter(|(index, _)| args.partition().is_none_or(|it| it == *index));
        let rows = chosen.flat_map(|(_, parts)| parts).map(|part| self.scan.likely_rows(part)).sum();
        Ok(Arc::new(Statistics::new_unknown(&self.scan.schema).with_num_rows(Precision::Inexact(rows))))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (path, scan, parts) = (self.path.clone(), self.scan.clone(), self.partitions[partition].clone());
        let mut stream = RecordBatchReceiverStream::builder(Arc::clone(&scan.schema), QUEUED_BATCHES);
        let sender = stream.tx();
        let read = move || {
            let database = Database::open(&path)?;
            let _one_lock_for_all_lookups = database.connection().unchecked_transaction()?;
            crate::engine::sqlite::symbol_blocks::show(database.connection())?;
            // Sending fails once the query has what it needs, which ends the scan.
            let outcome = scan.read(database.connection(), &parts, &mut |batch| Ok(sender.blocking_send(Ok(batch))?));
            if sender.is_closed() { Ok(()) } else { outcome }
        };
        stream.spawn_blocking(move || read().map_err(super::external));
        Ok(stream.build())
    }
}
