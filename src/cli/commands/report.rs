//! `pipa-db report`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::flamegraph::save;
use crate::cli::view_args::ViewArgs;
use crate::cli::{Context, Status, terminal};
use crate::report::html;

const EXAMPLES: &str = "Examples:
  pipa-db report --open
  pipa-db report commit=HEAD --base branch=main -o change.html
  pipa-db report --history -o site/index.html";

/// Write one HTML file to explore a run or a history with, offline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,

    /// Compare with this older run, down to the line
    #[arg(long, value_name = "RUN")]
    base: Option<String>,

    /// Chart each benchmark over its commits instead; RUN then narrows the runs, as branch=main does
    #[arg(long, conflicts_with_all = ["base", "with_off_cpu"])]
    history: bool,

    /// Open the report in the browser
    #[arg(long)]
    open: bool,

    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    ensure!(!args.open || args.output != Path::new("-"), "--open needs a file; name one with -o");
    let snapshot = context.snapshot()?;
    let page = if args.history {
        ensure!(args.view.filters.describe().is_none(), "--history shows whole runs, and takes no filter but --event");
        html::project::page(&snapshot, args.view.run.as_deref(), args.view.filters.event.as_deref())?
    } else {
        let (head, base) = args.view.scopes(&snapshot, args.base.as_deref())?;
        args.view.require_samples(&head)?;
        html::page(&head, base.as_ref(), args.view.filters.describe().is_some())?
    };
    save(&args.output, page.as_bytes())?;
    if args.open
        && let Err(error) = open::that_detached(std::path::absolute(&args.output)?)
    {
        terminal::warn(&format!("no browser could be started ({error}); open {} in one", args.output.display()));
    }
    Ok(Status::Done)
}
