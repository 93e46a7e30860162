//! `pipa-db man`

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::CommandFactory;

use crate::cli::{Cli, Context, Status};

const EXAMPLES: &str = "Examples:
  pipa-db man | man -l -
  pipa-db man -o ~/.local/share/man/man1";

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write pipa-db.1 and a page for each command into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, _context: &Context) -> Result<Status> {
    match args.output {
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| folder.display().to_string())?,
        None => clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?,
    }
    Ok(Status::Done)
}
