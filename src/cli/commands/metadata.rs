//! `pipa-db metadata`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::cli::{Context, Status};
use crate::export::datasette;
use crate::export::file::Destination;

const EXAMPLES: &str = "Examples:
  pipa-db metadata -o metadata.json && datasette pipa.db --metadata metadata.json";

/// Print Datasette's metadata for the database: what each column means, and the named queries
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let database = context.database_path()?;
    let metadata = datasette::metadata(&context.snapshot()?, database)?;
    let mut out = Destination::create(args.output.as_deref())?;
    writeln!(out, "{metadata:#}")?;
    out.flush()?;
    Ok(Status::Done)
}
