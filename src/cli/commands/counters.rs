//! `pipa-db counters`

use anyhow::{Result, ensure};

use crate::cli::ingest_args::pair;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status};
use crate::model::printable;
use crate::report::counters;
use crate::report::text::markdown::escape_markdown;

const EXAMPLES: &str = "Examples:
  pipa-db counters
  pipa-db counters nightly --all
  pipa-db counters --param finding-steal.percent=2
  pipa-db counters before --format csv";

/// Show a run's counters and metrics, and what they suggest
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's name, commit=SHA, branch=B or K=V; several runs are repeats [default: the latest]
    run: Option<String>,

    /// Show every CPU, device and interrupt, and the counters that stayed at zero
    #[arg(long)]
    all: bool,

    /// Set a threshold of a finding; `pipa-db queries` lists them
    #[arg(short, long = "param", value_name = "FINDING.NAME=VALUE", value_parser = pair)]
    params: Vec<(String, String)>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let snapshot = context.snapshot()?;
    let runs = snapshot.runs(args.run.as_deref())?;
    let totals = counters::totals(&snapshot, &runs)?;
    ensure!(
        !totals.is_empty(),
        "run {} has no counters; `record --counters` and `ingest --into` add some",
        runs.join(", ")
    );
    let findings = counters::findings(&snapshot, &runs, &args.params)?;
    let is_markdown = match args.output.format() {
        RowFormat::Table => false,
        RowFormat::Markdown => true,
        _ => return args.output.print(&counters::for_programs(&totals, &findings)).map(|()| Status::Done),
    };
    let mut out = args.output.writer()?;
    let text = |text: &str| if is_markdown { escape_markdown(&printable(text)) } else { printable(text).into_owned() };
    let title = if let [only] = &runs[..] { only.clone() } else { format!("The mean of {} runs", runs.len()) };
    writeln!(out, "{}\n", text(&title))?;
    let table = counters::for_people(&snapshot, &runs, &totals, args.all)?;
    args.output.write(&table, &mut out)?;
    if table.rows.len() < totals.len() {
        writeln!(out, "\nShowing {} of {} rows; --all shows the rest.", table.rows.len(), totals.len())?;
    }
    writeln!(out, "\n{}", if findings.is_empty() { "No findings." } else { "Findings:" })?;
    for finding in &findings {
        writeln!(out, "- {}", text(&finding.sentence()))?;
    }
    out.flush()?;
    Ok(Status::Done)
}
