//! Which edit explains a slowdown.
//!
//! An edit is held against the lines that it can have made slower, each with all that it calls. Of the edits whose
//! lines hold most of the slowdown, the one whose lines hold least else is nearest to it.

use std::ops::Range;

use itertools::Itertools;

use super::edits::{Hunk, SourceFile};
use super::syntax;
use crate::compare::{DiffRow, Side};
use crate::model::{Map, Set};

/// The best suspect must explain this share of the slowdown.
const ENOUGH: f64 = 0.3;
/// Others stay in the running with this share of what the best explains.
const NEARLY_AS_MUCH: f64 = 0.6;
/// A link that is one step weaker must lead to lines that are this much more specific.
const WEAKER_LINK: f64 = 1.3;

/// How an edit bears on the slower lines, the most direct first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// They are the edited lines, or the block that those govern.
    Direct,
    /// They are in the same function.
    SameFunction,
    /// Their function uses a name that the edit defines outside any function.
    Constant,
    /// Their function uses a name that the edit sets in another, or calls that, or is named in the edit's block.
    Name,
}

pub struct Suspect<'a> {
    pub file: &'a SourceFile,
    pub hunk: &'a Hunk,
    pub link: Link,
    /// The change in the lines that it bears on.
    pub delta: f64,
    head_weight: f64,
    /// The machine code around it is as it was, so it is likely no more than a rewording.
    is_idle: bool,
}

pub struct Inquiry<'a> {
    files: &'a [SourceFile],
    /// Total cost by line, by the path that the row has.
    rows: Map<&'a str, Vec<&'a DiffRow>>,
    /// The symbols whose machine code is the same on both sides.
    unchanged: &'a Set<String>,
}

impl<'a> Inquiry<'a> {
    pub fn new(files: &'a [SourceFile], rows: &'a [DiffRow], unchanged: &'a Set<String>) -> Self {
        let mut by_file: Map<_, Vec<_>> = Map::default();
        rows.iter()
            .filter_map(|row| Some((row.file.as_deref()?, row)))
            .for_each(|(file, row)| by_file.entry(file).or_default().push(row));
        Self { files, rows: by_file, unchanged }
    }

