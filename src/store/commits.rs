//! The rows of `_commits`.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, Row, params};

use crate::model::Map;

/// The `commits` relation and its table describe the fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    pub sha: String,
    pub position: i64,
    pub previous_sha: Option<String>,
    pub parent_sha: Option<String>,
    pub committed_at: Option<String>,
    pub author: Option<String>,
    pub subject: Option<String>,
    pub generation: Option<i64>,
    pub ancestor_sha: Option<String>,
    pub is_traced: bool,
}

/// Reads the columns of `_commits`, in their order.
impl TryFrom<&Row<'_>> for Commit {
    type Error = rusqlite::Error;

    fn try_from(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            sha: row.get(0)?,
            position: row.get(1)?,
            previous_sha: row.get(2)?,
            parent_sha: row.get(3)?,
            committed_at: row.get(4)?,
            author: row.get(5)?,
            subject: row.get(6)?,
            generation: row.get(7)?,
            ancestor_sha: row.get(8)?,
            is_traced: row.get(9)?,
        })
    }
}

pub fn all(connection: &Connection) -> Result<Vec<Commit>> {
    let mut select = connection.prepare_cached("SELECT * FROM _commits ORDER BY position")?;
    Ok(select.query_map([], |row| row.try_into())?.try_collect()?)
}

pub fn save(connection: &Connection, commit: &Commit) -> Result<()> {
    connection.prepare_cached("INSERT OR REPLACE INTO _commits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.execute(
        params![
            commit.sha,
            commit.position,
            commit.previous_sha,
            commit.parent_sha,
            commit.committed_at,
            commit.author,
            commit.subject,
            commit.generation,
            commit.ancestor_sha,
            commit.is_traced
        ],
    )?;
    Ok(())
}

pub fn remove(connection: &Connection, sha: &str) -> Result<()> {
    connection.execute("DELETE FROM _commits WHERE sha = ?", [sha])?;
    Ok(())
}

/// Takes in what another database knows of commits, where that is more. Without `with_source`, no author or subject.
pub fn learn(connection: &Connection, offered: Vec<Commit>, with_source: bool) -> Result<()> {
    let known: Map<String, Commit> = all(connection)?.into_iter().map(|commit| (commit.sha.clone(), commit)).collect();
    // Git's word that a commit has no measured ancestor holds only among the commits that it was asked about.
    let knew_all = offered.iter().filter(|commit| known.contains_key(&commit.sha)).count() == known.len();
    if offered.iter().any(|commit| !known.contains_key(&commit.sha)) {
        connection.execute("UPDATE _commits SET is_traced = 0", [])?;
    }
    for commit in offered {
        let old = known.get(&commit.sha);
        if old.is_none_or(|old| old.committed_at.is_none() || knew_all && commit.is_traced) {
            let text = |new: &Option<String>, old: Option<&Option<String>>| {
                new.clone().filter(|_| with_source).or(old.cloned().flatten())
            };
            let (author, subject) =
                (text(&commit.author, old.map(|it| &it.author)), text(&commit.subject, old.map(|it| &it.subject)));
            save(connection, &Commit { author, subject, is_traced: commit.is_traced && knew_all, ..commit })?;
        } else if let Some(old) = old.filter(|old| with_source && old.subject.is_none() && commit.subject.is_some()) {
            save(connection, &Commit { author: commit.author, subject: commit.subject, ..old.clone() })?;
        }
    }
    Ok(())
}

pub fn remove_author_and_subject(connection: &Connection, sha: &str) -> Result<()> {
    connection.execute("UPDATE _commits SET author = NULL, subject = NULL WHERE sha = ?", [sha])?;
    Ok(())
}
