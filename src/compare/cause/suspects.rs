//! Which edits explain a slowdown, the likeliest first.
//!
//! An edit is held against the lines that it can have made slower, each with all that it calls. It scores by how much
//! of the slowdown those hold, by how little else they hold, and by how directly it bears on them.

use std::ops::Range;

use itertools::Itertools;

use super::edits::{Edit, SourceFile};
use super::outline::Definition;
use super::syntax;
use crate::compare::{DiffRow, Side};
use crate::model::{Map, Set};

/// A suspect must explain this share of the slowdown.
const ENOUGH: f64 = 0.2;
/// The score is multiplied by the share of its lines' cost that is new, to this power.
const SHARPNESS: f64 = 0.25;
/// What is left of the score of an edit that leaves the machine code as it was,
const IF_IDLE: f64 = 0.3;
/// of one that only hands the slowdown on to an edited function that it calls,
const IF_PASSED_ON: f64 = 0.4;
/// of one in a test or an example,
const IF_TEST: f64 = 0.7;
/// of one that has no instructions of its own, such as a signature,
const IF_DECLARATION: f64 = 0.8;
/// and of one whose old lines never ran.
const IF_NEVER_RAN: f64 = 0.8;
/// An indirect link counts so many times as much if the edit's own lines got cheaper: their work may now be done elsewhere.
const IF_WORK_MOVED: f64 = 1.5;
/// Macros and constants are followed through so many others that use them.
const DEEPEST_DEFINITION: usize = 3;

/// How an edit bears on the slower lines, the most direct first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// They are the edited lines, or the block that those govern.
    Direct,
    /// They follow a condition or an early exit that was edited or removed.
    Guard,
    /// They, or the condition that governs them, use a name that the edit sets; or they are the loop around it.
    Uses,
    /// They are in the same function.
    SameFunction,
    /// Their function uses a name that the edit defines outside any function.
    Constant,
    /// Their function uses a name that the edit sets in another, or calls that, or is named in the edit's block.
    Name,
}

impl Link {
    fn strength(self) -> f64 {
        [1.0, 0.85, 0.7, 0.6, 0.55, 0.35][self as usize]
    }
}

/// The cost of some lines in the head, and how much of that the base did not have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gain {
    pub added: f64,
    head: f64,
}

impl Gain {
    fn plus(self, other: Self) -> Self {
        Self { added: self.added + other.added, head: self.head + other.head }
    }

    fn at_most(self, added: f64) -> Self {
        Self { added: self.added.min(added), ..self }
    }
}

#[derive(Clone, Copy)]
pub struct Suspect<'a> {
    pub file: &'a SourceFile,
    pub edit: &'a Edit,
    pub link: Link,
    pub gain: Gain,
    pub score: f64,
    /// Its lines got slower only by calling another suspect.
    pub is_passed_on: bool,
    pub is_idle: bool,
}

pub struct Ranking<'a> {
    files: &'a [SourceFile],
    /// Total cost by line, by the path that the row has.
    rows: Map<&'a str, Vec<&'a DiffRow>>,
    /// The symbols whose machine code is the same on both sides.
    unchanged: &'a Set<String>,
    /// The head's lines that have each word.
    uses: Map<&'a str, Vec<(&'a SourceFile, usize)>>,
    /// The whole slowdown.
    excess: f64,
}

impl<'a> Ranking<'a> {
    pub fn new(files: &'a [SourceFile], rows: &'a [DiffRow], unchanged: &'a Set<String>, excess: f64) -> Self {
        let (mut by_file, mut uses) = (Map::<_, Vec<_>>::default(), Map::<_, Vec<_>>::default());
        for (file, row) in rows.iter().filter_map(|row| Some((row.file.as_deref()?, row))) {
            by_file.entry(file).or_default().push(row);
        }
        for file in files {
            for (position, line) in file.code[Side::Head].iter().enumerate() {
                syntax::words(line).unique().for_each(|word| uses.entry(word).or_default().push((file, position)));
            }
        }
        Self { files, rows: by_file, unchanged, uses, excess }
    }

