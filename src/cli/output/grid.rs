//! Rows in aligned columns, for a terminal or as Markdown.

use std::io::Write;

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};
use itertools::Itertools;

use super::cell::Role;
use crate::model::{RowSink, Value, printable};

/// The first rows set the widths, and the rest stream.
const MEASURED_ROWS: usize = 2000;
const LONGEST_NAME: usize = 100;
/// One long cell does not push the other rows further apart than this.
const WIDEST_PADDING: usize = 200;
const NARROWEST_TEXT: usize = 8;
const GAP: &str = "  ";

#[derive(Clone, Copy)]
pub enum Look {
    Plain { width: Option<usize>, colour: bool },
    Markdown,
}

struct Column {
    name: String,
    role: Role,
    is_numeric: bool,
    width: usize,
    /// Longer text is cut.
    limit: usize,
}

pub struct Grid<'a> {
    out: &'a mut dyn Write,
    look: Look,
    columns: Vec<Column>,
    /// `None` once the header is out.
    held: Option<Vec<Vec<Value>>>,
}

impl<'a> Grid<'a> {
    pub fn new(out: &'a mut dyn Write, look: Look) -> Self {
        Self { out, look, columns: Vec::new(), held: Some(Vec::new()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let Some(rows) = self.held.take() else { return Ok(()) };
        self.measure(&rows);
        if let Look::Plain { width: Some(width), .. } = self.look {
            self.narrow(width);
            self.measure(&rows);
        }
        self.header()?;
        rows.into_iter().try_for_each(|row| self.row(row))
    }

    fn measure(&mut self, rows: &[Vec<Value>]) {
        for (index, column) in self.columns.iter_mut().enumerate() {
            let values = rows.iter().filter_map(|row| row.get(index)).filter(|value| **value != Value::Null);
            column.is_numeric = values.clone().map(|value| value.as_f64().is_some()).all_equal_value() == Ok(true);
            let widths = values.map(|value| measure_text_width(&column.cell(value, self.look)));
            column.width = widths.fold(measure_text_width(&column.name), usize::max).min(WIDEST_PADDING);
        }
    }

    /// Takes room from the widest text until a line fits. Numbers and headings are never cut.
    fn narrow(&mut self, width: usize) {
        let needed = self.columns.iter().map(|column| column.width + GAP.len()).sum::<usize>();
        for _ in width + GAP.len()..needed {
            let can_give = |column: &&mut Column| column.width > NARROWEST_TEXT.max(measure_text_width(&column.name));
            let texts = self.columns.iter_mut().filter(|column| !column.is_numeric).filter(can_give);
            let Some(widest) = texts.max_by_key(|column| column.width) else { break };
            widest.width -= 1;
            widest.limit = widest.width;
        }
        self.columns.iter_mut().for_each(|column| column.limit = column.limit.min(width.max(NARROWEST_TEXT)));
    }

    fn header(&mut self) -> Result<()> {
        let names = self.line(self.columns.iter().map(|column| column.name.clone()));
        let rule = self.line(self.columns.iter().map(|column| match self.look {
            Look::Markdown if column.is_numeric => format!("{}:", "-".repeat(column.width.max(3) - 1)),
            Look::Markdown => "-".repeat(column.width.max(3)),
            Look::Plain { .. } => "─".repeat(column.width),
        }));
        let colour = matches!(self.look, Look::Plain { colour: true, .. });
        let (names, rule) = (style(names).bold().force_styling(colour), style(rule).dim().force_styling(colour));
        Ok(writeln!(self.out, "{names}\n{rule}")?)
    }

    fn line(&self, cells: impl Iterator<Item = String>) -> String {
        let mut padded = self.columns.iter().zip(cells).map(|(column, text)| {
            let side = if column.is_numeric { Alignment::Right } else { Alignment::Left };
            pad_str(&text, column.width, side, None).into_owned()
        });
        match self.look {
            Look::Plain { .. } => padded.join(GAP).trim_end().to_owned(),
            Look::Markdown => format!("| {} |", padded.join(" | ")),
        }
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
            Column { name, role, is_numeric: false, width: 0, limit }
        };
        self.columns = names.iter().map(column).collect();
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        if let Some(held) = &mut self.held {
            held.push(values);
            return if held.len() < MEASURED_ROWS { Ok(()) } else { self.release() };
        }
        let line = self.line(self.columns.iter().zip(&values).map(|(column, value)| column.cell(value, self.look)));
        Ok(writeln!(self.out, "{line}")?)
    }
}

/// Text that Markdown shows as it is.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let in_word =
            || text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if in_word() => escaped.push(c),
            '\\' | '|' | '`' | '*' | '_' | '~' | '[' | ']' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
