//! `pipa-db history`

mod counters;
mod save;
mod view;

use anyhow::{Result, ensure};
use itertools::Itertools;

use self::view::View;
use super::diff::measure::{MeasureArgs, Readable};
use crate::cli::output::{OutputArgs, RowFormat, escape_markdown};
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::compare::history::{self, History, RunFacts, Series, Trend};
use crate::model::{Set, Table, printable, suggestion};
use crate::snapshot::{Selection, Snapshot, function};
use crate::store::Symbol;

const EXAMPLES: &str = "Examples:
  pipa-db history
  pipa-db history --save
  pipa-db history parse_row --runs branch=main
  pipa-db history --by counter peak_memory
  pipa-db history parse_row --cost total --format csv";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Subject {
    Function,
    Counter,
}

/// Show a function's cost at each commit or, without one, the largest steps of all
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A function's name, whose parameters and scope may be left out; or that of a counter or metric
    function: Option<String>,

    /// What to follow [default: functions, or counters if no function fits]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<Subject>,

    /// Only these runs, such as branch=main [default: all]
    #[arg(long, value_name = "RUN")]
    runs: Option<String>,

    /// Only this module's functions
    #[arg(long, value_name = "NAME")]
    module: Option<String>,

    /// Bill the innermost inlined function, which holds still when only the inlining changes
    #[arg(long)]
    inline: bool,

    /// The event; by default the latest run's time or cycles
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// The most steps to list, or the latest commits of a function; 0 for all [default: 20 steps, all commits]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    /// First store a comparison for each pair of neighbouring commits that has none
    #[arg(long)]
    save: bool,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if args.save {
        catch_interrupts();
        save::missing(&context.database()?, &args.measure.resolve(args.event.as_deref()), |snapshot| {
            trends(snapshot, &args, &mut Vec::new())
        })?;
    }
    let snapshot = context.snapshot()?;
    let (sections, warnings) = match args.by {
        Some(Subject::Counter) => counters::sections(&snapshot, &args)?,
        Some(Subject::Function) => function_sections(&snapshot, &args)?,
        None => function_sections(&snapshot, &args).or_else(|error| {
            let may_be_counter = args.event.is_none()
                && args.module.is_none()
                && (args.function.is_some() || error.is::<history::NoSamples>());
            may_be_counter.then(|| counters::sections(&snapshot, &args).ok()).flatten().ok_or(error)
        })?,
    };
    warnings.iter().for_each(|warning| terminal::warn(warning));
    print(&args.output, sections)?;
    Ok(Status::Done)
}

/// Rows, with a heading if they are for people.
type Section = (Option<String>, Table);

/// Also gives the warnings.
fn function_sections(snapshot: &Snapshot<'_>, args: &Args) -> Result<(Vec<Section>, Vec<String>)> {
    let mut warnings = Vec::new();
    let trends = trends(snapshot, args, &mut warnings)?;
    let count = args.limit.filter(|count| *count > 0 && args.function.is_some());
    let latest = count.map(|count| trends.iter().map(|trend| trend.latest(count)).collect_vec());
    // Only the whole history has a name that the function lost long ago.
    let histories = match latest.as_ref().map(|latest| chosen(snapshot, latest, args)) {
        Some(Ok(histories)) => histories,
        _ => chosen(snapshot, &trends, args)?,
    };
    Ok((histories.iter().map(|history| section(history, trends.len() > 1, args)).collect(), warnings))
}

fn section(history: &History<'_>, names_benchmark: bool, args: &Args) -> Section {
    let is_for_people = matches!(args.output.format(), RowFormat::Table | RowFormat::Markdown);
    let limit = |usual: usize| args.limit.map_or(usual, |limit| if limit == 0 { usize::MAX } else { limit });
    let largest = history.series.iter().flat_map(|series| &series.weights).copied().fold(0.0, f64::max);
    let view = View { history, readable: is_for_people.then(|| Readable::new(&history.unit, largest)) };
    let series = args.function.as_ref().and(history.series.first());
    let table = match series {
        Some(series) => view.commits(series, limit(usize::MAX)),
        None => view.steps(limit(if is_for_people { 20 } else { usize::MAX })),
    };
    let of_benchmark = if names_benchmark { format!(" ({})", history.trend.title()) } else { String::new() };
    (view.heading(series).map(|heading| heading + &of_benchmark), table)
}

fn trends(snapshot: &Snapshot<'_>, args: &Args, warnings: &mut Vec<String>) -> Result<Vec<Trend>> {
    let runs = chosen_runs(snapshot, args, warnings)?;
    history::trends(snapshot, &runs, args.event.as_deref(), warnings)
}

