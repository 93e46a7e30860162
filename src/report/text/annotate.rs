//! `annotate` as text.

use std::cmp::Reverse;
use std::io::Result;

use itertools::Itertools;

use super::grid::{Cell, Fit, Grid, Tone};
use super::shorten::shorten;
use super::{Page, place, share, shown, units};
use crate::report::cost::Cost;
use crate::report::listing::{Instruction, Line, ListedLine, Listing};
use crate::report::scope::{Measure, Scope};
use crate::snapshot::Kind;

const HOTTEST_LINES: usize = 5;
/// A listing up to this long is shown whole.
const SHORT: usize = 150;
/// Rows kept on each side of a costly one, in a longer listing.
const CONTEXT: usize = 3;
const INLINED_NAME: usize = 48;
const TAB: &str = "    ";

#[derive(Clone, Copy)]
pub struct Layout {
    pub with_instructions: bool,
    /// Keeps long stretches that have no cost.
    pub whole: bool,
}

impl Layout {
    /// Which rows to show, given which are costly.
    pub(super) fn kept(self, costly: &[bool]) -> Vec<bool> {
        let is_near =
            |row: usize| costly[row.saturating_sub(CONTEXT)..costly.len().min(row + CONTEXT + 1)].contains(&true);
        (0..costly.len()).map(|row| self.whole || costly.len() <= SHORT || is_near(row)).collect()
    }
}

pub fn write(page: &mut Page<'_>, scope: &Scope<'_>, listing: &Listing, layout: Layout) -> Result<()> {
    title(page, listing)?;
    for (index, measure) in shown(&scope.measures).iter().enumerate() {
        page.line(Tone::Faint, &cost_summary(scope, measure, listing.costs[index]))?;
    }
    page.end_heading()?;
    let view = View { scope, listing, layout };
    if !layout.with_instructions {
        return page.grid(&view.source());
    }
    if listing.lines.values().any(|line| !line.cost(0).own.is_zero()) {
        page.grid(&view.hottest_lines())?;
        page.line(Tone::Plain, "")?;
    }
    page.grid(&view.interleaved())
}

pub(super) fn title(page: &mut Page<'_>, listing: &Listing) -> Result<()> {
    let symbol = &listing.target.symbol;
    let declared = listing.declared.as_ref().map(|at| format!(", {}:{}", at.file, at.line)).unwrap_or_default();
    let inlined = if listing.target.only_inlined { "inlined " } else { "" };
    page.line(Tone::Strong, &format!("{} ({inlined}in {}{declared})", symbol.function, symbol.module))
}

pub(super) fn cost_summary(scope: &Scope<'_>, measure: &Measure, cost: Cost) -> String {
    let (weight, percent) = (units::weight(scope, measure, cost), cost.percent_of(measure.total).unwrap_or(0.0));
    let mean = if scope.runs.len() > 1 { format!(" (the mean of {} runs)", scope.runs.len()) } else { String::new() };
    let samples = if !measure.evidence.has_samples() {
        String::new()
    } else {
        format!(" in {} samples", units::count(cost.samples))
    };
    format!("{}: {weight}{samples}, {percent:.2}% of {}{mean}", measure.name, scope.title())
}

struct View<'a> {
    scope: &'a Scope<'a>,
    listing: &'a Listing,
    layout: Layout,
}

