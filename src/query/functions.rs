//! The table functions of the embedded engines: what Rust works out, as rows for SQL.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use itertools::Itertools;

use crate::compare::{self, By, DiffRequest, Question, table};
use crate::engine::{TableFunction, TypedColumns};
use crate::model::{Cancellation, Table, suggestion};
use crate::snapshot::{Location, Snapshot};

type Rows = fn(&Snapshot<'_>, &[String]) -> Result<Table>;
type Columns = fn(&[Option<String>]) -> TypedColumns;

/// Each function's name, most arguments, columns and rows.
const FUNCTIONS: [(&str, usize, Columns, Rows); 1] = [("diff", 3, diff_columns, diff_rows)];

/// A call opens a snapshot of its own. That sees what the statement sees, as the statement's holds the read lock.
pub fn all(location: &Location, cancellation: &Cancellation) -> Vec<TableFunction> {
    let function = |(name, most_arguments, columns, rows): (_, _, _, Rows)| {
        let (location, cancellation) = (location.clone(), cancellation.clone());
        let call =
            Arc::new(move |arguments: &[String]| rows(&Snapshot::open(&location, cancellation.clone())?, arguments));
        TableFunction { name, most_arguments, columns, call }
    };
    FUNCTIONS.map(function).into()
}

fn level(name: &str) -> Result<By> {
    let names = By::value_variants().iter().filter_map(By::to_possible_value).map(|it| it.get_name().to_owned());
    By::from_str(name, true)
        .map_err(|_| anyhow!("diff has no level {name}; {}", suggestion(name, "levels", &names.collect_vec())))
}

fn diff_columns(arguments: &[Option<String>]) -> TypedColumns {
    match arguments.get(2).map(|name| name.as_deref().map(level)) {
        None => table::columns(By::Function),
        Some(Some(Ok(by))) => table::columns(by),
        Some(_) => {
            By::value_variants().iter().flat_map(|&by| table::columns(by)).unique_by(|(name, _)| *name).collect()
        }
    }
}

fn diff_rows(snapshot: &Snapshot<'_>, arguments: &[String]) -> Result<Table> {
    let (base, head, by) = match arguments {
        [base, head] => (base, head, By::Function),
        [base, head, name] => (base, head, level(name)?),
        _ => bail!("write diff(base, head) or diff(base, head, level), with selectors of runs as text"),
    };
    let runs = [snapshot.runs(Some(base))?, snapshot.runs(Some(head))?];
    let comparison = compare::compare(
        snapshot,
        Question::of([base, head]),
        &DiffRequest { by, ..DiffRequest::new(&runs[0], &runs[1], None) },
    )?;
    Ok(table::of_all(&comparison.parts, |diff| diff.rows.iter().collect()))
}
