//! The metadata file that Datasette reads.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Map, Value as Json, json};

use crate::engine::text;
use crate::query::arguments::EVERY_RUN;
use crate::query::named::{self, Kind, Parameter, Query};
use crate::snapshot::selector::RUN_ORDER;
use crate::snapshot::{BEST_EVENT_FIRST, Snapshot};
use crate::store::catalog;

const PRIVATE: &str = r"SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE '\_%' ESCAPE '\'";

pub fn metadata(snapshot: &Snapshot<'_>, database: &Path) -> Result<Json> {
    let mut tables = Map::new();
    for relation in catalog::relations() {
        let columns: Map<_, _> =
            relation.columns.iter().map(|it| (it.name.to_owned(), it.description.into())).collect();
        tables.insert(relation.name.to_owned(), json!({"description": relation.description, "columns": columns}));
    }
    for private in snapshot.column::<String>(PRIVATE, [])? {
        tables.insert(private, json!({"hidden": true}));
    }
    let canned = named::names().into_iter().map(|name| anyhow::Ok((name.to_owned(), canned(&named::find(name)?))));
    let queries: Map<_, _> = canned.try_collect()?;
    // Datasette knows a database by its file's stem.
    let name = database.file_stem().unwrap_or_default().to_string_lossy();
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
    let latest_run = format!("(SELECT run FROM runs ORDER BY {} DESC LIMIT 1)", RUN_ORDER.join(" DESC, "));
    let default = match (parameter.default, parameter.kind) {
        (Some(default), _) => text::quoted(default),
        (None, Kind::Run | Kind::Runs) => latest_run,
        (None, Kind::Event) => {
            let run = query.parameters.iter().find(|other| other.kind.names_runs());
            let run = run.map_or(latest_run, |run| field(run, query));
            format!("(SELECT event FROM events WHERE run IN ({run}) ORDER BY {BEST_EVENT_FIRST} LIMIT 1)")
        }
        (None, Kind::Text | Kind::Integer | Kind::Function) => text::quoted(""),
    };
    let value = format!("coalesce(nullif(:{}, ''), {default})", parameter.name);
    match parameter.kind {
        Kind::Integer => format!("CAST({value} AS INTEGER)"),
        Kind::Function => named::functions_named(&value),
        Kind::Runs if parameter.default == Some(EVERY_RUN) => {
            format!("SELECT run FROM runs WHERE {value} IN (run, '{EVERY_RUN}')")
        }
        _ => value,
    }
}
