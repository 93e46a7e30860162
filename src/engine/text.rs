//! What can be told from SQL's text alone, in any of the dialects.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::Regex;

use crate::model::{Set, Value};
use crate::store::catalog::{self, Relation};

pub const READ_ONLY: &str = "queries are read-only, and this statement could change something";

const WRITING: [&str; 32] = [
    "alter",
    "analyze",
    "attach",
    "begin",
    "call",
    "comment",
    "commit",
    "copy",
    "create",
    "deallocate",
    "delete",
    "deny",
    "detach",
    "drop",
    "end",
    "execute",
    "grant",
    "insert",
    "merge",
    "prepare",
    "refresh",
    "reindex",
    "release",
    "replace",
    "reset",
    "revoke",
    "rollback",
    "savepoint",
    "set",
    "truncate",
    "update",
    "vacuum",
];
const READING: [&str; 7] = ["select", "with", "values", "table", "show", "describe", "desc"];
const READING_PRAGMAS: [&str; 8] = [
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "function_list",
    "integrity_check",
    "quick_check",
    "compile_options",
];
/// Pragmas that only read while they have no argument.
const SETTING_PRAGMAS: [&str; 5] = ["user_version", "application_id", "journal_mode", "page_size", "page_count"];
const EXPLAIN_OPTIONS: [&str; 18] = [
    "explain",
    "analyze",
    "verbose",
    "query",
    "plan",
    "format",
    "type",
    "text",
    "json",
    "graphviz",
    "indent",
    "tree",
    "logical",
    "distributed",
    "validate",
    "io",
    ",",
    ")",
];

/// A quoted string or name, a comment, a cast, a word or parameter, or any other character. What is left open runs to the end.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'[^']*'?|"[^"]*"?|`[^`]*`?"#;
    Regex::new(&format!(r"(?s){quoted}|--[^\r\n]*|/\*.*?(?:\*/|\z)|::|:?[0-9A-Za-z_]+|.")).expect("a valid pattern")
});

/// Everything but blanks and comments, with where it starts.
pub fn tokens(sql: &str) -> impl Iterator<Item = regex::Match<'_>> {
    let is_blank = |text: &str| text.trim().is_empty() || text.starts_with("--") || text.starts_with("/*");
    TOKEN.find_iter(sql).filter(move |token| !is_blank(token.as_str()))
}

/// Keywords, names and signs in lower case, without quotes around names.
pub fn words(sql: &str) -> impl Iterator<Item = String> {
    tokens(sql).map(|token| token.as_str().trim_matches(['"', '`']).to_lowercase())
}

/// The relations that a statement reads.
pub fn relations(sql: &str) -> Vec<&'static Relation> {
    let (mut found, mut is_in_from) = (Set::default(), vec![false]);
    for (before, word) in words(sql).tuple_windows() {
        let depth = is_in_from.len() - 1;
        match before.as_str() {
            "from" => is_in_from[depth] = true,
            "select" | "where" | "group" | "order" => is_in_from[depth] = false,
            "(" => is_in_from.push(is_in_from[depth]),
            ")" if depth > 0 => drop(is_in_from.pop()),
            _ => {}
        }
        let follows_sign = [",", "(", "."].contains(&before.as_str()) && is_in_from.last() == Some(&true);
        if follows_sign || ["from", "join"].contains(&before.as_str()) {
            found.insert(word);
        }
    }
    catalog::relations().iter().filter(|relation| found.contains(relation.name)).collect()
}

/// The texts that a statement has in quotes.
pub fn literals(sql: &str) -> impl Iterator<Item = &str> {
    tokens(sql).filter_map(|token| unquoted(token.as_str()))
}

fn unquoted(token: &str) -> Option<&str> {
    token.strip_prefix('\'')?.strip_suffix('\'')
}

/// The arguments of each call of a function. One that is not a plain text in quotes is `None`.
pub fn calls(sql: &str, function: &str) -> Vec<Vec<Option<String>>> {
    let tokens = tokens(sql).map(|token| token.as_str()).collect_vec();
    let arguments = |start: usize| {
        let (mut depth, mut arguments) = (0, vec![Vec::new()]);
        for &token in &tokens[start + 2..] {
            match (token, arguments.last_mut()) {
                (")", _) if depth == 0 => break,
                (",", _) if depth == 0 => arguments.push(Vec::new()),
                (_, argument) => argument.into_iter().for_each(|argument| argument.push(token)),
            }
            depth += i32::from(token == "(") - i32::from(token == ")");
        }
        let text = |tokens: &Vec<&str>| unquoted(tokens.iter().exactly_one().ok()?).map(str::to_owned);
        arguments.iter().map(text).collect()
    };
    let is_call = |pair: &[&str]| pair[0].eq_ignore_ascii_case(function) && pair[1] == "(";
    tokens.windows(2).positions(is_call).map(arguments).collect()
}

