//! `pipa-db history`

use anyhow::{Result, bail};
use itertools::Itertools;

use super::diff::NAME_IN_SENTENCE;
use super::diff::measure::{MeasureArgs, Readable, cell};
use crate::cli::output::{OutputArgs, RowFormat, escape_markdown, shorten};
use crate::cli::{Context, Status, terminal};
use crate::compare::{self, History, HistoryRequest, Series};
use crate::model::{Table, Value, printable, suggestion};
use crate::snapshot::selector;

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A longer history has several commits in a bar.
const LONGEST_SPARKLINE: usize = 60;

const EXAMPLES: &str = "Examples:
  pipa-db history
  pipa-db history parse_row --runs branch=main
  pipa-db history parse_row --cost total --format csv";

/// Show a function's cost at each commit or, without one, the largest steps of all
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A function's name; parameters and scope may be left out
    function: Option<String>,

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

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let database = context.open()?;
    let connection = database.connection();
    let runs = match &args.runs {
        Some(chosen) => selector::runs(connection, Some(chosen))?,
        None => usual_runs(connection)?,
    };
    let load = |by_source: bool| -> Result<History> {
        let request = HistoryRequest { runs: &runs, by_source, measure: args.measure.resolve(args.event.as_deref()) };
        let mut history = compare::history(connection, &request)?;
        if let Some(module) = &args.module {
            let modules = history.series.iter().map(|series| series.module.clone()).collect_vec();
            history.series.retain(|series| series.module == *module);
            anyhow::ensure!(
                !history.series.is_empty(),
                "no run met a module {module}; {}",
                suggestion(module, "modules", &modules)
            );
        }
        Ok(history)
    };
    let mut history = load(args.inline)?;
    // A function that is always inlined is no symbol.
    if !args.inline && args.function.as_ref().is_some_and(|name| history.find(name).is_empty()) {
        history = load(true)?;
    }
    let series = args.function.as_ref().map(|name| the_one(&history, name)).transpose()?;
    history.warnings.iter().for_each(|warning| terminal::warn(warning));
    let shown = series.map_or(&history.series[..], std::slice::from_ref);
    let largest = shown.iter().flat_map(|series| &series.weights).copied().fold(0.0, f64::max);
    let is_for_people = matches!(args.output.format(), RowFormat::Table | RowFormat::Markdown);
    let view = View { history: &history, readable: is_for_people.then(|| Readable::new(&history.unit, largest)) };
    let limit = |usual: usize| args.limit.map_or(usual, |limit| if limit == 0 { usize::MAX } else { limit });
    let table = match series {
        Some(series) => view.commits(series, limit(usize::MAX)),
        None => view.steps(limit(if is_for_people { 20 } else { usize::MAX })),
    };
    print(&args.output, view.heading(series), &table)?;
    Ok(Status::Done)
}

fn usual_runs(connection: &rusqlite::Connection) -> Result<Vec<String>> {
    let (mut runs, strays) = (selector::all(connection)?, compare::strays(connection)?);
    if (1..runs.len()).contains(&strays.len()) {
        runs.retain(|run| !strays.contains(run));
        terminal::note(&format!("left out as merged, or of uncommitted changes: {} of the runs", strays.len()));
    }
    Ok(runs)
}

fn the_one<'h>(history: &'h History, name: &str) -> Result<&'h Series> {
    match history.find(name)[..] {
        [only] => Ok(only),
        [] => {
            let names = history.series.iter().map(|series| &series.function).collect_vec();
            bail!("no run has cost in a function {name}; {}", suggestion(name, "functions", &names))
        }
        ref several => {
            let candidates = several.iter().map(|series| format!("{} in {}", series.function, series.module));
            bail!("{name} may be {}; give the whole name, or --module", candidates.format(", or "))
        }
    }
}

fn print(output: &OutputArgs, heading: Option<String>, table: &Table) -> Result<()> {
    let Some(heading) = heading else { return output.print(table) };
    let (mut out, heading) = (output.writer()?, printable(&heading));
    writeln!(
        out,
        "{}",
        if output.format() == RowFormat::Markdown { escape_markdown(&heading).into() } else { heading }
    )?;
    if !table.rows.is_empty() {
        writeln!(out)?;
        output.write(table, &mut out)?;
    }
    Ok(out.flush()?)
}

