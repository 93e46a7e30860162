//! `pipa-db callgraph`

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::RegexSet;

use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::{ViewArgs, abridged, share};
use crate::cli::{Context, Status, terminal};
use crate::model::Set;
use crate::report::callgraph::{self, Graph, Settings};
use crate::report::text;
use crate::snapshot::Kind;
use crate::snapshot::function::spellings;
use crate::store::Symbol;

const BLOCKS_FOR_READING: usize = 200;

const EXAMPLES: &str = "Examples:
  pipa-db callgraph --threshold 2
  pipa-db callgraph before --symbols 'parse*,main' --global-percent
  pipa-db callgraph --per-program --format csv";

/// Show each function with its callers above it and its callees below
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Drop functions below this percentage of all self cost, and callers and callees below it in their block
    #[arg(short, long, value_name = "PCT", default_value = "0", value_parser = share)]
    threshold: f64,

    /// Show percentages of the whole profile, instead of each function's block
    #[arg(long)]
    global_percent: bool,

    /// Show only the blocks of these functions: names or patterns with * and ?, separated by commas
    #[arg(short = 'i', long, visible_alias = "include-symbols", value_name = "NAMES")]
    symbols: Vec<String>,

    /// Leave out the blocks of these functions
    #[arg(long, value_name = "NAMES")]
    exclude_symbols: Vec<String>,

    /// Show a library's functions separately for each program that used it
    #[arg(long)]
    per_program: bool,

    /// Blocks to print, 0 for all [default: 200 as a table or markdown, else all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let snapshot = context.snapshot()?;
    let (scope, _) = args.view.scopes(&snapshot, None)?;
    let measure = scope.leading_measure();
    match (scope.kind, scope.lack_of_stacks(measure)) {
        (Kind::Coverage, Some(why)) => bail!(why),
        (Kind::Samples, Some(why)) => terminal::warn(&why),
        _ => {}
    }
    let graph = if args.per_program { Graph::per_program(&scope, measure)? } else { Graph::merged(&scope, measure)? };
    let (included, excluded) = (patterns(&args.symbols)?, patterns(&args.exclude_symbols)?);
    let known = graph.nodes.iter().map(|node| &node.symbol).collect_vec();
    let named = |lists: &[String]| -> Result<Set<&Symbol>> {
        let found =
            names(lists).filter(|name| !name.contains(['*', '?'])).map(|name| scope.match_functions(&known, name));
        found.flatten_ok().map_ok(|at| known[at]).collect()
    };
    let (included, excluded) = ((named(&args.symbols)?, included), (named(&args.exclude_symbols)?, excluded));
    let is_among = |(named, patterns): &(Set<&Symbol>, RegexSet), symbol: &Symbol| {
        named.contains(symbol) || matches(patterns, symbol)
    };
    let is_chosen =
        |symbol: &Symbol| (args.symbols.is_empty() || is_among(&included, symbol)) && !is_among(&excluded, symbol);
    let settings = Settings { threshold: args.threshold, global_percent: args.global_percent };
    let blocks = callgraph::blocks(&graph, settings, is_chosen);
    if blocks.is_empty() {
        let lack = args.view.lack_of_samples(&scope);
        terminal::warn(lack.as_deref().unwrap_or("no function passes --threshold, --symbols and --exclude-symbols"));
    }
    let (shown, rest) = abridged(&blocks, args.limit, BLOCKS_FOR_READING, args.output.format());
    if args.output.format() == RowFormat::Table {
        args.view.print_text(&args.output, |page| text::callgraph::write(page, &scope, shown, rest))?;
    } else {
        args.view.explain_rows(&scope);
        args.output.print(&callgraph::table(&scope, shown, args.per_program))?;
    }
    Ok(Status::Done)
}

/// A name may hold commas, so each list is tried as one name too.
fn names(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',').map(str::trim).chain([list.as_str()])).unique()
}

fn patterns(lists: &[String]) -> Result<RegexSet> {
    let globs = names(lists).filter(|name| name.contains(['*', '?']));
    Ok(RegexSet::new(
        globs.map(|glob| format!("(?s)^{}$", regex::escape(glob).replace(r"\*", ".*").replace(r"\?", "."))),
    )?)
}

fn matches(patterns: &RegexSet, symbol: &Symbol) -> bool {
    !patterns.is_empty() && spellings(&symbol.function).iter().any(|(_, spelling)| patterns.is_match(spelling))
}
