//! `pipa_db._native`: the library's calls for Python. The package in `python/` makes DataFrames of their results.

mod database;
mod options;
mod rows;
mod waiting;

use std::ffi::OsString;

use pyo3::prelude::*;

use crate::cli;
use crate::store::catalog;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn run_command_line(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::run(arguments))
}

/// The names of the columns whose text is a moment in time.
#[pyfunction]
fn time_columns() -> Vec<&'static str> {
    let columns = catalog::relations().iter().flat_map(|relation| &relation.columns);
    columns.filter(|column| column.is_time()).map(|column| column.name).collect()
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<database::Handle>()?;
    module.add_class::<rows::Rows>()?;
    module.add_function(wrap_pyfunction!(run_command_line, module)?)?;
    module.add_function(wrap_pyfunction!(time_columns, module)?)
}
