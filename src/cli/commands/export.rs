//! `pipa-db export`

use std::path::PathBuf;

use anyhow::Result;

use crate::cli::filter_args::FilterArgs;
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::export::request::{Format, Request};
use crate::export::sharing::{Options, Outcome, SourceFiles};

const EXAMPLES: &str = "Examples:
  pipa-db export --format parquet -o s3://profiles/fleet
  pipa-db export --format postgres -o postgresql://ci@localhost/profiles
  pipa-db export branch=main --format csv -o tables
  pipa-db export before --format pprof -o before.pb.gz
  pipa-db export --format dot | dot -Tsvg > calls.svg";

/// Write runs as files for other tools, or publish them to PostgreSQL
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors [default: all runs for parquet, postgres and csv, else the latest]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,

    /// The file or folder; for parquet also s3://BUCKET/PREFIX; for postgres a URL, completed from PGHOST, PGUSER and the like [default for one file: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// In CSV, leave text that starts with =, +, - or @ as it is, though a spreadsheet would run it
    #[arg(long)]
    no_formula_guard: bool,

    /// In a dataset, add whole source files [default: the lines that the relations show, and hashes of the others]
    #[arg(long)]
    source_files: bool,

    /// In a dataset, leave out the hashes of lines too; `diff --dataset` then cannot follow lines that moved
    #[arg(long, conflicts_with = "source_files")]
    no_source_files: bool,

    /// The schema to publish to, in PostgreSQL [default: pipa]
    #[arg(long, value_name = "NAME")]
    schema: Option<String>,

    /// In PostgreSQL, add samples, stacks and stack_frames, which a flame graph needs
    #[arg(long, alias = "with-samples")]
    samples: bool,

    /// In a dataset or PostgreSQL, replace a run of the same name, as when it was measured again
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if args.format.needs_database() {
        context.database_path()?;
    }
    if args.format.takes_many_runs() {
        catch_interrupts();
    }
    let snapshot = &context.snapshot()?;
    let runs = args.format.chosen_runs(snapshot, &args.runs)?;
    args.filters.apply(snapshot, &runs)?;
    args.filters.announce();
    let request = Request {
        format: args.format,
        output: args.output.as_deref(),
        event: args.filters.event.as_deref(),
        guards_formulas: !args.no_formula_guard,
        schema: args.schema.as_deref(),
        sharing: Options {
            filters: args.filters.describe(),
            replace: args.replace,
            named_runs: args.runs.clone(),
            source_files: match (args.source_files, args.no_source_files) {
                (true, _) => SourceFiles::Whole,
                (_, true) => SourceFiles::Nothing,
                _ => SourceFiles::Outlines,
            },
            with_samples: args.samples,
        },
    };
    let mut status = Status::Done;
    request.write(snapshot, &runs, &mut |run, place, outcome| match outcome {
        Ok(Outcome::Added) => terminal::note(&format!("{run}: added to {place}")),
        Ok(Outcome::Replaced) => terminal::note(&format!("{run}: replaced in {place}")),
        Ok(Outcome::Unchanged) => terminal::note(&format!("{run}: already in {place}")),
        Ok(Outcome::Outranked) => {
            terminal::note(&format!(
                "{run}: skipped, as {place} has it with better debug information, or with its stacks"
            ));
        }
        Ok(Outcome::Removed) => terminal::note(&format!(
            "{run}: was removed from {place}, so it is skipped; to restore it, name it after `export`"
        )),
        Err(error) => {
            terminal::error(&error);
            status = Status::Failed;
        }
    })?;
    Ok(status)
}
