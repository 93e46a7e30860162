//! `pipa-db history`

use anyhow::Result;

use super::diff::measure::MeasureArgs;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::export::sharing::{NewComparison, Place};
use crate::jobs::save_history;
use crate::model::{Table, printable};
use crate::report::history::{self, Request, Section, Subject};
use crate::report::text::markdown::escape_markdown;
use crate::snapshot::Snapshot;

const EXAMPLES: &str = "Examples:
  pipa-db history
  pipa-db history --save
  pipa-db history parse_row --runs branch=main
  pipa-db history --by benchmark cpu_time
  pipa-db history --by counter peak_memory
  pipa-db history parse_row --cost total --format csv";

/// Show the cost of a function or benchmark at each commit or, without one, what changed most
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A function's name, whose parameters and scope may be left out; or that of a counter, metric or benchmark
    function: Option<String>,

    /// What to follow [default: functions, or else counters or benchmarks]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Subject>,

    /// Only these runs, such as branch=main [default: all]
    #[arg(long, value_name = "RUN")]
    runs: Option<String>,

    /// Only this module's functions
    #[arg(long, value_name = "NAME")]
    module: Option<String>,

    /// Bill the innermost inlined function, which holds still when only the inlining changes
    #[arg(long)]
    inline: bool,

    /// The event; by default the latest run's time or cycles
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// The most steps to list, or the latest commits of a function; 0 for all [default: 20 steps, all commits]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    /// First store a comparison for each pair of neighbouring commits that has none
    #[arg(long)]
    save: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let request = Request {
        name: args.function,
        by: args.by,
        runs: args.runs,
        module: args.module,
        inline: args.inline,
        measure: args.measure.resolve(args.event.as_deref()),
        limit: args.limit,
        is_for_people: matches!(args.output.format(), RowFormat::Table | RowFormat::Markdown),
    };
    if args.save {
        catch_interrupts();
        let trends = |snapshot: &Snapshot<'_>| history::trends(snapshot, &request, &mut Vec::new());
        let count = match &context.dataset {
            None => save_history::missing(&context.database()?, &request.measure, trends)?,
            Some(place) => {
                let (snapshot, mut new) = (context.snapshot()?, Vec::new());
                let count =
                    save_history::compare_missing(&snapshot, &request.measure, trends(&snapshot)?, |name, parts| {
                        NewComparison::all(&snapshot, name, parts).map(|parts| new.extend(parts))
                    })?;
                Place::Dataset(place.clone()).save(&new, true).map(|()| count)?
            }
        };
        terminal::note(&format!("{count} comparison{} saved", if count == 1 { "" } else { "s" }));
    }
    let snapshot = context.snapshot()?;
    let (sections, warnings) = history::sections(&snapshot, &request)?;
    warnings.iter().for_each(|warning| terminal::warn(warning));
    print(&args.output, sections)?;
    Ok(Status::Done)
}

/// A section without a heading is for a program, which gets all of them as one table.
fn print(output: &OutputArgs, sections: Vec<Section>) -> Result<()> {
    if sections.iter().all(|(heading, _)| heading.is_none()) {
        return output.print(&Table::concat(sections.into_iter().map(|(_, table)| table)));
    }
    let mut out = output.writer()?;
    for (index, (heading, table)) in sections.into_iter().enumerate() {
        let heading = printable(heading.as_deref().unwrap_or_default());
        let heading = if output.format() == RowFormat::Markdown { escape_markdown(&heading).into() } else { heading };
        writeln!(out, "{}{heading}", if index > 0 { "\n" } else { "" })?;
        if !table.rows.is_empty() {
            writeln!(out)?;
            output.write(&table, &mut out)?;
        }
    }
    Ok(out.flush()?)
}