/// The statements of a script, without their semicolons and the comments around them.
pub fn statements(script: &str) -> Vec<&str> {
    let tokens = tokens(script).collect_vec();
    let statements = tokens.split(|token| token.as_str() == ";");
    statements.filter_map(|tokens| Some(&script[tokens.first()?.start()..tokens.last()?.end()])).collect()
}

/// Whether no statement is left unfinished.
pub fn is_complete(script: &str) -> bool {
    tokens(script).last().is_none_or(|token| token.as_str() == ";")
}

/// The names of the `:parameters`, each once.
pub fn parameters(sql: &str) -> Vec<&str> {
    tokens(sql).filter_map(|token| parameter(token.as_str())).unique().collect()
}

fn parameter(token: &str) -> Option<&str> {
    token.strip_prefix(':').filter(|name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
}

/// Replaces each `:parameter` for which `replacement` has SQL.
pub fn bind(sql: &str, replacement: impl Fn(&str) -> Option<String>) -> String {
    let replace = |token: &regex::Captures<'_>| {
        parameter(&token[0]).and_then(&replacement).unwrap_or_else(|| token[0].to_owned())
    };
    TOKEN.replace_all(sql, replace).into_owned()
}

pub fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Text(text) => quoted(text),
        // After another minus sign, it would start a comment.
        number if number.as_f64().is_some_and(f64::is_sign_negative) => format!("({number})"),
        number => number.to_string(),
    }
}

/// A number as an engine printed it.
pub fn number(text: &str) -> Option<Value> {
    text.parse().map(Value::Integer).ok().or_else(|| text.parse().map(Value::Real).ok())
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Lets through only statements that start as reading ones do. An engine with a stricter test of its own applies that too.
pub fn ensure_read_only(statement: &str) -> Result<()> {
    let mut words = words(statement).filter(|word| word != "(").peekable();
    if words.peek().is_some_and(|word| word == "explain") {
        while words.next_if(|word| EXPLAIN_OPTIONS.contains(&word.as_str())).is_some() {}
    }
    let words = words.take(3).collect_vec();
    match words.iter().map(String::as_str).collect_vec()[..] {
        [first, ..] if READING.contains(&first) => Ok(()),
        ["pragma", name, ..] if READING_PRAGMAS.contains(&name) => Ok(()),
        ["pragma", name] if SETTING_PRAGMAS.contains(&name) => Ok(()),
        [first, ..] if first == "pragma" || WRITING.contains(&first) => bail!(READ_ONLY),
        [first, ..] => bail!("syntax error at {first}: a query starts with SELECT, WITH, VALUES or EXPLAIN"),
        [] => bail!("syntax error: the statement is incomplete"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_signs() {
        let script = "-- a; :b\nselect ';:c', \"x;\" /* ; */, :d::int; ; select 'it''s;' -- :e";
        assert_eq!(statements(script), ["select ';:c', \"x;\" /* ; */, :d::int", "select 'it''s;'"]);
        assert_eq!(parameters(script), ["d"]);
        assert_eq!(bind("select ':a', 1-:a", |_| Some(literal(&Value::Integer(-2)))), "select ':a', 1-(-2)");
        assert!(is_complete("select 1; -- done") && !is_complete("select ';") && !is_complete("select 1 -- ;"));
    }

    #[test]
    fn a_column_is_not_taken_for_the_relation_of_its_name() {
        let sql = "select samples, (select 1, stacks) from epm e, main.commits join (runs) on 1 where x in (1, events)";
        assert_eq!(relations(sql).iter().map(|relation| relation.name).collect_vec(), ["runs", "epm", "commits"]);
    }

    #[test]
    fn only_plain_texts_are_known_arguments() {
        let known = |text: &str| Some(text.to_owned());
        let found = calls("from DIFF('a', f(x, y) || ',', 'line'), diff(b, 'c')", "diff");
        assert_eq!(found, [vec![known("a"), None, known("line")], vec![None, known("c")]]);
    }

    #[test]
    fn explain_does_not_hide_a_write() {
        for sql in ["EXPLAIN ANALYZE insert into t values (1)", "explain (type io) drop table t", "/**/Vacuum"] {
            assert_eq!(ensure_read_only(sql).unwrap_err().to_string(), READ_ONLY, "{sql}");
        }
        for sql in ["(select 1)", "explain query plan select 1", "explain (type io, format json) select 1"] {
            ensure_read_only(sql).unwrap();
        }
    }
}