struct View<'a> {
    history: &'a History,
    /// `None` for programs, which get stored units and whole commits.
    readable: Option<Readable>,
}

impl View<'_> {
    fn heading(&self, series: Option<&Series>) -> Option<String> {
        let (unit, History { event, points, .. }) = (&self.readable.as_ref()?.unit, self.history);
        Some(match series {
            Some(series) => {
                let name = shorten(&series.function, NAME_IN_SENTENCE);
                format!("{}  {name} in {}: {event}, in {unit}", sparkline(&series.weights), series.module)
            }
            None if points.len() == 1 => "One commit has runs, so nothing can have stepped.".to_owned(),
            None if self.history.steps().is_empty() => {
                format!("No function's {event} stepped in {} commits.", points.len())
            }
            None => format!("Steps in {} commits: {event}, in {unit}", points.len()),
        })
    }

    fn weight(&self, weight: f64) -> Value {
        self.readable.as_ref().map_or(cell(weight), |readable| readable.cell(weight))
    }

    fn commit(&self, point: usize) -> Value {
        let point = &self.history.points[point];
        if self.readable.is_some() { point.label().into() } else { point.commit.clone().into() }
    }

    fn change(&self, before: f64, after: f64) -> [Value; 2] {
        [self.weight(after - before), (before > 0.0).then(|| 100.0 * (after - before) / before).into()]
    }

    fn commits(&self, series: &Series, limit: usize) -> Table {
        let mut table = Table::new(&["commit_sha", "recorded_at", "runs", "weight", "delta", "delta_pct", "step"]);
        let points = &self.history.points;
        for (at, point) in points.iter().enumerate().skip(points.len().saturating_sub(limit)) {
            let weight = series.weights[at];
            let mut row = vec![self.commit(at), point.recorded_at.clone().into(), (point.runs.len() as i64).into()];
            row.push(self.weight(weight));
            row.extend(
                at.checked_sub(1)
                    .map_or([Value::Null, Value::Null], |before| self.change(series.weights[before], weight)),
            );
            row.push(series.steps.iter().find(|step| step.point == at).map(|step| step.verdict.name()).into());
            if self.readable.is_none() {
                row.extend([&series.module, &series.function, &point.runs[0]].map(|text| text.as_str().into()));
            }
            table.rows.push(row);
        }
        if self.readable.is_none() {
            table.columns.extend(["module", "function", "first_run"].map(str::to_owned));
        }
        table
    }

    fn steps(&self, limit: usize) -> Table {
        let mut table = Table::new(&[
            "module",
            "function",
            "commit_sha",
            "step",
            "before",
            "after",
            "delta",
            "delta_pct",
            "net_delta",
            "sparkline",
        ]);
        for (series, step) in self.history.steps().into_iter().take(limit) {
            let mut row = vec![series.module.as_str().into(), series.function.as_str().into(), self.commit(step.point)];
            row.extend([step.verdict.name().into(), self.weight(step.before), self.weight(step.after)]);
            row.extend(self.change(step.before, step.after));
            row.extend([self.weight(step.net_delta), sparkline(&series.weights).into()]);
            row.extend(self.readable.is_none().then(|| self.history.points[step.point].runs[0].as_str().into()));
            table.rows.push(row);
        }
        table.columns.extend(self.readable.is_none().then(|| "first_run".to_owned()));
        table
    }
}

/// Bars from zero, so that noise looks as small as it is.
fn sparkline(weights: &[f64]) -> String {
    let chunks = weights.chunks(weights.len().div_ceil(LONGEST_SPARKLINE).max(1));
    let levels = chunks.map(|chunk| chunk.iter().sum::<f64>() / chunk.len() as f64).collect_vec();
    let largest = levels.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    levels.iter().map(|level| BARS[(level / largest * (BARS.len() - 1) as f64).round() as usize]).collect()
}
