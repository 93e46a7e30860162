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
    report.add("source text", altered(connection, "_texts", |hash| texts::packed(connection, hash)))?;
    let graph = |hash: &str| {
        Ok(connection.query_row("SELECT gcno FROM _coverage_graphs WHERE hash = ?", [hash], |row| row.get(0))?)
    };
    report.add("gcov graphs", altered(connection, "_coverage_graphs", graph))?;
    report.faults.extend(faults_of_runs(connection, &runs::names(connection)?)?);
    Ok(report.faults)
}

/// The part of [`faults`] that concerns the stacks and totals of these runs.
pub fn faults_of_runs(connection: &Connection, names: &[String]) -> Result<Vec<String>> {
    let mut report = Report::default();
    for name in names {
        let (run, subject) = (runs::id(connection, name)?, format!("run {name}"));
        let of_run = |faults: Vec<String>| faults.iter().map(|fault| format!("{subject}: {fault}")).collect();
        report.add(&subject, modules::of_run(connection, run).map(|_| Vec::new()))?;
        report.add(&subject, stacks::faults(connection, run).map(of_run))?;
        report.add(&subject, totals::faults(connection, name).map(of_run))?;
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

/// The compressed files of a table that no longer have the hash beside them.
fn altered(
    connection: &Connection,
    table: &str,
    packed: impl Fn(&str) -> Result<Option<Vec<u8>>>,
) -> Result<Vec<String>> {
    let mut count = 0;
    for hash in strings(connection, &format!("SELECT hash FROM {table}"))? {
        let content = texts::unpack(&packed(&hash)?.unwrap_or_default());
        count += usize::from(!content.is_ok_and(|content| texts::hash(&content) == hash));
    }
    Ok(Vec::from_iter((count > 0).then(|| format!("{count} rows of {table} do not unpack to what was stored"))))
}

fn strings(connection: &Connection, sql: &str) -> Result<Vec<String>> {
    Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.try_collect()?)
}
