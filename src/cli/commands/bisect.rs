//! `pipa-db bisect`

use std::ffi::OsString;

use anyhow::Result;

use super::ab::measuring::MeasuringArgs;
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::measure::bisect::{self, Bisection, short};
use crate::model::Table;

const EXAMPLES: &str = "Examples:
  pipa-db bisect v1.4 main --build make -- ./bench
  pipa-db bisect v1.4 main --filter BenchmarkParse -- go test -bench . ./...
  pipa-db bisect HEAD~40 HEAD --build 'cargo build --release' --max-time 30s --format json -- target/release/app";

/// Find the commit that made a program slower, by measuring commits against a good one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision that is fast
    good: String,

    /// A later one that is slow
    bad: String,

    /// The program to measure and its arguments. It runs in a separate copy of each commit [default: what pipa.toml lists]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    measuring: MeasuringArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let (settings, outcome) = (args.measuring.settings(context)?, &args.measuring.outcome);
    catch_interrupts();
    let found = bisect::bisect(&settings, [&args.good, &args.bad], &args.command, &mut args.measuring.progress());
    let Bisection { commits, culprit, last, undecided, warnings } = found?;
    warnings.iter().for_each(|warning| terminal::warn(warning));
    outcome.print_with(&last, undecided, |out| {
        if !outcome.is_for_people() {
            return outcome.output.write(&commits, out);
        }
        outcome.output.write(&with_short_hashes(commits), out)?;
        match culprit {
            Some(sha) => writeln!(out, "\nThe culprit is {sha}.\n")?,
            None => writeln!(out)?,
        }
        outcome.write_for_people(&last, out)
    })
}

fn with_short_hashes(mut commits: Table) -> Table {
    for (column, name) in commits.columns.iter().enumerate() {
        for row in commits.rows.iter_mut().filter(|_| ["commit_sha", "base_commit"].contains(&name.as_str())) {
            row[column] = row[column].as_str().map(short).into();
        }
    }
    commits
}
