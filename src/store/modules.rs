//! The rows of `_modules`, and each run's links to them.

use anyhow::{Context, Result};
use rusqlite::{Connection, params};

use super::bulk::{self, row};
use super::runs::RunId;
use crate::model::facts::{Evidence, Module, ModuleId, NamesHash};
use crate::model::{IdSource, ModuleRef, ModuleWarning, Set};

/// One of a profile's modules, as it was recorded and as it turned out.
#[derive(Clone, Debug)]
pub struct RunModule {
    pub module: ModuleId,
    pub recorded: ModuleRef,
    pub warnings: Vec<ModuleWarning>,
}

pub fn by_id(connection: &Connection, id: ModuleId) -> Result<Module> {
    select(connection, "id", id.0)?.pop().context("the database is damaged: a run refers to a binary that is not there")
}

pub fn by_key(connection: &Connection, key: &str) -> Result<Option<Module>> {
    Ok(select(connection, "build_id", key)?.pop())
}

pub fn by_short_id(connection: &Connection, short_id: &str) -> Result<Vec<Module>> {
    select(connection, "short_id", short_id)
}

fn select(connection: &Connection, column: &str, value: impl rusqlite::ToSql) -> Result<Vec<Module>> {
    let mut statement = connection.prepare_cached(&format!(
        "SELECT id, build_id, short_id, name, path, arch, build_id_source, code_hash, evidence, settled,
           has_symbols, has_lines, has_inlines, has_code, names_hash FROM _modules WHERE {column} = ? ORDER BY id"
    ))?;
    let rows = statement.query_map([value], |row| {
        let (source, evidence): (String, u8) = (row.get(6)?, row.get(8)?);
        Ok(Module {
            id: ModuleId(row.get(0)?),
            key: row.get(1)?,
            short_id: row.get(2)?,
            name: row.get(3)?,
            path: row.get(4)?,
            arch: row.get(5)?,
            id_source: IdSource::ALL.into_iter().find(|known| known.as_str() == source).unwrap_or(IdSource::Recording),
            code_hash: row.get(7)?,
            evidence: Evidence::ALL.get(usize::from(evidence)).copied().unwrap_or_default(),
            settled: row.get(9)?,
            has_symbols: row.get(10)?,
            has_lines: row.get(11)?,
            has_inlines: row.get(12)?,
            has_code: row.get(13)?,
            names_hash: row.get::<_, Option<String>>(14)?.as_deref().and_then(NamesHash::parse),
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub fn next_id(connection: &Connection) -> Result<ModuleId> {
    Ok(ModuleId(connection.query_row("SELECT coalesce(max(id), 0) + 1 FROM _modules", [], |row| row.get(0))?))
}

pub fn save(connection: &Connection, module: &Module) -> Result<()> {
    let mut statement =
        connection.prepare_cached("INSERT OR REPLACE INTO _modules VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?;
    statement.execute(params![
        module.id.0,
        module.key,
        module.short_id,
        module.name,
        module.path,
        module.arch,
        module.id_source.as_str(),
        module.code_hash,
        module.evidence as u8,
        module.settled,
        module.has_symbols,
        module.has_lines,
        module.has_inlines,
        module.has_code,
        module.names_hash.map(|names| names.to_string()),
    ])?;
    Ok(())
}

pub fn of_run(connection: &Connection, run: RunId) -> Result<Vec<RunModule>> {
    let mut statement = connection
        .prepare_cached("SELECT module_id, recorded, findings FROM _run_modules WHERE run_id = ? ORDER BY position")?;
    let rows = statement.query_and_then([run.0], |row| {
        let (module, recorded, warnings): (i64, String, String) = row.try_into()?;
        Ok(RunModule {
            module: ModuleId(module),
            recorded: serde_json::from_str(&recorded)?,
            warnings: serde_json::from_str(&warnings)?,
        })
    })?;
    rows.collect()
}

pub fn set_of_run(connection: &Connection, run: RunId, modules: &[RunModule]) -> Result<()> {
    connection.execute("DELETE FROM _run_modules WHERE run_id = ?", [run.0])?;
    let json = |link: &RunModule| Ok((serde_json::to_string(&link.recorded)?, serde_json::to_string(&link.warnings)?));
    let texts: Vec<_> = modules.iter().map(json).collect::<Result<_>>()?;
    let rows = modules.iter().zip(&texts).enumerate();
    let rows = rows.map(|(position, (link, (recorded, warnings)))| {
        row![run.0, position, link.module.0, recorded.as_str(), warnings.as_str()]
    });
    bulk::insert(connection, "_run_modules", rows)
}

pub fn runs_using(connection: &Connection, module: ModuleId) -> Result<Vec<RunId>> {
    let mut statement = connection.prepare_cached("SELECT DISTINCT run_id FROM _run_modules WHERE module_id = ?")?;
    Ok(statement.query_map([module.0], |row| Ok(RunId(row.get(0)?)))?.collect::<Result<_, _>>()?)
}

/// The short build-id, or else the code hash, of each binary that has its symbols.
pub fn short_keys_with_symbols(connection: &Connection) -> Result<Set<String>> {
    let sql = "SELECT coalesce(short_id, code_hash) AS mark FROM _modules WHERE mark IS NOT NULL AND has_symbols";
    Ok(connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
