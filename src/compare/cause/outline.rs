//! Which lines of a file belong to which function, macro or type, as far as indentation and brackets tell.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::syntax::{self, pattern};
use crate::compare::pairing;

/// A function's body opens within so many lines of its name.
const LONGEST_SIGNATURE: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    pub name: String,
    /// Positions, from 0.
    pub lines: Range<usize>,
    pub is_function: bool,
}

/// `lines` are without their block comments.
pub fn definitions(lines: &[String]) -> Vec<Definition> {
    static BY_KEYWORD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:def|fn|function|sub|func(?:\s*\([^)]*\))?)\s+(\w+)\s*[(<\[{]"));
    static MACRO: LazyLock<Regex> = LazyLock::new(|| pattern(r"^#\s*define\s+(\w+)"));
    static TYPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:\w+(?:\(\w+\))? )*?(?:struct|enum|union|class|type|macro_rules!) +(\w+)[^;(]*$")
    });
    let (mut found, mut end_of_function) = (Vec::new(), 0);
    for (at, line) in lines.iter().map(|line| syntax::code(line)).enumerate() {
        let named = |pattern: &Regex| Some(pattern.captures(line)?[1].to_owned());
        let is_outside = at >= end_of_function;
        if let Some(name) = named(&MACRO) {
            let continued = lines[at..].iter().take_while(|line| line.trim_end().ends_with('\\')).count();
            found.push(Definition { name, lines: at..lines.len().min(at + continued + 1), is_function: false });
            end_of_function = end_of_function.max(at + continued + 1);
        } else if let Some(name) = named(&BY_KEYWORD).or_else(|| is_outside.then(|| c_function(&lines[at..])).flatten())
        {
            let body = pairing::body(lines, at);
            end_of_function = end_of_function.max(body.end);
            found.push(Definition { name, lines: body, is_function: true });
        } else if let Some(name) =
            named(&TYPE).or_else(|| Some(syntax::defined(line).next()?.to_owned())).filter(|_| is_outside)
        {
            found.push(Definition { name, lines: syntax::block(lines, at), is_function: false });
        }
    }
    found
}

/// The name of the function that starts here, in C and the languages that look like it.
fn c_function(lines: &[String]) -> Option<String> {
    let first = syntax::code(&lines[0]);
    if !first.contains('(') || first.starts_with(['#', '@']) || syntax::is_control(first.split('(').next()?) {
        return None;
    }
    let text: String = lines.iter().take(LONGEST_SIGNATURE).flat_map(|line| [syntax::code(line), "\n"]).collect();
    let (mut depth, mut name, mut word) = (0, None, "");
    // Macros and attributes may come before the name, and initialisers after it.
    let mut is_named = false;
    for (at, token) in
        syntax::tokens(&text).scan(0, |end, token| Some((std::mem::replace(end, *end + token.len()), token)))
    {
        match token {
            "(" => {
                let is_candidate =
                    depth == 0 && !is_named && !word.is_empty() && !["noexcept", "__attribute__"].contains(&word);
                name = if is_candidate { Some((word, at)) } else { name };
                depth += 1;
            }
            ")" => depth -= 1,
            _ if depth > 0 || token.trim().is_empty() => {}
            "{" => return name.filter(|(_, at)| *at <= first.len()).map(|(name, _)| name.to_owned()),
            ";" | "=" | "}" => return None,
            ":" => is_named |= text[..at].trim_end().ends_with(')'),
            _ => word = if syntax::is_name(token) { token } else { "" },
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn functions_macros_and_types_are_found_in_several_languages() {
        let text = "#define TWICE(x) \\\n  call(x) + call(x)\nstruct Pair {\n  int left;\n};\nint declared(int);\n\
                    API(char *) name(int a,\n  int b)\n{\n  if (a) { b(); }\n}\nPair::Pair(int a) : left(a) {}\n\
                    func (p *Parser) Parse(s string) {\n}\npub fn walk<T>(t: T) {\n}\ndef run(self):\n    return 1\nLIMIT = 3";
        let found = definitions(&text.lines().map(str::to_owned).collect_vec());
        let found =
            found.iter().map(|it| format!("{}{} {:?}", it.name, if it.is_function { "()" } else { "" }, it.lines));
        assert_eq!(
            found.format(", ").to_string(),
            "TWICE 0..2, Pair 2..4, left 3..4, name() 6..11, Pair() 11..12, Parse() 12..14, walk() 14..16, run() 16..18, LIMIT 18..19"
        );
    }
}
