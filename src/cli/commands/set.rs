//! `pipa-db set`

use anyhow::{Result, ensure};

use crate::cli::output::OutputArgs;
use crate::cli::{Context, Status, name_of};
use crate::model::{Table, Value};
use crate::query::named;
use crate::snapshot::{Kind, Selection};

const EXAMPLES: &str = "Examples:
  pipa-db set except after before
  pipa-db set intersect commit=HEAD~1 commit=HEAD --by edge
  pipa-db set compare unit-tests all-tests --by line";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Members {
    Function,
    Line,
    Edge,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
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
    by: Members,

    /// The event; by default time or cycles
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let snapshot = context.snapshot()?;
    let sides = [snapshot.runs(Some(&args.a))?, snapshot.runs(Some(&args.b))?];
    let both = Selection::new(&snapshot, sides.concat())?;
    ensure!(both.kind != Kind::Coverage || args.by != Members::Edge, "gcov runs have no call edges");
    let operation = if args.operation == Operation::Compare { Operation::Union } else { args.operation };
    let [a, b] = sides.map(|runs| runs.into_iter().map(Value::from).collect());
    let event = both.event(args.event.as_deref())?;
    let sql = snapshot.with_own_events(named::find(&format!("{}-set", name_of(&args.by)))?.body, &both.runs, &event)?;
    let values = [("a", a), ("b", b), ("event", vec![event.into()]), ("operation", vec![name_of(&operation).into()])];
    let rows = snapshot.table(&named::bind(&sql, &values), [])?;
    args.output.print(&if args.operation == Operation::Compare { relation(&rows) } else { rows })?;
    Ok(Status::Done)
}

fn relation(union: &Table) -> Table {
    let lacking =
        |weight: &str| union.project(&[weight]).rows.iter().filter(|row| row[0] == Value::Null).count() as i64;
    let (only_a, only_b) = (lacking("b_weight"), lacking("a_weight"));
    let relation = match (only_a, only_b) {
        (0, 0) => "equal",
        (0, _) => "subset",
        (_, 0) => "superset",
        _ => "neither",
    };
    let shared = union.rows.len() as i64 - only_a - only_b;
    let rows = vec![vec![relation.into(), only_a.into(), shared.into(), only_b.into()]];
    Table { rows, ..Table::new(&["relation", "only_a", "shared", "only_b"]) }
}
