//! The queries under `queries/`, built into the program.
//!
//! A file starts with a comment: a description, then a line for each parameter,
//! `-- :NAME KIND [= DEFAULT]  Description.` KIND is `run` (one run), `runs` (a list, for `IN (:NAME)`),
//! `event`, `text` or `integer`.

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use itertools::Itertools;

use crate::model::Value;

static QUERIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/queries");

/// The SQL of a named query, with each `:parameter` replaced by its values as literals.
pub fn sql(name: &str, arguments: &[(&str, &[Value])]) -> Result<String> {
    let file = QUERIES.get_file(format!("{name}.sql")).and_then(|file| file.contents_utf8());
    let text = file.with_context(|| format!("no query named {name}"))?;
    let body = text.lines().filter(|line| !line.starts_with("--")).join("\n");
    let parameter = regex::Regex::new(r":([a-z_]+)")?;
    let bound = parameter.replace_all(&body, |found: &regex::Captures<'_>| {
        let values = arguments.iter().find(|(name, _)| *name == &found[1]);
        values.map_or(found[0].to_owned(), |(_, values)| values.iter().map(literal).join(", "))
    });
    Ok(bound.into_owned())
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
        number => number.to_string(),
    }
}
