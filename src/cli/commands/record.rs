//! `pipa-db record`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::{CommandFactory, Parser};
use itertools::Itertools;
use tempfile::TempDir;

use super::Command;
use super::ingest::{Settings, ingest_one};
use crate::cli::ingest_args::NamingArgs;
use crate::cli::{Cli, Context, Status, catch_interrupts, terminal};
use crate::git;
use crate::jobs::ingest::Naming;
use crate::jobs::{self, CommitTexts};
use crate::measure::perf::Perf;
use crate::model::interrupt;
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::store::{remove, runs};

const EXAMPLES: &str = "Flags that are not listed here go to `perf record`.

Examples:
  pipa-db record -- ./app input.txt
  pipa-db record --repeat 5 --run before -- ./app
  pipa-db record -F 999 --call-graph dwarf --label workload=small -- ./app";

/// Record a command with perf, and store it under the checkout's commit and branch
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "pipa-db record [OPTIONS] [PERF_FLAGS] -- COMMAND...")]
pub struct Args {
    /// Record this many runs. With --run NAME they are NAME-1, NAME-2 and so on, and NAME chooses them all
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,

    /// Keep the recording in this file; repeats get their number appended
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    naming: NamingArgs,

    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if !args.command[0].as_encoded_bytes().starts_with(b"-") {
        return record(&args, &[], context);
    }
    // The parser took all from perf's first flag on for the command.
    let end =
        args.command.iter().position(|word| word == "--").context("put `--` between the flags and the command")?;
    let (own, foreign) = sort_flags(&args.command[..end]);
    let all = std::env::args_os().collect_vec();
    let before = &all[..all.len() - args.command.len()];
    let cli = Cli::parse_from([before, &own, &args.command[end..]].concat());
    let context = cli.context();
    let Command::Record(args) = cli.command else { bail!("put the flags after `record`") };
    record(&args, &foreign, &context)
}

/// Ours, and perf's.
fn sort_flags(words: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let mut cli = Cli::command();
    cli.build();
    let known = cli.find_subcommand("record").into_iter().flat_map(clap::Command::get_arguments).collect_vec();
    let (mut own, mut foreign) = (Vec::new(), Vec::new());
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (name, has_value) = text.split_once('=').map_or((text.as_str(), false), |(name, _)| (name, true));
        let is_named = |flag: &&&clap::Arg| {
            flag.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
                || flag.get_short().is_some_and(|short| name.chars().eq(['-', short]))
        };
        match known.iter().find(is_named) {
            Some(flag) => {
                own.push(word);
                own.extend(words.by_ref().take(usize::from(flag.get_action().takes_values() && !has_value)));
            }
            None => foreign.push(word),
        }
    }
    (own, foreign)
}

fn record(args: &Args, perf_flags: &[OsString], context: &Context) -> Result<Status> {
    context.database_path()?;
    // A wrong flag or a taken name is better refused before a long recording than after it.
    args.settings.resolve()?;
    check_names(args, context)?;
    let namings = namings(args)?;
    let folder = tempfile::tempdir()?;
    let perf = Perf::prepare(perf_flags, &folder.path().join("trial"))?;
    catch_interrupts();
    let mut stored = 0;
    let outcome = record_series(args, &perf, folder, &namings, &mut stored, context);
    if stored > 0 {
        forget_replaced(args, &namings[..stored], context)?;
    }
    outcome.map(|()| Status::Done)
}

/// Counts the runs in `stored`, which holds also after a failure.
fn record_series(
    args: &Args,
    perf: &Perf,
    mut folder: TempDir,
    namings: &[Naming],
    stored: &mut usize,
    context: &Context,
) -> Result<()> {
    let program = Path::new(&args.command[0]);
    for naming in namings {
        let file = match &args.output {
            Some(file) if args.repeat > 1 => file.with_added_extension((*stored + 1).to_string()),
            Some(file) => file.clone(),
            None => folder.path().join(program.file_name().unwrap_or("perf".as_ref())).with_added_extension("data"),
        };
        let status = perf.record(&args.command, &file)?;
        // Ctrl-C is the usual way to end the recording of a server.
        let was_interrupted = interrupt::is_raised();
        interrupt::clear();
        ensure!(
            status.success() || was_interrupted,
            "{} or perf failed ({status}), so this run is not stored",
            program.display()
        );
        if let Err(error) = ingest_one(&file, naming, &args.settings, context) {
            folder.disable_cleanup(args.output.is_none());
            terminal::note(&format!("the recording is kept in {}, for `pipa-db ingest`", file.display()));
            return Err(error);
        }
        *stored += 1;
        if was_interrupted {
            break;
        }
    }
    Ok(())
}

fn namings(args: &Args) -> Result<Vec<Naming>> {
    let mut naming = args.naming.resolve()?;
    if naming.commit.is_none() {
        naming.commit = git::resolve("HEAD");
        if naming.commit.is_some() && git::is_dirty() {
            terminal::warn("the checkout has changes that are not committed, so these runs get the label dirty=yes");
            naming.labels.insert(0, (DIRTY.to_owned(), "yes".to_owned()));
        }
    }
    naming.branch = naming.branch.or_else(git::branch);
    let Some(series) = naming.run.clone().filter(|_| args.repeat > 1) else {
        return Ok(vec![naming; args.repeat.into()]);
    };
    naming.labels.insert(0, (SERIES.to_owned(), series.clone()));
    Ok((1..=args.repeat).map(|number| Naming { run: Some(format!("{series}-{number}")), ..naming.clone() }).collect())
}

/// The stored runs that the name of these chooses.
fn namesakes(args: &Args, context: &Context) -> Result<Vec<String>> {
    let Some(name) = args.naming.run.as_ref().filter(|_| context.database_path.exists()) else { return Ok(Vec::new()) };
    let sql = "SELECT run FROM runs WHERE run = ?1 UNION SELECT run FROM run_labels WHERE key = ?2 AND value = ?1";
    context.snapshot()?.column(sql, [name, SERIES])
}

fn check_names(args: &Args, context: &Context) -> Result<()> {
    match namesakes(args, context)?.first().filter(|_| !args.naming.replace) {
        Some(name) => bail!("a run named {name} is there already; choose another --run, or add --replace"),
        None => Ok(()),
    }
}

/// What is left of a longer series under the same name would be taken for repeats of the new one.
fn forget_replaced(args: &Args, stored: &[Naming], context: &Context) -> Result<()> {
    let mut stale = namesakes(args, context)?;
    stale.retain(|name| stored.iter().all(|naming| naming.run.as_ref() != Some(name)));
    if stale.is_empty() || !args.naming.replace {
        return Ok(());
    }
    jobs::write(&context.database()?, CommitTexts::LikeSource, |connection| {
        stale.iter().try_for_each(|name| remove::run(connection, runs::id(connection, name)?))?;
        remove::unused_binaries(connection)
    })
}
