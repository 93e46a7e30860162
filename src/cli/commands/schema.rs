//! `pipa-db schema`

use std::io::Write;

use anyhow::Result;
use console::style;
use itertools::Itertools;

use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status};
use crate::model::{Table, Value};
use crate::store::catalog;

const EXAMPLES: &str = "Examples:
  pipa-db schema
  pipa-db schema epm
  pipa-db schema --format json";

/// List the relations, or say what each column of one means
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The relation to describe
    relation: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, _context: &Context) -> Result<Status> {
    print(args.relation.as_deref(), &args.output)?;
    Ok(Status::Done)
}

pub fn print(wanted: Option<&str>, output: &OutputArgs) -> Result<()> {
    let relations = match wanted {
        Some(name) => std::slice::from_ref(catalog::relation(name)?),
        None => catalog::relations(),
    };
    if output.format() != RowFormat::Table {
        let mut table = Table::new(&["relation", "column", "type", "description"]);
        for relation in relations {
            let rows = relation.columns.iter().map(|it| [relation.name, it.name, it.kind.as_str(), it.description]);
            table.rows.extend(rows.map(|row| row.map(Value::from).into()));
        }
        return output.print(&table);
    }
    // Not a grid, which would cut the descriptions.
    let mut out = output.writer()?;
    for relation in relations {
        writeln!(out, "{}: {}", style(relation.name).bold().force_styling(output.has_colour()), relation.description)?;
        if wanted.is_none() {
            writeln!(out, "  {}\n", relation.columns.iter().map(|column| column.name).format(", "))?;
            continue;
        }
        let width = relation.columns.iter().map(|column| column.name.len()).max().unwrap_or(0);
        for column in &relation.columns {
            writeln!(out, "  {:width$}  {:7}  {}", column.name, column.kind.as_str(), column.description)?;
        }
    }
    Ok(out.flush()?)
}
