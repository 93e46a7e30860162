//! Aligned columns in colour, fitted to the terminal. All text passes through here, and is made printable.

use std::borrow::Cow;
use std::io::{Result, Write};

use console::Style;

use super::layout::{self, Column, text_width};
use super::names;
use super::shorten::shorten;
use crate::model::printable;

const NARROWEST: usize = 12;
/// For names, when the output is no terminal.
const WIDEST: usize = 120;

#[derive(Clone, Copy)]
pub struct Screen {
    pub width: Option<usize>,
    pub colour: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    Strong,
    Accent,
    Warm,
    Hot,
    Good,
}

impl Tone {
    pub const HOT_PERCENT: f64 = 5.0;

    pub fn of_share(percent: Option<f64>) -> Self {
        match percent.unwrap_or(0.0).abs() {
            Self::HOT_PERCENT.. => Self::Hot,
            0.5.. => Self::Warm,
            _ => Self::Plain,
        }
    }

    fn style(self) -> Style {
        let style = Style::new().force_styling(true);
        match self {
            Self::Plain => style,
            Self::Faint => style.dim(),
            Self::Strong => style.bold(),
            Self::Accent => style.cyan(),
            Self::Warm => style.yellow(),
            Self::Hot => style.red().bold(),
            Self::Good => style.green(),
        }
    }
}

impl Screen {
    pub fn line(self, out: &mut dyn Write, tone: Tone, text: &str) -> Result<()> {
        writeln!(out, "{}", self.paint(tone, &printable(text)))
    }

    fn paint(self, tone: Tone, text: &str) -> Cow<'_, str> {
        if self.colour && tone != Tone::Plain && !text.is_empty() {
            tone.style().apply_to(text).to_string().into()
        } else {
            text.into()
        }
    }
}

/// How a column lines up, and what it gives up when the screen is too narrow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Number,
    Fixed,
    Name,
    Text,
}

#[derive(Clone, Default)]
pub struct Cell {
    indent: usize,
    text: String,
    suffix: &'static str,
    tone: Tone,
}

impl Cell {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self { text: printable(text.as_ref()).into_owned(), tone, ..Self::default() }
    }

    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Plain, text)
    }

    /// Sets it in, and adds an ASCII suffix that is never cut off.
    pub fn between(self, indent: usize, suffix: &'static str) -> Self {
        Self { indent, suffix, ..self }
    }

    fn width(&self) -> usize {
        self.indent + text_width(&self.text) + self.suffix.len()
    }

    fn fitted(&self, fit: Fit, width: usize) -> String {
        let room = width.saturating_sub(self.indent + self.suffix.len());
        let text = match fit {
            Fit::Name if self.width() > width => shorten(&self.text, room).into(),
            _ => names::clip(&self.text, room),
        };
        [&" ".repeat(self.indent), text.as_ref(), self.suffix].concat()
    }
}

/// Columns that no row fills are left out.
#[derive(Default)]
pub struct Grid {
    columns: Vec<(Cell, Fit)>,
    /// An empty row is a rule.
    rows: Vec<Vec<Cell>>,
}

impl Grid {
    pub fn column(&mut self, title: &str, fit: Fit) -> &mut Self {
        self.columns.push((Cell::new(Tone::Faint, title), fit));
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn rule(&mut self) {
        self.rows.push(Vec::new());
    }

    pub fn write(&self, screen: Screen, out: &mut dyn Write) -> Result<()> {
        let (shown, mut columns): (Vec<_>, Vec<_>) =
            (0..self.columns.len()).filter_map(|index| Some((index, self.measure(index, screen)?))).unzip();
        layout::narrow(&mut columns, screen.width.unwrap_or(usize::MAX));
        let titles: Vec<_> = self.columns.iter().map(|(title, _)| title.clone()).collect();
        let rows = std::iter::once(&titles).filter(|_| !self.rows.is_empty()).chain(&self.rows);
        let texts = |row: &Vec<Cell>| {
            let cells = shown.iter().zip(&columns).filter_map(|(&index, column)| {
                let cell = row.get(index)?;
                Some(screen.paint(cell.tone, &cell.fitted(self.columns[index].1, column.width)).into_owned())
            });
            cells.collect()
        };
        let mut lines = layout::lines(&columns, false, rows.clone().map(texts)).into_iter();
        let rule = "─".repeat(layout::full_width(&columns));
        for row in rows {
            let line = lines.next().unwrap_or_default();
            writeln!(out, "{}", if row.is_empty() { screen.paint(Tone::Faint, &rule) } else { line.into() })?;
        }
        Ok(())
    }

    fn measure(&self, index: usize, screen: Screen) -> Option<Column> {
        let (title, fit) = &self.columns[index];
        let is_flexible = matches!(fit, Fit::Name | Fit::Text);
        let widest = self.rows.iter().filter_map(|row| row.get(index)).map(Cell::width).max().filter(|&w| w > 0)?;
        let limit = screen.width.unwrap_or(if is_flexible { WIDEST } else { usize::MAX });
        let width = widest.max(title.width()).min(limit.max(NARROWEST * 3));
        Some(Column { width, narrowest: if is_flexible { NARROWEST } else { width }, is_numeric: *fit == Fit::Number })
    }
}
