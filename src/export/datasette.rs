//! The metadata file that Datasette reads.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Map, Value as Json, json};

use crate::engine::sqlite;
use crate::engine::text;
use crate::query::named::{self, Kind, Parameter, Query};
use crate::snapshot::selector::BEST_EVENT_FIRST;
use crate::store::{Database, catalog};

const PRIVATE: &str = r"SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '\_%' ESCAPE '\'";
const LATEST_RUN: &str = "(SELECT run FROM runs ORDER BY ingested_at DESC LIMIT 1)";

pub fn metadata(database: &Database) -> Result<Json> {
    let mut tables = Map::new();
    for relation in catalog::relations() {
        let columns: Map<_, _> =
            relation.columns.iter().map(|it| (it.name.to_owned(), it.description.into())).collect();
        tables.insert(relation.name.to_owned(), json!({"description": relation.description, "columns": columns}));
    }
    for private in sqlite::table(database.connection(), PRIVATE, [])?.rows.concat() {
        tables.insert(private.to_string(), json!({"hidden": true}));
    }
    let canned = named::names().into_iter().map(|name| anyhow::Ok((name.to_owned(), canned(&named::find(name)?))));
    let queries: Map<_, _> = canned.try_collect()?;
    // Datasette knows a database by its file's stem.
    let name = database.path().file_stem().unwrap_or_default().to_string_lossy();
    Ok(json!({"title": "CPU profiles", "databases": {name: {"tables": tables, "queries": queries}}}))
}

fn canned(query: &Query<'_>) -> Json {
    let declared = |name: &str| query.parameters.iter().find(|parameter| parameter.name == name);
    json!({
        "description": query.description,
        "sql": text::bind(query.body, |name| declared(name).map(|parameter| field(parameter, query))),
        "params": query.parameters.iter().map(|parameter| parameter.name).collect_vec(),
    })
}

/// A form's fields are text, and empty until filled in, so the SQL itself supplies types and defaults.
fn field(parameter: &Parameter<'_>, query: &Query<'_>) -> String {
    let default = match (parameter.default, parameter.kind) {
        (Some(default), _) => text::quoted(default),
        (None, Kind::Run | Kind::Runs) => LATEST_RUN.to_owned(),
        (None, Kind::Event) => {
            let run = query.parameters.iter().find(|other| other.kind.names_runs());
            let run = run.map_or(LATEST_RUN.to_owned(), |run| field(run, query));
            format!("(SELECT event FROM events WHERE run = {run} ORDER BY {BEST_EVENT_FIRST} LIMIT 1)")
        }
        (None, Kind::Text | Kind::Integer) => text::quoted(""),
    };
    let value = format!("coalesce(nullif(:{}, ''), {default})", parameter.name);
    if parameter.kind == Kind::Integer { format!("CAST({value} AS INTEGER)") } else { value }
}
