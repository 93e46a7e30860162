//! A hunk as `git diff` shows it, with the cost of each line.

use std::ops::Range;

use itertools::Itertools;
use similar::DiffTag;

use super::edits::SourceFile;
use super::syntax;
use crate::compare::Side;

const CONTEXT: usize = 3;
/// Of a longer hunk, only so many lines are shown, around the one that is named.
const MOST_LINES: usize = 40;

pub struct HunkLine {
    /// `-`, `+`, or a blank for a line that both sides have.
    pub mark: char,
    pub text: String,
    /// The base's and the head's, each with all that the line calls.
    pub costs: [f64; 2],
}

pub struct Hunk {
    pub header: String,
    pub lines: Vec<HunkLine>,
}

impl Hunk {
    pub fn text(&self) -> String {
        let lines = self.lines.iter().map(|line| format!("{}{}", line.mark, line.text));
        [self.header.clone()].into_iter().chain(lines).join("\n")
    }
}

/// A file's differences, grouped as git groups them.
pub struct Hunks(Vec<Vec<similar::DiffOp>>);

impl Hunks {
    pub fn of(lines: &[Vec<String>; 2]) -> Self {
        let operations = similar::capture_diff_slices(similar::Algorithm::Patience, &lines[0], &lines[1]);
        Self(similar::group_diff_ops(operations, CONTEXT))
    }

    /// The positions of a hunk's lines on each side.
    pub fn lines(&self, hunk: usize) -> [Range<usize>; 2] {
        let (first, last) = (self.0[hunk][0], self.0[hunk][self.0[hunk].len() - 1]);
        [first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end]
    }

    /// Each stretch of changed lines, with the number of its hunk.
    pub fn changes(&self) -> impl Iterator<Item = (usize, [Range<usize>; 2])> {
        let all = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(hunk, operations)| operations.iter().map(move |it| (hunk, it.as_tag_tuple())));
        all.filter(|(_, (tag, ..))| *tag != DiffTag::Equal).map(|(hunk, (_, old, new))| (hunk, [old, new]))
    }

    /// `named` is a position in the head, and `cost` gives that of a side's line.
    pub fn show(&self, hunk: usize, file: &SourceFile, named: usize, cost: impl Fn(Side, usize) -> f64) -> Hunk {
        // Each line's mark, and the position that each side has reached.
        let mut lines = Vec::new();
        for (tag, old, new) in self.0[hunk].iter().map(similar::DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                lines.extend(old.zip(new).map(|(old, new)| (' ', [old, new])));
            } else {
                lines.extend(old.clone().map(|line| ('-', [line, new.start])));
                lines.extend(new.map(|line| ('+', [old.end, line])));
            }
        }
        let centre = lines.iter().position(|(mark, at)| *mark != '-' && at[Side::Head] >= named).unwrap_or(lines.len());
        let start = centre.saturating_sub(MOST_LINES / 2).min(lines.len().saturating_sub(MOST_LINES));
        let lines = &lines[start..lines.len().min(start + MOST_LINES)];
        let has = |side: Side, mark: char| mark != ['+', '-'][side];
        let [old, new] = Side::BOTH.map(|side| {
            let count = lines.iter().filter(|(mark, _)| has(side, *mark)).count();
            format!("{},{count}", lines[0].1[side] + usize::from(count > 0))
        });
        let first = lines[0].1[Side::Head];
        let function = file.function_at(named).filter(|function| function.lines.start < first);
        let title =
            function.map(|function| format!(" {}", syntax::code(&file.lines[Side::Head][function.lines.start])));
        let line = |&(mark, at): &(char, [usize; 2])| {
            let side = if mark == '-' { Side::Base } else { Side::Head };
            let costs = Side::BOTH.map(|side| if has(side, mark) { cost(side, at[side]) } else { 0.0 });
            HunkLine { mark, text: file.lines[side][at[side]].clone(), costs }
        };
        Hunk {
            header: format!("@@ -{old} +{new} @@{}", title.unwrap_or_default()),
            lines: lines.iter().map(line).collect(),
        }
    }
}
