//! `pipa-db runs`

use anyhow::Result;
use itertools::Itertools;

use super::query::source::SourceArgs;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status};
use crate::model::{Table, Value};
use crate::query::Reader;
use crate::snapshot::selector::RUN_ORDER;

const EXAMPLES: &str = "Examples:
  pipa-db runs
  pipa-db runs branch=main --format json
  pipa-db runs service=search --dataset s3://profiles/fleet";

/// What a table shows of each run, and to how many characters.
const SHOWN: [(&str, usize); 10] = [
    ("run", usize::MAX),
    ("recorded_at", "2026-01-31T23:59:59".len()),
    ("commit_sha", 12),
    ("branch", usize::MAX),
    ("benchmark", 40),
    ("format", usize::MAX),
    ("events", usize::MAX),
    ("samples", usize::MAX),
    ("partial", usize::MAX),
    ("labels", usize::MAX),
];

/// List the stored runs, oldest first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only the runs that this name or selector matches
    #[arg(value_name = "RUN")]
    selector: Option<String>,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let reader = args.source.open(context)?;
    let mut table = runs(&reader)?;
    if let Some(selector) = &args.selector {
        let chosen: crate::model::Set<_> = reader.snapshot.runs(Some(selector))?.into_iter().collect();
        table.rows.retain(|row| row[0].as_str().is_some_and(|run| chosen.contains(run)));
    }
    if matches!(args.output.format(), RowFormat::Table | RowFormat::Markdown) {
        table = abridged(&table);
    }
    args.output.print(&table)?;
    Ok(Status::Done)
}

/// The `runs` relation, with each run's events, the samples of the first of them, and its labels.
fn runs(reader: &Reader) -> Result<Table> {
    let by_run = |sql| anyhow::Ok(reader.table(sql)?.rows.into_iter().into_group_map_by(|row| row[0].to_string()));
    let events = by_run("SELECT run, event, samples FROM events ORDER BY samples DESC, weight DESC, event")?;
    let labels = by_run("SELECT run, key || '=' || value FROM run_labels ORDER BY key")?;
    let mut table = reader.table(&format!("SELECT * FROM runs ORDER BY {}", RUN_ORDER.join(", ")))?;
    let added_later = table.columns.iter().skip_while(|column| *column != "benchmark").count();
    table.columns.extend(["events", "samples", "labels"].map(str::to_owned));
    let listed = |rows: Option<&Vec<Vec<Value>>>| rows.map(|rows| rows.iter().map(|row| &row[1]).join(",")).into();
    for row in &mut table.rows {
        let (events, labels) = (events.get(&row[0].to_string()), labels.get(&row[0].to_string()));
        row.extend([listed(events), events.map_or(Value::Null, |events| events[0][2].clone()), listed(labels)]);
    }
    // The columns of the first release keep their places.
    let mut order = table.columns.iter().map(String::as_str).collect_vec();
    order[table.columns.len() - added_later - 3..].rotate_left(added_later);
    Ok(table.project(&order))
}

/// Leaves out the columns that say nothing about any run.
fn abridged(table: &Table) -> Table {
    let says_something = |index: usize| {
        index == 0 || table.rows.iter().any(|row| !matches!(row[index], Value::Null | Value::Integer(0)))
    };
    let position = |name: &str| table.columns.iter().position(|column| column == name);
    let shown = SHOWN.iter().filter_map(|&(name, length)| Some((name, position(name)?, length)));
    let shown = shown.filter(|&(_, index, _)| says_something(index)).collect_vec();
    let cut = |value: &Value, length| match value {
        Value::Text(text) => text.chars().take(length).collect::<String>().into(),
        other => other.clone(),
    };
    let mut short = Table::new(&shown.iter().map(|&(name, ..)| name).collect_vec());
    for row in &table.rows {
        short.rows.push(shown.iter().map(|&(_, index, length)| cut(&row[index], length)).collect());
    }
    short
}
