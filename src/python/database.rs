//! The calls of [`Database`], with Python's values.

use std::ffi::OsString;
use std::path::PathBuf;

use itertools::Itertools;
use pyo3::prelude::*;

use super::rows::Rows;
use super::waiting::wait_for;
use crate::api::{CompareOptions, Database, Error, ExportOptions, IngestOptions, Output, RecordOptions};
use crate::model::Value;

#[derive(FromPyObject)]
enum Parameter {
    Integer(i64),
    Text(String),
    Real(f64),
}

fn value(parameter: Option<Parameter>) -> Value {
    match parameter {
        None => Value::Null,
        Some(Parameter::Integer(number)) => number.into(),
        Some(Parameter::Text(text)) => text.into(),
        Some(Parameter::Real(number)) => number.into(),
    }
}

/// Each kind of options arrives as a dictionary with all its fields.
macro_rules! options {
    ($from:expr, $kind:ident { $($field:ident),* } $(, ..$rest:expr)?) => {
        $kind { $($field: $from.get_item(stringify!($field))?.extract()?,)* $(..$rest)? }
    };
}

fn compare_options(given: &Bound<'_, PyAny>) -> PyResult<CompareOptions> {
    Ok(options!(given, CompareOptions { by, event, total, normalize }, ..CompareOptions::default()))
}

fn ingest_options(given: &Bound<'_, PyAny>) -> PyResult<IngestOptions> {
    Ok(options!(
        given,
        IngestOptions {
            run,
            commit,
            branch,
            benchmark,
            host,
            labels,
            replace,
            debug_dirs,
            source_dirs,
            no_source,
            into
        }
    ))
}

type Warnings = Vec<String>;

fn with_warnings(database: &Database, runs: Vec<String>) -> Result<(Vec<String>, Warnings), Error> {
    let warnings = runs.iter().map(|run| database.warnings(run)).flatten_ok().try_collect()?;
    Ok((runs, warnings))
}

#[pyclass(frozen, module = "pipa_db._native")]
pub struct Handle(Database);

impl Handle {
    fn call<T: Send>(&self, py: Python<'_>, work: impl FnOnce(Database) -> Result<T, Error> + Send) -> PyResult<T> {
        wait_for(py, |cancellation| work(self.0.until(cancellation)))
    }
}

#[pymethods]
impl Handle {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, is_dataset: bool) -> PyResult<Self> {
        let open =
            |_: &_| if is_dataset { Database::open_dataset(&path.to_string_lossy()) } else { Database::open(&path) };
        wait_for(py, open).map(Self)
    }

    fn ingest(
        &self,
        py: Python<'_>,
        profile: PathBuf,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<String>, Warnings)> {
        let options = ingest_options(options)?;
        self.call(py, |database| with_warnings(&database, database.ingest(profile, &options)?))
    }

    fn record(
        &self,
        py: Python<'_>,
        command: Vec<OsString>,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<String>, Warnings)> {
        let options = RecordOptions {
            repeat: options.get_item("repeat")?.extract()?,
            recorder: options.get_item("recorder")?.extract()?,
            flags: options.get_item("flags")?.extract()?,
            output: options.get_item("output")?.extract()?,
            ingest: ingest_options(options)?,
        };
        self.call(py, |database| with_warnings(&database, database.record(command, &options)?))
    }

    fn export(
        &self,
        py: Python<'_>,
        format: &str,
        output: PathBuf,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<String>> {
        let options = options!(options, ExportOptions { runs, event, replace, schema, samples, source_files });
        self.call(py, |database| database.export(format, output, &options))
    }

    fn query(&self, py: Python<'_>, sql: &str, parameters: Vec<(String, Option<Parameter>)>) -> PyResult<Rows> {
        let (names, given): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
        let parameters = names.iter().map(String::as_str).zip(given.into_iter().map(value)).collect_vec();
        self.call(py, |database| database.with_statement(sql, &parameters, Rows::of_statement))
    }

    /// The rows, the verdicts, and those in words.
    fn diff(
        &self,
        py: Python<'_>,
        base: &str,
        head: &str,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<(Rows, Rows, String, Warnings)> {
        let options = compare_options(options)?;
        let Output { value, warnings } = self.call(py, |database| database.diff(base, head, &options))?;
        let verdicts = Rows::of_table(value.verdicts, "comparisons")?;
        Ok((Rows::of_table(value.rows, "comparison_rows")?, verdicts, value.summary, warnings))
    }

    fn history(
        &self,
        py: Python<'_>,
        name: Option<&str>,
        runs: Option<&str>,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<(Rows, Warnings)> {
        let options = compare_options(options)?;
        let Output { value, warnings } = self.call(py, |database| database.history(name, runs, &options))?;
        Ok((Rows::of_table(value, "function_history")?, warnings))
    }

    fn functions(&self, py: Python<'_>, run: Option<&str>, event: Option<&str>) -> PyResult<Rows> {
        Rows::of_table(self.call(py, |database| database.functions(run, event))?, "function_history")
    }

    fn epm(&self, py: Python<'_>, run: Option<&str>, event: Option<&str>, function: Option<&str>) -> PyResult<Rows> {
        Rows::of_table(self.call(py, |database| database.epm(run, event, function))?, "epm")
    }

    fn counters(&self, py: Python<'_>, run: Option<&str>) -> PyResult<Rows> {
        Rows::of_table(self.call(py, |database| database.counters(run))?, "counters")
    }

    fn flamegraph(
        &self,
        py: Python<'_>,
        run: Option<&str>,
        event: Option<&str>,
        base: Option<&str>,
    ) -> PyResult<(String, Warnings)> {
        let Output { value, warnings } = self.call(py, |database| database.flamegraph(run, event, base))?;
        Ok((value, warnings))
    }
}
