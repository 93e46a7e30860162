//! Source lines keep their partner when they are moved, indented or edited.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{Pairs, Partners};
use crate::compare::Side;

/// Each pass finds the blocks that moved past those of the passes before.
const PASSES_FOR_MOVES: usize = 8;
/// Shorter text, such as `} else {`, is everywhere, and no sign of a move.
const TELLING_CHARACTERS: usize = 8;
const LIKE_ENOUGH: f64 = 0.5;
/// Each line of a rewritten stretch is held against each facing one, unless that makes more pairs than this.
const MOST_COMPARISONS: usize = 40_000;

static LITERAL_OR_COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|//.*"#).expect("a valid pattern"));

pub fn pair_lines(base: &[&str], head: &[&str]) -> Pairs {
    line_partners([base, head], &[]).into_pairs()
}

/// `functions` has the first lines of functions that are known to be one. They are paired first, so
/// that a copy of a function cannot take its lines.
pub fn line_partners(texts: [&[&str]; 2], functions: &[[usize; 2]]) -> Partners {
    let mut partners = Partners::new(texts[Side::Base].len(), texts[Side::Head].len());
    if texts[Side::Base] == texts[Side::Head] {
        (0..texts[Side::Base].len()).for_each(|at| partners.join(at, at));
        return partners;
    }
    for starts in functions {
        pair_within(&mut partners, texts, &Side::BOTH.map(|side| body(texts[side], starts[side])));
    }
    let everything = partners.everything();
    pair_within(&mut partners, texts, &everything);
    partners
}

fn pair_within(partners: &mut Partners, texts: [&[&str]; 2], within: &[Range<usize>; 2]) {
    let key = |side: Side, at: usize| texts[side][at].trim();
    let letters = |&at: &usize| key(Side::Base, at).chars().filter(|c| c.is_alphanumeric()).count();
    let is_telling = |stretch: &[usize]| stretch.iter().map(letters).sum::<usize>() >= TELLING_CHARACTERS;
    for _ in 0..PASSES_FOR_MOVES {
        if !partners.join_equal(within, key, is_telling) {
            break;
        }
    }
    for gap in partners.facing_gaps(within) {
        partners.join_equal(&gap, key, |_| true);
    }
    for gap in partners.facing_gaps(within) {
        pair_edited(partners, texts, &gap);
    }
    // One line in the place of one line is an edit, however little is left of it.
    for [base, head] in partners.facing_gaps(within) {
        let is_code = !key(Side::Base, base.start).is_empty() && !key(Side::Head, head.start).is_empty();
        if base.len() == 1 && head.len() == 1 && is_code && partners.of(Side::Head, head.start).is_none() {
            partners.join(base.start, head.start);
        }
    }
}

/// Pairs the most alike first.
fn pair_edited(partners: &mut Partners, texts: [&[&str]; 2], [base, head]: &[Range<usize>; 2]) {
    if base.len().saturating_mul(head.len()) > MOST_COMPARISONS {
        return;
    }
    let likeness =
        |(old, new): (usize, usize)| (strsim::sorensen_dice(texts[Side::Base][old], texts[Side::Head][new]), old, new);
    let alike = base.clone().cartesian_product(head.clone()).map(likeness).filter(|(score, ..)| *score >= LIKE_ENOUGH);
    for (_, old, new) in alike.sorted_by(|a, b| b.0.total_cmp(&a.0)) {
        if partners.of(Side::Base, old).is_none() && partners.of(Side::Head, new).is_none() {
            partners.join(old, new);
        }
    }
}

