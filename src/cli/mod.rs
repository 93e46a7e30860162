//! Flags, rendering and exit status.

mod commands;
mod filter_args;
mod ingest_args;
mod memory;
mod old_runs;
mod output;
mod summary;
mod terminal;
mod view_args;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::Parser;

use crate::export::pipe;
use crate::model::interrupt;
use crate::snapshot::{Location, Snapshot};
use crate::store::Database;

const DEFAULT_DATABASE: &str = "pipa.db";
const GATE_FAILED: u8 = 1;
const ERROR: u8 = 2;
const GATE_UNDECIDED: u8 = 3;
/// More would only wait for the one writer, and each takes address space.
const MOST_THREADS: usize = 8;
const MOST_RESTARTS: usize = 20;

const EXAMPLES: &str = "Examples:
  pipa-db ab main . --build make -- ./bench
  perf record -g ./app && pipa-db ingest --run before
  pipa-db top before
  pipa-db diff before after --by line
  pipa-db query \"select function, self_pct from function_nodes order by self_weight desc limit 10\"";

/// Turns CPU profiles into SQL tables, and names the line that got slower.
#[derive(Parser)]
#[command(name = "pipa-db", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    /// The database file
    #[arg(long, global = true, env = "PIPA_DB", default_value = DEFAULT_DATABASE, value_name = "FILE")]
    db: PathBuf,

    /// Use a Parquet export, in a folder or at s3://BUCKET/PREFIX, instead of the database
    #[arg(id = "dataset_to_read", long = "dataset", global = true, value_name = "DIR")]
    dataset: Option<String>,

    /// Log what is being done to standard error; twice logs each round and each call of git
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,

    #[command(subcommand)]
    command: commands::Command,
}

impl Cli {
    fn context(&self) -> Context {
        Context { database_path: self.db.clone(), dataset: self.dataset.clone(), arguments: Vec::new() }
    }
}

/// What every command is given besides its own flags.
struct Context {
    database_path: PathBuf,
    dataset: Option<String>,
    /// The whole command line.
    arguments: Vec<OsString>,
}

impl Context {
    /// What a command reads.
    fn snapshot(&self) -> Result<Snapshot<'static>> {
        let database = || Ok(Location::Database(self.database_path.clone()));
        Snapshot::open(&self.dataset.as_deref().map_or_else(database, Location::dataset)?, interrupt::cancellation())
    }

    /// The database's path, for work that a dataset will not do for.
    fn database_path(&self) -> Result<&Path> {
        ensure!(self.dataset.is_none(), "this command works on a database file, so it cannot take --dataset");
        Ok(&self.database_path)
    }

    /// What a command writes to. No snapshot may be open meanwhile, as a write waits for all readers.
    fn database(&self) -> Result<Database> {
        Database::open(self.database_path()?)
    }
}

/// How a command ended, when it has said all that there is to say.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done,
    GateFailed,
    GateUndecided,
    Failed,
}

/// Runs the `pipa-db` program on this process's arguments.
pub fn run_command_line() -> ExitCode {
    run(std::env::args_os().collect()).into()
}

/// The first argument is the program's name. Returns the exit status.
pub fn run(arguments: Vec<OsString>) -> u8 {
    let cli = Cli::parse_from(&arguments);
    terminal::start_log(cli.verbose);
    survive_file_size_limit();
    let context = Context { arguments, ..cli.context() };
    let (outcome, sent) = pipe::around(|| start_threads().and_then(|()| run_on_one_revision(cli, &context)));
    // A reader that stops early must not open the gate.
    match outcome.and_then(|status| if status == Status::Done { Ok(sent.map(|()| status)?) } else { Ok(status) }) {
        Ok(Status::Done) => 0,
        Ok(Status::GateFailed) => GATE_FAILED,
        Ok(Status::GateUndecided) => GATE_UNDECIDED,
        Ok(Status::Failed) => ERROR,
        Err(error) if is_closed_pipe(&error) => 0,
        Err(error) => {
            terminal::error(&error);
            ERROR
        }
    }
}

/// Starts a command again if a writer has changed its dataset before it had read all that it needs.
fn run_on_one_revision(cli: Cli, context: &Context) -> Result<Status> {
    let mut outcome = cli.command.run(context);
    for _ in 0..MOST_RESTARTS {
        if !outcome.as_ref().is_err_and(anyhow::Error::is::<crate::engine::Changed>) {
            break;
        }
        outcome = Cli::parse_from(&context.arguments).command.run(context);
    }
    outcome
}

/// `RAYON_NUM_THREADS` overrides the count, which rayon reads when given 0.
fn start_threads() -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = if std::env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { cores.min(MOST_THREADS) };
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().context("cannot start threads")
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

/// Makes a write past `ulimit -f` fail as on a full disk, where it would kill the process.
fn survive_file_size_limit() {
    // Unlike SIG_IGN, a handler is not passed on to the commands that `record` runs.
    extern "C" fn carry_on(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGXFSZ, carry_on as *const () as libc::sighandler_t) };
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == std::io::ErrorKind::BrokenPipe)
}

/// A choice as it is typed.
fn name_of(choice: &impl clap::ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
