//! A run's rows, read back or overwritten when it is copied or loaded.

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::Connection;

use super::facts::{row_id, split_row_id};
use super::runs::{self, Origin, RunId, RunIdentity};
use crate::model::facts::{FileIndex, ModuleId};
use crate::model::{Diagnostic, DiagnosticKind, Set};

/// Every run, oldest first.
pub fn identities(connection: &Connection) -> Result<Vec<(RunId, RunIdentity)>> {
    let mut labels = connection.prepare("SELECT key, value FROM _labels WHERE run_id = ?")?;
    let mut select = connection.prepare("SELECT id, name, digest, commit_sha, branch FROM _runs ORDER BY id")?;
    let rows = select.query_map([], |row| {
        let (id, name, digest, commit, branch) = row.try_into()?;
        let labels = labels.query_map([id], |row| row.try_into())?.try_collect()?;
        Ok((RunId(id), RunIdentity { name, digest, commit, branch, labels }))
    })?;
    Ok(rows.try_collect()?)
}

/// Gives `run` the origins and the time of ingest of a run of another database.
pub fn provenance(connection: &Connection, run: RunId, source: &Connection, source_run: RunId) -> Result<()> {
    let time: String =
        source.query_row("SELECT ingested_at FROM _runs WHERE id = ?", [source_run.0], |row| row.get(0))?;
    connection.execute("UPDATE _runs SET ingested_at = ? WHERE id = ?", (time, run.0))?;
    let mut select = source.prepare_cached("SELECT origin, digest, factor FROM _origins WHERE run_id = ?")?;
    let origins = select.query_map([source_run.0], |row| {
        row.try_into().map(|(name, digest, factor)| Origin { name, digest, factor })
    })?;
    runs::add_origins(connection, run, &origins.collect::<Result<Vec<_>, _>>()?)
}

pub fn diagnostics(connection: &Connection, run: RunId, derived: bool) -> Result<Vec<Diagnostic>> {
    let mut select = connection.prepare_cached(
        "SELECT kind, module, count, message FROM _diagnostics WHERE run_id = ? AND derived = ? ORDER BY rowid",
    )?;
    let rows = select.query_and_then((run.0, derived), |row| {
        let (kind, module, count, message): (String, _, _, _) = row.try_into()?;
        let kind = DiagnosticKind::from_name(&kind).with_context(|| format!("has an unknown diagnostic, {kind}"))?;
        Ok(Diagnostic { kind, module, count, message })
    })?;
    rows.collect()
}

pub fn replace_derived_diagnostics(connection: &Connection, run: RunId, diagnostics: &[Diagnostic]) -> Result<()> {
    connection.execute("DELETE FROM _diagnostics WHERE run_id = ? AND derived", [run.0])?;
    runs::add_diagnostics(connection, run, diagnostics, true)
}

/// The source lines that are kept of a binary, with or without their text.
pub fn source_lines(connection: &Connection, module: ModuleId) -> Result<Vec<(FileIndex, u32)>> {
    let mut select =
        connection.prepare_cached("SELECT file_id, line FROM _source_lines WHERE file_id BETWEEN ? AND ?")?;
    let rows = select.query_map([row_id(module, 0), row_id(module, u32::MAX)], |row| {
        Ok((FileIndex(split_row_id(row.get(0)?).1), row.get(1)?))
    })?;
    Ok(rows.try_collect()?)
}

pub fn text(connection: &Connection, module: ModuleId, path: &str) -> Result<String> {
    let sql = "SELECT text_id FROM _files WHERE module_id = ? AND path = ?";
    super::texts::text(connection, connection.query_row(sql, (module.0, path), |row| row.get(0))?)
}

/// The paths of a binary's files whose text is stored, each with whether that is in doubt.
pub fn files_with_text(connection: &Connection, module: ModuleId) -> Result<Set<(String, bool)>> {
    let mut select =
        connection.prepare_cached("SELECT path, doubtful FROM _files WHERE module_id = ? AND text_id NOTNULL")?;
    Ok(select.query_map([module.0], |row| row.try_into())?.try_collect()?)
}

/// The paths of the others, and of those whose text is in doubt.
pub fn files_wanting_text(connection: &Connection, module: ModuleId) -> Result<Vec<(String, bool)>> {
    let sql = "SELECT path, doubtful FROM _files WHERE module_id = ? AND (text_id ISNULL OR doubtful)";
    Ok(connection.prepare_cached(sql)?.query_map([module.0], |row| row.try_into())?.try_collect()?)
}

pub fn compilers(connection: &Connection, module: ModuleId) -> Result<Vec<String>> {
    let mut select = connection.prepare_cached("SELECT compiler FROM _compilers WHERE module_id = ?")?;
    Ok(select.query_map([module.0], |row| row.get(0))?.try_collect()?)
}
