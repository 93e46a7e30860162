//! `annotate --base` as text: the base on the left, the head on the right.

use std::io::Result;

use itertools::Itertools;

use super::annotate::{Layout, assembly, cost_summary, headings, source_text, title};
use super::grid::{Cell, Fit, Grid, Tone};
use super::{Page, place, units};
use crate::report::cost::Cost;
use crate::report::listing::Instruction;
use crate::report::listing::paired::{Pair, Paired, PlacedLine};

const LARGEST_CHANGES: usize = 5;

/// One build's half of a row.
struct Half {
    cost: Cost,
    position: String,
    text: String,
}

pub fn write(page: &mut Page<'_>, paired: &Paired<'_>, layout: Layout) -> Result<()> {
    let [base, head] = &paired.listings;
    title(page, head)?;
    if base.target.symbol != head.target.symbol {
        let symbol = &base.target.symbol;
        page.line(Tone::Faint, &format!("in the base it is {} (in {})", symbol.function, symbol.module))?;
    }
    for ((side, scope), listing) in ["base", "head"].into_iter().zip(&paired.scopes).zip(&paired.listings) {
        page.line(Tone::Faint, &format!("{side}  {}", cost_summary(scope, scope.leading_measure(), listing.costs[0])))?;
    }
    page.end_heading()?;
    let view = View { paired, layout };
    if !layout.with_instructions {
        return page.grid(&view.source());
    }
    if !head.lines.is_empty() {
        page.grid(&view.largest_changes())?;
        page.line(Tone::Plain, "")?;
    }
    page.grid(&view.instructions())
}

struct View<'a> {
    paired: &'a Paired<'a>,
    layout: Layout,
}

