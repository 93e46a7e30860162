//! The calls of [`Database`], with Python's values.

use std::ffi::OsString;
use std::path::PathBuf;

use itertools::Itertools;
use pyo3::prelude::*;

use super::options::{self, compare_options, export_options, ingest_options, measure_options};
use super::rows::Rows;
use super::waiting::wait_for;
use crate::api::{Bisection, Comparison, Database, Error, Output, RecordOptions};
use crate::compare::judge::Gate;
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

type Warnings = Vec<String>;
/// The rows, the verdicts, the metrics, the causes, the summary, the gate and its reason.
type Compared = (Rows, Rows, Rows, Rows, String, Option<&'static str>, Option<String>);
/// The commits, the culprit, why that is undecided, and the last comparison.
type Bisected = (Rows, Option<String>, Option<String>, Compared, Warnings);

fn compared(found: Comparison) -> PyResult<Compared> {
    Ok((
        Rows::of_table(found.rows, "comparison_rows")?,
        Rows::of_table(found.verdicts, "comparisons")?,
        Rows::of_table(found.metrics, "comparison_metrics")?,
        Rows::of_table(found.causes, "comparison_causes")?,
        found.summary,
        found.gate.map(Gate::name),
        found.gate_reason,
    ))
}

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
        filters: Vec<String>,
    ) -> PyResult<Vec<String>> {
        let (options, filters) = (export_options(options)?, options::filters(filters)?);
        self.call(py, |database| database.filtered(&filters).export(format, output, &options))
    }

    fn query(&self, py: Python<'_>, sql: &str, parameters: Vec<(String, Option<Parameter>)>) -> PyResult<Rows> {
        let (names, given): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();
        let parameters = names.iter().map(String::as_str).zip(given.into_iter().map(value)).collect_vec();
        self.call(py, |database| database.with_statement(sql, &parameters, Rows::of_statement))
    }

    fn diff(
        &self,
        py: Python<'_>,
        base: &str,
        head: &str,
        options: &Bound<'_, PyAny>,
        filters: Vec<String>,
    ) -> PyResult<(Compared, Warnings)> {
        let (options, filters) = (compare_options(options)?, options::filters(filters)?);
        let Output { value, warnings } =
            self.call(py, |database| database.filtered(&filters).diff(base, head, &options))?;
        Ok((compared(value)?, warnings))
    }

    /// Without a command, the two sides are shell commands and not revisions.
    fn ab(
        &self,
        py: Python<'_>,
        base: &str,
        head: &str,
        command: Option<Vec<OsString>>,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<(Compared, Warnings)> {
        let options = measure_options(options)?;
        let Output { value, warnings } = self.call(py, |database| match command {
            Some(command) => database.ab(base, head, command, &options),
            None => database.ab_commands(base, head, &options),
        })?;
        Ok((compared(value)?, warnings))
    }

    fn bisect(
        &self,
        py: Python<'_>,
        good: &str,
        bad: &str,
        command: Vec<OsString>,
        options: &Bound<'_, PyAny>,
    ) -> PyResult<Bisected> {
        let options = measure_options(options)?;
        let Output { value, warnings } = self.call(py, |database| database.bisect(good, bad, command, &options))?;
        let Bisection { commits, culprit, undecided, comparison } = value;
        Ok((Rows::of_table(commits, "comparisons")?, culprit, undecided, compared(comparison)?, warnings))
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

    fn functions(
        &self,
        py: Python<'_>,
        run: Option<&str>,
        event: Option<&str>,
        filters: Vec<String>,
    ) -> PyResult<Rows> {
        let filters = options::filters(filters)?;
        Rows::of_table(self.call(py, |database| database.filtered(&filters).functions(run, event))?, "function_history")
    }

    fn epm(
        &self,
        py: Python<'_>,
        run: Option<&str>,
        event: Option<&str>,
        function: Option<&str>,
        filters: Vec<String>,
    ) -> PyResult<Rows> {
        let filters = options::filters(filters)?;
        Rows::of_table(self.call(py, |database| database.filtered(&filters).epm(run, event, function))?, "epm")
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
        filters: Vec<String>,
    ) -> PyResult<(String, Warnings)> {
        let filters = options::filters(filters)?;
        let Output { value, warnings } =
            self.call(py, |database| database.filtered(&filters).flamegraph(run, event, base))?;
        Ok((value, warnings))
    }
}
