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
use crate::measure::recorder::{Collectors, Recorded, Recorder};
use crate::model::{benchmark_named, interrupt};
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::store::remove;

const EXAMPLES: &str = "Flags that are not listed here go to `perf record`, or to valgrind.

Examples:
  pipa-db record -- ./app input.txt
  pipa-db record --repeat 5 --run before -- ./app
  pipa-db record -F 999 --call-graph dwarf --label workload=small -- ./app
  pipa-db record --counters --sar -- ./app
  pipa-db record --with callgrind -- ./app";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Tool {
    Perf,
    /// Exact counts of instructions, without noise, for a program that may run fifty times slower
    Callgrind,
}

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

    /// What to record with
    #[arg(long, value_enum, value_name = "TOOL", default_value = "perf", ignore_case = true)]
    with: Tool,

    /// Count events with `perf stat` too, every 100 ms: its usual ones, or --counters=EVENTS
    #[arg(long, value_name = "EVENTS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    counters: Option<String>,

    /// Collect the machine's activity with sysstat too, every second
    #[arg(long)]
    sar: bool,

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
    let all = &context.arguments;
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
                own.extend(words.by_ref().take(usize::from(
                    flag.get_action().takes_values() && !has_value && !flag.is_require_equals_set(),
                )));
            }
            None => foreign.push(word),
        }
    }
    (own, foreign)
}

fn record(args: &Args, flags: &[OsString], context: &Context) -> Result<Status> {
    context.database_path()?;
    // A wrong flag or a taken name is better refused before a long recording than after it.
    args.settings.resolve()?;
    check_names(args, context)?;
    let namings = namings(args)?;
    let folder = tempfile::tempdir()?;
    let collectors = Collectors { events: args.counters.clone(), sar: args.sar };
    ensure!(
        args.with == Tool::Perf || collectors.is_empty(),
        "--counters and --sar would measure callgrind, not the program"
    );
    collectors.check()?;
    // Counters join a run by the time of day, which perf records only on a clock of the system's.
    let has_clock =
        flags.iter().any(|flag| ["-k", "--clockid"].iter().any(|name| flag.to_string_lossy().starts_with(name)));
    let clock = if collectors.is_empty() || has_clock { &[][..] } else { &["-k".into(), "mono".into()] };
    let recorder = match args.with {
        Tool::Perf => Recorder::Perf(Perf::prepare(&[clock, flags].concat(), &folder.path().join("trial"))?),
        Tool::Callgrind => Recorder::Callgrind(flags.to_vec()),
    };
    catch_interrupts();
    let mut stored = 0;
    let outcome = record_series(args, (&recorder, &collectors), folder, &namings, &mut stored, context);
    if stored > 0 {
        forget_replaced(args, &namings[..stored], context)?;
    }
    outcome.map(|()| Status::Done)
}

/// Counts the runs in `stored`, which holds also after a failure.
fn record_series(
    args: &Args,
    (recorder, collectors): (&Recorder, &Collectors),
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
        let Recorded { status, usage, side_counters } =
            recorder.record(&args.command, &file, folder.path(), collectors)?;
        // Ctrl-C is the usual way to end the recording of a server.
        let was_interrupted = interrupt::is_raised();
        interrupt::clear();
        ensure!(
            status.success() || was_interrupted,
            "{} or its recorder failed ({status}), so this run is not stored",
            program.display()
        );
        if let Err(error) =
            ingest_one(&file, &Naming { usage, side_counters, ..naming.clone() }, &args.settings, context)
        {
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
    // With counters, the recorded command line starts with a shell that waits for them.
    if args.counters.is_some() {
        let words = args.command.iter().map(|word| word.to_string_lossy()).collect_vec();
        naming.benchmark.get_or_insert_with(|| benchmark_named(&words[0], words[1..].iter().map(AsRef::as_ref)));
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
        stale.iter().try_for_each(|name| remove::replaced_run(connection, name))?;
        remove::unused_binaries(connection)
    })
}
