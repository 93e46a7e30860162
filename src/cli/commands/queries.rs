//! `pipa-db queries`

use std::io::Write;

use anyhow::Result;
use console::style;
use itertools::Itertools;

use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status};
use crate::model::Table;
use crate::query::named::{self, Parameter};

const EXAMPLES: &str = "Examples:
  pipa-db queries
  pipa-db queries callers
  pipa-db query callers --param function=malloc";

/// List the named queries and their parameters
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only this query
    name: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, _context: &Context) -> Result<Status> {
    print(args.name.as_deref(), &args.output)?;
    Ok(Status::Done)
}

pub fn print(wanted: Option<&str>, output: &OutputArgs) -> Result<()> {
    let names = wanted.map_or(named::names(), |name| vec![name]);
    let queries: Vec<_> = names.iter().map(|name| named::find(name)).try_collect()?;
    if output.format() != RowFormat::Table {
        let mut table = Table::new(&["name", "parameters", "description"]);
        for (name, query) in names.into_iter().zip(queries) {
            let parameters = query.parameters.iter().map(usage).join(" ");
            table.rows.push(vec![name.into(), parameters.into(), query.description.into()]);
        }
        return output.print(&table);
    }
    let mut out = output.writer()?;
    for (name, query) in names.into_iter().zip(queries) {
        writeln!(out, "{}: {}", style(name).bold().force_styling(output.has_colour()), query.description)?;
        for parameter in &query.parameters {
            let choices = if parameter.choices.is_empty() {
                String::new()
            } else {
                format!("{}; ", parameter.choices.join(", "))
            };
            writeln!(out, "  {:26} {choices}{}", usage(parameter), parameter.description)?;
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

/// `limit=20` with a default, else `run=RUNS`.
fn usage(parameter: &Parameter<'_>) -> String {
    match parameter.default.filter(|default| !default.is_empty()) {
        Some(default) => format!("{}={default}", parameter.name),
        None if parameter.kind == named::Kind::Function => format!("{}=TEXT", parameter.name),
        None => format!("{}={}", parameter.name, parameter.kind.as_str().to_uppercase()),
    }
}
