//! `pipa-db report`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::flamegraph::save;
use crate::cli::view_args::ViewArgs;
use crate::cli::{Context, Status, terminal};
use crate::report::html;

const EXAMPLES: &str = "Examples:
  pipa-db report --open
  pipa-db report commit=HEAD --base branch=main -o change.html";

/// Write one HTML file to explore a run with, offline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,

    /// Add what changed since this run, down to the line
    #[arg(long, value_name = "RUN")]
    base: Option<String>,

    /// Open the report in the browser
    #[arg(long)]
    open: bool,

    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    ensure!(!args.open || args.output != Path::new("-"), "--open needs a file; name one with -o");
    let snapshot = context.snapshot()?;
    let (head, base) = args.view.scopes(&snapshot, args.base.as_deref())?;
    args.view.require_samples(&head)?;
    let page = html::page(&head, base.as_ref(), args.view.filters.describe().is_some())?;
    save(&args.output, page.as_bytes())?;
    if args.open
        && let Err(error) = open::that_detached(std::path::absolute(&args.output)?)
    {
        terminal::warn(&format!("no browser could be started ({error}); open {} in one", args.output.display()));
    }
    Ok(Status::Done)
}