    /// The best of each hunk.
    pub fn suspects(&self) -> Vec<Suspect<'a>> {
        let edits = self.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)));
        let all = edits.filter(|_| self.excess > 0.0).filter_map(|(file, edit)| self.suspect(file, edit)).collect_vec();
        let demoted = |suspect: &Suspect<'a>| match all.iter().any(|other| self.passes_on(suspect, other)) {
            true => Suspect { score: suspect.score * IF_PASSED_ON, is_passed_on: true, ..*suspect },
            false => *suspect,
        };
        let ranked = all.iter().map(demoted).sorted_by(|a, b| b.score.total_cmp(&a.score));
        let ranked = ranked.inspect(|it| {
            let (path, lines) = (&it.file.paths[Side::Head], &it.edit.lines);
            log::debug!(
                "{path} {lines:?}: {:?}, {:.2} of the slowdown, score {:.2}",
                it.link,
                self.share(it),
                it.score
            );
        });
        ranked.unique_by(|it| (&it.file.paths[Side::Head], it.edit.hunk)).collect()
    }

    pub fn share(&self, suspect: &Suspect<'_>) -> f64 {
        (suspect.gain.added / self.excess).clamp(0.0, 1.0)
    }

    fn suspect(&self, file: &'a SourceFile, edit: &'a Edit) -> Option<Suspect<'a>> {
        let function = file.function_of(edit);
        let around = function.map(|function| self.rows_in(file, &function.lines).collect_vec()).unwrap_or_default();
        // Machine code counts as unchanged whatever its calls lead to.
        let called = |side: Side| {
            file.code[side][edit.lines[side].clone()].iter().flat_map(|line| syntax::called(line)).collect::<Set<_>>()
        };
        let is_idle = !around.is_empty()
            && called(Side::Base) == called(Side::Head)
            && around.iter().all(|row| self.unchanged.contains(&row.function));
        let own = self.rows_in(file, &edit.lines[Side::Head]).collect_vec();
        let is_declaration = function.is_some() && own.is_empty() && !file.edited_lines(edit).any(syntax::is_statement);
        let never_ran = !around.is_empty() && own.is_empty() && edit.lines[Side::Head].is_empty();
        let reasons = [
            (is_idle, IF_IDLE),
            (syntax::is_test(&file.paths[Side::Head]), IF_TEST),
            (is_declaration, IF_DECLARATION),
            (never_ran, IF_NEVER_RAN),
        ];
        let left: f64 = reasons.iter().filter(|(holds, _)| *holds).map(|(_, left)| left).product();
        let has_lost_work = self.gain(file, &edit.lines[Side::Head]).added <= -ENOUGH * self.excess;
        let scored = |(link, gain): (Link, Gain)| {
            let sharpness = (gain.added / gain.head).min(1.0).powf(SHARPNESS);
            let left = if link == Link::Name && has_lost_work { left * IF_WORK_MOVED } else { left };
            let score = (gain.added / self.excess).min(1.0) * sharpness * link.strength() * left;
            Suspect { file, edit, link, gain, score, is_passed_on: false, is_idle }
        };
        let links = self.links(file, edit, function).into_iter().filter(|(_, gain)| gain.added >= ENOUGH * self.excess);
        links.map(scored).max_by(|a, b| a.score.total_cmp(&b.score))
    }

    /// Each way in which an edit may have made lines slower.
    fn links(&self, file: &'a SourceFile, edit: &'a Edit, function: Option<&'a Definition>) -> Vec<(Link, Gain)> {
        let (edited, text) = (&edit.lines[Side::Head], &file.code[Side::Head]);
        // A signature governs nothing, though the whole function is indented below it.
        let statements = edited.clone().filter(|line| function.is_none_or(|it| it.lines.start != *line));
        let governed = edited.start..statements.map(|line| syntax::block(text, line).end).fold(edited.end, usize::max);
        let Some(function) = function else {
            let names = file.global_names(edit).unique().collect();
            let users = self.users(self.with_dependents(names), [Link::Uses, Link::Constant]);
            // These may be the statements of a script.
            return [(Link::Direct, self.gain(file, &governed))].into_iter().chain(users).collect();
        };
        let set = file.edited_lines(edit).flat_map(syntax::defined).unique().collect_vec();
        // Cost that only went from one part of a function to another is no gain.
        let whole = self.gain(file, &function.lines);
        let mut links =
            vec![(Link::Direct, self.gain(file, &governed).at_most(whole.added)), (Link::SameFunction, whole)];
        if file.edited_lines(edit).any(syntax::is_guard) {
            links.push((Link::Guard, self.gain(file, &(edited.start..function.lines.end)).at_most(whole.added)));
        }
        // Optimised code and interpreters both blur the lines within a loop.
        let is_around = |line: &usize| {
            syntax::is_loop(&text[*line]) && syntax::block(text, *line).end >= edited.end.max(edited.start + 1)
        };
        let around = (function.lines.start..edited.start).rfind(is_around);
        links.push((Link::Uses, self.gain_of_blocks(file, around.into_iter()).at_most(whole.added)));
        let later =
            (edited.end..function.lines.end).filter(|&line| syntax::words(&text[line]).any(|word| set.contains(&word)));
        links.push((Link::Uses, self.gain_of_blocks(file, later).at_most(whole.added)));

        // Stacks do not show a call that starts a thread or that was compiled as a jump.
        let named: Set<&str> = text[governed].iter().flat_map(|line| syntax::words(line)).collect();
        for (file, other) in self.functions().filter(|(_, it)| it.name != function.name && named.contains(&*it.name)) {
            links.push((Link::Name, self.gain(file, &other.lines)));
        }
        // What a function returns matters to those that call it, as a poorer hash does to a lookup.
        let names = set.into_iter().filter(|name| name.len() > 2).chain([&*function.name]).collect();
        links.extend(self.users(names, [Link::Name; 2]));
        links
    }

    /// The names, and those of the macros, constants and types that are made from them.
    fn with_dependents(&self, mut names: Vec<&'a str>) -> Vec<&'a str> {
        for _ in 0..DEEPEST_DEFINITION {
            let places = names.iter().filter_map(|name| self.uses.get(name)).flatten();
            let outside = places.filter(|(file, line)| file.function_at(*line).is_none());
            let around = outside.filter_map(|(file, line)| file.definitions.iter().rfind(|it| it.lines.contains(line)));
            let dependents = around.map(|it| &*it.name).collect_vec();
            names = names.into_iter().chain(dependents).unique().collect();
        }
        names
    }

    /// The gains of the lines that use any of the names, and those of their functions: each function's, and all together.
    fn users(&self, names: Vec<&str>, [by_line, by_function]: [Link; 2]) -> Vec<(Link, Gain)> {
        let places = names.iter().filter_map(|name| self.uses.get(name)).flatten();
        let places = places.filter_map(|&(file, line)| Some((file, file.function_at(line)?, line)));
        let by_place = places.into_group_map_by(|(file, function, _)| (&file.paths[Side::Head], function.lines.start));
        let gains = by_place.into_iter().sorted_by_key(|(place, _)| *place).map(|(_, places)| {
            let (file, function, _) = places[0];
            let whole = self.gain(file, &function.lines);
            // A function's first line governs all of it.
            let lines = places.iter().map(|(.., line)| *line).filter(|line| *line != function.lines.start);
            [self.gain_of_blocks(file, lines).at_most(whole.added), whole]
        });
        let gains = gains.collect_vec();
        let of = |kind: usize, link: Link| {
            let slower = gains.iter().map(move |gains| gains[kind]).filter(|gain| gain.added > 0.0);
            slower.clone().chain(slower.reduce(Gain::plus)).map(move |gain| (link, gain))
        };
        of(0, by_line).chain(of(1, by_function)).collect()
    }

    /// Whether `outer` calls the function that `inner` is in, and changed only along with that.
    fn passes_on(&self, outer: &Suspect<'a>, inner: &Suspect<'a>) -> bool {
        let Some(callee) = inner.file.function_of(inner.edit) else { return false };
        let is_other = !std::ptr::eq(outer.edit, inner.edit)
            && outer.file.function_of(outer.edit).is_none_or(|it| it.name != callee.name);
        let calls = |side: Side| {
            let mut lines = outer.file.code[side][outer.edit.lines[side].clone()].iter();
            lines.any(|line| syntax::words(line).contains(&&*callee.name))
        };
        let has_new_signature =
            inner.file.edits.iter().any(|edit| edit.lines[Side::Head].contains(&callee.lines.start));
        let is_sure = inner.link <= Link::Guard || inner.link <= Link::SameFunction && has_new_signature;
        let explains = inner.gain.added >= 0.6 * outer.gain.added.min(self.excess);
        let statements = |side: Side| {
            outer.file.code[side][outer.edit.lines[side].clone()]
                .iter()
                .filter(|line| syntax::is_statement(line))
                .count()
        };
        let is_only_the_call = statements(Side::Base).abs_diff(statements(Side::Head)) <= 1;
        let is_sure = is_sure && (is_only_the_call || inner.link == Link::Direct);
        // A new call of an old function is the cause itself.
        is_other
            && is_sure
            && explains
            && !inner.is_idle
            && calls(Side::Head)
            && (calls(Side::Base) || has_new_signature)
    }

    fn functions(&self) -> impl Iterator<Item = (&'a SourceFile, &'a Definition)> + use<'a> {
        self.files.iter().flat_map(|file| file.definitions.iter().filter(|it| it.is_function).map(move |it| (file, it)))
    }

    fn gain(&self, file: &'a SourceFile, positions: &Range<usize>) -> Gain {
        let gains = self.rows_in(file, positions).map(|row| Gain { added: row.net_delta, head: row.head_weight });
        gains.fold(Gain::default(), Gain::plus)
    }

    /// Of these lines, in order, and the blocks that they govern.
    fn gain_of_blocks(&self, file: &'a SourceFile, lines: impl Iterator<Item = usize>) -> Gain {
        let blocks = lines.sorted().map(|line| syntax::block(&file.code[Side::Head], line));
        let blocks = blocks.coalesce(|a, b| if b.start < a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) });
        blocks.map(|block| self.gain(file, &block)).fold(Gain::default(), Gain::plus)
    }

    fn rows_of(&self, file: &'a SourceFile) -> impl Iterator<Item = &'a DiffRow> {
        file.paths.iter().dedup().filter_map(|path| self.rows.get(path.as_str())).flatten().copied()
    }

    /// The rows of the head's lines at these positions, and of the base's lines that were in their place.
    fn rows_in(&self, file: &'a SourceFile, positions: &Range<usize>) -> impl Iterator<Item = &'a DiffRow> {
        let holds = |range: &Range<usize>, line: i64| range.contains(&(line as usize).wrapping_sub(1));
        let inside = file.edits.iter().filter(|edit| {
            positions.start <= edit.lines[Side::Head].start && edit.lines[Side::Head].end <= positions.end
        });
        let replaced = inside.map(|edit| &edit.lines[Side::Base]).collect_vec();
        self.rows_of(file).filter(move |row| match (row.head_line, row.base_line) {
            (Some(line), _) => holds(positions, line),
            (None, line) => line.is_some_and(|line| replaced.iter().any(|range| holds(range, line))),
        })
    }

    /// The edit whose own lines cost most in the head, if that is more than the slowdown.
    pub fn busiest(&self) -> Option<(&'a SourceFile, &'a Edit)> {
        let edits = self.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)));
        let costs = edits.map(|(file, edit)| (self.gain(file, &edit.lines[Side::Head]).head, (file, edit)));
        costs.filter(|(cost, _)| *cost > self.excess).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, edit)| edit)
    }

    /// What one side's line cost, with all that it calls.
    pub fn cost(&self, file: &'a SourceFile, side: Side, position: usize) -> f64 {
        let own = self.rows_of(file).filter(|row| [row.base_line, row.head_line][side] == Some(position as i64 + 1));
        own.map(|row| [row.base_weight, row.head_weight][side]).sum()
    }

    /// The position of the head's line to name for an edit: its costliest if that explains much, or else one that decides.
    pub fn line_to_name(&self, file: &'a SourceFile, edit: &Edit, added: f64) -> Option<usize> {
        let text = &file.code[Side::Head];
        let lines = edit.lines[Side::Head].clone().filter(|&line| !syntax::code(&text[line]).is_empty());
        let costs = |line: usize| {
            let rows = self.rows_of(file).filter(|row| row.head_line == Some(line as i64 + 1));
            (
                line,
                rows.map(|row| Gain { added: row.net_delta, head: row.head_weight }).fold(Gain::default(), Gain::plus),
            )
        };
        let gaining =
            lines.clone().map(costs).filter(|(_, gain)| gain.added > 0.0 && gain.added >= ENOUGH * added).collect_vec();
        // Of a call and the line that it leads to, the second is where the time is spent.
        let calls_another = |line: usize| {
            let others = gaining.iter().filter_map(|(other, _)| file.function_at(*other));
            others.filter(|it| !it.lines.contains(&line)).any(|it| syntax::words(&text[line]).contains(&&*it.name))
        };
        let costliest = gaining
            .iter()
            .max_by(|a, b| calls_another(b.0).cmp(&calls_another(a.0)).then(a.1.added.total_cmp(&b.1.added)));
        let telling = lines.clone().find(|&line| syntax::is_control(&text[line]) || syntax::may_wait(&text[line]));
        let first = lines.clone().find(|&line| syntax::words(&text[line]).next().is_some());
        costliest.map(|(line, _)| *line).or(telling).or(first)
    }
}
