//! The schema's tables: their definitions, and the proof that they are ours.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use postgres::Client;

use crate::engine::member::SAMPLE_RELATIONS;
use crate::engine::postgres::dialect::identifier;
use crate::engine::postgres::{FORMAT, FORMAT_TABLE, NOTHING_PUBLISHED, copy, explain, is_older, migration};
use crate::engine::text::quoted;
use crate::export::sharing::Options;
use crate::model::Map;
use crate::store::catalog::{self, Column, Owner, Relation};

/// Ends the comment of each of our tables. Unlike a table's number, a comment outlasts a dump and restore.
const SIGNATURE: &str = "Published by pipa-db.";

/// The dashboard's panels choose rows by this expression, so these relations have an index of it.
pub const BENCHMARK_NAME: &str = "coalesce(benchmark, '(none)')";
const BY_BENCHMARK: [&str; 3] = ["runs", "benchmark_history", "function_history"];

/// Each private table's name, columns and purpose.
const PRIVATE: [(&str, &str, &str); 2] = [
    (FORMAT_TABLE, "format integer NOT NULL", "The version of these tables' layout."),
    ("_published", "kind text, name text, state text, PRIMARY KEY (kind, name)", "What has been sent already."),
];

/// What tells a relation's rows apart, where no part of that can be NULL.
fn primary_key(relation: &Relation) -> Option<&'static str> {
    Some(match relation.name {
        "runs" => "run",
        "run_labels" => "run, key",
        "events" => "run, event",
        "run_modules" => "run, build_id",
        "module_costs" => "run, event, module",
        "run_metrics" => "run, metric",
        "coverage_files" => "run, file",
        "modules" => "build_id",
        "instructions" => "build_id, address",
        "source_files" => "build_id, file",
        "source_lines" => "build_id, file, line",
        "stacks" => "stack_id",
        "stack_frames" => "stack_id, depth",
        "commits" => "commit_sha",
        _ => return None,
    })
}

/// None is a B-tree of a function or benchmark, as such a name may be longer than an entry can be.
fn indexes(relation: &Relation) -> Vec<String> {
    let by_owner = match relation.owner() {
        Owner::Run if relation.has_column("event") => "(run, event)".to_owned(),
        owner => format!("({})", owner.column()),
    };
    let further: &[&str] = match relation.name {
        "runs" => &["(commit_sha)", "(recorded_at)"],
        "run_modules" => &["(build_id)"],
        "stacks" => &["(run, event)"],
        "commits" => &["(\"position\")"],
        "comparisons" => &["(head_commit)"],
        "comparison_runs" | "observations" => &["(run)"],
        "function_history" => &["USING hash (function_key)"],
        _ => &[],
    };
    let by_owner = primary_key(relation).is_none().then_some(by_owner);
    let by_benchmark = BY_BENCHMARK.contains(&relation.name).then(index_by_benchmark);
    by_owner.into_iter().chain(further.iter().map(|&index| index.to_owned())).chain(by_benchmark).collect()
}

fn index_by_benchmark() -> String {
    format!("USING hash (({BENCHMARK_NAME}))")
}

/// Deleting a row of `runs` takes the whole run with it.
pub fn foreign_key(relation: &Relation) -> Option<&'static str> {
    match relation.owner() {
        _ if ["runs", "modules"].contains(&relation.name) => None,
        Owner::Run => Some("(run) REFERENCES runs"),
        Owner::Stack => Some("(stack_id) REFERENCES stacks"),
        Owner::Binary => Some("(build_id) REFERENCES modules"),
        Owner::Comparison | Owner::History => None,
    }
}

fn table(name: &str, columns: &str, purpose: &str) -> String {
    let comment = quoted(&format!("{purpose} {SIGNATURE}"));
    format!("CREATE TABLE {name} ({columns}); COMMENT ON TABLE {name} IS {comment};")
}

