use anyhow::{Result, bail};

use crate::cli::{Context, Status};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<Status> {
    bail!("not built yet")
}
