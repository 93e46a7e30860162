//! A folder with a CSV file for each relation.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::delimited::{Delimited, Dialect, Separator};
use super::file::Destination;
use super::rows::{self, Selection};
use crate::engine::owner::Owner;
use crate::model::{RowSink, Value, interrupt};
use crate::store::catalog;

pub fn write(connection: &Connection, selections: &[Selection], folder: &Path, guard_formulas: bool) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let dialect = Dialect { separator: Separator::Comma, guard_formulas, for_terminal: false };
    let binaries = rows::binaries(connection, selections)?;
    let mut files = Vec::new();
    for relation in catalog::relations() {
        let mut file = Destination::create(Some(&folder.join(format!("{}.csv", relation.name))))?;
        let mut csv = Delimited::new(&mut file, dialect);
        csv.row(relation.columns.iter().map(|column| column.name.into()).collect())?;
        let mut body = Body(csv);
        match Owner::of(relation) {
            Owner::Binary => {
                binaries.iter().try_for_each(|key| rows::stream_binary(connection, relation, key, &mut body))
            }
            _ => selections.iter().try_for_each(|selection| selection.stream(connection, relation, &mut body)),
        }?;
        files.push(file);
    }
    // Named last, so that a failure leaves no mix of two exports.
    Ok(files.iter_mut().try_for_each(Write::flush)?)
}

/// Takes the rows of many results under one header.
struct Body<'a>(Delimited<'a>);

impl RowSink for Body<'_> {
    fn columns(&mut self, _names: &[String]) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        interrupt::check()?;
        self.0.row(values)
    }
}
