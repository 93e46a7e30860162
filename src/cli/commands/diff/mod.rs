//! `pipa-db diff`

mod columns;
pub mod measure;
mod summary;

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::measure::{MeasureArgs, Readable};
use self::summary::Summary;
use crate::cli::filter_args::FilterArgs;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::percentage;
use crate::cli::{Context, Status, terminal};
use crate::compare::{self, By, Diff, DiffRequest, DiffRow, Verdict};
use crate::snapshot::selector;

const ROWS_FOR_PEOPLE: usize = 20;
/// The columns that a function's name may take in a finding or a heading.
pub const NAME_IN_SENTENCE: usize = 60;

const EXAMPLES: &str = "Examples:
  pipa-db diff before after
  pipa-db diff commit=HEAD~1 commit=HEAD --by line
  pipa-db diff before after --normalize=requests --cost total
  pipa-db diff commit=origin/main commit=HEAD --fail-above 2 --format markdown -o comment.md";

/// Say what got slower or faster between two runs, or two sets of repeats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's name, commit=SHA, branch=B or K=V; several runs are repeats
    base: String,

    /// The same for the new code
    head: String,

    /// Takes the label of `--normalize LABEL`, written with a space.
    #[arg(hide = true, requires = "normalize")]
    label: Option<String>,

    /// What a row is
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    by: By,

    #[command(flatten)]
    measure: MeasureArgs,

    /// Exit with status 1 if significant slowdowns exceed this percentage of the base's total
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    fail_above: Option<f64>,

    /// Leave out the rows whose verdict is noise
    #[arg(long)]
    significant: bool,

    /// The most rows to print; 0 for all [default: all, but 20 and the significant ones for table and markdown]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    filters: FilterArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(mut args: Args, context: &Context) -> Result<Status> {
    let database = context.open()?;
    let connection = database.connection();
    let (base, head) = (selector::runs(connection, Some(&args.base))?, selector::runs(connection, Some(&args.head))?);
    args.filters.apply(&database, &base.iter().chain(&head).unique().cloned().collect_vec())?;
    args.measure.normalize = args.label.take().or(args.measure.normalize.take());
    let measure = args.measure.resolve(args.filters.event.as_deref());
    let request = DiffRequest { base: &base, head: &head, by: args.by, measure };
    let diff = compare::diff(connection, &request)?;
    // Neither a mistyped filter nor a recording that caught nothing may open the gate.
    let passing = args.filters.describe().map(|filters| format!(" that pass the filters ({filters})"));
    if let Some(passing) = &passing {
        ensure!(!diff.rows.is_empty(), "neither side has samples of {}{passing}", diff.event);
    }
    for (side, total) in [(&args.base, diff.base_total), (&args.head, diff.head_total)] {
        let passing = passing.as_deref().unwrap_or_default();
        ensure!(
            total != 0.0 || args.fail_above.is_none(),
            "{side} has no samples{passing}, so --fail-above has nothing to judge"
        );
    }
    diff.warnings.iter().for_each(|warning| terminal::warn(warning));

    let readable = Readable::new(&diff.unit, diff.base_total.max(diff.head_total));
    let failure = args.fail_above.filter(|&limit| diff.percent_of_base(diff.slowdown) > limit).map(|limit| {
        let found = diff.percent_of_base(diff.slowdown);
        format!("significant slowdowns come to {found:.1}% of the base's total, which is above the limit of {limit}%")
    });
    let printed = if matches!(args.output.format(), RowFormat::Table | RowFormat::Markdown) {
        let summary = Summary {
            diff: &diff,
            blame: compare::blame(connection, &request, &diff)?,
            readable: &readable,
            sides: [(&args.base, base.len()), (&args.head, head.len())],
            filters: args.filters.describe(),
            failure: failure.as_deref(),
        };
        print_for_people(&args, &summary)
    } else {
        args.filters.announce();
        args.output.print(&columns::for_programs(&diff, args.by, &chosen(&args, &diff, usize::MAX)))
    };
    // A reader that stops early must not open the gate.
    if let Some(failure) = failure {
        terminal::note(&format!("pipa-db: {failure}"));
        if printed.as_ref().err().is_none_or(crate::cli::is_closed_pipe) {
            return Ok(Status::GateFailed);
        }
    }
    printed.map(|()| Status::Done)
}

fn print_for_people(args: &Args, summary: &Summary<'_>) -> Result<()> {
    let (diff, mut out) = (summary.diff, args.output.writer()?);
    let is_markdown = args.output.format() == RowFormat::Markdown;
    writeln!(out, "{}", if is_markdown { summary.markdown() } else { summary.plain() })?;
    let rows = chosen(args, diff, ROWS_FOR_PEOPLE);
    if !rows.is_empty() {
        args.output.write(&columns::for_people(summary.readable, args.by, &rows), &mut out)?;
    }
    if rows.len() < diff.rows.len() && !args.significant {
        writeln!(out, "\nShowing {} of {} rows.", rows.len(), diff.rows.len())?;
    }
    if is_markdown {
        write!(out, "{}", summary.markdown_warnings())?;
    }
    Ok(out.flush()?)
}

/// Without a limit, the first `usual` rows and as many again of the significant ones that follow.
fn chosen<'d>(args: &Args, diff: &'d Diff, usual: usize) -> Vec<&'d DiffRow> {
    let is_significant = |row: &&DiffRow| row.verdict != Verdict::Noise;
    let rows = diff.rows.iter().filter(|row| !args.significant || is_significant(row));
    match args.limit {
        Some(0) => rows.collect(),
        Some(limit) => rows.take(limit).collect(),
        None => rows.clone().take(usual).chain(rows.skip(usual).filter(is_significant).take(usual)).collect(),
    }
}
