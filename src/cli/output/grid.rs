//! Rows in aligned columns, for a terminal or as Markdown.

use std::io::Write;

use anyhow::Result;
use console::style;
use itertools::Itertools;

use super::cell::Role;
use crate::model::{RowSink, Value, printable};
use crate::report::text::layout::{self, text_width};
use crate::report::text::markdown::escape_markdown;

/// The first rows set the widths, and the rest stream.
const MEASURED_ROWS: usize = 2000;
const CHUNK_ROWS: usize = 64;
const LONGEST_NAME: usize = 100;
/// One long cell does not push the other rows further apart than this.
const WIDEST_PADDING: usize = 200;
const NARROWEST_TEXT: usize = 8;

#[derive(Clone, Copy)]
pub enum Look {
    Plain { width: Option<usize>, colour: bool },
    Markdown,
}

struct Column {
    name: String,
    role: Role,
    /// Longer text is cut.
    limit: usize,
}

pub struct Grid<'a> {
    out: &'a mut dyn Write,
    look: Look,
    columns: Vec<Column>,
    /// `None` until the header is out.
    layout: Option<Vec<layout::Column>>,
    held: Vec<Vec<Value>>,
}

impl<'a> Grid<'a> {
    pub fn new(out: &'a mut dyn Write, look: Look) -> Self {
        Self { out, look, columns: Vec::new(), layout: None, held: Vec::new() }
    }

    pub fn finish(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let layout = self.layout.take().map_or_else(|| self.start(), Ok)?;
        let texts = |row: Vec<Value>| {
            self.columns.iter().zip(&row).map(|(column, value)| column.cell(value, self.look)).collect()
        };
        let lines = layout::lines(&layout, matches!(self.look, Look::Markdown), self.held.drain(..).map(texts));
        self.layout = Some(layout);
        Ok(lines.iter().try_for_each(|line| writeln!(self.out, "{line}"))?)
    }

    /// Fixes the widths and writes the header.
    fn start(&mut self) -> Result<Vec<layout::Column>> {
        if let Look::Plain { width: Some(room), .. } = self.look {
            let natural = self.measure();
            let mut narrowed = natural.clone();
            layout::narrow(&mut narrowed, room);
            for ((column, natural), narrowed) in self.columns.iter_mut().zip(natural).zip(narrowed) {
                let limit = if narrowed.width < natural.width { narrowed.width } else { column.limit };
                column.limit = limit.min(room.max(NARROWEST_TEXT));
            }
        }
        let layout = self.measure();
        let names = self.columns.iter().map(|column| column.name.clone()).collect();
        let rule = layout.iter().map(|column| match self.look {
            Look::Markdown if column.is_numeric => format!("{}:", "-".repeat(column.width.max(3) - 1)),
            Look::Markdown => "-".repeat(column.width.max(3)),
            Look::Plain { .. } => "─".repeat(column.width),
        });
        let lines = layout::lines(&layout, matches!(self.look, Look::Markdown), [names, rule.collect()]);
        let (names, rule) = lines.into_iter().collect_tuple().unwrap_or_default();
        let colour = matches!(self.look, Look::Plain { colour: true, .. });
        let (names, rule) = (style(names).bold().force_styling(colour), style(rule).dim().force_styling(colour));
        writeln!(self.out, "{names}\n{rule}")?;
        Ok(layout)
    }

    /// Numbers and headings are never cut.
    fn measure(&self) -> Vec<layout::Column> {
        let measure = |(index, column): (usize, &Column)| {
            let values = self.held.iter().filter_map(|row| row.get(index)).filter(|value| **value != Value::Null);
            let is_numeric = values.clone().map(|value| value.as_f64().is_some()).all_equal_value() == Ok(true);
            let widths = values.map(|value| text_width(&column.cell(value, self.look)));
            let width = widths.fold(text_width(&column.name), usize::max).min(WIDEST_PADDING);
            let narrowest = if is_numeric { width } else { NARROWEST_TEXT.max(text_width(&column.name)) };
            layout::Column { width, narrowest, is_numeric }
        };
        self.columns.iter().enumerate().map(measure).collect()
    }
}

impl Column {
    fn cell(&self, value: &Value, look: Look) -> String {
        let text = self.role.show(value);
        match (value, look) {
            (Value::Text(_), Look::Markdown) => escape_markdown(&self.role.fit(text, self.limit)),
            (Value::Text(_), Look::Plain { .. }) => self.role.fit(text, self.limit),
            _ => text,
        }
    }
}

impl RowSink for Grid<'_> {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        let column = |name: &String| {
            let role = Role::of(name);
            let name = match self.look {
                Look::Markdown => escape_markdown(&printable(name)),
                Look::Plain { .. } => printable(name).into_owned(),
            };
            let limit = if role == Role::Function { LONGEST_NAME } else { usize::MAX };
            Column { name, role, limit }
        };
        self.columns = names.iter().map(column).collect();
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        self.held.push(values);
        let chunk = if self.layout.is_some() { CHUNK_ROWS } else { MEASURED_ROWS };
        if self.held.len() < chunk { Ok(()) } else { self.release() }
    }
}
