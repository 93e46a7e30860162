//! Rows as CSV or TSV.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;

use crate::model::{RowSink, Value, printable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    /// Quoted as RFC 4180 has it.
    Comma,
    /// Never quoted, so that `cut` and `awk` can read it: tab, line ends and backslash are escaped.
    Tab,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: Separator,
    /// Put `'` before text that a spreadsheet would run.
    pub guard_formulas: bool,
    pub for_terminal: bool,
}

pub struct Delimited<'a> {
    out: &'a mut dyn Write,
    dialect: Dialect,
}

impl<'a> Delimited<'a> {
    pub fn new(out: &'a mut dyn Write, dialect: Dialect) -> Self {
        Self { out, dialect }
    }

    fn text(&mut self, text: &str) -> Result<()> {
        let Dialect { separator, guard_formulas, for_terminal } = self.dialect;
        let mut text = Cow::from(text);
        if guard_formulas && is_formula(&text) {
            text = format!("'{text}").into();
        }
        match separator {
            Separator::Comma if text.contains([',', '"', '\n', '\r']) => {
                text = format!("\"{}\"", text.replace('"', "\"\"")).into();
            }
            Separator::Tab if text.contains(['\\', '\t', '\n', '\r']) => {
                text = text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r").into();
            }
            _ => {}
        }
        let text = if for_terminal { printable(&text) } else { Cow::from(&*text) };
        Ok(self.out.write_all(text.as_bytes())?)
    }
}

impl RowSink for Delimited<'_> {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        self.row(names.iter().map(|name| name.as_str().into()).collect())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        let is_csv = self.dialect.separator == Separator::Comma;
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                self.out.write_all(if is_csv { b"," } else { b"\t" })?;
            }
            match value {
                Value::Text(text) => self.text(text)?,
                other => write!(self.out, "{other}")?,
            }
        }
        // CSV readers skip an empty line.
        if is_csv && matches!(&values[..], [only] if *only == Value::Null || only.as_str() == Some("")) {
            self.out.write_all(b"\"\"")?;
        }
        Ok(self.out.write_all(b"\n")?)
    }
}

/// Spreadsheets may strip blanks and quotes before they look.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@'])
}
