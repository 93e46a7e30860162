//! Runs, grouped by commit and put in order.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use crate::compare::OrderedMap;
use crate::compare::select;
use crate::git;
use crate::snapshot::selector::{DIRTY, SERIES};

/// The repeats of one measurement.
pub struct Point {
    pub commit: Option<String>,
    pub runs: Vec<String>,
    /// Of the earliest run.
    pub recorded_at: Option<String>,
}

impl Point {
    /// The start of its commit, or else the name of its first run.
    pub fn label(&self) -> String {
        match &self.commit {
            Some(sha) if sha.chars().all(|c| c.is_ascii_hexdigit()) => sha.chars().take(10).collect(),
            Some(name) => name.clone(),
            None => self.runs[0].clone(),
        }
    }
}

/// The runs that measure no commit: merged ones without one, and those of an edited checkout beside those of the clean one.
pub fn strays(connection: &Connection) -> Result<Vec<String>> {
    let sql = "WITH dirty AS (SELECT run FROM run_labels WHERE key = ? AND value = 'yes')
        SELECT run FROM runs WHERE commit_sha IS NULL AND run IN (SELECT run FROM run_origins)
          OR run IN dirty AND commit_sha IN (SELECT commit_sha FROM runs WHERE run NOT IN dirty)";
    Ok(select::<(String,)>(connection, sql, [DIRTY])?.into_iter().map(|(run,)| run).collect())
}

/// By recording time. The commits that the repository has then change places to follow its history.
pub fn in_order(connection: &Connection, runs: &[String], warnings: &mut Vec<String>) -> Result<Vec<Point>> {
    let mut points = by_time(connection, runs)?;
    let with_commit = points.iter().positions(|point| point.commit.is_some()).collect_vec();
    let ranks =
        git::ranks(&points.iter().filter_map(|point| point.commit.as_deref()).collect_vec()).unwrap_or_default();
    let ranked = with_commit.iter().zip(ranks).filter_map(|(&slot, rank)| Some((rank?, slot))).collect_vec();
    if !ranked.is_empty() && ranked.len() < with_commit.len() {
        let missing = with_commit.len() - ranked.len();
        warnings.push(format!("placed by recording time, as this repository lacks them: {missing} of the commits"));
    }
    let mut order = (0..points.len()).collect_vec();
    for (&(_, slot), &(_, point)) in ranked.iter().zip(ranked.iter().sorted()) {
        order[point] = slot;
    }
    points = order.into_iter().zip(points).sorted_by_key(|(slot, _)| *slot).map(|(_, point)| point).collect();
    Ok(points)
}

fn by_time(connection: &Connection, runs: &[String]) -> Result<Vec<Point>> {
    let sql = "SELECT coalesce(recorded_at, ingested_at), commit_sha, recorded_at,
                 (SELECT value FROM run_labels l WHERE l.run = r.run AND key = ?2) FROM runs r WHERE run = ?1";
    type Found = (String, Option<String>, Option<String>, Option<String>);
    let mut found = Vec::new();
    for run in runs {
        found.extend(select::<Found>(connection, sql, [run, SERIES])?.into_iter().map(|row| (row, run)));
    }
    found.sort_by(|a, b| a.0.0.cmp(&b.0.0));
    let mut points = OrderedMap::default();
    for ((_, commit, recorded_at, series), run) in found {
        let key = (commit.clone(), commit.is_none().then(|| series.unwrap_or_else(|| run.clone())));
        points.entry(key).or_insert_with(|| Point { commit, runs: Vec::new(), recorded_at }).runs.push(run.clone());
    }
    Ok(points.into_values().collect())
}
