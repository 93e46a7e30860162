//! Stored comparisons. One name has a part for each benchmark and testbed, and each part is a comparison of its own.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::bulk::{self, row};
use super::cells::{self, Inserter};
use super::identity::ComparisonKey;
use super::{catalog, runs, tables};
use crate::model::{Map, Table, Value};

pub const SIDES: [&str; 2] = ["base", "head"];
/// The columns that a part's other relations take from its summary.
pub const KEY_COLUMNS: [&str; 3] = ["comparison", "benchmark", "testbed"];

/// One benchmark's part of a comparison. A column that a table lacks is stored as NULL.
#[derive(Clone, Default)]
pub struct StoredComparison {
    /// Its one row of `comparisons`.
    pub summary: Table,
    /// Its rows of `comparison_rows`.
    pub rows: Table,
    /// Its rows of `comparison_metrics`.
    pub metrics: Table,
    /// Its rows of `comparison_causes`.
    pub causes: Table,
    /// Its rows of `observations`.
    pub observations: Table,
    /// The names of the base's runs, and those of the head's. There are none if nothing was sampled.
    pub runs: [Vec<String>; 2],
}

impl StoredComparison {
    pub fn key(&self, name: &str) -> ComparisonKey {
        ComparisonKey { name: name.to_owned(), benchmark: self.text("benchmark"), testbed: self.text("testbed") }
    }

    fn text(&self, column: &str) -> Option<String> {
        Some(self.summary.project(&[column]).rows.first()?[0].as_str()?.to_owned())
    }
}

/// A run that a comparison was made from, as it was then.
#[derive(PartialEq)]
struct ComparedRun {
    side: String,
    name: String,
    digest: Option<String>,
}

struct Part {
    stored: StoredComparison,
    runs: Vec<ComparedRun>,
}

impl Part {
    /// Without runs, only the time at which it was saved tells one measurement from another.
    fn is_of_same_measurement(&self, other: &Self) -> bool {
        let is_same_run = |(a, b): (&ComparedRun, &ComparedRun)| {
            (&a.side, &a.name) == (&b.side, &b.name) && a.digest.iter().chain(&b.digest).all_equal()
        };
        self.runs.len() == other.runs.len()
            && self.runs.iter().zip(&other.runs).all(is_same_run)
            && (!self.runs.is_empty() || self.stored.text("saved_at") == other.stored.text("saved_at"))
    }
}

pub fn names(connection: &Connection) -> Result<Vec<String>> {
    let mut select = connection.prepare("SELECT comparison FROM _comparisons GROUP BY 1 ORDER BY min(id)")?;
    Ok(select.query_map([], |row| row.get(0))?.try_collect()?)
}

fn ids(connection: &Connection, condition: &str, parameters: impl rusqlite::Params) -> Result<Vec<i64>> {
    let mut select =
        connection.prepare_cached(&format!("SELECT id FROM _comparisons WHERE {condition} ORDER BY id"))?;
    Ok(select.query_map(parameters, |row| row.get(0))?.try_collect()?)
}

fn compared_runs(connection: &Connection, id: i64) -> Result<Vec<ComparedRun>> {
    let mut select = connection
        .prepare_cached("SELECT side, run, digest FROM _comparison_runs WHERE comparison_id = ? ORDER BY position")?;
    let runs =
        select.query_map([id], |row| row.try_into().map(|(side, name, digest)| ComparedRun { side, name, digest }))?;
    Ok(runs.try_collect()?)
}

fn names_by_side(runs: &[ComparedRun]) -> [Vec<String>; 2] {
    SIDES.map(|side| runs.iter().filter(|run| run.side == side).map(|run| run.name.clone()).collect())
}

fn load_part(connection: &Connection, id: i64) -> Result<Part> {
    let rows_of = |table: &str| {
        cells::table(connection, &format!("SELECT * FROM {table} WHERE comparison_id = ? ORDER BY position"), [id])
    };
    let runs = compared_runs(connection, id)?;
    let stored = StoredComparison {
        summary: cells::table(connection, "SELECT * FROM _comparisons WHERE id = ?", [id])?,
        rows: rows_of("_comparison_rows")?,
        metrics: rows_of("_comparison_metrics")?,
        causes: rows_of("_comparison_causes")?,
        observations: rows_of("_comparison_observations")?,
        runs: names_by_side(&runs),
    };
    Ok(Part { stored, runs })
}

/// Stores each part in place of the one with its benchmark and testbed, and leaves the name's other parts alone.
/// Unless `replace` is set, the old part must be of the same runs. Store the runs first.
pub fn save(connection: &Connection, name: &str, new: &[StoredComparison], replace: bool) -> Result<()> {
    ensure!(!name.trim().is_empty(), "a comparison's name cannot be empty");
    let part = |stored: &StoredComparison| {
        let named = SIDES.iter().zip(&stored.runs).flat_map(|(side, names)| names.iter().map(move |name| (side, name)));
        let run = |(side, name): (&&str, &String)| {
            let digest = runs::find(connection, name)?.map(|(_, digest)| digest);
            anyhow::Ok(ComparedRun { side: side.to_string(), name: name.clone(), digest })
        };
        anyhow::Ok(Part { stored: stored.clone(), runs: named.map(run).try_collect()? })
    };
    save_parts(connection, name, new.iter().map(part).try_collect()?, replace)
}

/// What the flags of a pooling `ingest` say.
pub struct CopyOptions {
    pub replace: bool,
    pub with_source: bool,
    /// These take the place of a comparison's own, as they do for its runs.
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
}