fn definition(relation: &Relation) -> String {
    let name = relation.name;
    let primary = primary_key(relation).map(|key| format!("PRIMARY KEY ({key})"));
    let foreign = foreign_key(relation).map(|key| format!("FOREIGN KEY {key} ON DELETE CASCADE"));
    let columns = relation.columns.iter().map(copy::column_definition).chain(primary).chain(foreign).join(", ");
    let comment = |it: &Column| format!("COMMENT ON COLUMN {name}.\"{}\" IS {};", it.name, quoted(it.description));
    let indexes = indexes(relation).into_iter().map(|index| format!("CREATE INDEX ON {name} {index};"));
    table(name, &columns, relation.description) + &relation.columns.iter().map(comment).chain(indexes).join("")
}

/// Puts each relation after those that it refers to.
pub fn in_order(relations: impl Iterator<Item = &'static Relation>) -> impl Iterator<Item = &'static Relation> {
    let place = |name: &str| SAMPLE_RELATIONS.iter().position(|other| *other == name);
    relations.sorted_by_key(|relation| (place(relation.name), foreign_key(relation).is_some()))
}

pub struct Prepared {
    /// Whether the schema has the tables for samples.
    pub has_samples: bool,
    pub was_migrated: bool,
}

/// Creates what is missing, and migrates an older format. Without an export's `options`, the tables must be there.
pub fn prepare(client: &mut Client, schema: &str, options: Option<&Options>) -> Result<Prepared> {
    let usable = "SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = $1";
    match client.query_opt(usable, &[&schema])? {
        Some(row) => ensure!(row.get::<_, bool>(0), "permission denied for schema {schema}"),
        None => client.batch_execute(&format!("CREATE SCHEMA {}", identifier(schema)))?,
    }
    let listing = "SELECT relname::text, coalesce(obj_description(c.oid, 'pg_class'), '')
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1";
    let rows = client.query(listing, &[&schema])?;
    let is_ours: Map<&str, bool> =
        rows.iter().map(|row| (row.get(0), row.get::<_, &str>(1).ends_with(SIGNATURE))).collect();
    let is_new = !is_ours.contains_key(FORMAT_TABLE);
    ensure!(!is_new || options.is_some(), NOTHING_PUBLISHED);
    let is_older = is_ours.get(FORMAT_TABLE) == Some(&true) && is_older(client)?;
    let wants_samples = options.is_some_and(|options| options.with_samples);
    let has_samples = wants_samples || SAMPLE_RELATIONS.iter().any(|name| is_ours.get(name) == Some(&true));
    let adds_samples = !SAMPLE_RELATIONS.iter().any(|name| is_ours.contains_key(name));
    let private = PRIVATE.map(|(name, columns, purpose)| (name, table(name, columns, purpose)));
    let public = in_order(catalog::relations().iter());
    let mut script = String::new();
    for (name, definition) in private.into_iter().chain(public.map(|relation| (relation.name, definition(relation)))) {
        let is_optional = SAMPLE_RELATIONS.contains(&name);
        match is_ours.get(name) {
            _ if is_optional && !has_samples => {}
            Some(true) => {}
            Some(false) => bail!("it has a {name} that pipa-db did not create; choose another --schema"),
            None if is_new || is_older || is_optional && adds_samples => script += &definition,
            None => bail!("its table {name} is gone; drop the other tables, or choose another --schema"),
        }
    }
    client.batch_execute(&script)?;
    if is_new {
        client.execute(&format!("INSERT INTO {FORMAT_TABLE} VALUES ($1)"), &[&FORMAT])?;
    }
    if is_older {
        migration::migrate(client, schema).map_err(explain).context("cannot bring its tables up to this format")?;
        for name in BY_BENCHMARK.into_iter().filter(|name| is_ours.contains_key(name)) {
            client.batch_execute(&format!("CREATE INDEX ON {name} {}", index_by_benchmark()))?;
        }
    }
    Ok(Prepared { has_samples, was_migrated: is_older })
}
