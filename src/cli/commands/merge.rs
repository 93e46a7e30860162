//! `pipa-db merge`

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use crate::cli::ingest_args::NamingArgs;
use crate::cli::{Context, Status, catch_interrupts, summary, terminal};
use crate::jobs::ingest::Outcome;
use crate::jobs::merge;

const EXAMPLES: &str = "Examples:
  pipa-db merge day night --weights 2,3 --run both
  pipa-db merge commit=abc123 --run repeats
  pipa-db merge total today --run total --replace";

/// Store the weighted sum of runs as a new run
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("run", |run| run.help("The run's name [default: `merge` and twelve digits of its digest]")))]
pub struct Args {
    /// Names or selectors
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<String>,

    /// Whole numbers to multiply by: one for each RUN, or for each run that they match [default: 1 for all]
    #[arg(long, value_name = "W,W", allow_hyphen_values = true)]
    weights: Option<String>,

    #[command(flatten)]
    naming: NamingArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let database = context.database()?;
    let matches: Vec<_> =
        context.snapshot().and_then(|snapshot| args.runs.iter().map(|run| snapshot.runs(Some(run))).try_collect())?;
    let inputs = weighted(matches, args.weights.as_deref())?;
    match merge::merge(&database, &inputs, &args.naming.resolve()?)? {
        Outcome::Added(run) => summary::print(&context.snapshot()?, &run, &format!("merged from {}", listed(&inputs)))?,
        Outcome::AlreadyThere(run) => terminal::note(&format!("{run}: already there")),
    }
    Ok(Status::Done)
}

/// `matches` are the runs of each selector.
fn weighted(matches: Vec<Vec<String>>, weights: Option<&str>) -> Result<Vec<(String, i64)>> {
    let parse = |text: &str| {
        let weight = text.trim().parse().ok().filter(|&weight: &i64| weight >= 0);
        weight.with_context(|| format!("--weights: `{text}` is not a whole number from 0 to {}", i64::MAX))
    };
    let weights: Vec<i64> =
        weights.map_or_else(|| Ok(vec![1; matches.len()]), |list| list.split(',').map(parse).collect())?;
    if weights.len() == matches.len() {
        let spread = |(runs, weight): (Vec<String>, i64)| runs.into_iter().map(move |run| (run, weight));
        return Ok(matches.into_iter().zip(weights).flat_map(spread).collect());
    }
    let runs = matches.concat();
    ensure!(
        weights.len() == runs.len(),
        "--weights needs one weight for each of {} runs, and has {}",
        runs.len(),
        weights.len()
    );
    Ok(runs.into_iter().zip(weights).collect())
}

fn listed(inputs: &[(String, i64)]) -> String {
    const MOST_LISTED: usize = 4;
    let term = |(run, weight): &(String, i64)| if *weight == 1 { run.clone() } else { format!("{weight} × {run}") };
    if inputs.len() > MOST_LISTED { format!("{} runs", inputs.len()) } else { inputs.iter().map(term).join(" + ") }
}
