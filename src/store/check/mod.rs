//! Verifies a database: SQLite's own structure, the references between tables, and each run's totals.

mod coverage;
mod references;
mod stacks;
mod totals;

use anyhow::{Error, Result};
use itertools::Itertools;
use rusqlite::{Connection, ErrorCode};

use super::{catalog, modules, runs, texts};
use crate::model::interrupt;

const MOST_STRUCTURAL_FAULTS: usize = 20;

/// Describes what is wrong, one fault a line. Call it in a transaction, so that it sees one state.
pub fn faults(connection: &Connection) -> Result<Vec<String>> {
    let mut report = Report::default();
    report.add("SQLite", structure(connection))?;
    // No row can be trusted in a file whose pages or tables are broken.
    if !report.faults.is_empty() {
        return Ok(report.faults);
    }
    for sql in references::queries().chain(coverage::TOTALS.map(str::to_owned)) {
        report.add("the tables", strings(connection, &sql))?;
    }
    report.add("source text", altered(connection, "content", "_texts"))?;
    report.add("gcov graphs", altered(connection, "gcno", "_coverage_graphs"))?;
    let frames = stacks::frames_by_location(connection).map(Some).or_else(|error| {
        report.add("the frames", Err(error))?;
        anyhow::Ok(None)
    })?;
    for name in runs::names(connection)? {
        let (run, subject) = (runs::id(connection, &name)?, format!("run {name}"));
        let of_run = |faults: Vec<String>| faults.iter().map(|fault| format!("{subject}: {fault}")).collect();
        report.add(&subject, modules::of_run(connection, run).map(|_| Vec::new()))?;
        if let Some(frames) = &frames {
            report.add(&subject, stacks::faults(connection, run, frames).map(of_run))?;
        }
        report.add(&subject, totals::faults(connection, &name).map(of_run))?;
    }
    Ok(report.faults)
}

/// Whether SQLite found the file's own structure broken.
pub fn is_corruption(error: &Error) -> bool {
    code(error) == Some(ErrorCode::DatabaseCorrupt)
}

fn code(error: &Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

#[derive(Default)]
struct Report {
    faults: Vec<String>,
}

impl Report {
    /// Rows that cannot even be read are a fault too, unless the machine is to blame.
    fn add(&mut self, subject: &str, found: Result<Vec<String>>) -> Result<()> {
        use ErrorCode::{DatabaseBusy, DiskFull, OutOfMemory, SystemIoFailure};
        interrupt::check()?;
        match found {
            Ok(faults) => self.faults.extend(faults),
            Err(error) if matches!(code(&error), Some(DatabaseBusy | DiskFull | OutOfMemory | SystemIoFailure)) => {
                return Err(error);
            }
            Err(error) => self.faults.push(format!("{subject}: {error}")),
        }
        Ok(())
    }
}

fn structure(connection: &Connection) -> Result<Vec<String>> {
    let found = strings(connection, &format!("PRAGMA integrity_check({MOST_STRUCTURAL_FAULTS})"))?;
    let lines = found.iter().flat_map(|text| text.lines()).filter(|line| *line != "ok" && !line.starts_with("***"));
    let mut faults = lines.map(|line| format!("SQLite: {line}")).collect_vec();
    if faults.is_empty() {
        let unreadable = catalog::relations().iter().filter_map(|relation| {
            let columns = relation.columns.iter().map(|column| column.name).join(", ");
            let error = connection.prepare(&format!("SELECT {columns} FROM {}", relation.name)).err()?;
            Some(format!("the relation {} cannot be read: {error}", relation.name))
        });
        faults.extend(unreadable);
    }
    Ok(faults)
}

/// The compressed files in a column that no longer have the hash beside them.
fn altered(connection: &Connection, column: &str, table: &str) -> Result<Vec<String>> {
    let mut select = connection.prepare(&format!("SELECT hash, {column} FROM {table}"))?;
    let is_whole = |row: &rusqlite::Row<'_>| {
        let (hash, packed): (String, Vec<u8>) = row.try_into()?;
        Ok(texts::unpack(&packed).is_ok_and(|content| texts::hash(&content) == hash))
    };
    let count = select.query_map([], is_whole)?.process_results(|rows| rows.filter(|is_whole| !is_whole).count())?;
    Ok(Vec::from_iter((count > 0).then(|| format!("{count} rows of {table} do not unpack to what was stored"))))
}

fn strings(connection: &Connection, sql: &str) -> Result<Vec<String>> {
    Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.try_collect()?)
}