impl View<'_> {
    fn grid(position: &str, text: &str) -> Grid {
        let mut grid = Grid::default();
        grid.column("", Fit::Fixed).column("change", Fit::Number);
        grid.column("base", Fit::Number).column(position, Fit::Number).column(text, Fit::Text).column("", Fit::Fixed);
        grid.column("head", Fit::Number).column(position, Fit::Number).column(text, Fit::Text);
        grid
    }

    fn delta(&self, halves: &Pair<Half>) -> f64 {
        let [base, head] = self.paired.means(halves.each_ref().map(|half| half.as_ref().map(|half| half.cost)));
        head - base
    }

    /// The sign between the halves says what became of the code.
    fn row(&self, halves: Pair<Half>, is_edited: bool) -> Vec<Cell> {
        let unit = &self.paired.scopes[1].leading_measure().unit;
        let wholes = self.paired.means(self.paired.listings.each_ref().map(|listing| Some(listing.costs[0])));
        let delta = self.delta(&halves);
        let is_large = delta != 0.0 && delta.abs() * 100.0 >= Tone::HOT_PERCENT * wholes[0].abs().max(wholes[1].abs());
        let tone = if !is_large {
            Tone::Plain
        } else if delta > 0.0 {
            Tone::Hot
        } else {
            Tone::Good
        };
        let change = if delta == 0.0 {
            String::new()
        } else {
            format!("{}{}", if delta > 0.0 { "+" } else { "" }, units::amount(delta, unit))
        };
        let sign = match &halves {
            [None, _] => Cell::new(Tone::Warm, "+"),
            [_, None] => Cell::new(Tone::Warm, "-"),
            _ if is_edited => Cell::new(Tone::Warm, "≠"),
            _ => Cell::new(Tone::Faint, "│"),
        };
        let [base, head] = [0, 1].map(|side| {
            let (scope, Some(half)) = (&self.paired.scopes[side], &halves[side]) else {
                return vec![Cell::default(); 3];
            };
            let weight = if half.cost.is_zero() {
                String::new()
            } else {
                units::weight(scope, scope.leading_measure(), half.cost)
            };
            vec![Cell::plain(weight), Cell::new(Tone::Faint, &half.position), Cell::plain(&half.text)]
        });
        [vec![Cell::new(tone, if is_large { "▶" } else { "" }), Cell::new(tone, change)], base, vec![sign], head]
            .concat()
    }

    fn note(base: Cell, head: Cell) -> Vec<Cell> {
        let blank = |count| vec![Cell::default(); count];
        [blank(4), vec![base, Cell::new(Tone::Faint, "│")], blank(2), vec![head]].concat()
    }

    fn line_row(&self, pair: Pair<PlacedLine<'_>>, with_file: bool) -> Vec<Cell> {
        let is_edited = pair.iter().flatten().map(|(_, line)| source_text(line).trim().to_owned()).dedup().count() > 1;
        self.row(line_halves(pair, with_file), is_edited)
    }

    fn largest_changes(&self) -> Grid {
        let mut grid = Self::grid("line", "largest changes");
        let sized = self.paired.lines().into_iter().map(|pair| (self.delta(&line_halves(pair, true)).abs(), pair));
        for (_, pair) in
            sized.filter(|(size, _)| *size > 0.0).sorted_by(|a, b| b.0.total_cmp(&a.0)).take(LARGEST_CHANGES)
        {
            grid.row(self.line_row(pair, true));
        }
        grid
    }

    fn source(&self) -> Grid {
        let mut grid = Self::grid("line", "source");
        let pairs = self.paired.lines();
        let is_costly =
            |pair: &Pair<PlacedLine<'_>>| pair.iter().flatten().any(|(_, line)| !line.cost(0).own.is_zero());
        let kept = self.layout.kept(&pairs.iter().map(is_costly).collect_vec());
        let mut previous: Pair<PlacedLine<'_>> = [None; 2];
        for (pair, _) in pairs.into_iter().zip(kept).filter(|(_, kept)| *kept) {
            let breaks = [0, 1].map(|side| match (previous[side].map(|(at, _)| at), pair[side]) {
                (Some(before), Some((at, _))) if before.file == at.file => {
                    (before.line + 1 != at.line).then(|| "⋮".to_owned())
                }
                (_, next) => next.map(|(at, _)| place(&at.file, None)),
            });
            if breaks.iter().any(Option::is_some) {
                let [base, head] = breaks.map(|text| Cell::new(Tone::Accent, text.unwrap_or_default()));
                grid.row(Self::note(base, head));
            }
            previous = [0, 1].map(|side| pair[side].or(previous[side]));
            grid.row(self.line_row(pair, false));
        }
        grid
    }

    fn instructions(&self) -> Grid {
        let mut grid = Self::grid("address", "code");
        let pairs = self.paired.instructions();
        let kept =
            self.layout.kept(&pairs.iter().map(|pair| pair.iter().flatten().any(|one| one.is_sampled())).collect_vec());
        let mut previous: Pair<&Instruction> = [None; 2];
        for (pair, _) in pairs.into_iter().zip(kept).filter(|(_, kept)| *kept) {
            let [base, head] = [0, 1].map(|side| {
                let listing = &self.paired.listings[side];
                pair[side].map(|next| headings(listing, previous[side].replace(next), next)).unwrap_or_default()
            });
            for (base, head) in base.into_iter().zip_longest(head).map(|both| both.or_default()) {
                grid.row(Self::note(base, head));
            }
            let half = |one: &Instruction| Half {
                cost: one.costs[0],
                position: one.position(),
                text: format!("  {}", assembly(one)),
            };
            let mnemonics = pair.iter().flatten().map(|one| one.code.as_ref().map(|code| &code.mnemonic));
            grid.row(self.row(pair.map(|side| side.map(half)), mnemonics.dedup().count() > 1));
        }
        grid
    }
}

fn line_halves(pair: Pair<PlacedLine<'_>>, with_file: bool) -> Pair<Half> {
    pair.map(|side| {
        let (at, line) = side?;
        let (position, text) = match with_file {
            true => (place(&at.file, Some(at.line)), source_text(line).trim().to_owned()),
            false => (at.line.to_string(), source_text(line)),
        };
        Some(Half { cost: line.cost(0).own, position, text })
    })
}
