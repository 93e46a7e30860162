//! A result, as Arrow's C stream interface hands it over.

use anyhow::Result;
use arrow_array::RecordBatchIterator;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::compare::{By, table};
use crate::engine::arrow::result::{self, Batches, Gatherer};
use crate::engine::text;
use crate::model::Table;
use crate::query::Reader;
use crate::store::catalog::{self, ColumnType, Relation};

#[pyclass(frozen, module = "pipa_db._native")]
pub struct Rows(Batches);

impl Rows {
    pub fn of_statement(reader: &Reader, sql: &str) -> Result<Self> {
        let snapshot = &reader.snapshot;
        if snapshot.remote().is_none()
            && let Some(batches) = result::scan_samples(snapshot.connection(), sql, snapshot.cancellation())?
        {
            return Ok(Self(batches));
        }
        let mut gatherer = Gatherer::default();
        reader.query(sql, &mut gatherer)?;
        gatherer.finish(declared_in(&text::relations(sql))).map(Self)
    }

    /// Its columns are like those of `relation`, or of a diff.
    pub fn of_table(table: Table, relation: &str) -> PyResult<Self> {
        let convert = || {
            let mut gatherer = Gatherer::default();
            table.deliver(&mut gatherer)?;
            gatherer.finish(declared_in(&[catalog::relation(relation)?]))
        };
        convert().map(Self).map_err(|error| pyo3::exceptions::PyRuntimeError::new_err(error.to_string()))
    }
}

fn declared_in(relations: &[&Relation]) -> impl Fn(&str) -> ColumnType + use<> {
    let of_relations = relations.iter().flat_map(|it| &it.columns).map(|column| (column.name, column.kind));
    let known: Vec<_> = of_relations.chain(table::columns(By::Instruction)).collect();
    move |wanted| known.iter().find(|(name, _)| *name == wanted).map_or(ColumnType::Text, |&(_, kind)| kind)
}

#[pymethods]
impl Rows {
    /// The interface lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.0.batches.clone().into_iter().map(Ok), self.0.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
    }
}