/// The lines of the function that starts at `start`: up to where its braces close, or in Python and Ruby to where its
/// indentation ends.
pub fn body(text: &[impl AsRef<str>], start: usize) -> Range<usize> {
    let start = start.min(text.len());
    let first = text.get(start).map_or("", AsRef::as_ref);
    if ["def ", "async def "].iter().any(|word| first.trim_start().starts_with(word)) && !first.contains('{') {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_inside =
            |line: &&str| indent(line) > indent(first) || line.trim().is_empty() || line.trim().starts_with(')');
        return start..start + 1 + text[start + 1..].iter().map(AsRef::as_ref).take_while(is_inside).count();
    }
    let (mut depth, mut has_opened, mut depths_at_conditions) = (0, false, Vec::new());
    for (at, line) in text[start..].iter().map(AsRef::as_ref).enumerate() {
        // Each branch of an `#if` may open the same block.
        match line.trim_start().strip_prefix('#').map(str::trim_start) {
            Some(directive) if directive.starts_with("if") => depths_at_conditions.push(depth),
            Some(directive) if directive.starts_with("el") => {
                depth = depths_at_conditions.last().copied().unwrap_or(depth)
            }
            Some(directive) if directive.starts_with("endif") => drop(depths_at_conditions.pop()),
            _ => {}
        }
        let code = LITERAL_OR_COMMENT.replace_all(line, "");
        let opened = code.matches('{').count() as isize;
        has_opened |= opened > 0;
        depth += opened - code.matches('}').count() as isize;
        // A function that a macro makes, or a closure, may have no braces.
        let has_ended = match has_opened {
            true => depth <= 0,
            false => code.trim_end().ends_with(';') || line.trim().is_empty() || first.contains("lambda"),
        };
        if has_ended {
            return start..start + at + 1;
        }
    }
    start..text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn heads(base: &str, head: &str, functions: &[[usize; 2]]) -> Vec<Option<usize>> {
        let [base, head] = [base, head].map(|text| text.lines().collect_vec());
        let partners = line_partners([&base, &head], functions);
        (0..base.len()).map(|at| partners.of(Side::Base, at)).collect()
    }

    #[test]
    fn an_edited_line_keeps_its_partner_among_inserted_ones() {
        let base = "int total = 0;\nfor (i = 0; i < n; i++)\n  total += a[i];\nreturn total;";
        let head = "// new\nint total = 0;\nlog(n);\nfor (i = 0; i < 2 * n; i++)\n\ttotal += a[i];\nreturn total;";
        assert_eq!(heads(base, head, &[]), [1, 3, 4, 5].map(Some));
    }

    #[test]
    fn swapped_functions_keep_their_lines() {
        let (first, second) = ("void first(void) {\n  work(1);\n}\n", "void second(void) {\n  rest(2);\n}\n");
        let paired = heads(&format!("{first}{second}"), &format!("{second}{first}"), &[]);
        assert_eq!([paired[0], paired[1], paired[3], paired[4]], [3, 4, 0, 1].map(Some));
    }

    #[test]
    fn a_copy_of_a_function_does_not_take_its_lines() {
        let function = |name: &str, last: &str| format!("int {name}() {{\n  prepare(all);\n  finish({last});\n}}\n");
        let head = function("copy", "now") + &function("hot", "later");
        assert_eq!(heads(&function("hot", "now"), &head, &[[0, 4]]), [4, 5, 6, 7].map(Some));
    }

    #[test]
    fn a_body_ends_where_its_braces_close() {
        let text = ["int f(void)", "{", "  if (c == '{') { g(); } // {", "}", "int g(void) { return 1; }", "MAKE(h);"];
        assert_eq!([0, 4, 5, 9].map(|start| body(&text, start)), [0..4, 4..5, 5..6, 6..6]);
        let branching =
            ["void f() {", "#ifdef A", "  if (a) {", "#else", "  if (b) {", "#endif", "  g(\"//\"); }", "}", "int g;"];
        assert_eq!(body(&branching, 0), 0..8);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_line_is_listed_once(base in prop::collection::vec("[ab}]{0,9}", 0..24), head in prop::collection::vec("[ab}]{0,9}", 0..24)) {
            let [base, head] = [&base, &head].map(|text| text.iter().map(String::as_str).collect_vec());
            let pairs = pair_lines(&base, &head);
            prop_assert!(pairs.iter().filter_map(|pair| pair.0).sorted().eq(0..base.len()));
            prop_assert!(pairs.iter().filter_map(|pair| pair.1).eq(0..head.len()));
            prop_assert!(pair_lines(&base, &base).iter().all(|(old, new)| old == new));
        }
    }
}