impl View<'_> {
    fn grid(&self, columns: &[(&str, Fit)]) -> Grid {
        let mut grid = Grid::default();
        grid.column("", Fit::Fixed);
        for measure in shown(&self.scope.measures) {
            grid.column(if self.scope.kind == Kind::Coverage { "share" } else { &measure.name }, Fit::Number);
        }
        let title = match self.scope.kind {
            Kind::Coverage => "executions",
            _ if self.scope.leading_measure().evidence.has_samples() => "samples",
            _ => &self.scope.leading_measure().unit,
        };
        grid.column(title, Fit::Number);
        for &(title, fit) in columns {
            grid.column(title, fit);
        }
        grid
    }

    /// The mark of a hot row, its shares of the function's cost, and its samples, or its weight if there are none.
    fn costs(&self, cost: impl Fn(usize) -> Cost) -> Vec<Cell> {
        let wholes = &self.listing.costs[..shown(&self.scope.measures).len()];
        let is_hot = Tone::of_share(cost(0).percent_of(wholes[0])) == Tone::Hot;
        let shares = wholes.iter().enumerate().map(|(measure, &whole)| share(cost(measure), whole));
        let has_count = self.scope.kind == Kind::Coverage || self.scope.leading_measure().evidence.has_samples();
        let number = if has_count { cost(0).samples } else { cost(0).weight };
        let samples = if number == 0 { String::new() } else { units::count(number) };
        let mark = Cell::new(Tone::Hot, if is_hot { "▶" } else { "" });
        std::iter::once(mark).chain(shares).chain([Cell::new(Tone::Faint, samples)]).collect()
    }

    fn no_costs(&self) -> Vec<Cell> {
        self.costs(|_| Cost::default())
    }

    fn hottest_lines(&self) -> Grid {
        let mut grid = self.grid(&[("hottest lines", Fit::Fixed), ("", Fit::Text)]);
        let costly = self.listing.lines.iter().filter(|(_, line)| !line.cost(0).own.is_zero());
        for (at, line) in costly.sorted_by_key(|(_, line)| Reverse(line.cost(0).own.size())).take(HOTTEST_LINES) {
            let text = [Cell::new(Tone::Accent, marked(at, line.approximate)), Cell::plain(source_text(line).trim())];
            grid.row(self.costs(|measure| line.cost(measure).own).into_iter().chain(text));
        }
        grid
    }

    fn source(&self) -> Grid {
        let mut grid = self.grid(&[("in calls", Fit::Number), ("line", Fit::Number), ("source", Fit::Text)]);
        let lines = self.listing.ordered_lines().collect_vec();
        let is_costly = |line: &Line| line.costs.iter().any(|costs| costs.rank() != (0, 0));
        let layout = Layout { whole: self.layout.whole || self.scope.kind == Kind::Coverage, ..self.layout };
        let kept = layout.kept(&lines.iter().map(|(_, line)| is_costly(line)).collect_vec());
        let mut previous: Option<&ListedLine> = None;
        for (&(at, line), _) in lines.iter().zip(kept).filter(|(_, kept)| *kept) {
            let note = |cell: Cell| self.no_costs().into_iter().chain([Cell::default(), Cell::default(), cell]);
            match previous.replace(at) {
                Some(before) if before.file == at.file && before.line + 1 == at.line => {}
                Some(before) if before.file == at.file => grid.row(note(Cell::new(Tone::Faint, "⋮"))),
                _ => grid.row(note(Cell::new(Tone::Accent, &at.file))),
            }
            grid.row(self.source_row(at, line));
        }
        grid
    }

    fn source_row(&self, at: &ListedLine, line: &Line) -> Vec<Cell> {
        let (measure, costs) = (self.scope.leading_measure(), line.cost(0));
        let mut cells = self.costs(|measure| line.cost(measure).own);
        if self.scope.kind == Kind::Coverage && !line.costs.is_empty() {
            cells.pop();
            cells.push(Cell::plain(units::weight(self.scope, measure, costs.own)));
        }
        let weight = costs.total.map_or(0, |total| total.weight.saturating_sub(costs.own.weight));
        let in_calls = if weight == 0 { String::new() } else { units::amount(self.scope.mean(weight), &measure.unit) };
        let number = format!("{}{}", if line.approximate { "~" } else { "" }, at.line);
        let tone = if line.costs.is_empty() { Tone::Faint } else { Tone::Plain };
        cells.extend([Cell::plain(in_calls), Cell::new(Tone::Faint, number), Cell::new(tone, source_text(line))]);
        cells
    }

    fn interleaved(&self) -> Grid {
        let mut grid = self.grid(&[("address", Fit::Number), ("code", Fit::Text)]);
        let instructions = &self.listing.instructions;
        let kept = self.layout.kept(&instructions.iter().map(Instruction::is_sampled).collect_vec());
        let mut previous: Option<&Instruction> = None;
        for (instruction, _) in instructions.iter().zip(kept).filter(|(_, kept)| *kept) {
            for heading in headings(self.listing, previous.replace(instruction), instruction) {
                grid.row(self.no_costs().into_iter().chain([Cell::default(), heading]));
            }
            let code =
                [Cell::new(Tone::Faint, instruction.position()), Cell::plain(assembly(instruction)).between(2, "")];
            grid.row(self.costs(|measure| instruction.costs[measure]).into_iter().chain(code));
        }
        grid
    }
}

/// What changes from one instruction shown to the next: a gap, the inline chain, the source line.
pub(super) fn headings(listing: &Listing, previous: Option<&Instruction>, next: &Instruction) -> Vec<Cell> {
    let mut headings = Vec::new();
    if previous.is_some_and(|previous| previous.code.is_some() && !next.follows(previous)) {
        headings.push(Cell::new(Tone::Faint, "⋮"));
    }
    let same_chain =
        previous.is_some_and(|it| it.inline_chain() == next.inline_chain() && it.function == next.function);
    if !same_chain && !next.inline_chain().is_empty() {
        let chain = next.inline_chain().iter().chain([&next.function]).map(|name| shorten(name, INLINED_NAME));
        headings.push(Cell::new(Tone::Good, format!("inlined: {}", chain.format(" ← "))));
    }
    let same_line = previous.is_some_and(|it| it.place == next.place && it.approximate == next.approximate);
    if let Some(at) = next.place.as_ref().filter(|_| !same_line || !same_chain) {
        let source = listing.lines.get(at).map(source_text).unwrap_or_default();
        headings.push(Cell::new(Tone::Accent, format!("{}  {}", marked(at, next.approximate), source.trim())));
    }
    headings
}

fn marked(at: &ListedLine, approximate: bool) -> String {
    format!("{}{}", if approximate { "~" } else { "" }, place(&at.file, Some(at.line)))
}

pub(super) fn source_text(line: &Line) -> String {
    line.source.as_deref().unwrap_or_default().replace('\t', TAB)
}

pub(super) fn assembly(instruction: &Instruction) -> String {
    let Some(code) = &instruction.code else { return String::new() };
    let is_backward = code.target.zip(instruction.address).is_some_and(|(target, address)| target <= address);
    let goal = match &code.target_name {
        Some(name) => format!(" <{name}>"),
        None if is_backward => " ↑".to_owned(),
        None => String::new(),
    };
    format!("{:<7} {}{goal}", code.mnemonic, code.operands)
}
