//! Writes a binary's functions and source files, with their names and paths shared.

use anyhow::Result;
use rusqlite::Connection;

use super::StringIds;
use crate::model::facts::{Facts, Function, ModuleId, RepoFile};
use crate::store::bulk::{self, row};
use crate::store::facts::row_id;

/// Each function comes with its place in the module, and replaces what is there.
pub fn save_functions<'a>(
    connection: &Connection,
    module: ModuleId,
    functions: impl Iterator<Item = (usize, &'a Function)> + Clone,
) -> Result<()> {
    let texts = |Function { label, name, base_name, origin, decl_file, .. }: &'a Function| {
        [Some(label), Some(name), Some(base_name), origin.as_ref(), decl_file.as_ref()]
            .map(|text| text.map(String::as_str))
    };
    let strings = StringIds::store(connection, functions.clone().flat_map(|(_, function)| texts(function)).flatten())?;
    let rows = functions.map(|(index, function)| {
        let [label, name, base_name, origin, decl_file] = texts(function).map(|text| strings.of_optional(text));
        row![row_id(module, index as u32), module.0, label, name, base_name, origin, decl_file, function.decl_line]
    });
    bulk::replace(connection, "_module_functions", rows)
}

/// Writes the files that follow the `stored` ones, without their texts.
pub fn save_files(connection: &Connection, facts: &Facts, stored: usize) -> Result<()> {
    let (module, new) = (facts.module.id, facts.files.iter().enumerate().skip(stored));
    let strings = StringIds::store(connection, new.clone().map(|(_, file)| file.path.as_str()))?;
    let rows = new
        .map(|(index, file)| row![row_id(module, index as u32), module.0, strings.of(&file.path), None::<i64>, false]);
    bulk::insert(connection, "_module_files (id, module_id, path_id, text_id, doubtful)", rows)
}

/// Writes where each of a binary's stored files is in the repository.
pub fn save_repo_files(connection: &Connection, facts: &Facts) -> Result<()> {
    let placed = (0..).zip(&facts.files).filter_map(|(index, file)| Some((index, file.in_repository.as_ref()?)));
    let texts = placed.clone().flat_map(|(_, RepoFile { path, owners })| [Some(&**path), owners.as_deref()]);
    let strings = StringIds::store(connection, texts.flatten())?;
    for (index, RepoFile { path, owners }) in placed {
        let sql = "UPDATE _module_files SET repo_file_id = ?2, owners_id = ?3
                   WHERE id = ?1 AND (repo_file_id, owners_id) IS NOT (?2, ?3)";
        let ids = (row_id(facts.module.id, index), strings.of(path), strings.of_optional(owners.as_deref()));
        connection.prepare_cached(sql)?.execute(ids)?;
    }
    Ok(())
}
