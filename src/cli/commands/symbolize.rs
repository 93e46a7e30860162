//! `pipa-db symbolize`

use anyhow::Result;
use itertools::Itertools;

use crate::binary::Locator;
use crate::binary::sources::SourceFinder;
use crate::cli::ingest_args::{FindingArgs, epm_scope};
use crate::cli::{Context, Status, catch_interrupts, summary};
use crate::index::refresh;
use crate::model::facts::EpmScope;
use crate::query::selector;
use crate::store::runs;

const EXAMPLES: &str = "Examples:
  pipa-db symbolize --debug-dir ./debug-files
  pipa-db symbolize before --source-dir ./checkout --epm all";

/// Add binaries, debug information or sources that came later to stored runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors [default: every run]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// Which unsampled instructions `epm` lists [default: as at ingest]
    #[arg(long, value_name = "WHICH", value_parser = epm_scope())]
    epm: Option<EpmScope>,

    #[command(flatten)]
    finding: FindingArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let database = context.open()?;
    let connection = database.connection();
    let chosen: Vec<_> = args.runs.iter().map(|run| selector::runs(connection, Some(run))).collect::<Result<_>>()?;
    let names =
        if chosen.is_empty() { runs::names(connection)? } else { chosen.into_iter().flatten().unique().collect() };
    let (search, sources) = args.finding.resolve()?;
    let (locator, sources) = (Locator::new(search)?, SourceFinder::new(sources));
    database.write(|connection| refresh::symbolize(connection, &names, &locator, &sources, args.epm))?;
    names.iter().try_for_each(|name| summary::print(connection, name, "symbolized"))?;
    Ok(Status::Done)
}
