//! `pipa-db top`

use anyhow::Result;

use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::{ViewArgs, abridged};
use crate::cli::{Context, Status, terminal};
use crate::report::text;
use crate::report::top::{self, Grouping};

const ROWS_FOR_READING: usize = 25;

const EXAMPLES: &str = "Examples:
  pipa-db top
  pipa-db top before --by line -n 10
  pipa-db top --own --by line
  pipa-db top --total --by file
  pipa-db top branch=main --by thread --format csv";

/// List the costliest functions, lines, files, modules or threads
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What each row is
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    by: Grouping,

    /// Rank by total cost, which includes everything that is called, instead of self cost
    #[arg(long)]
    total: bool,

    /// Rows to print, 0 for all [default: 25 as a table or markdown, else all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let snapshot = context.snapshot()?;
    let (scope, _) = args.view.scopes(&snapshot, None)?;
    let rows = top::rows(&scope, args.by, args.total)?;
    let lack = args.view.lack_of_samples(&scope).or_else(|| top::lack(args.by, &rows).map(str::to_owned));
    lack.iter().for_each(|why| terminal::warn(why));
    let (shown, rest) = abridged(&rows, args.limit, ROWS_FOR_READING, args.output.format());
    if args.output.format() == RowFormat::Table {
        args.view.print_text(&args.output, |page| text::top::write(page, &scope, args.by, shown, rest))?;
    } else {
        args.view.explain_rows(&scope);
        args.output.print(&top::table(&scope, args.by, shown))?;
    }
    Ok(Status::Done)
}
