//! The queries under `queries/`, built into the program.
//!
//! A file starts with a comment: a description, then a line for each parameter,
//! `-- :NAME KIND [= DEFAULT]  Description.` KIND is `run` (one run), `runs` (a list, for `IN (:NAME)`),
//! `event`, `function` (a list of the functions that a name fits), `text`, `integer`, or the choices as `a|b|c`.
//! The default `''` is empty text.

use anyhow::{Context, Result, bail};
use include_dir::{Dir, include_dir};
use itertools::Itertools;

use crate::engine::text;
use crate::model::{Value, suggestion};

static QUERIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/queries");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Run,
    Runs,
    Event,
    Function,
    Text,
    Integer,
}

impl Kind {
    const ALL: [Self; 6] = [Self::Run, Self::Runs, Self::Event, Self::Function, Self::Text, Self::Integer];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Runs => "runs",
            Self::Event => "event",
            Self::Function => "function",
            Self::Text => "text",
            Self::Integer => "integer",
        }
    }

    pub fn names_runs(self) -> bool {
        matches!(self, Self::Run | Self::Runs)
    }
}

#[derive(Debug)]
pub struct Parameter<'a> {
    pub name: &'a str,
    pub kind: Kind,
    /// The only values that it takes, if it says.
    pub choices: Vec<&'a str>,
    pub default: Option<&'a str>,
    pub description: &'a str,
}

/// SQL with its header read: a named query, or a user's own.
#[derive(Debug)]
pub struct Query<'a> {
    pub description: String,
    pub parameters: Vec<Parameter<'a>>,
    pub body: &'a str,
}

impl<'a> Query<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (mut description, mut parameters) = (Vec::new(), Vec::new());
        let mut body = text.trim_start_matches('\u{feff}').trim();
        while let Some(comment) = body.strip_prefix("--") {
            let (line, rest) = comment.split_once(['\n', '\r']).unwrap_or((comment, ""));
            match line.trim().strip_prefix(':') {
                Some(declaration) => parameters.push(parameter(declaration)?),
                None => description.push(line.trim()),
            }
            body = rest.trim_start();
        }
        Ok(Self { description: description.join(" "), parameters, body })
    }

    pub fn named_or_own(text: &'a str) -> Result<Self> {
        if is_name(text) { find(text) } else { Self::parse(text) }
    }

    /// The SQL with each `:parameter` replaced by its values as literals.
    pub fn bind(&self, arguments: &[(&str, impl AsRef<[Value]>)]) -> String {
        bind(self.body, arguments)
    }
}

pub fn bind(sql: &str, arguments: &[(&str, impl AsRef<[Value]>)]) -> String {
    text::bind(sql, |wanted| {
        let (_, values) = arguments.iter().find(|(name, _)| *name == wanted)?;
        Some(values.as_ref().iter().map(text::literal).join(", "))
    })
}

fn parameter(declaration: &str) -> Result<Parameter<'_>> {
    let (name, rest) = first_word(declaration);
    let (kind, rest) = first_word(rest);
    let (kind, choices) = if kind.contains('|') { ("text", kind.split('|').collect()) } else { (kind, Vec::new()) };
    let Some(kind) = Kind::ALL.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(kind)) else {
        bail!("parameter {name} has no kind {kind}; {}", suggestion(kind, "kinds", &Kind::ALL.map(Kind::as_str)));
    };
    let (default, description) = match rest.strip_prefix('=').map(first_word) {
        Some((default, description)) => (Some(default.trim_matches('\'')), description),
        None => (None, rest),
    };
    Ok(Parameter { name, kind, choices, default, description })
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim_start().split_once(char::is_whitespace).unwrap_or((text.trim_start(), ""));
    (word, rest.trim_start())
}

/// No statement is a single word.
pub fn is_name(argument: &str) -> bool {
    !matches!(argument, "" | "-") && argument.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
}

pub fn names() -> Vec<&'static str> {
    QUERIES.files().filter_map(|file| file.path().to_str()?.strip_suffix(".sql")).sorted().collect()
}

pub fn find(name: &str) -> Result<Query<'static>> {
    let file = QUERIES.get_file(format!("{name}.sql")).and_then(|file| file.contents_utf8());
    Query::parse(file.with_context(|| format!("no query named {name}; {}", suggestion(name, "queries", &names())))?)
}

/// What stands for a `function` parameter where nothing can look the name up: SQL for the functions that `name`,
/// which is SQL too, fits. It takes all that fit, and not only the closest.
pub fn functions_named(name: &str) -> String {
    let ends_in = |scope: &str| {
        format!("substr(base_name, 1 + length(base_name) - length('{scope}' || {name})) = '{scope}' || {name}")
    };
    format!(
        "SELECT function FROM source_functions WHERE {name} IN (function, name, base_name) OR {} OR {} UNION SELECT {name}",
        ends_in("::"),
        ends_in(".")
    )
}

/// A named query for [`crate::snapshot::Selection::each_row`]: all its rows for the run `?1` and the event `?2`.
pub fn of_each_run(name: &str) -> Result<String> {
    let placeholders = [("run", "?1"), ("event", "?2"), ("limit", "-1")];
    Ok(text::bind(find(name)?.body, |wanted| {
        placeholders.iter().find(|(name, _)| *name == wanted).map(|(_, sql)| (*sql).to_owned())
    }))
}
