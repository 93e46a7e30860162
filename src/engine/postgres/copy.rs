//! A relation's columns in PostgreSQL's types, and its rows into a table by binary `COPY`.

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use postgres::Client;
use postgres::binary_copy::BinaryCopyInWriter;
use postgres::types::{ToSql, Type};

use crate::model::{RowSink, Value, interrupt};
use crate::store::catalog::{Column, ColumnType, Relation};

pub fn column_type(column: &Column) -> Type {
    match column.kind {
        _ if column.is_time() => Type::TIMESTAMPTZ,
        // Each database numbers its stacks from 1, so here they are `RUN:N`.
        _ if column.name == "stack_id" => Type::TEXT,
        ColumnType::Integer => Type::INT8,
        ColumnType::Real => Type::FLOAT8,
        ColumnType::Text => Type::TEXT,
    }
}

pub fn column_definition(column: &Column) -> String {
    // Text sorts by its bytes, as on the other engines.
    let collation = if column_type(column) == Type::TEXT { " COLLATE \"C\"" } else { "" };
    format!("\"{}\" {}{collation}", column.name, column_type(column))
}

pub fn column_list(relation: &Relation) -> String {
    relation.columns.iter().map(|column| format!("\"{}\"", column.name)).join(", ")
}

/// Sends the rows that `produce` gives. `run` is the one whose stacks they may refer to.
pub fn stream(
    client: &mut Client,
    relation: &Relation,
    run: &str,
    produce: impl FnOnce(&mut dyn RowSink) -> Result<()>,
) -> Result<()> {
    let types = relation.columns.iter().map(column_type).collect();
    let mut copy = Copy { relation, types, run, idle: Some(client), writer: None };
    produce(&mut copy)?;
    copy.writer.map(BinaryCopyInWriter::finish).transpose()?;
    Ok(())
}

pub fn rows(client: &mut Client, relation: &Relation, rows: impl IntoIterator<Item = Vec<Value>>) -> Result<()> {
    stream(client, relation, "", |sink| rows.into_iter().try_for_each(|row| sink.row(row)))
}

/// Starts with the first row, as most of a run's relations have none.
struct Copy<'a> {
    relation: &'a Relation,
    types: Vec<Type>,
    run: &'a str,
    idle: Option<&'a mut Client>,
    writer: Option<BinaryCopyInWriter<'a>>,
}

impl RowSink for Copy<'_> {
    fn columns(&mut self, _names: &[String]) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        interrupt::check()?;
        let Relation { name, columns, .. } = self.relation;
        if let Some(client) = self.idle.take() {
            let listed = column_list(self.relation);
            let writer = client.copy_in(&format!("COPY {name} ({listed}) FROM STDIN (FORMAT binary)"))?;
            self.writer = Some(BinaryCopyInWriter::new(writer, &self.types));
        }
        let cells = values.into_iter().zip(&self.types).zip(columns).map(|((value, kind), column)| match value {
            Value::Integer(number) if column.name == "stack_id" => cell(format!("{}:{number}", self.run).into(), kind),
            value => cell(value, kind).with_context(|| format!("{name}.{}", column.name)),
        });
        let cells: Vec<_> = cells.try_collect()?;
        Ok(self.writer.as_mut().context("the copy did not start")?.write_raw(cells)?)
    }
}

fn cell(value: Value, kind: &Type) -> Result<Box<dyn ToSql + Sync>> {
    Ok(match (value, kind) {
        (Value::Null, &Type::INT8) => Box::new(None::<i64>),
        (Value::Null, &Type::FLOAT8) => Box::new(None::<f64>),
        (Value::Null, &Type::TIMESTAMPTZ) => Box::new(None::<SystemTime>),
        (Value::Null, _) => Box::new(None::<String>),
        (Value::Integer(number), &Type::INT8) => Box::new(number),
        (Value::Integer(number), &Type::FLOAT8) => Box::new(number as f64),
        (Value::Real(number), &Type::FLOAT8) => Box::new(number),
        (Value::Text(text), &Type::TIMESTAMPTZ) => Box::new(SystemTime::try_from(text.parse::<jiff::Timestamp>()?)?),
        // PostgreSQL's text cannot hold a zero byte.
        (Value::Text(text), &Type::TEXT) => Box::new(text.replace('\0', "\u{fffd}")),
        (other, _) => bail!("{other} is no {kind}"),
    })
}
