//! The library's options, from Python's values.

use std::time::Duration;

use clap::{Args, FromArgMatches};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::api::{CompareOptions, ExportOptions, IngestOptions, MeasureOptions};
use crate::compare::judge::Limit;
use crate::snapshot::filter::Filters;

/// Each kind of options arrives as a dictionary with all its fields.
macro_rules! options {
    ($from:expr, $kind:ident { $($field:ident),* } $(, ..$rest:expr)?) => {
        $kind { $($field: $from.get_item(stringify!($field))?.extract()?,)* $(..$rest)? }
    };
}

pub fn compare_options(given: &Bound<'_, PyAny>) -> PyResult<CompareOptions> {
    let parsed = CompareOptions { fail_above: limits(given)?, ..CompareOptions::default() };
    Ok(options!(given, CompareOptions { by, event, total, normalize }, ..parsed))
}

pub fn ingest_options(given: &Bound<'_, PyAny>) -> PyResult<IngestOptions> {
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

pub fn export_options(given: &Bound<'_, PyAny>) -> PyResult<ExportOptions> {
    Ok(options!(given, ExportOptions { runs, event, replace, schema, samples, source_files }))
}

pub fn measure_options(given: &Bound<'_, PyAny>) -> PyResult<MeasureOptions> {
    let seconds: Option<f64> = given.get_item("max_time")?.extract()?;
    let max_time = seconds.map(Duration::try_from_secs_f64).transpose();
    let max_time = max_time.map_err(|error| PyValueError::new_err(format!("max_time: {error}")))?;
    let parsed = MeasureOptions { fail_above: limits(given)?, max_time, ..MeasureOptions::default() };
    Ok(options!(
        given,
        MeasureOptions {
            build,
            rebuild,
            as_built,
            confirm,
            solo,
            harness,
            filter,
            from_head,
            recorder,
            by,
            save,
            replace,
            benchmark,
            branch,
            host,
            labels,
            no_source,
            input,
            folder
        },
        ..parsed
    ))
}

/// They arrive as pairs of a metric, or `None` for time, and a percentage.
fn limits(given: &Bound<'_, PyAny>) -> PyResult<Vec<Limit>> {
    let pairs: Vec<(Option<String>, f64)> = given.get_item("fail_above")?.extract()?;
    let limit = |(metric, pct): (_, f64)| match pct.is_finite() && pct >= 0.0 {
        true => Ok(Limit { metric, pct }),
        false => Err(PyValueError::new_err(format!("fail_above is {pct}; expected a percentage, 0 or more"))),
    };
    pairs.into_iter().map(limit).collect()
}

/// They arrive as the command's flags, such as `--focus=parse`.
pub fn filters(flags: Vec<String>) -> PyResult<Filters> {
    let parser = Filters::augment_args(clap::Command::new("filters").no_binary_name(true).disable_help_flag(true));
    let parsed = parser.try_get_matches_from(flags).and_then(|matches| Filters::from_arg_matches(&matches));
    parsed.map_err(|error| PyValueError::new_err(error.to_string()))
}
