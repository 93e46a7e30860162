//! A whole result as Arrow batches.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use arrow_array::builder::{Float64Builder, Int64Builder, LargeStringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use itertools::Itertools;
use regex::Regex;
use rusqlite::Connection;

use super::columns;
use super::scan::{self, Scan};
use crate::engine::text;
use crate::model::{Cancellation, RowSink, Value};
use crate::store::catalog::{self, ColumnType};

/// Columns of `samples`, of all runs or of some that are named, and a limit.
static PLAIN_SCAN: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:'[^']*' )+";
    let runs = format!(r"run = {name}|run in \( {name}(?:, {name})*\) ");
    let pattern = format!(r"(?i)^select (\*|\w+(?: , \w+)*) from samples (?:where ({runs}))?(?:limit (\d+) )?$");
    Regex::new(&pattern).expect("a valid pattern")
});

pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

/// The rows that SQLite would give for a plain scan of `samples`, several times sooner. `None` for any other statement.
pub fn scan_samples(connection: &Connection, sql: &str, cancellation: &Cancellation) -> Result<Option<Batches>> {
    let tokens = text::tokens(sql).collect_vec();
    let spaced = tokens.iter().map(|token| format!("{} ", token.as_str())).join("");
    let (Some(parts), relation) = (PLAIN_SCAN.captures(&spaced), catalog::relation("samples")?) else {
        return Ok(None);
    };
    let all = columns::schema(relation, |column| column.kind);
    let named: Option<Vec<usize>> = parts[1].split(" , ").map(|name| all.index_of(&name.to_lowercase()).ok()).collect();
    let schema = match named {
        _ if &parts[1] == "*" => all,
        Some(named) if named.iter().all_unique() => Arc::new(all.project(&named)?),
        _ => return Ok(None),
    };
    // The condition is taken from the statement itself, as spacing splits a name that has a quote in it.
    let place = |word: &str| tokens.iter().find(|token| token.as_str().eq_ignore_ascii_case(word));
    let owners =
        place("where").map_or(scan::ALL, |start| &sql[start.end()..place("limit").map_or(sql.len(), |it| it.start())]);
    let mut left = parts.get(3).and_then(|limit| limit.as_str().parse().ok()).unwrap_or(usize::MAX);
    let mut scan = Scan {
        relation,
        schema: Arc::clone(&schema),
        owners: owners.to_owned(),
        rows: scan::ALL.to_owned(),
        limit: None,
    };
    let mut batches = Vec::new();
    for mut part in scan.parts(connection, 1)? {
        if let scan::Part::Samples(ranges) = &mut part {
            // Each stored batch has at least one sample.
            let ids = &mut ranges.sample_batches;
            ids.end = ids.end.min(ids.start.saturating_add(scan::sql_limit(left)));
        }
        if left == 0 {
            break;
        }
        scan.limit = Some(left);
        scan.read(connection, &[part], &mut |batch| {
            left -= batch.num_rows();
            batches.push(batch);
            cancellation.check()
        })?;
    }
    Ok(Some(Batches { schema, batches }))
}

/// Gathers any result. SQLite's columns have no types, so each takes the narrowest that holds its values.
#[derive(Default)]
pub struct Gatherer {
    names: Vec<String>,
    columns: Vec<Column>,
    rows: usize,
}

enum Column {
    Nulls,
    Integer(Int64Builder),
    Real(Float64Builder),
    Text(LargeStringBuilder),
}

impl RowSink for Gatherer {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        (self.names, self.columns) = (names.to_vec(), names.iter().map(|_| Column::Nulls).collect());
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value, self.rows));
        self.rows += 1;
        Ok(())
    }
}

impl Gatherer {
    /// `declared` gives the type of a column that has no value to tell it by.
    pub fn finish(self, declared: impl Fn(&str) -> ColumnType) -> Result<Batches> {
        let array = |(name, column): (&String, Column)| column.finish(declared(name), self.rows);
        let arrays = self.names.iter().zip(self.columns).map(array).collect_vec();
        let field = |(name, array): (&String, &ArrayRef)| Field::new(name, array.data_type().clone(), true);
        let schema = Arc::new(Schema::new(self.names.iter().zip(&arrays).map(field).collect_vec()));
        Ok(Batches { batches: vec![columns::batch(&schema, arrays, self.rows)?], schema })
    }
}

impl Column {
    fn of(kind: ColumnType, values: impl Iterator<Item = Value>) -> Self {
        let mut column = match kind {
            ColumnType::Integer => Self::Integer(Int64Builder::new()),
            ColumnType::Real => Self::Real(Float64Builder::new()),
            ColumnType::Text => Self::Text(LargeStringBuilder::new()),
        };
        values.enumerate().for_each(|(row, value)| column.push(value, row));
        column
    }

    /// `row` is the number of values so far.
    fn push(&mut self, value: Value, row: usize) {
        let wider = match (&mut *self, &value) {
            (Self::Nulls, Value::Null) => return,
            (Self::Integer(column), Value::Null | Value::Integer(_)) => return column.append_option(value.as_i64()),
            (Self::Real(column), Value::Null | Value::Integer(_) | Value::Real(_)) => {
                return column.append_option(value.as_f64());
            }
            (Self::Text(column), Value::Null | Value::Text(_)) => return column.append_option(value.as_str()),
            (Self::Text(column), number) => return column.append_value(number.to_string()),
            (_, Value::Integer(_)) => ColumnType::Integer,
            (_, Value::Real(_)) => ColumnType::Real,
            (_, Value::Text(_)) => ColumnType::Text,
        };
        let earlier = match self {
            Self::Integer(column) => column.finish().iter().map(Value::from).collect(),
            Self::Real(column) => column.finish().iter().map(Value::from).collect(),
            Self::Nulls | Self::Text(_) => vec![Value::Null; row],
        };
        *self = Self::of(wider, earlier.into_iter().chain([value]));
    }

    fn finish(self, declared: ColumnType, rows: usize) -> ArrayRef {
        match self {
            Self::Nulls => Self::of(declared, std::iter::repeat_n(Value::Null, rows)).finish(declared, rows),
            Self::Integer(mut column) => Arc::new(column.finish()),
            Self::Real(mut column) => Arc::new(column.finish()),
            Self::Text(mut column) => Arc::new(column.finish()),
        }
    }
}
