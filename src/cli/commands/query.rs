//! `pipa-db query`

use anyhow::Result;

use crate::cli::output::OutputArgs;
use crate::cli::{Context, Status};
use crate::query::sqlite;

/// Run read-only SQL, or a named query
#[derive(clap::Args)]
pub struct Args {
    sql: String,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    args.output.print(&sqlite::table(context.open()?.connection(), &args.sql, [])?)?;
    Ok(Status::Done)
}
