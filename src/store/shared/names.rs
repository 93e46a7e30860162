//! Writes a binary's functions and source files, with their names and paths shared.

use anyhow::Result;
use rusqlite::Connection;

use super::Strings;
use crate::model::facts::{Facts, Function, ModuleId, RepoFile};
use crate::store::bulk::{self, row};
use crate::store::facts::row_id;

/// Each function comes with its place in the module, and replaces what is there.
pub fn save_functions<'a>(
    connection: &'a Connection,
    module: ModuleId,
    functions: impl Iterator<Item = (usize, &'a Function)>,
) -> Result<()> {
    let mut strings = Strings::new(connection)?;
    let rows = functions.map(|(index, function)| {
        Ok(row![
            row_id(module, index as u32),
            module.0,
            strings.id(&function.label)?,
            strings.id(&function.name)?,
            strings.id(&function.base_name)?,
            strings.optional_id(function.origin.as_deref())?,
            strings.optional_id(function.decl_file.as_deref())?,
            function.decl_line,
        ])
    });
    bulk::replace(connection, "_module_functions", rows.collect::<Result<Vec<_>>>()?)
}

/// Writes the files that follow the `stored` ones, without their texts.
pub fn save_files(connection: &Connection, facts: &Facts, stored: usize) -> Result<()> {
    let (module, mut strings) = (facts.module.id, Strings::new(connection)?);
    let new = facts.files.iter().enumerate().skip(stored);
    let rows = new.map(|(index, file)| {
        Ok(row![row_id(module, index as u32), module.0, strings.id(&file.path)?, None::<i64>, false])
    });
    bulk::insert(
        connection,
        "_module_files (id, module_id, path_id, text_id, doubtful)",
        rows.collect::<Result<Vec<_>>>()?,
    )
}

/// Writes where each of a binary's stored files is in the repository.
pub fn save_repo_files(connection: &Connection, facts: &Facts) -> Result<()> {
    let mut strings = Strings::new(connection)?;
    for (index, file) in (0..).zip(&facts.files) {
        let Some(RepoFile { path, owners }) = &file.in_repository else { continue };
        let sql = "UPDATE _module_files SET repo_file_id = ?2, owners_id = ?3
                   WHERE id = ?1 AND (repo_file_id, owners_id) IS NOT (?2, ?3)";
        let ids = (row_id(facts.module.id, index), strings.id(path)?, strings.optional_id(owners.as_deref())?);
        connection.prepare_cached(sql)?.execute(ids)?;
    }
    Ok(())
}
