//! A folder with a CSV file for each relation.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::delimited::{Delimited, Dialect, Separator};
use super::file::Destination;
use super::rows::{self, ExportedRun};
use crate::compare::history;
use crate::engine::member::Member;
use crate::model::{RowSink, Value, interrupt};
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner};

pub fn write(snapshot: &Snapshot<'_>, runs: &[ExportedRun], folder: &Path, guard_formulas: bool) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let dialect = Dialect { separator: Separator::Comma, guard_formulas, for_terminal: false };
    history::stored::complete(snapshot)?;
    let (binaries, commits) = (rows::binaries(snapshot, runs)?, rows::commits(snapshot, runs)?);
    let comparisons = rows::comparisons(snapshot, runs)?;
    let mut with_source = Vec::new();
    for run in runs {
        if rows::shows_source(snapshot, &run.run)? {
            with_source.extend(rows::binaries(snapshot, std::slice::from_ref(run))?);
        }
    }
    let with_source = with_source.into_iter().sorted().dedup().collect_vec();
    let mut files = Vec::new();
    for relation in catalog::relations() {
        let mut file = Destination::create(Some(&folder.join(format!("{}.csv", relation.name))))?;
        let mut csv = Delimited::new(&mut file, dialect);
        csv.row(relation.columns.iter().map(|column| column.name.into()).collect())?;
        let mut body = Body(csv);
        let mut of_each = |owners: &[String]| {
            owners.iter().try_for_each(|owner| rows::stream_owned(snapshot, relation, owner, &mut body))
        };
        match relation.owner() {
            Owner::Binary if rows::SOURCE_RELATIONS.contains(&relation.name) => of_each(&with_source),
            Owner::Binary => of_each(&binaries),
            Owner::Comparison => of_each(&comparisons),
            Owner::History => of_each(&commits),
            Owner::Run | Owner::Stack => Ok(()),
        }?;
        if Member::Run(String::new()).relations().any(|of_runs| of_runs.name == relation.name) {
            runs.iter().try_for_each(|run| run.stream(snapshot, relation, &mut body))?;
        }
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
