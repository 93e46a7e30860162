//! `pipa-db record`

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::{CommandFactory, Parser};
use itertools::Itertools;

use super::Command;
use super::ingest::{Settings, ingest_one};
use crate::cli::ingest_args::NamingArgs;
use crate::cli::{Cli, Context, Status, catch_interrupts, terminal};
use crate::measure::record::{Collectors, Plan, Tool};
use crate::model::Cancellation;
use crate::sampler::RecorderChoice;

const EXAMPLES: &str = "Other flags are those of `perf record`, or of valgrind. -F, -c, -e, -g, --call-graph dwarf and --switch-events work without perf; the rest choose --recorder perf.

Examples:
  pipa-db record -- ./app input.txt
  pipa-db record --repeat 5 --run before -- ./app
  pipa-db record -F 999 --call-graph dwarf --label workload=small -- ./app
  pipa-db record --counters --sar -- ./app
  pipa-db record --with callgrind -- ./app";

/// Profile a command, and store it under the checkout's commit and branch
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

    /// How samples are taken
    #[arg(long, value_enum, value_name = "RECORDER", default_value = "auto", ignore_case = true)]
    recorder: RecorderChoice,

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
    // A wrong folder is better refused before a long recording than after it.
    args.settings.resolve()?;
    let plan = Plan {
        database: context.database_path()?,
        command: &args.command,
        repeat: args.repeat,
        output: args.output.as_deref(),
        tool: args.with,
        recorder: args.recorder,
        flags,
        collectors: Collectors { events: args.counters.clone(), sar: args.sar },
        naming: args.naming.resolve()?,
        cancellation: Cancellation::default(),
    };
    catch_interrupts();
    stop_after_the_program();
    plan.record(&|file, naming| ingest_one(file, naming, &args.settings, context), &terminal::warn)?;
    Ok(Status::Done)
}

/// Makes Ctrl-Z stop this process a moment late. A traced program gets its signals through us, and may want to handle
/// this one first, as an editor does to restore the terminal.
fn stop_after_the_program() {
    extern "C" fn stop_soon(signal: libc::c_int) {
        // SAFETY: a handler may make these calls, and all zeros is a valid set of signals.
        unsafe {
            libc::poll(std::ptr::null_mut(), 0, 50);
            let (handler, mut set) = (libc::signal(signal, libc::SIG_DFL), std::mem::zeroed());
            libc::sigaddset(&mut set, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
            libc::raise(signal);
            libc::signal(signal, handler);
        }
    }
    // SAFETY: the handler is sound. Where the signal was ignored it stays so, as the program inherits that.
    unsafe {
        if libc::signal(libc::SIGTSTP, stop_soon as *const () as libc::sighandler_t) == libc::SIG_IGN {
            libc::signal(libc::SIGTSTP, libc::SIG_IGN);
        }
    }
}
