//! `pipa-db ab`

pub mod measuring;

use std::ffi::OsString;

use anyhow::{Result, bail};

use self::measuring::MeasuringArgs;
use crate::cli::{Context, Status, catch_interrupts};
use crate::measure::ab::{self, Saving, Subject};

const EXAMPLES: &str = "Examples:
  pipa-db ab main . --fail-above 2 -- cargo bench
  pipa-db ab main . --build make -- ./bench
  pipa-db ab origin/main HEAD --build 'cargo build --release' --fail-above 1 -o comment.md -- target/release/app
  pipa-db ab --base-command 'old/app input.txt' --head-command 'new/app input.txt'";

/// Measure two revisions, or two commands, against each other, and name the edit that made it slower
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The old git revision; `.` is your working tree, with its uncommitted changes
    #[arg(required_unless_present = "base_command", requires = "head")]
    base: Option<String>,

    /// The new git revision, or `.`
    head: Option<String>,

    /// The program to measure and its arguments. It runs in a separate copy of each revision [default: what pipa.toml lists]
    #[arg(last = true, value_name = "COMMAND", requires = "base")]
    command: Vec<OsString>,

    /// Compare two shell commands instead of revisions: the one that runs the old program
    #[arg(long, value_name = "CMD", requires = "head_command", conflicts_with_all = ["base", "build", "rebuild", "from_head", "command"])]
    base_command: Option<String>,

    /// The shell command that runs the new program
    #[arg(long, value_name = "CMD", requires = "base_command")]
    head_command: Option<String>,

    /// Store the comparison under this name; NAME-base and NAME-head then select its runs [default: `ab` and the time]
    #[arg(long, value_name = "NAME")]
    save: Option<String>,

    /// Replace the comparison that has this name, and its runs
    #[arg(long, requires = "save")]
    replace: bool,

    /// The branch to store the head under, if HEAD is a hash or a detached checkout
    #[arg(long, value_name = "B")]
    branch: Option<String>,

    #[command(flatten)]
    measuring: MeasuringArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let subject = match (args.base, args.head, args.base_command, args.head_command) {
        (Some(base), Some(head), ..) => Subject::Revisions([base, head], args.command),
        (.., Some(base), Some(head)) => Subject::Commands([base, head]),
        _ => bail!("give two revisions, or two commands"),
    };
    let mut settings = args.measuring.settings(context)?;
    settings.naming.branch = args.branch;
    catch_interrupts();
    let stored = ab::ab(
        &settings,
        &subject,
        &Saving { name: args.save, replace: args.replace },
        &mut args.measuring.progress(),
    )?;
    args.measuring.outcome.print(&stored.comparison)
}
