//! `pipa-db annotate`

use anyhow::{Result, ensure};

use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::ViewArgs;
use crate::cli::{Context, Status, terminal};
use crate::report::listing::paired::Paired;
use crate::report::listing::{Listing, Sources, lookup, rows};
use crate::report::scope::Scope;
use crate::report::text::{self, annotate::Layout};

const EXAMPLES: &str = "Examples:
  pipa-db annotate parse_row
  pipa-db annotate Grid::at before --by line
  pipa-db annotate parse_row after --base before";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Detail {
    /// Instructions in address order, under their source lines
    Instruction,
    /// The source alone, in file order
    Line,
}

/// Show a function's source and instructions with their cost
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The function's name, with or without parameters and namespaces; write NAME@MODULE if several modules have it
    function: String,

    /// Show this run's build of the function on the left, for comparison
    #[arg(long, value_name = "RUN")]
    base: Option<String>,

    /// What each row is [default: instruction, where the run has any]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Detail>,

    /// In a long function, keep the stretches that have no cost
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let snapshot = context.snapshot()?;
    let (all, base) = args.view.scopes(&snapshot, args.base.as_deref())?;
    args.view.require_samples(&all)?;
    let target = lookup::find(&all, &args.function).map_err(|error| match args.view.filters.describe() {
        Some(filters) => error.context(format!("with the filters ({filters})")),
        None => error,
    })?;
    let scope = lookup::runs_with_build(&all, &target)?;
    if scope.runs.len() < all.runs.len() {
        terminal::warn(&format!("the runs are of different builds; showing the latest build, from {}", scope.title()));
    }
    let mut sources = Sources::default();
    let listing = Listing::read(&scope, target, &mut sources)?;
    let layout = layout(&args, &scope, &listing)?;
    listing.gaps(scope.kind).into_iter().for_each(terminal::warn);
    match base {
        Some(base) => show_pair(&args, &Paired::read(&base, &scope, listing, &mut sources)?, layout)?,
        None => show(&args, &scope, &listing, layout)?,
    }
    Ok(Status::Done)
}

fn layout(args: &Args, scope: &Scope<'_>, listing: &Listing) -> Result<Layout> {
    let function = &listing.target.symbol.function;
    let (has_lines, has_addresses) = (!listing.lines.is_empty(), !listing.instructions.is_empty());
    ensure!(
        has_lines || has_addresses,
        "{} has neither lines nor sampled addresses for {function}; build with -g, and ingest the perf.data itself",
        scope.title()
    );
    let has_code = listing.instructions.iter().any(|instruction| instruction.code.is_some());
    let with_instructions = args.by.map_or(has_code || !has_lines, |detail| detail == Detail::Instruction);
    ensure!(
        has_addresses || !with_instructions,
        "{} has no sampled address in {function}; --by line shows its source",
        scope.title()
    );
    ensure!(has_lines || with_instructions, "{function} has {}", listing.gaps(scope.kind).join("; "));
    Ok(Layout { with_instructions, whole: args.full })
}

fn show(args: &Args, scope: &Scope<'_>, listing: &Listing, layout: Layout) -> Result<()> {
    if args.output.format() == RowFormat::Table {
        return args.view.print_text(&args.output, |page| text::annotate::write(page, scope, listing, layout));
    }
    args.view.explain_rows(scope);
    args.output.print(&if layout.with_instructions {
        rows::instructions(scope, listing)
    } else {
        rows::lines(scope, listing)
    })
}

fn show_pair(args: &Args, paired: &Paired<'_>, layout: Layout) -> Result<()> {
    let ([base, head], scope) = (&paired.listings, &paired.scopes[0]);
    if base.target.build_id.is_empty() {
        terminal::warn(&format!("{} never met {}", scope.title(), head.target.symbol.function));
    } else {
        let gaps = base.gaps(scope.kind).into_iter().filter(|gap| !head.gaps(scope.kind).contains(gap));
        gaps.for_each(|gap| terminal::warn(&format!("in the base, {gap}")));
    }
    if args.output.format() == RowFormat::Table {
        return args.view.print_text(&args.output, |page| text::paired::write(page, paired, layout));
    }
    args.view.filters.announce();
    args.output.print(&if layout.with_instructions { paired.instruction_table() } else { paired.line_table() })
}
