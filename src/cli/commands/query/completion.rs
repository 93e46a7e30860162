//! What the shell's line editor knows: the names to complete, and when a statement has ended.

use itertools::Itertools;
use rustyline::completion::Completer;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

use crate::engine::text;
use crate::query::named;
use crate::store::catalog;

/// Each shell command's name, arguments and job.
pub const COMMANDS: [(&str, &str, &str); 8] = [
    (".schema", "[RELATION]", "The relations, or what the columns of one mean"),
    (".queries", "[NAME]", "The named queries and their parameters"),
    (".run", "NAME [K=V...]", "Run a named query"),
    (".engine", "sqlite|datafusion|trino|postgres", "Switch the engine"),
    (".format", "table|csv|tsv|json|jsonl|markdown", "Switch the output format"),
    (".timer", "on|off", "Say how long each statement took"),
    (".help", "", "This list"),
    (".quit", "", "Leave; so does Ctrl-D"),
];

const KEYWORDS: &str = "select distinct from join using where group having order limit union intersect except explain";

pub struct Sql;

impl Completer for Sql {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let is_command = line.starts_with('.');
        let in_word = |c: char| c.is_alphanumeric() || c == '_' || (is_command && !c.is_whitespace());
        let before = line[..at].trim_end_matches(in_word);
        let typed = line[before.len()..at].to_lowercase();
        let names = if is_command { command_words(before) } else { sql_words(before, line) };
        let matching = names.into_iter().filter(|name| name.starts_with(&typed)).sorted().dedup();
        Ok((before.len(), matching.map(str::to_owned).collect()))
    }
}

fn relation_names() -> Vec<&'static str> {
    catalog::relations().iter().map(|relation| relation.name).collect()
}

fn command_words(before: &str) -> Vec<&'static str> {
    match before.trim() {
        "" => COMMANDS.iter().map(|(name, ..)| *name).collect(),
        ".schema" => relation_names(),
        ".run" | ".queries" => named::names(),
        typed => {
            let choices = COMMANDS.iter().filter(|(name, choices, _)| *name == typed && choices.contains('|'));
            choices.flat_map(|(_, choices, _)| choices.split('|')).collect()
        }
    }
}

/// Relations after FROM and JOIN; elsewhere keywords, and the columns of the relations that the statement names.
fn sql_words(before: &str, statement: &str) -> Vec<&'static str> {
    if text::words(before).last().is_some_and(|word| word == "from" || word == "join") {
        return relation_names();
    }
    let words = text::words(statement).collect_vec();
    let mut relations = catalog::relations().iter().filter(|it| words.iter().any(|word| word == it.name)).collect_vec();
    if relations.is_empty() {
        relations.extend(catalog::relations());
    }
    let columns = relations.into_iter().flat_map(|relation| &relation.columns).map(|column| column.name);
    columns.chain(KEYWORDS.split(' ')).collect()
}

impl Validator for Sql {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let input = context.input().trim();
        let is_whole = input.starts_with('.') || text::is_complete(input);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl rustyline::hint::Hinter for Sql {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Sql {}

impl rustyline::Helper for Sql {}