    /// `excess` is the whole slowdown.
    pub fn likeliest(&self, excess: f64) -> Option<Suspect<'a>> {
        let users = self.users_of_names();
        let hunks = self.files.iter().flat_map(|file| file.hunks.iter().map(move |hunk| (file, hunk)));
        let suspects = hunks.flat_map(|(file, hunk)| self.suspects(file, hunk, &users)).collect_vec();
        let best = suspects.iter().map(|suspect| suspect.delta).fold(0.0, f64::max).min(excess);
        let vagueness = |suspect: &Suspect<'_>| suspect.head_weight * WEAKER_LINK.powi(suspect.link as i32);
        let is_deletion = |suspect: &Suspect<'_>| suspect.hunk.lines[Side::Head].is_empty();
        let likely =
            suspects.into_iter().filter(|suspect| best >= ENOUGH * excess && suspect.delta >= NEARLY_AS_MUCH * best);
        likely.min_by(|a, b| {
            a.is_idle
                .cmp(&b.is_idle)
                .then(vagueness(a).total_cmp(&vagueness(b)))
                .then(is_deletion(a).cmp(&is_deletion(b)))
        })
    }

    fn suspects(&self, file: &'a SourceFile, hunk: &'a Hunk, users: &Map<&str, Vec<[f64; 2]>>) -> Vec<Suspect<'a>> {
        let (edited, text) = (&hunk.lines[Side::Head], &file.lines[Side::Head]);
        let function = file.function_at(edited.start);
        let around = function.map(|(_, body)| self.rows_in(file, body).collect_vec()).unwrap_or_default();
        let is_idle = !around.is_empty() && around.iter().all(|row| self.unchanged.contains(&row.function));
        let suspect = |link, [delta, head_weight]: [f64; 2]| Suspect { file, hunk, link, delta, head_weight, is_idle };

        let end = edited.clone().map(|line| syntax::block(text, line).end).max().unwrap_or(edited.start);
        let mut suspects = vec![suspect(Link::Direct, sum(self.rows_in(file, &(edited.start..end))))];
        suspects.extend(function.map(|_| suspect(Link::SameFunction, sum(around.iter().copied()))));
        // Stacks do not show a call that starts a thread or that was compiled as a jump.
        let named: Set<&str> = text[edited.start..end].iter().flat_map(|line| syntax::words(line)).collect();
        let functions = self.files.iter().flat_map(|file| file.functions.iter().map(move |function| (file, function)));
        let called =
            functions.filter(|(_, (name, _))| function.is_some_and(|own| own.0 != *name) && named.contains(&**name));
        suspects.extend(called.map(|(file, (_, body))| suspect(Link::Name, sum(self.rows_in(file, body)))));
        let lines = Side::BOTH.into_iter().flat_map(|side| &file.lines[side][hunk.lines[side].clone()]);
        // What a function returns matters to those that call it, as a poorer hash does to a lookup.
        let names = lines.flat_map(|line| syntax::defined(line)).filter(|name| function.is_none() || name.len() > 2);
        let link = if function.is_none() { Link::Constant } else { Link::Name };
        for name in names.chain(function.map(|(name, _)| name.as_str())).unique() {
            let slower = users.get(name).into_iter().flatten().filter(|[delta, _]| *delta > 0.0);
            suspects.extend(slower.clone().map(|cost| suspect(link, *cost)));
            suspects.extend(slower.copied().reduce(|a, b| [a[0] + b[0], a[1] + b[1]]).map(|cost| suspect(link, cost)));
        }
        suspects
    }

    /// For each name, the change and the head's cost of each function that uses it.
    fn users_of_names(&self) -> Map<&'a str, Vec<[f64; 2]>> {
        let mut users: Map<_, Vec<_>> = Map::default();
        for file in self.files {
            for (_, body) in &file.functions {
                let cost = sum(self.rows_in(file, body));
                let words = file.lines[Side::Head][body.clone()].iter().flat_map(|line| syntax::words(line));
                words.unique().for_each(|word| users.entry(word).or_default().push(cost));
            }
        }
        users
    }

    /// The rows of the head's lines at these positions, and of the base's lines that were in their place.
    fn rows_in(&self, file: &'a SourceFile, positions: &Range<usize>) -> impl Iterator<Item = &'a DiffRow> {
        let holds = |range: &Range<usize>, line: i64| range.contains(&(line as usize).wrapping_sub(1));
        let inside = file.hunks.iter().filter(|hunk| {
            positions.start <= hunk.lines[Side::Head].start && hunk.lines[Side::Head].end <= positions.end
        });
        let replaced = inside.map(|hunk| &hunk.lines[Side::Base]).collect_vec();
        let rows = file.paths.iter().dedup().filter_map(|path| self.rows.get(path.as_str())).flatten().copied();
        rows.filter(move |row| match (row.head_line, row.base_line) {
            (Some(line), _) => holds(positions, line),
            (None, line) => line.is_some_and(|line| replaced.iter().any(|range| holds(range, line))),
        })
    }

    /// The position of the head's line to name for a hunk: its costliest if that explains much, or else one that decides.
    pub fn line_to_name(&self, file: &'a SourceFile, hunk: &Hunk, delta: f64) -> Option<usize> {
        let text = &file.lines[Side::Head];
        let lines = hunk.lines[Side::Head].clone().filter(|&line| !syntax::code(&text[line]).is_empty());
        let change = |line: usize| sum(self.rows_in(file, &(line..line + 1)).filter(|row| row.head_line.is_some()))[0];
        let costliest = lines.clone().map(|line| (change(line), line)).max_by(|a, b| a.0.total_cmp(&b.0));
        let telling = lines.clone().find(|&line| syntax::is_control(&text[line]) || syntax::may_wait(&text[line]));
        let first = lines.clone().find(|&line| syntax::words(&text[line]).next().is_some());
        costliest
            .filter(|(change, _)| *change > 0.0 && *change >= ENOUGH * delta)
            .map(|(_, line)| line)
            .or(telling)
            .or(first)
    }
}

/// The change, and the head's cost.
fn sum<'r>(rows: impl Iterator<Item = &'r DiffRow>) -> [f64; 2] {
    rows.fold([0.0; 2], |[delta, weight], row| [delta + row.net_delta, weight + row.head_weight])
}
