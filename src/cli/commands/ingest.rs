//! `pipa-db ingest`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::binary::sources::SourceFinder;
use crate::cli::ingest_args::{FindingArgs, NamingArgs};
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::import::input::Input;
use crate::index::ingest::{self, Naming, Outcome};
use crate::store::Database;

const EXAMPLES: &str = "Examples:
  pipa-db ingest perf.data --run before --commit abc123
  perf record -g -o - ./app | pipa-db ingest -
  pipa-db ingest old.data --debug-dir ./builds --source-map /ci/src=.";

/// Store each profile as a run; the format is told by content
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders or archives; `-` is standard input
    #[arg(value_name = "PROFILE", default_value = "perf.data")]
    profiles: Vec<PathBuf>,

    #[command(flatten)]
    naming: NamingArgs,

    #[command(flatten)]
    settings: Settings,
}

/// How to ingest, for `ingest` and `record`.
#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    finding: FindingArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    ensure!(
        args.naming.run.is_none() || args.profiles.len() == 1,
        "--run names one run, but several profiles were given"
    );
    catch_interrupts();
    let mut status = Status::Done;
    for profile in &args.profiles {
        if let Err(error) = ingest_one(profile, &args.naming.resolve(), &args.settings, context) {
            terminal::error(&error);
            status = Status::Failed;
        }
    }
    Ok(status)
}

/// Ingests a profile with a progress bar, and prints a summary of what was stored.
pub fn ingest_one(profile: &Path, naming: &Naming, settings: &Settings, context: &Context) -> Result<Vec<Outcome>> {
    let in_profile = || profile.display().to_string();
    let (_, sources) = settings.finding.resolve()?;
    let input = Input::open(profile).with_context(in_profile)?;
    let database = Database::open_or_create(&context.database_path)?;
    ingest::ingest(&database, &input, naming, &SourceFinder::new(sources)).with_context(in_profile)
}
