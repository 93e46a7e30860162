//! Rows as one JSON array of objects, or as an object on each line.

use std::io::Write;

use anyhow::Result;

use crate::model::{RowSink, Set, Value, printable};

pub struct Json<'a> {
    out: &'a mut dyn Write,
    is_array: bool,
    keys: Vec<String>,
    has_rows: bool,
}

impl<'a> Json<'a> {
    pub fn new(out: &'a mut dyn Write, is_array: bool) -> Self {
        Self { out, is_array, keys: Vec::new(), has_rows: false }
    }

    pub fn finish(self) -> Result<()> {
        if self.is_array {
            self.out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" })?;
        }
        Ok(())
    }
}

impl RowSink for Json<'_> {
    /// A repeated name gets `:1`, `:2` and so on, as readers keep only one value of a key.
    fn columns(&mut self, names: &[String]) -> Result<()> {
        let mut taken = Set::default();
        for name in names {
            let numbered = (1..=names.len()).map(|number| format!("{name}:{number}"));
            let key = std::iter::once(name.clone()).chain(numbered).find(|key| taken.insert(key.clone()));
            self.keys.push(string(&key.unwrap_or_default())?);
        }
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        if self.is_array {
            self.out.write_all(if self.has_rows { b",\n" } else { b"[\n" })?;
        }
        self.has_rows = true;
        self.out.write_all(b"{")?;
        for (index, (key, value)) in self.keys.iter().zip(&values).enumerate() {
            write!(self.out, "{}{key}:", if index > 0 { "," } else { "" })?;
            match value {
                Value::Text(text) => self.out.write_all(string(text)?.as_bytes())?,
                Value::Integer(number) => write!(self.out, "{number}")?,
                Value::Real(number) if number.is_finite() => write!(self.out, "{value}")?,
                _ => self.out.write_all(b"null")?,
            }
        }
        Ok(self.out.write_all(if self.is_array { b"}" } else { b"}\n" })?)
    }
}

/// JSON escapes only the first 32 control characters by itself; a terminal obeys more.
fn string(text: &str) -> Result<String> {
    let json = serde_json::to_string(text)?;
    if printable(&json) == json {
        return Ok(json);
    }
    let escape = |c: char| match c.to_string() {
        plain if printable(&plain) == plain => plain,
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    Ok(json.chars().map(escape).collect())
}
