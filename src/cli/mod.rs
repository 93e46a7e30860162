//! Flags, rendering and exit status.

mod commands;
mod filter_args;
mod ingest_args;
mod output;
mod summary;
mod terminal;
mod view_args;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::model::interrupt;
use crate::store::Database;

const GATE_FAILED: u8 = 1;
const ERROR: u8 = 2;

const EXAMPLES: &str = "Examples:
  perf record -g ./app && pipa-db ingest --run before
  pipa-db top before
  pipa-db diff before after --by line
  pipa-db query \"select function, self_pct from function_nodes order by self_weight desc limit 10\"";

/// Turns CPU profiles into SQL tables, and names the line that got slower.
#[derive(Parser)]
#[command(name = "pipa-db", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    /// The database file
    #[arg(long, global = true, env = "PIPA_DB", default_value = "pipa.db", value_name = "FILE")]
    db: PathBuf,

    #[command(subcommand)]
    command: commands::Command,
}

/// What every command is given besides its own flags.
struct Context {
    database_path: PathBuf,
}

impl Context {
    fn open(&self) -> Result<Database> {
        Database::open(&self.database_path)
    }
}

/// How a command ended, when it has said all that there is to say.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done,
    GateFailed,
    Failed,
}

/// Runs the `pipa-db` program on this process's arguments.
pub fn run_command_line() -> ExitCode {
    let cli = Cli::parse();
    match cli.command.run(&Context { database_path: cli.db }) {
        Ok(Status::Done) => ExitCode::SUCCESS,
        Ok(Status::GateFailed) => ExitCode::from(GATE_FAILED),
        Ok(Status::Failed) => ExitCode::from(ERROR),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&error);
            ExitCode::from(ERROR)
        }
    }
}

/// Makes Ctrl-C raise the interrupt flag, for commands that look at it. A second one ends the process.
fn catch_interrupts() {
    // The only failure is a handler that is set already.
    let _ = ctrlc::set_handler(|| {
        if interrupt::raise() {
            std::process::exit(ERROR.into());
        }
    });
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}
