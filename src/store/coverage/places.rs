//! Where the source files of a gcov run lie in the repository, and who owns them.

use anyhow::Result;
use rusqlite::Connection;

use crate::model::facts::RepoFile;
use crate::store::runs::RunId;

/// The recorded paths of the run's files, each with its place if that is known.
pub fn of_run(connection: &Connection, run: RunId) -> Result<Vec<(String, Option<RepoFile>)>> {
    let mut select =
        connection.prepare_cached("SELECT path, repo_file, owners FROM _coverage_files WHERE run_id = ?")?;
    let files = select.query_map([run.0], |row| {
        let (path, repo_file, owners): (String, Option<String>, Option<String>) = row.try_into()?;
        Ok((path, repo_file.map(|path| RepoFile { path: path.into(), owners: owners.map(Into::into) })))
    })?;
    Ok(files.collect::<Result<_, _>>()?)
}

/// A file with no place keeps the one that it has. Returns whether anything was new.
pub fn save(connection: &Connection, run: RunId, files: &[(String, Option<RepoFile>)]) -> Result<bool> {
    let mut update = connection.prepare_cached(
        "UPDATE _coverage_files SET repo_file = ?3, owners = coalesce(?4, owners)
         WHERE run_id = ?1 AND path = ?2 AND (repo_file, owners) IS NOT (?3, coalesce(?4, owners))",
    )?;
    let mut changed = 0;
    for (path, place) in files.iter().filter_map(|(path, place)| Some((path, place.as_ref()?))) {
        changed += update.execute((run.0, path, &*place.path, place.owners.as_deref()))?;
    }
    Ok(changed > 0)
}
