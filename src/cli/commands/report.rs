//! `pipa-db report`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::flamegraph::save;
use crate::cli::view_args::ViewArgs;
use crate::cli::{Context, DEFAULT_DATABASE, Status, memory, terminal};
use crate::report::html;

const EXAMPLES: &str = "Examples:
  pipa-db report --open
  pipa-db report commit=HEAD --base branch=main -o change.html
  pipa-db report --history -o site/index.html";

/// Write one HTML file to explore a run or a history with, offline
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write, in a folder that is made if need be; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,

    /// Compare with this older run, benchmark by benchmark and down to the line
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
    let small_pages = memory::SmallPages::only();
    let snapshot = context.snapshot()?;
    let page = if args.history {
        ensure!(args.view.filters.describe().is_none(), "--history shows whole runs, and takes no filter but --event");
        html::project::page(&snapshot, args.view.run.as_deref(), args.view.filters.event.as_deref())?
    } else if let Some(base) = &args.base {
        let is_narrowed = args.view.filters.describe().is_some() || args.view.filters.event.is_some();
        let sides = html::suite::Sides::choose(&snapshot, base, args.view.run.as_deref(), is_narrowed)?;
        args.view.filters.apply(&snapshot, &sides.runs())?;
        html::suite::page(&snapshot, &sides, args.view.event_choice(), &invocation(&args, context))?
    } else {
        let (scope, _) = args.view.scopes(&snapshot, None)?;
        args.view.require_samples(&scope)?;
        html::page(&scope, &invocation(&args, context))?
    };
    if let Some(folder) = args.output.parent() {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make the folder of {}", args.output.display()))?;
    }
    save(&args.output, page.as_bytes())?;
    drop(small_pages);
    if args.open
        && let Err(error) = open::that_detached(std::path::absolute(&args.output)?)
    {
        terminal::warn(&format!("no browser could be started ({error}); open {} in one", args.output.display()));
    }
    Ok(Status::Done)
}

fn invocation(args: &Args, context: &Context) -> html::Invocation {
    let database = Some(&context.database_path).filter(|path| *path != Path::new(DEFAULT_DATABASE));
    let dataset = context.dataset.clone().map(|place| ("--dataset", place));
    let location = dataset.or(database.map(|path| ("--db", path.display().to_string())));
    html::Invocation { location, filters: args.view.filters.samples.clone() }
}
