//! `pipa-db completions`

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::{Cli, Context, Status};

const EXAMPLES: &str = "Examples:
  pipa-db completions bash > ~/.local/share/bash-completion/completions/pipa-db
  pipa-db completions fish > ~/.config/fish/completions/pipa-db.fish";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _context: &Context) -> Result<Status> {
    // The generator panics where it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "pipa-db", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Status::Done)
}
