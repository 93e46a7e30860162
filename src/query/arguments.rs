//! From `--param K=V` to a query's values: selectors become runs, and defaults fill in.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;
use rusqlite::types::Value as SqlValue;

use super::named::{Kind, Parameter, Query};
use crate::engine::{Engine, text};
use crate::model::{Value, suggestion};
use crate::snapshot::selector;

/// The query's SQL, ready to run. The engine is asked only about runs and events.
pub fn bind(query: &Query<'_>, given: &[(String, String)], engine: &dyn Engine) -> Result<String> {
    let used = used_parameters(query, given)?;
    let needed = |name: &str| format!("the query needs --param {name}=VALUE");
    let run_parameters = query.parameters.iter().filter(|parameter| parameter.kind.names_runs()).count();
    let mut arguments: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut main_run = None;
    // Runs come first, as an event is looked up in the newest run of the first such parameter.
    for parameter in query.parameters.iter().sorted_by_key(|parameter| !parameter.kind.names_runs()) {
        let Parameter { name, kind, default, .. } = *parameter;
        let value = stated(given, name).or(default);
        let values = match kind {
            Kind::Run | Kind::Runs => {
                // Comparing the latest run with itself is never what was meant.
                ensure!(value.is_some() || run_parameters == 1, needed(name));
                let chosen = runs(engine, value)?;
                let count = chosen.len();
                ensure!(kind == Kind::Runs || count == 1, "{name} takes one run, and {count} match; name one");
                main_run = main_run.or_else(|| chosen.last().cloned());
                chosen.into_iter().map(Value::from).collect()
            }
            Kind::Event => vec![event(engine, main_run.as_deref(), value)?.into()],
            Kind::Text | Kind::Integer => vec![typed(parameter, value.with_context(|| needed(name))?)?],
        };
        arguments.push((name, values));
    }
    for name in used.into_iter().filter(|name| query.parameters.iter().all(|declared| declared.name != *name)) {
        arguments.push((name, vec![undeclared(stated(given, name).with_context(|| needed(name))?)]));
    }
    Ok(query.bind(&arguments))
}

/// The same with nothing to ask: a run is its name, and a parameter with no value stays as it is.
pub fn bind_offline(query: &Query<'_>, given: &[(String, String)]) -> Result<String> {
    let mut arguments = Vec::new();
    for name in used_parameters(query, given)? {
        let value = match query.parameters.iter().find(|declared| declared.name == name) {
            Some(declared) => stated(given, name).or(declared.default).map(|text| typed(declared, text)).transpose()?,
            None => stated(given, name).map(undeclared),
        };
        arguments.extend(value.map(|value| (name, [value])));
    }
    Ok(query.bind(&arguments))
}

fn used_parameters<'a>(query: &Query<'a>, given: &[(String, String)]) -> Result<Vec<&'a str>> {
    let used = text::parameters(query.body);
    if let Some((wrong, _)) = given.iter().find(|(name, _)| !used.contains(&name.as_str())) {
        bail!("the query has no parameter {wrong}; {}", suggestion(wrong, "parameters", &used));
    }
    Ok(used)
}

fn stated<'a>(given: &'a [(String, String)], name: &str) -> Option<&'a str> {
    given.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

fn typed(parameter: &Parameter<'_>, text: &str) -> Result<Value> {
    if parameter.kind != Kind::Integer {
        return Ok(text.into());
    }
    let number = text.trim().parse().ok().map(Value::Integer);
    number.with_context(|| format!("{} must be a whole number, not {text}", parameter.name))
}

/// A number only if it prints back the same, so that `007` and a commit such as `12e4` stay text.
fn undeclared(text: &str) -> Value {
    let is_exact = |number: &Value| number.as_f64().is_some_and(f64::is_finite) && number.to_string() == text;
    text::number(text).filter(is_exact).unwrap_or_else(|| text.into())
}

/// `selector::runs` on any engine.
pub fn runs(engine: &dyn Engine, wanted: Option<&str>) -> Result<Vec<String>> {
    if let Some(database) = engine.database() {
        return selector::runs(database, wanted);
    }
    // A fleet's list of runs is long, and a name does not need it.
    if let Some(name) = wanted
        && !engine.table(&format!("SELECT run FROM runs WHERE run = {}", text::quoted(name)))?.rows.is_empty()
    {
        return Ok(vec![name.to_owned()]);
    }
    let copy = Connection::open_in_memory()?;
    let newest = if wanted.is_none() { "DESC, run DESC LIMIT 1" } else { ", run" };
    let count = mirror(engine, &copy, "runs", &format!("ORDER BY ingested_at {newest}"))?;
    ensure!(count > 0, "the dataset has no runs; `pipa-db export --format parquet` adds some");
    if wanted.is_some() {
        mirror(engine, &copy, "run_labels", "")?;
    }
    let all = copy.prepare("SELECT run FROM runs ORDER BY rowid")?.query_map([], |row| row.get(0))?.try_collect()?;
    selector::among(&copy, all, wanted)
}

fn event(engine: &dyn Engine, run: Option<&str>, wanted: Option<&str>) -> Result<String> {
    let run = match run {
        Some(run) => run.to_owned(),
        None => runs(engine, None)?.concat(),
    };
    if let Some(database) = engine.database() {
        return selector::event(database, &run, wanted);
    }
    let copy = Connection::open_in_memory()?;
    mirror(engine, &copy, "events", &format!("WHERE run = {}", text::quoted(&run)))?;
    selector::event(&copy, &run, wanted)
}

/// Copies rows of a relation to where selectors can read them, and returns how many.
pub fn mirror(engine: &dyn Engine, copy: &Connection, relation: &str, clause: &str) -> Result<usize> {
    let table = engine.table(&format!("SELECT * FROM {relation} {clause}"))?;
    let columns = table.columns.iter().map(|name| text::quoted(name)).join(", ");
    copy.execute(&format!("CREATE TABLE {relation} ({columns})"), [])?;
    let marks = table.columns.iter().map(|_| "?").join(", ");
    let mut insert = copy.prepare(&format!("INSERT INTO {relation} VALUES ({marks})"))?;
    let cell = |value: Value| match value {
        Value::Null => SqlValue::Null,
        Value::Integer(number) => SqlValue::Integer(number),
        Value::Real(number) => SqlValue::Real(number),
        Value::Text(text) => SqlValue::Text(text),
    };
    let count = table.rows.len();
    for row in table.rows {
        insert.execute(rusqlite::params_from_iter(row.into_iter().map(cell)))?;
    }
    Ok(count)
}
