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
    let before = all(connection)?;
    let after = learned(before.clone(), offered, with_source);
    let mut changed = after.iter().enumerate().filter(|&(at, commit)| before.get(at) != Some(commit));
    changed.try_for_each(|(_, commit)| save(connection, commit))
}

/// The `known` commits with what is `offered` about them, and then the new ones. None changes its place in the history.
pub fn learned(mut known: Vec<Commit>, offered: Vec<Commit>, with_source: bool) -> Vec<Commit> {
    let mut places: Map<String, usize> = known.iter().map(|commit| commit.sha.clone()).zip(0..).collect();
    // Git's word that a commit has no measured ancestor holds only among the commits that it was asked about.
    let knew_all = offered.iter().filter(|commit| places.contains_key(&commit.sha)).count() == known.len();
    let (mut newest, mut has_only_tips) = (known.iter().filter_map(|commit| commit.generation).max(), true);
    let mut is_traced_anew = vec![false; known.len()];
    for mut commit in offered {
        commit.is_traced &= knew_all;
        if !with_source {
            (commit.author, commit.subject) = (None, None);
        }
        let Some(&at) = places.get(&commit.sha) else {
            // The child of a known commit that is newer than all of them comes between no two, so git need not be asked.
            let parent = commit.parent_sha.as_ref().filter(|sha| places.contains_key(*sha));
            if parent.is_some() && commit.generation > newest {
                (commit.ancestor_sha, commit.is_traced, newest) = (parent.cloned(), true, commit.generation);
                is_traced_anew.push(knew_all);
            } else {
                has_only_tips = false;
                is_traced_anew.push(true);
            }
            places.insert(commit.sha.clone(), known.len());
            known.push(Commit { position: known.len() as i64 + 1, ..commit });
            continue;
        };
        let old = &mut known[at];
        if old.committed_at.is_none() || commit.is_traced {
            let (author, subject) = (commit.author.or(old.author.take()), commit.subject.or(old.subject.take()));
            *old = Commit { author, subject, position: old.position, previous_sha: old.previous_sha.take(), ..commit };
            is_traced_anew[at] = true;
        } else if old.subject.is_none() && commit.subject.is_some() {
            (old.author, old.subject) = (commit.author, commit.subject);
        }
    }
    known.iter_mut().zip(is_traced_anew).for_each(|(commit, is_anew)| commit.is_traced &= has_only_tips || is_anew);
    known
}

pub fn remove_author_and_subject(connection: &Connection, sha: &str) -> Result<()> {
    connection.execute("UPDATE _commits SET author = NULL, subject = NULL WHERE sha = ?", [sha])?;
    Ok(())
}
