//! `pipa-db set`

use anyhow::Result;

use crate::cli::output::OutputArgs;
use crate::cli::{Context, Status};
use crate::compare::{SetOperation, SetRequest, SetTable};
use crate::engine::sqlite;
use crate::model::Table;
use crate::snapshot::selector;

const EXAMPLES: &str = "Examples:
  pipa-db set except after before
  pipa-db set intersect commit=HEAD~1 commit=HEAD --by edge
  pipa-db set compare unit-tests all-tests --by line";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    /// What either has
    Union,
    /// What both have
    Intersect,
    /// What only A has
    Except,
    /// What only one has
    Xor,
    /// Whether A is equal to B, a subset of it, a superset or neither
    Compare,
}

/// Set algebra on the functions, lines or calls that runs met
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(value_enum, ignore_case = true)]
    operation: Operation,

    /// A run's name, commit=SHA, branch=B or K=V; several runs count as their union
    a: String,

    /// The same for the second set
    b: String,

    /// What the sets hold
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    by: SetTable,

    /// The event; by default time or cycles
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let database = context.open()?;
    let connection = database.connection();
    let sides = [selector::runs(connection, Some(&args.a))?, selector::runs(connection, Some(&args.b))?];
    let request = SetRequest::new(connection, &sides, args.by, args.event.as_deref())?;
    let rows = |operation| sqlite::table(connection, &request.sql(operation)?, []);
    args.output.print(&match args.operation {
        Operation::Union => rows(SetOperation::Union)?,
        Operation::Intersect => rows(SetOperation::Intersect)?,
        Operation::Except => rows(SetOperation::Except)?,
        Operation::Xor => rows(SetOperation::Xor)?,
        Operation::Compare => relation(|operation| Ok(rows(operation)?.rows.len() as i64))?,
    })?;
    Ok(Status::Done)
}

fn relation(count: impl Fn(SetOperation) -> Result<i64>) -> Result<Table> {
    let only_a = count(SetOperation::Except)?;
    let only_b = count(SetOperation::Xor)? - only_a;
    let relation = match (only_a, only_b) {
        (0, 0) => "equal",
        (0, _) => "subset",
        (_, 0) => "superset",
        _ => "neither",
    };
    let mut table = Table::new(&["relation", "only_a", "shared", "only_b"]);
    table.rows.push(vec![relation.into(), only_a.into(), count(SetOperation::Intersect)?.into(), only_b.into()]);
    Ok(table)
}
