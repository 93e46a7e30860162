//! Rows in each output format.

mod cell;
mod grid;
mod json;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use crate::export::delimited::{Delimited, Dialect, Separator};
use crate::export::file::Destination;
use crate::model::{RowSink, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum RowFormat {
    Table,
    Csv,
    Tsv,
    Json,
    Jsonl,
    #[value(alias = "md")]
    Markdown,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to print rows; only table and markdown abridge or round [default: by the extension of -o, else table]
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<RowFormat>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// In CSV and TSV, leave text that starts with =, +, - or @ as it is, though a spreadsheet would run it
    #[arg(long)]
    no_formula_guard: bool,
}

impl OutputArgs {
    pub fn format(&self) -> RowFormat {
        let by_extension = || RowFormat::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        self.format.or_else(by_extension).unwrap_or(RowFormat::Table)
    }

    /// Where the output goes, for a command that renders text of its own. A file appears when this is flushed.
    pub fn writer(&self) -> Result<Box<dyn Write>> {
        Ok(Box::new(Destination::create(self.output.as_deref())?))
    }

    pub fn print(&self, table: &Table) -> Result<()> {
        let mut writer = self.writer()?;
        self.write(table, &mut writer)?;
        Ok(writer.flush()?)
    }

    /// Renders rows in the chosen format, for a command that prints more than one table.
    pub fn write(&self, table: &Table, writer: &mut dyn Write) -> Result<()> {
        self.stream(writer, |sink| {
            sink.columns(&table.columns)?;
            table.rows.iter().try_for_each(|row| sink.row(row.clone()))
        })
    }

    /// Renders one result while `produce` delivers it, in constant memory.
    pub fn stream(&self, out: &mut dyn Write, produce: impl FnOnce(&mut dyn RowSink) -> Result<()>) -> Result<()> {
        let (guard_formulas, for_terminal) = (!self.no_formula_guard, self.is_terminal());
        match self.format() {
            RowFormat::Csv | RowFormat::Tsv => {
                let separator = if self.format() == RowFormat::Csv { Separator::Comma } else { Separator::Tab };
                produce(&mut Delimited::new(out, Dialect { separator, guard_formulas, for_terminal }))
            }
            RowFormat::Json | RowFormat::Jsonl => {
                let mut json = json::Json::new(out, self.format() == RowFormat::Json);
                produce(&mut json)?;
                json.finish()
            }
            RowFormat::Table | RowFormat::Markdown => {
                let look = match self.format() {
                    RowFormat::Table => grid::Look::Plain { width: self.width(), colour: self.has_colour() },
                    _ => grid::Look::Markdown,
                };
                let mut grid = grid::Grid::new(out, look);
                produce(&mut grid)?;
                grid.finish()
            }
        }
    }

    /// The columns that a line may take: `COLUMNS`, or the terminal's. A file or a pipe has no limit.
    pub fn width(&self) -> Option<usize> {
        let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
        stated.or_else(measured).filter(|&columns| self.is_stdout() && columns > 0)
    }

    /// Whether the output goes to a terminal that wants colour.
    pub fn has_colour(&self) -> bool {
        self.is_stdout() && console::colors_enabled()
    }

    fn is_stdout(&self) -> bool {
        self.output.as_deref().is_none_or(|path| path == Path::new("-") || path == Path::new("/dev/stdout"))
    }

    pub fn is_terminal(&self) -> bool {
        self.is_stdout() && std::io::stdout().is_terminal()
    }
}