fn chosen_runs(snapshot: &Snapshot<'_>, args: &Args, warnings: &mut Vec<String>) -> Result<Vec<RunFacts>> {
    let chosen: Set<String> = args
        .runs
        .as_deref()
        .map_or_else(|| snapshot.all_runs(), |runs| snapshot.runs(Some(runs)))?
        .into_iter()
        .collect();
    let mut runs: Vec<RunFacts> =
        history::all_runs(snapshot)?.into_iter().filter(|run| chosen.contains(&run.name)).collect();
    let mut fit = runs.clone();
    history::keep_fittest(&mut fit);
    if args.runs.is_none() && (1..runs.len()).contains(&fit.len()) {
        warnings.push(format!(
            "left out as merged, cut short, or of uncommitted changes: {} of the runs",
            runs.len() - fit.len()
        ));
        runs = fit;
    }
    Ok(runs)
}

/// The histories of the function that was asked for, or of all.
fn chosen<'t>(snapshot: &Snapshot<'_>, trends: &'t [Trend], args: &Args) -> Result<Vec<History<'t>>> {
    let mut histories = load(snapshot, trends, args.inline, args)?;
    if let Some(name) = &args.function {
        // A function that is always inlined is no symbol.
        if !args.inline && matching(snapshot, &histories, name)?.is_empty() {
            histories = load(snapshot, trends, true, args)?;
        }
        keep_function(snapshot, &mut histories, name)?;
    }
    Ok(histories)
}

fn load<'t>(snapshot: &Snapshot<'_>, trends: &'t [Trend], by_source: bool, args: &Args) -> Result<Vec<History<'t>>> {
    let measure = args.measure.resolve(args.event.as_deref());
    let mut histories: Vec<_> =
        trends.iter().map(|trend| history::history(snapshot, trend, by_source, &measure)).try_collect()?;
    if let Some(module) = &args.module {
        let modules = histories
            .iter()
            .flat_map(|history| &history.series)
            .map(|series| series.names.module.clone())
            .collect_vec();
        keep(&mut histories, |series| series.names.module == *module);
        ensure!(!histories.is_empty(), "no run met a module {module}; {}", suggestion(module, "modules", &modules));
    }
    Ok(histories)
}

fn keep(histories: &mut Vec<History<'_>>, is_kept: impl Fn(&Series) -> bool) {
    histories.iter_mut().for_each(|history| history.series.retain(&is_kept));
    histories.retain(|history| !history.series.is_empty());
}

/// The latest names of the functions that `name` fits best: by those names, or else by former ones.
fn matching(snapshot: &Snapshot<'_>, histories: &[History<'_>], name: &str) -> Result<Vec<Symbol>> {
    let all = || histories.iter().flat_map(|history| &history.series);
    let latest = all().map(|series| (&series.names, &series.names));
    let former = all().flat_map(|series| series.former_names.iter().map(|former| (former, &series.names)));
    for names in [latest.collect_vec(), former.collect_vec()] {
        for point in histories.iter().filter_map(|history| history.trend.points.last()) {
            let found = Selection::of_run(snapshot, &point.runs[0])?
                .match_functions(&names.iter().map(|(name, _)| *name).collect_vec(), name)?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(|at| names[at].1.clone()).unique().collect());
            }
        }
    }
    Ok(Vec::new())
}

/// Leaves each benchmark that has the function with its series alone.
fn keep_function(snapshot: &Snapshot<'_>, histories: &mut Vec<History<'_>>, name: &str) -> Result<()> {
    let found = matching(snapshot, histories, name)?;
    if found.is_empty() {
        let known =
            histories.iter().flat_map(|history| &history.series).map(|series| &series.names).unique().collect_vec();
        return Err(function::not_found("the runs", &known, name));
    }
    keep(histories, |series| found.contains(&series.names));
    for history in histories {
        let known = history.series.iter().map(|series| &series.names).unique().collect_vec();
        function::the_one("the runs", &known, name, &(0..known.len()).collect_vec())?;
        // Of functions that had one name at different times, the one that has it last.
        history
            .series
            .sort_by_key(|series| std::cmp::Reverse(series.weights.iter().rposition(|weight| *weight != 0.0)));
        history.series.truncate(1);
    }
    Ok(())
}

/// A section without a heading is for a program, which gets all of them as one table.
fn print(output: &OutputArgs, sections: Vec<Section>) -> Result<()> {
    if sections.iter().all(|(heading, _)| heading.is_none()) {
        return output.print(&Table::concat(sections.into_iter().map(|(_, table)| table)));
    }
    let mut out = output.writer()?;
    for (index, (heading, table)) in sections.into_iter().enumerate() {
        let heading = printable(heading.as_deref().unwrap_or_default());
        let heading = if output.format() == RowFormat::Markdown { escape_markdown(&heading).into() } else { heading };
        writeln!(out, "{}{heading}", if index > 0 { "\n" } else { "" })?;
        if !table.rows.is_empty() {
            writeln!(out)?;
            output.write(&table, &mut out)?;
        }
    }
    Ok(out.flush()?)
}
