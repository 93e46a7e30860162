//! The schema's tables: their definitions, and the proof that they are ours.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use postgres::Client;
use postgres::types::Type;

use crate::engine::postgres::dialect::identifier;
use crate::engine::postgres::{FORMAT, FORMAT_TABLE, SAMPLE_RELATIONS, ensure_known_format};
use crate::engine::text::quoted;
use crate::model::Map;
use crate::store::catalog::{self, Column, ColumnType, Owner, Relation};

/// Ends the comment of each of our tables. Unlike a table's number, a comment outlasts a dump and restore.
const SIGNATURE: &str = "Published by pipa-db.";

/// Each private table's name, columns and purpose.
const PRIVATE: [(&str, &str, &str); 3] = [
    (FORMAT_TABLE, "format integer NOT NULL", "The version of these tables' layout."),
    ("_published", "kind text, name text, state text, PRIMARY KEY (kind, name)", "What has been sent already."),
    ("_pending", "id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, benchmark text", "Whose history is out of date."),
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
        "function_history" => &["USING hash (function_key)"],
        _ => &[],
    };
    let by_owner = primary_key(relation).is_none().then_some(by_owner);
    by_owner.into_iter().chain(further.iter().map(|&index| index.to_owned())).collect()
}

/// Deleting a row of `runs` takes the whole run with it.
fn foreign_key(relation: &Relation) -> Option<&'static str> {
    match relation.owner() {
        _ if ["runs", "modules"].contains(&relation.name) => None,
        Owner::Run => Some("(run) REFERENCES runs"),
        Owner::Stack => Some("(stack_id) REFERENCES stacks"),
        Owner::Binary => Some("(build_id) REFERENCES modules"),
        Owner::Comparison | Owner::History => None,
    }
}

pub fn column_type(column: &Column) -> Type {
    match column.kind {
        _ if column.is_time() => Type::TIMESTAMPTZ,
        // Each database numbers its stacks from 1, so here they are `RUN:N`.
        _ if column.name == "stack_id" => Type::TEXT,
        ColumnType::Integer => Type::INT8,
        ColumnType::Real => Type::FLOAT8,
        ColumnType::Text => Type::TEXT,
    }
}

fn table(name: &str, columns: &str, purpose: &str) -> String {
    let comment = quoted(&format!("{purpose} {SIGNATURE}"));
    format!("CREATE TABLE {name} ({columns}); COMMENT ON TABLE {name} IS {comment};")
}

fn definition(relation: &Relation) -> String {
    let name = relation.name;
    let column = |column: &Column| {
        // Text sorts by its bytes, as on the other engines.
        let collation = if column_type(column) == Type::TEXT { " COLLATE \"C\"" } else { "" };
        format!("\"{}\" {}{collation}", column.name, column_type(column))
    };
    let primary = primary_key(relation).map(|key| format!("PRIMARY KEY ({key})"));
    let foreign = foreign_key(relation).map(|key| format!("FOREIGN KEY {key} ON DELETE CASCADE"));
    let columns = relation.columns.iter().map(column).chain(primary).chain(foreign).join(", ");
    let comment = |it: &Column| format!("COMMENT ON COLUMN {name}.\"{}\" IS {};", it.name, quoted(it.description));
    let indexes = indexes(relation).into_iter().map(|index| format!("CREATE INDEX ON {name} {index};"));
    table(name, &columns, relation.description) + &relation.columns.iter().map(comment).chain(indexes).join("")
}

/// The relations of some owners, each after those that it refers to.
pub fn in_order(owners: &[Owner]) -> impl Iterator<Item = &'static Relation> {
    let place = |name: &str| SAMPLE_RELATIONS.iter().position(|other| *other == name);
    catalog::owned_by(owners).sorted_by_key(|relation| (place(relation.name), foreign_key(relation).is_some()))
}

/// Creates what is missing. Returns whether the schema has the tables for samples.
pub fn prepare(client: &mut Client, schema: &str, wants_samples: bool) -> Result<bool> {
    let mut transaction = client.transaction()?;
    // Jobs that meet an empty database at once would each create the tables.
    transaction.execute("SELECT pg_advisory_xact_lock(hashtext('pipa-db'), hashtext($1))", &[&schema])?;
    let usable = "SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = $1";
    match transaction.query_opt(usable, &[&schema])? {
        Some(row) => ensure!(row.get::<_, bool>(0), "permission denied for schema {schema}"),
        None => transaction.batch_execute(&format!("CREATE SCHEMA {}", identifier(schema)))?,
    }
    let listing = "SELECT relname::text, coalesce(obj_description(c.oid, 'pg_class'), '')
                   FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1";
    let rows = transaction.query(listing, &[&schema])?;
    let is_ours: Map<&str, bool> =
        rows.iter().map(|row| (row.get(0), row.get::<_, &str>(1).ends_with(SIGNATURE))).collect();
    let is_new = !is_ours.contains_key(FORMAT_TABLE);
    if is_ours.get(FORMAT_TABLE) == Some(&true) {
        ensure_known_format(&mut transaction)?;
    }
    let has_samples = wants_samples || SAMPLE_RELATIONS.iter().any(|name| is_ours.get(name) == Some(&true));
    let adds_samples = !SAMPLE_RELATIONS.iter().any(|name| is_ours.contains_key(name));
    let private = PRIVATE.map(|(name, columns, purpose)| (name, table(name, columns, purpose)));
    let public = in_order(&[Owner::Run, Owner::Stack, Owner::Binary, Owner::Comparison, Owner::History]);
    let mut script = String::new();
    for (name, definition) in private.into_iter().chain(public.map(|relation| (relation.name, definition(relation)))) {
        let is_optional = SAMPLE_RELATIONS.contains(&name);
        match is_ours.get(name) {
            _ if is_optional && !has_samples => {}
            Some(true) => {}
            Some(false) => bail!("it has a {name} that pipa-db did not create; choose another --schema"),
            None if is_new || is_optional && adds_samples => script += &definition,
            None => bail!("its table {name} is gone; drop the other tables, or choose another --schema"),
        }
    }
    transaction.batch_execute(&script)?;
    if is_new {
        transaction.execute(&format!("INSERT INTO {FORMAT_TABLE} VALUES ($1)"), &[&FORMAT])?;
    }
    transaction.commit()?;
    Ok(has_samples)
}
