//! Finds the names that a change replaced by others everywhere, their declaration included. That changes no behaviour.

use std::borrow::Cow;

use itertools::Itertools;

use super::edits::EditedFile;
use super::syntax;
use crate::compare::Side;
use crate::model::{Map, Set};

/// A longer stretch of edited lines is not searched for lines that differ only in their names.
const MOST_LINES: usize = 200;

/// The head's name for each of the base's.
pub struct Renames(Map<String, String>);

impl Renames {
    pub fn find(files: &[EditedFile]) -> Self {
        let (mut candidates, mut declared) = (Map::<&str, Set<&str>>::default(), Set::default());
        for file in files {
            let lines = file.texts.each_ref().map(|text| text.lines().map(syntax::code).collect_vec());
            let words =
                lines.each_ref().map(|lines| lines.iter().flat_map(|line| syntax::words(line)).collect::<Set<_>>());
            let operations = similar::capture_diff_slices(similar::Algorithm::Patience, &lines[0], &lines[1]);
            let edited = operations.iter().map(similar::DiffOp::as_tag_tuple);
            for (_, old, new) in edited
                .filter(|(tag, old, new)| *tag == similar::DiffTag::Replace && old.len().max(new.len()) <= MOST_LINES)
            {
                for (old, new) in lines[Side::Base][old].iter().cartesian_product(&lines[Side::Head][new]) {
                    // The old name must be gone from the file, and the new one must be new to it.
                    let is_possible = |(from, to): &(&str, &str)| {
                        !words[Side::Head].contains(from) && !words[Side::Base].contains(to)
                    };
                    for (from, to) in
                        substitutions(old, new).filter(|pairs| pairs.iter().all(is_possible)).unwrap_or_default()
                    {
                        candidates.entry(from).or_default().insert(to);
                        declared.extend(syntax::declares(old, from).then_some(from));
                    }
                }
            }
        }
        let sure = candidates.into_iter().filter(|(from, _)| declared.contains(from));
        Self(
            sure.filter_map(|(from, to)| Some((from.to_owned(), to.into_iter().exactly_one().ok()?.to_owned())))
                .collect(),
        )
    }

    /// A line of the base, with the head's names.
    pub fn apply<'l>(&self, line: &'l str) -> Cow<'l, str> {
        if !syntax::words(line).any(|word| self.0.contains_key(word)) {
            return line.into();
        }
        syntax::tokens(line).map(|token| self.0.get(token).map_or(token, String::as_str)).collect::<String>().into()
    }
}

/// The pairs of names in which two lines differ. `None` if they differ in anything else.
fn substitutions<'l>(old: &'l str, new: &'l str) -> Option<Vec<(&'l str, &'l str)>> {
    let tokens = |line| syntax::tokens(line).filter(|token| !token.trim().is_empty());
    let pairs =
        tokens(old).zip_longest(tokens(new)).filter(|pair| pair.as_ref().both().is_none_or(|(old, new)| old != new));
    pairs.map(|pair| pair.both().filter(|(old, new)| syntax::is_name(old) && syntax::is_name(new))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_changes_with_its_declaration_is_a_rename_and_another_callee_is_not() {
        let base = "int total(int *rows) {\n  int sum = 0;\n  sum += quick(rows);\n  return sum;\n}";
        let head = "int add_up(int *cells) {\n  int all = 0;\n  all += slow(cells);\n  return all;\n}";
        let renames =
            Renames::find(&[EditedFile { paths: Default::default(), texts: [base, head].map(str::to_owned) }]);
        assert_eq!(base.lines().map(|line| renames.apply(line)).join("\n"), head.replace("slow", "quick"));
    }
}
