//! `pipa-db ab`

pub mod measuring;

use std::ffi::OsString;

use anyhow::{Context as _, Result};

use self::measuring::{MeasuringArgs, Pair};
use super::diff::outcome::Outcome;
use crate::cli::{Context, Status, catch_interrupts};
use crate::measure::{Program, store};

const EXAMPLES: &str = "Examples:
  pipa-db ab main . --build make -- ./bench
  pipa-db ab origin/main HEAD --build 'cargo build --release' --fail-above 1 -o comment.md -- target/release/app
  pipa-db ab --base-command 'old/app input.txt' --head-command 'new/app input.txt'";

/// Measure two revisions, or two commands, against each other, and name the edit that made it slower
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A git revision; `.` is the working tree as it is
    #[arg(required_unless_present = "base_command", requires_all = ["head", "command"])]
    base: Option<String>,

    /// The same for the new code
    head: Option<String>,

    /// The program and its arguments. It runs in each revision's worktree
    #[arg(last = true, value_name = "COMMAND", requires = "base")]
    command: Vec<OsString>,

    /// A shell command that runs the old program, in place of revisions
    #[arg(long, value_name = "CMD", requires = "head_command", conflicts_with_all = ["base", "build", "rebuild", "command"])]
    base_command: Option<String>,

    /// The same for the new program
    #[arg(long, value_name = "CMD", requires = "base_command")]
    head_command: Option<String>,

    /// The comparison's name; its runs are the series NAME-base and NAME-head [default: ab and the time]
    #[arg(long, value_name = "NAME")]
    save: Option<String>,

    /// Replace the comparison that has this name, and its runs
    #[arg(long, requires = "save")]
    replace: bool,

    #[command(flatten)]
    measuring: MeasuringArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let measuring = &args.measuring;
    measuring.check(context)?;
    if let Some(name) = args.save.as_ref().filter(|_| !args.replace && context.database_path.exists()) {
        store::ensure_name_is_free(&context.snapshot()?, name)?;
    }
    catch_interrupts();
    let checkouts;
    let mut pair = match args.base.as_ref().zip(args.head.as_ref()) {
        Some((base, head)) => {
            let builder = measuring.builder(context)?;
            // A mistyped revision is better refused before a long build than after it.
            builder.commit(head)?;
            checkouts = [measuring::build(&builder, base)?, measuring::build(&builder, head)?];
            measuring.pair_of_checkouts(&builder, checkouts.each_ref(), &args.command)?
        }
        None => pair_of_commands(&args)?,
    };
    (pair.names.name, pair.names.replace) = (args.save.clone(), args.replace);
    let comparison = measuring.compare(pair, measuring.plan(), context)?;
    Outcome::new(&context.snapshot()?, &comparison, &measuring.outcome)?.print()
}

fn pair_of_commands(args: &Args) -> Result<Pair> {
    let (base, head) =
        args.base_command.as_ref().zip(args.head_command.as_ref()).context("give two revisions, or two commands")?;
    let program = |side: &str, script: &str| Program {
        name: format!("the {side}'s command"),
        command: ["sh", "-c", script].map(OsString::from).into(),
        folder: ".".into(),
    };
    args.measuring.pair([program("base", base), program("head", head)], head.split_whitespace())
}
