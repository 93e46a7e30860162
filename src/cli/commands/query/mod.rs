//! `pipa-db query`

mod completion;
mod shell;
pub mod source;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use source::SourceArgs;

use crate::cli::ingest_args::pair;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::{Context, Status, catch_interrupts};
use crate::engine::text;
use crate::model::printable;
use crate::query::named::{self, Query};
use crate::query::{Reader, arguments};

const EXAMPLES: &str = "Examples:
  pipa-db query \"select function, line, source, weight from epm order by weight desc limit 10\"
  pipa-db query callers --param function=malloc --param run=before
  pipa-db query -f weekly.sql --format csv -o weekly.csv
  pipa-db query hot-functions --dataset s3://profiles/fleet --param run=service=search
  pipa-db query hot-functions --engine trino --server http://trino:8080/hive/profiles
  pipa-db query hot-lines --engine postgres --print-sql";

/// Run read-only SQL, or a named query; with neither, a shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// SQL, or a name that `pipa-db queries` lists [default: a shell on a terminal, else standard input]
    #[arg(value_name = "SQL|NAME")]
    query: Option<String>,

    /// Read the SQL from this file; `-` is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,

    /// A value for the query's :K; may be repeated
    #[arg(short, long = "param", value_name = "K=V", value_parser = pair)]
    params: Vec<(String, String)>,

    /// Print the SQL with its parameters filled in, instead of running it
    #[arg(long)]
    print_sql: bool,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let stdin = Path::new("-");
    let script;
    let query = match (args.query.as_deref(), args.file.as_deref()) {
        (Some(name), _) if named::is_name(name) => {
            ensure!(!name.ends_with(".sql"), "{name} is not a named query; to run a file, give -f {name}");
            named::find(name)?
        }
        (Some(sql), _) if sql != "-" => Query::parse(sql)?,
        (None, None) if std::io::stdin().is_terminal() => {
            let is_plain = args.output.output.is_none() && args.params.is_empty() && !args.print_sql;
            ensure!(is_plain, "-o, --param and --print-sql need SQL or a query's name");
            return shell::run(&args.source, args.output, context);
        }
        (_, file) => {
            script = match file.filter(|path| *path != stdin) {
                Some(path) => std::fs::read_to_string(path).with_context(|| path.display().to_string())?,
                None => std::io::read_to_string(std::io::stdin()).context("standard input")?,
            };
            Query::parse(&script)?
        }
    };
    catch_interrupts();
    if args.print_sql {
        print_sql(&query, &args, context)?;
    } else {
        let reader = args.source.open(context)?;
        print_results(&reader, &arguments::bind(&query, &args.params, &reader.snapshot)?, &args.output)?;
    }
    Ok(Status::Done)
}

fn print_results(reader: &Reader, script: &str, output: &OutputArgs) -> Result<()> {
    let statements = text::statements(script);
    ensure!(!statements.is_empty(), "there is no SQL to run");
    statements.iter().try_for_each(|statement| text::ensure_read_only(statement))?;
    ensure!(
        statements.len() == 1 || matches!(output.format(), RowFormat::Table | RowFormat::Markdown | RowFormat::Jsonl),
        "this output format holds one result, and there are {} statements; use jsonl, or run them one by one",
        statements.len()
    );
    let mut out = output.writer()?;
    for (index, statement) in statements.into_iter().enumerate() {
        if index > 0 && output.format() != RowFormat::Jsonl {
            writeln!(out)?;
        }
        output.stream(&mut out, |sink| reader.query(statement, sink))?;
    }
    Ok(out.flush()?)
}

/// Without a database, values are taken as they were typed and the other parameters stay open.
fn print_sql(query: &Query<'_>, args: &Args, context: &Context) -> Result<()> {
    let sql = if args.source.reads_database(context) && !context.database_path.exists() {
        arguments::bind_offline(query, &args.params)?
    } else {
        arguments::bind(query, &args.params, &args.source.snapshot_for_printing(context)?)?
    };
    let sql = args.source.in_dialect(sql, context);
    let mut out = args.output.writer()?;
    if args.output.is_terminal() {
        sql.lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    } else {
        writeln!(out, "{sql}")?;
    }
    Ok(out.flush()?)
}
