//! The views as text for a terminal.

pub mod annotate;
pub mod callgraph;
mod grid;
pub mod layout;
pub mod markdown;
pub mod names;
pub mod paired;
pub mod readable;
pub mod shorten;
pub mod top;
pub mod units;

use std::io::{Result, Write};

pub use grid::Screen;
use grid::{Cell, Tone};

use super::cost::Cost;
use super::scope::{Measure, Scope};

/// Events beyond these are in the row formats only.
const MEASURES_SHOWN: usize = 4;

/// Where text goes, and what every view says above its table.
pub struct Page<'a> {
    pub out: &'a mut dyn Write,
    pub screen: Screen,
    pub filters: Option<String>,
}

impl Page<'_> {
    fn line(&mut self, tone: Tone, text: &str) -> Result<()> {
        self.screen.line(self.out, tone, text)
    }

    fn heading(&mut self, scope: &Scope<'_>, measures: &[Measure]) -> Result<()> {
        self.line(Tone::Strong, &scope.title())?;
        for measure in measures {
            self.line(Tone::Faint, &units::summary(scope, measure))?;
        }
        self.end_heading()
    }

    fn end_heading(&mut self) -> Result<()> {
        if let Some(filters) = self.filters.clone() {
            self.line(Tone::Faint, &format!("filters: {filters}"))?;
        }
        self.line(Tone::Plain, "")
    }

    fn footer(&mut self, left_out: usize, plural: &str) -> Result<()> {
        if left_out == 0 {
            return Ok(());
        }
        self.line(Tone::Faint, &format!("… and {} more {plural}; --limit 0 shows all", units::count(left_out as i64)))
    }

    fn grid(&mut self, grid: &grid::Grid) -> Result<()> {
        grid.write(self.screen, self.out)
    }
}

fn shown(measures: &[Measure]) -> &[Measure] {
    &measures[..measures.len().min(MEASURES_SHOWN)]
}

/// A percentage, coloured by its size.
fn share(cost: Cost, whole: Cost) -> Cell {
    Cell::new(Tone::of_share(cost.percent_of(whole)), units::percent(cost, whole))
}

fn place(file: &str, line: Option<i64>) -> String {
    let name = names::file_name(file);
    line.map_or(name.to_owned(), |line| format!("{name}:{line}"))
}
