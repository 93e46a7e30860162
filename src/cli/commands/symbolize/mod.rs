//! `pipa-db symbolize`

mod adb;

use anyhow::{Context as _, Result};
use rusqlite::Connection;

use crate::binary::Locator;
use crate::binary::sources::SourceFinder;
use crate::cli::ingest_args::{SearchArgs, epm_scope};
use crate::cli::{Context, Status, catch_interrupts, summary, terminal};
use crate::git::RepoFiles;
use crate::jobs::derive::Sources;
use crate::jobs::{self, CommitTexts, refresh};
use crate::model::facts::EpmScope;
use crate::model::{ModuleKind, ModuleRef};
use crate::store::{modules, runs};

/// So few runs are each shown, with what they still lack, even if nothing new was found.
const FEW: usize = 5;
const EXAMPLES: &str = "Examples:
  pipa-db symbolize --debug-dir ./debug-files
  pipa-db symbolize before --source-dir ./checkout --epm all
  pipa-db symbolize --adb --binary-cache binary_cache";

/// Add binaries, debug information or sources that came later to stored runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors [default: every run]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// Which functions to disassemble whole for the relation `epm` [default: as at ingest]
    #[arg(long, value_name = "WHICH", value_parser = epm_scope())]
    epm: Option<EpmScope>,

    /// Pull what simpleperf runs lack from an Android device into --binary-cache [default: ./binary_cache]
    #[arg(long, value_name = "SERIAL")]
    adb: Option<Option<String>>,

    #[command(flatten)]
    search: SearchArgs,
}

pub fn run(mut args: Args, context: &Context) -> Result<Status> {
    catch_interrupts();
    let (database, snapshot) = (context.database()?, context.snapshot()?);
    let names = if args.runs.is_empty() { snapshot.run_names()? } else { snapshot.runs_of_any(&args.runs)? };
    if let Some(serial) = &args.adb {
        let device = adb::Device::connect(serial.as_deref())?;
        let cache = args.search.binary_cache.get_or_insert_with(|| "binary_cache".into()).clone();
        std::fs::create_dir_all(&cache).with_context(|| cache.display().to_string())?;
        let missing = missing_binaries(snapshot.connection(), &names, &Locator::new(args.search.resolve()?.0)?)?;
        device.pull(&missing, &cache)?.iter().for_each(|failure| terminal::warn(&format!("{failure:#}")));
    }
    drop(snapshot);
    let (search, sources) = args.search.resolve()?;
    let texts = if sources.disabled { CommitTexts::LeftOut } else { CommitTexts::LikeSource };
    let (locator, sources) = (Locator::new(search)?, SourceFinder::new(sources));
    let renewed = jobs::write(&database, texts, |connection| {
        refresh::symbolize(
            connection,
            &names,
            &locator,
            Sources { texts: Some(&sources), repository: Some(&RepoFiles::default()) },
            args.epm,
        )
    })?;
    let snapshot = context.snapshot()?;
    let thinned: Vec<String> = snapshot.column("SELECT run FROM runs WHERE thinned", [])?;
    let (thinned, names): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| thinned.contains(name));
    if let [first, rest @ ..] = &thinned[..] {
        let which = if rest.is_empty() { format!("run {first} was") } else { format!("{} runs were", thinned.len()) };
        terminal::warn(&format!(
            "{which} thinned, so no stacks are left to give names to; ingest the recording again with --replace"
        ));
    }
    let (shown, rest): (Vec<_>, Vec<_>) = names.iter().partition(|name| renewed.contains(*name) || names.len() <= FEW);
    shown.into_iter().try_for_each(|name| summary::print(&snapshot, name, "symbolized"))?;
    if !rest.is_empty() {
        terminal::note(&format!("nothing new was found for {} of the runs", rest.len()));
    }
    Ok(Status::Done)
}

/// The files of simpleperf's runs whose code is neither stored nor to be found on this machine.
fn missing_binaries(connection: &Connection, names: &[String], locator: &Locator) -> Result<Vec<ModuleRef>> {
    let mut is_android = connection.prepare("SELECT 1 FROM runs WHERE run = ? AND format = 'simpleperf'")?;
    let mut missing = Vec::new();
    for name in names {
        let (true, Some((run, _))) = (is_android.exists([name])?, runs::find(connection, name)?) else { continue };
        for link in modules::of_run(connection, run)? {
            let is_file = matches!(link.recorded.kind, ModuleKind::File | ModuleKind::KernelModule);
            if is_file
                && !modules::by_id(connection, link.module)?.has_code
                && locator.find(&link.recorded).image.is_none()
            {
                missing.push(link.recorded);
            }
        }
    }
    Ok(missing)
}