/// Takes in a comparison of another database. `renamed` has the runs that got another name on their way here.
pub fn copy(
    connection: &Connection,
    source: &Connection,
    name: &str,
    renamed: &Map<String, String>,
    options: &CopyOptions,
) -> Result<()> {
    let mut parts: Vec<Part> =
        ids(source, "comparison = ?", [name])?.into_iter().map(|id| load_part(source, id)).try_collect()?;
    for Part { stored, runs } in &mut parts {
        for run in runs {
            run.name = renamed.get(&run.name).unwrap_or(&run.name).clone();
        }
        let rename =
            |run: &Value| run.as_str().and_then(|run| renamed.get(run)).map_or(run.clone(), |new| new.as_str().into());
        rewrite(&mut stored.observations, &["run"], rename);
        for (column, given) in [("benchmark", &options.benchmark), ("testbed", &options.testbed)] {
            rewrite(&mut stored.summary, &[column], |own| given.as_deref().map_or(own.clone(), Value::from));
        }
        if !options.with_source {
            rewrite(&mut stored.summary, &["cause_source"], |_| Value::Null);
            rewrite(&mut stored.causes, &["source", "hunk"], |_| Value::Null);
            rewrite(&mut stored.rows, &["source", "base_source"], |_| Value::Null);
        }
    }
    save_parts(connection, name, parts, options.replace)
}

fn rewrite(table: &mut Table, columns: &[&str], new: impl Fn(&Value) -> Value) {
    for column in table.columns.iter().positions(|name| columns.contains(&name.as_str())) {
        table.rows.iter_mut().for_each(|row| row[column] = new(&row[column]));
    }
}

fn save_parts(connection: &Connection, name: &str, parts: Vec<Part>, replace: bool) -> Result<()> {
    for (key, new) in
        parts.into_iter().into_group_map_by(|part| part.stored.key(name)).into_iter().sorted_by(|a, b| a.0.cmp(&b.0))
    {
        let old_ids = ids(connection, ComparisonKey::CONDITION, key.parameters())?;
        if !replace {
            let old: Vec<Part> = old_ids.iter().map(|&id| load_part(connection, id)).try_collect()?;
            let of = key.benchmark.as_ref().map(|benchmark| format!(" for {benchmark}")).unwrap_or_default();
            ensure!(
                old.iter().all(|old| new.iter().any(|new| new.is_of_same_measurement(old))),
                "a comparison named {name} is there already{of}, of other runs; choose another name, or add --replace"
            );
            let latest = |parts: &[Part]| parts.iter().map(|part| part.stored.text("saved_at")).max();
            if latest(&old) > latest(&new) {
                continue;
            }
        }
        delete(connection, old_ids)?;
        new.iter().try_for_each(|part| insert(connection, name, part))?;
    }
    Ok(())
}

fn insert(connection: &Connection, name: &str, Part { stored, runs }: &Part) -> Result<()> {
    let columns_of = |relation: &str| anyhow::Ok(catalog::relation(relation)?.columns.iter().map(|column| column.name));
    let mut summary = stored.summary.project(&columns_of("comparisons")?.collect_vec());
    rewrite(&mut summary, &["comparison"], |_| name.into());
    summary.deliver(&mut Inserter::new(connection, "_comparisons"))?;
    let id = connection.last_insert_rowid();
    for (relation, table, rows) in [
        ("comparison_rows", "_comparison_rows", &stored.rows),
        ("comparison_metrics", "_comparison_metrics", &stored.metrics),
        ("comparison_causes", "_comparison_causes", &stored.causes),
        ("observations", "_comparison_observations", &stored.observations),
    ] {
        let mut rows = rows.project(&columns_of(relation)?.filter(|name| !KEY_COLUMNS.contains(name)).collect_vec());
        rows.columns.extend(["comparison_id", "position"].map(str::to_owned));
        (0..).zip(&mut rows.rows).for_each(|(position, row)| row.extend([id, position].map(Value::Integer)));
        rows.deliver(&mut Inserter::new(connection, table))?;
    }
    let runs = runs.iter().enumerate();
    let runs =
        runs.map(|(position, run)| row![id, position, run.side.as_str(), run.name.as_str(), run.digest.as_deref()]);
    bulk::insert(connection, "_comparison_runs", runs)
}

fn delete(connection: &Connection, ids: Vec<i64>) -> Result<()> {
    ids.into_iter().try_for_each(|id| tables::delete(connection, "_comparisons", id))
}

/// Deletes all parts of a name.
pub fn remove(connection: &Connection, name: &str) -> Result<()> {
    delete(connection, ids(connection, "comparison = ?", [name])?)
}

/// Deletes the parts of a name that were measured on a testbed, or on an unknown one.
pub fn remove_on_testbed(connection: &Connection, name: &str, testbed: &str) -> Result<()> {
    delete(connection, ids(connection, "comparison = ?1 AND coalesce(testbed, ?2) = ?2", [name, testbed])?)
}

const MADE_FROM_RUN: &str = "id IN (SELECT comparison_id FROM _comparison_runs WHERE run = ? AND digest = ?)";

/// Deletes the comparisons that were made from a run.
pub fn remove_made_from(connection: &Connection, run: &str, digest: &str) -> Result<()> {
    delete(connection, ids(connection, MADE_FROM_RUN, [run, digest])?)
}

/// Deletes the source text that those comparisons quote.
pub fn remove_source_of_made_from(connection: &Connection, run: &str, digest: &str) -> Result<()> {
    for id in ids(connection, MADE_FROM_RUN, [run, digest])? {
        connection.execute("UPDATE _comparisons SET cause_source = NULL WHERE id = ?", [id])?;
        connection.execute("UPDATE _comparison_causes SET source = NULL, hunk = NULL WHERE comparison_id = ?", [id])?;
        connection
            .execute("UPDATE _comparison_rows SET source = NULL, base_source = NULL WHERE comparison_id = ?", [id])?;
    }
    Ok(())
}
