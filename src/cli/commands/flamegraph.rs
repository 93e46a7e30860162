//! `pipa-db flamegraph`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::cli::view_args::{ViewArgs, share};
use crate::cli::{Context, Status, terminal};
use crate::export::file::Destination;
use crate::report::flame::Order;
use crate::report::svg::{self, Settings};

const EXAMPLES: &str = "Examples:
  pipa-db flamegraph -o flames.svg
  pipa-db flamegraph after --base before -o change.svg
  pipa-db flamegraph --reverse --inverted -o callers.svg";

/// Draw a flame graph as an SVG file that zooms and searches
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write [default: flamegraph.svg, or standard output if that is no terminal]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Colour each box by its change in self cost since this run
    #[arg(long, value_name = "RUN")]
    base: Option<String>,

    /// Hang the graph from the top, as an icicle graph
    #[arg(long)]
    inverted: bool,

    /// Merge stacks from their innermost frame, so that callers branch out of hot functions
    #[arg(long)]
    reverse: bool,

    /// Leave out inlined frames
    #[arg(long)]
    no_inline: bool,

    /// Leave out boxes below this percentage of the whole
    #[arg(long, value_name = "PCT", default_value = "0.01", value_parser = share)]
    min_width: f64,

    /// The heading [default: the run's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let extension = args.output.as_deref().and_then(Path::extension).unwrap_or_default();
    if ["png", "jpg", "jpeg", "pdf"].iter().any(|other| extension.eq_ignore_ascii_case(other)) {
        bail!("a flame graph is SVG, not {}; give -o FILE.svg", extension.display());
    }
    let snapshot = context.snapshot()?;
    let (head, base) = args.view.scopes(&snapshot, args.base.as_deref())?;
    svg::check_stacks(&head, base.as_ref())?.iter().for_each(|warning| terminal::warn(warning));
    args.view.require_samples(&head)?;
    let settings = Settings {
        order: if args.reverse { Order::LeavesFirst } else { Order::CallersFirst },
        hanging: args.inverted,
        with_inlined: !args.no_inline,
        min_percent: args.min_width,
        title: args.title,
        filters: args.view.filters.describe(),
    };
    let picture = svg::draw(&head, base.as_ref(), &settings)?;
    picture.warnings.iter().for_each(|warning| terminal::warn(warning));
    let path = args.output.as_deref().or(std::io::stdout().is_terminal().then_some(Path::new("flamegraph.svg")));
    save(path.unwrap_or(Path::new("-")), &picture.svg)?;
    Ok(Status::Done)
}

/// Writes a picture whole or not at all, and says where it is. `-` is standard output.
pub fn save(path: &Path, picture: &[u8]) -> Result<()> {
    let mut destination = Destination::create(Some(path))?;
    destination.write_all(picture)?;
    destination.flush()?;
    if path != Path::new("-") {
        terminal::note(&format!("wrote {} ({})", path.display(), indicatif::DecimalBytes(picture.len() as u64)));
    }
    Ok(())
}
