//! Rows in each output format.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::model::{Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RowFormat {
    Table,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to print rows; only table and markdown abridge or round
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    pub format: RowFormat,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl OutputArgs {
    /// Where the output goes, for a command that renders text of its own. Flush it when done.
    pub fn writer(&self) -> Result<Box<dyn Write>> {
        Ok(match &self.output {
            Some(path) => Box::new(std::fs::File::create(path).with_context(|| path.display().to_string())?),
            None => Box::new(std::io::stdout().lock()),
        })
    }

    pub fn print(&self, table: &Table) -> Result<()> {
        let mut writer = self.writer()?;
        self.write(table, &mut writer)?;
        Ok(writer.flush()?)
    }

    /// Renders rows in the chosen format, for a command that prints more than one table.
    pub fn write(&self, table: &Table, writer: &mut dyn Write) -> Result<()> {
        if self.format == RowFormat::Json {
            let json = |value: &Value| match value {
                Value::Null => serde_json::Value::Null,
                Value::Integer(number) => (*number).into(),
                Value::Real(number) => (*number).into(),
                Value::Text(text) => text.as_str().into(),
            };
            let object = |row: &Vec<Value>| table.columns.iter().cloned().zip(row.iter().map(json)).collect();
            let rows: Vec<serde_json::Map<_, _>> = table.rows.iter().map(object).collect();
            return Ok(writeln!(writer, "{}", serde_json::to_string(&rows)?)?);
        }
        writeln!(writer, "{}", table.columns.join("\t"))?;
        for row in &table.rows {
            writeln!(writer, "{}", row.iter().join("\t"))?;
        }
        Ok(())
    }
}
