//! What can be told of source code without knowing its language.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A line without its comment and the blanks around it.
pub fn code(line: &str) -> &str {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:^|\s)(?://.*|/\*.*\*/\s*$|#\s.*)|^\s*(?:/\*[^/]*$|\*(?:\s[^;]*|/)?$)"));
    COMMENT.find(line).map_or(line, |comment| &line[..comment.start()]).trim()
}

/// A text with its `/* */` comments and Python's docstrings taken out. Every line keeps its number.
pub fn without_block_comments(text: &str) -> Cow<'_, str> {
    // Strings and line comments are matched too, so that a `/*` inside one starts nothing.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?ms)^[ \t]*(""".*?""")[ \t]*$|"(?:\\.|[^"\\\n])*"|//[^\n]*|(?:^|[ \t;{}])(/\*.*?\*/)"#)
    });
    TOKEN.replace_all(text, |found: &Captures<'_>| match found.get(1).or(found.get(2)) {
        Some(comment) => found[0].replace(comment.as_str(), &"\n".repeat(comment.as_str().matches('\n').count())),
        None => found[0].to_owned(),
    })
}

pub fn words(line: &str) -> impl Iterator<Item = &str> {
    code(line).split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Words and single other characters, which together are the whole text.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\w+|."));
    TOKEN.find_iter(text).map(|token| token.as_str())
}

/// Whether a word can be a name that the program chose.
pub fn is_name(word: &str) -> bool {
    static RESERVED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^(?:true|false|null|nil|none|char|short|long|float\d*|double|bool|u?int\d*(?:_t)?|[iuf]\d+|[iu]size|volatile|const|static)$",
        )
    });
    word.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_control(word) && !RESERVED.is_match(word)
}

/// Whether a line brings a name into being: as a variable, a parameter, a function or a type.
pub fn declares(line: &str, name: &str) -> bool {
    let tokens: Vec<&str> =
        tokens(line).filter(|token| !token.trim().is_empty() && *token != "*" && *token != "&").collect();
    let is_type_or_keyword = |word: &str| {
        word.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '>')
            && !["return", "else", "new", "await", "in", "not", "go", "if", "while"].contains(&word)
    };
    let is_signature = ["def", "fn", "func", "function"].iter().any(|word| tokens.contains(word));
    let follows_type = |at: usize| {
        is_type_or_keyword(tokens[at - 1]) && (at < 2 || tokens[at - 2] != "-") && !tokens[..at].contains(&"=")
    };
    let declared = |at: usize| {
        at > 0 && follows_type(at)
            || is_signature && tokens.get(at + 1).is_some_and(|next| !["]", ">", "{"].contains(next))
    };
    defined(line).next() == Some(name) || (0..tokens.len()).any(|at| tokens[at] == name && declared(at))
}

/// The names that a line gives a value to: constants, macros, variables and fields.
pub fn defined(line: &str) -> impl Iterator<Item = &str> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"#\s*define\s+(\w+)|\b(?:const|static|let(?:\s+mut)?)\s+(\w+)\s*:|([A-Za-z_]\w*)(?:\[[^\]]*\])*\s*(?::?=[^=]|:\s|\{[^}]*\};|;$)",
        )
    });
    DEFINITION.captures_iter(code(line)).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// Whether a line decides if, or how often, other lines run.
pub fn is_control(line: &str) -> bool {
    words(line).any(|word| matches!(word, "for" | "while" | "loop" | "if" | "elif" | "switch" | "match" | "do"))
}

/// The names that a line calls.
pub fn called(line: &str) -> impl Iterator<Item = &str> {
    let tokens = tokens(code(line)).filter(|token| !token.trim().is_empty());
    tokens.tuple_windows().filter(|(name, next)| *next == "(" && is_name(name)).map(|(name, _)| name)
}

pub fn is_loop(line: &str) -> bool {
    words(line).any(|word| matches!(word, "for" | "while" | "loop" | "do"))
}

/// Whether a line decides if the lines after it run.
pub fn is_guard(line: &str) -> bool {
    is_control(line) || words(line).any(|word| matches!(word, "return" | "break" | "continue" | "goto"))
}

/// Whether a line does something, and is no bare declaration, signature or bracket.
pub fn is_statement(line: &str) -> bool {
    is_guard(line) || code(line).contains('=') || code(line).ends_with([')', ';']) && code(line).contains('(')
}

/// Whether a file seems to be a test or an example.
pub fn is_test(path: &str) -> bool {
    static TEST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?:/(?:tests?|examples?|docs?|fuzz\w*)/|/test_|_test\.)[^/]*$"));
    TEST.is_match(path)
}

pub fn may_wait(line: &str) -> bool {
    static WAITING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)sleep|lock|mutex|wait|join|sync|poll|select\(|recv|flush|thread"));
    WAITING.is_match(code(line))
}

/// The positions of a line and of the lines after it that are indented further.
pub fn block(lines: &[String], start: usize) -> Range<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_inside = |line: &&String| {
        indent(line) > indent(&lines[start]) || matches!(code(line), "" | "{") || line.starts_with('#')
    };
    start..start + 1 + lines[start + 1..].iter().take_while(is_inside).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_comments_go_and_lines_keep_their_numbers() {
        let text = "a(); /* one\n   two */ b();\nf(\" /*\"); // /*\nrm *.o build/*\nc(); /* d */";
        assert_eq!(without_block_comments(text), "a(); \n b();\nf(\" /*\"); // /*\nrm *.o build/*\nc(); ");
    }

    #[test]
    fn definitions_are_found_in_c_cpp_rust_and_go() {
        for (line, name) in [
            ("#define ROUNDS 125 // more", "ROUNDS"),
            ("static const int limits[4] = {1, 2};", "limits"),
            ("constexpr bool VERIFY{true};", "VERIFY"),
            ("const THREADS: usize = 1;", "THREADS"),
            ("    options.verify = 1;", "verify"),
            ("    verify: true,", "verify"),
            ("    n := size * 2", "n"),
            ("    std::list<int> seen;", "seen"),
        ] {
            assert_eq!(defined(line).next(), Some(name), "{line}");
        }
        assert_eq!(defined("if (a == b) f(a); // a = 1").next(), None);
    }
}
