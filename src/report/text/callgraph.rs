//! `callgraph` as text.

use std::io::Result;

use super::grid::{Cell, Fit, Grid, Tone};
use super::{Page, units};
use crate::report::callgraph::{Block, Role};
use crate::report::scope::Scope;

const INDENT: usize = 4;

pub fn write(page: &mut Page<'_>, scope: &Scope<'_>, blocks: &[Block<'_>], left_out: usize) -> Result<()> {
    let measure = scope.leading_measure();
    let mut grid = Grid::default();
    grid.column("samples", Fit::Number).column(&measure.name, Fit::Number).column("share", Fit::Number);
    grid.column("program", Fit::Text).column("module", Fit::Text).column("function", Fit::Name);
    for block in blocks {
        grid.rule();
        for entry in &block.entries {
            let (tone, indent, suffix) = match entry.role {
                Role::Function => (Tone::Strong, 0, ""),
                Role::Caller | Role::Callee => (Tone::Plain, INDENT, ""),
                Role::Own => (Tone::Faint, INDENT, " [self]"),
            };
            grid.row([
                Cell::new(tone, units::count(entry.cost.samples)),
                Cell::new(tone, units::weight(scope, measure, entry.cost)),
                Cell::new(tone, format!("{:.2}%", entry.cost.percent_of(entry.whole).unwrap_or(0.0))),
                Cell::new(tone, entry.node.program.as_deref().unwrap_or_default()),
                Cell::new(Tone::Accent, &entry.node.symbol.module),
                Cell::new(tone, &entry.node.symbol.function).between(indent, suffix),
            ]);
        }
    }
    page.heading(scope, std::slice::from_ref(measure))?;
    page.grid(&grid)?;
    page.footer(left_out, "functions")
}
