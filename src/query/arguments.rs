//! From `--param K=V` to a query's values: selectors become runs, and defaults fill in.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::named::{self, Kind, Parameter, Query};
use crate::engine::text;
use crate::model::{Value, suggestion};
use crate::snapshot::{Selection, Snapshot};

/// As the value of a `runs` parameter.
pub const EVERY_RUN: &str = "*";

/// The query's SQL, ready to run.
pub fn bind(query: &Query<'_>, given: &[(String, String)], snapshot: &Snapshot<'_>) -> Result<String> {
    let used = used_parameters(query, given)?;
    let needed = |name: &str| format!("the query needs --param {name}=VALUE");
    let run_parameters = query.parameters.iter().filter(|parameter| parameter.kind.names_runs()).count();
    let mut arguments: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut chosen: Vec<Vec<String>> = Vec::new();
    let mut event = None;
    // Runs come first, as events and functions are looked up in them.
    for parameter in query.parameters.iter().sorted_by_key(|parameter| !parameter.kind.names_runs()) {
        let Parameter { name, kind, default, .. } = *parameter;
        let value = stated(given, name).or(default);
        let values = match kind {
            Kind::Run | Kind::Runs => {
                // Comparing the latest run with itself is never what was meant.
                ensure!(value.is_some() || run_parameters == 1, needed(name));
                let runs = if value == Some(EVERY_RUN) { snapshot.all_runs()? } else { snapshot.runs(value)? };
                ensure!(
                    kind == Kind::Runs || runs.len() == 1,
                    "{name} takes one run, and {} match; name one",
                    runs.len()
                );
                chosen.push(runs.clone());
                runs.into_iter().map(Value::from).collect()
            }
            Kind::Event => {
                let found = Selection::of_run(snapshot, &main_run(snapshot, &chosen)?)?.event(value)?;
                vec![event.insert(found).as_str().into()]
            }
            Kind::Function => match value.with_context(|| needed(name))? {
                "" if default == Some("") => vec!["".into()],
                wanted => functions(snapshot, &chosen, wanted)?,
            },
            Kind::Text | Kind::Integer => vec![typed(parameter, value.with_context(|| needed(name))?)?],
        };
        arguments.push((name, values));
    }
    for name in used.into_iter().filter(|name| query.parameters.iter().all(|declared| declared.name != *name)) {
        arguments.push((name, vec![undeclared(stated(given, name).with_context(|| needed(name))?)]));
    }
    let Some(event) = event else { return Ok(query.bind(&arguments)) };
    let runs = chosen.first().filter(|runs| !runs.is_empty()).cloned().map_or_else(|| snapshot.runs(None), Ok)?;
    let selection = Selection::new(snapshot, runs)?;
    snapshot.choose(&chosen.concat());
    // A query that reads the unit deals with it. Any other would add weights that are not alike.
    if query.body.contains("sum(") && !query.body.contains("unit") {
        ensure_one_unit(snapshot, &chosen.concat(), &event)?;
    }
    let body = snapshot.with_own_events(query.body, &chosen.concat(), &event)?;
    selection.adapt_query(&named::bind(&body, &arguments))
}

fn ensure_one_unit(snapshot: &Snapshot<'_>, runs: &[String], event: &str) -> Result<()> {
    let mut units: Vec<(String, String)> = Vec::new();
    for run in runs {
        let sql = "SELECT run, unit FROM events WHERE run = ? AND event = ?";
        units.extend(snapshot.select(sql, [run, &snapshot.event_in(run, event)?])?);
    }
    match units.iter().tuple_windows().find(|(first, second)| first.1 != second.1) {
        Some(((first, one), (second, other))) => bail!(
            "run {first} measures {event} in {one} and run {second} in {other}, which cannot be added; \
             `diff` and the query function-delta convert them"
        ),
        None => Ok(()),
    }
}

/// The same for values that have their types already, so that text stays text. Several of one name are a list.
pub fn bind_typed(query: Query<'_>, given: &[(&str, Value)], snapshot: &Snapshot<'_>) -> Result<String> {
    let used = text::parameters(query.body);
    let (mut typed, mut spelled) = (Vec::new(), Vec::new());
    for (name, values) in given.iter().cloned().into_group_map() {
        ensure!(values.iter().filter_map(Value::as_f64).all(f64::is_finite), "{name} must be a finite number");
        if used.contains(&name) && query.parameters.iter().all(|declared| declared.name != name) {
            typed.push((name, values));
        } else if values != [Value::Null] || !used.contains(&name) {
            ensure!(values.len() == 1 || !used.contains(&name), "{name} takes one value");
            spelled.push((name.to_owned(), values[0].to_string()));
        }
    }
    if let Some(name) = used.iter().find(|&name| {
        given.iter().all(|(known, _)| known != name) && query.parameters.iter().all(|declared| declared.name != *name)
    }) {
        bail!("the query needs a value for :{name}");
    }
    bind(&Query { body: &named::bind(query.body, &typed), ..query }, &spelled, snapshot)
}

/// The newest run of the first parameter that takes runs, or else the latest of all.
fn main_run(snapshot: &Snapshot<'_>, chosen: &[Vec<String>]) -> Result<String> {
    chosen.first().and_then(|runs| runs.last().cloned()).map_or_else(|| Ok(snapshot.runs(None)?.concat()), Ok)
}

/// The names of the functions that `wanted` fits in the chosen runs. With none chosen: in the latest, or else in any.
fn functions(snapshot: &Snapshot<'_>, chosen: &[Vec<String>], wanted: &str) -> Result<Vec<Value>> {
    let among = |runs: Vec<String>| snapshot.functions_named(&runs, wanted);
    let found = if chosen.is_empty() {
        among(snapshot.runs(None)?).or_else(|_| among(snapshot.all_runs()?))
    } else {
        among(chosen.concat())
    };
    Ok(found?.into_iter().map(|symbol| symbol.function).unique().map(Value::from).collect())
}

/// The same with nothing to ask: a run is its name, and a parameter with no value stays as it is.
pub fn bind_offline(query: &Query<'_>, given: &[(String, String)]) -> Result<String> {
    let mut replacements = Vec::new();
    for name in used_parameters(query, given)? {
        let declared = query.parameters.iter().find(|declared| declared.name == name);
        let Some(value) = stated(given, name).or(declared.and_then(|declared| declared.default)) else { continue };
        replacements.push((
            name,
            match declared {
                Some(Parameter { kind: Kind::Function, .. }) if !value.is_empty() => {
                    named::functions_named(&text::quoted(value))
                }
                Some(Parameter { kind: Kind::Runs, .. }) if value == EVERY_RUN => "SELECT run FROM runs".to_owned(),
                Some(declared) => text::literal(&typed(declared, value)?),
                None => text::literal(&undeclared(value)),
            },
        ));
    }
    Ok(text::bind(query.body, |wanted| {
        replacements.iter().find(|(name, _)| *name == wanted).map(|(_, sql)| sql.clone())
    }))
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
    if !parameter.choices.is_empty() {
        let choice = parameter.choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim()));
        let hint =
            || format!("{} cannot be {text}; {}", parameter.name, suggestion(text, "choices", &parameter.choices));
        return Ok((*choice.with_context(hint)?).into());
    } else if parameter.kind != Kind::Integer {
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
