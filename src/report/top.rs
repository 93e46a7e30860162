//! The costliest functions, lines, files, modules or threads, with the events side by side.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

use super::cost::Costs;
use super::scope::{Measure, Scope};
use crate::model::{Map, Table, Value};
use crate::query::named;
use crate::snapshot::Kind;

/// In the rows of [`Grouping::sql`], self and total cost come before this column.
pub const FIRST_KEY: usize = 4;

/// A file's total counts a stack once, however many of its frames are in the file.
const FILE_TOTALS: &str = "SELECT 0, 0, sum(samples), sum(weight), file FROM (
    SELECT DISTINCT s.stack_id, s.samples, s.weight, f.file FROM stacks s CROSS JOIN stack_frames f ON f.stack_id = s.stack_id
    WHERE s.run = ?1 AND s.event = ?2) GROUP BY file";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Grouping {
    /// The symbol that ran
    Function,
    /// The source function, wherever it was inlined
    Inline,
    Line,
    /// The source file of the innermost line
    File,
    Module,
    Thread,
}

impl Grouping {
    pub fn of_functions(by_source: bool) -> Self {
        if by_source { Self::Inline } else { Self::Function }
    }

    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Function | Self::Inline => &["module", "function"],
            Self::Line => &["module", "function", "file", "line", "source"],
            Self::File => &["file"],
            Self::Module => &["module"],
            Self::Thread => &["pid", "tid", "process", "comm"],
        }
    }

    /// Whether the costs of calls are enough for its totals, with no stacks.
    fn has_call_totals(self) -> bool {
        !matches!(self, Self::File | Self::Thread)
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Function | Self::Inline => "functions",
            Self::Line => "lines",
            Self::File => "files",
            Self::Module => "modules",
            Self::Thread => "threads",
        }
    }

    /// The rows of the run `?1` and the event `?2`, from the named query that says the same in SQL.
    pub fn sql(self) -> Result<String> {
        const SELF_AND_TOTAL: &str = "self_samples, self_weight, total_samples, total_weight";
        let (costs, rows) = match self {
            Self::Function => (SELF_AND_TOTAL, named::of_each_run("hot-functions")?),
            Self::Inline => {
                (SELF_AND_TOTAL, named::of_each_run("hot-functions")?.replace("function_nodes", "inline_nodes"))
            }
            // `hot-lines` leaves out the lines that only call.
            Self::Line => (SELF_AND_TOTAL, "SELECT * FROM line_costs WHERE run = ?1 AND event = ?2".to_owned()),
            Self::File => ("self_samples, self_weight, NULL, NULL", named::of_each_run("cost-by-file")?),
            Self::Module => (SELF_AND_TOTAL, named::of_each_run("cost-by-module")?),
            Self::Thread => ("samples, weight, samples, weight", named::of_each_run("cost-by-thread")?),
        };
        Ok(format!("SELECT {costs}, {} FROM ({rows})", self.columns().join(", ")))
    }
}

/// One part of what a row is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Number(i64),
    Text(String),
    Unknown,
}

impl Key {
    fn read(row: &rusqlite::Row<'_>, column: usize) -> Result<Self> {
        Ok(match row.get_ref(column)? {
            rusqlite::types::ValueRef::Integer(number) => Self::Number(number),
            other => other.as_str_or_null()?.map_or(Self::Unknown, |text| Self::Text(text.to_owned())),
        })
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Number(number) => (*number).into(),
            Self::Text(text) => text.as_str().into(),
            Self::Unknown => Value::Null,
        }
    }
}

pub struct TopRow {
    /// One for each of the grouping's columns.
    pub key: Vec<Key>,
    /// One for each of the scope's measures.
    pub costs: Vec<Costs>,
}

/// Ordered by the leading measure's self weight, or else by its total.
pub fn rows(scope: &Scope<'_>, grouping: Grouping, by_total: bool) -> Result<Vec<TopRow>> {
    ensure!(
        !by_total || scope.leading_measure().has_totals && (scope.kind == Kind::Samples || grouping.has_call_totals()),
        "{} has no stacks, and so no total cost; leave out --total",
        scope.title()
    );
    ensure!(
        scope.kind != Kind::Coverage || !matches!(grouping, Grouping::Inline | Grouping::Thread),
        "{} holds gcov's execution counts, which know neither threads nor inlining; use --by function, line, file or module",
        scope.title()
    );
    let has_totals = match grouping {
        Grouping::File if by_total => scope.require_stacks().map(|()| true)?,
        Grouping::File => scope.kind == Kind::Samples && scope.require_stacks().is_ok(),
        _ if scope.kind == Kind::Histogram => scope.leading_measure().has_totals && grouping.has_call_totals(),
        _ => scope.kind == Kind::Samples,
    };
    let queries = [Some(grouping.sql()?), (grouping == Grouping::File && has_totals).then(|| FILE_TOTALS.to_owned())];
    let absent = Costs { total: has_totals.then(Default::default), ..Costs::default() };
    let mut sums: Map<Vec<Key>, Vec<Costs>> = Map::default();
    for (index, measure) in scope.measures.iter().enumerate() {
        for sql in queries.iter().flatten() {
            scope.each_row(measure, sql, &[], |row| {
                let key = (0..grouping.columns().len()).map(|column| Key::read(row, FIRST_KEY + column));
                let costs = &mut sums
                    .entry(key.collect::<Result<_>>()?)
                    .or_insert_with(|| vec![absent; scope.measures.len()])[index];
                *costs += Costs::read(row, 0)?;
                // One stack may hold a line once for each load of its JIT code.
                costs.total =
                    costs.total.map(|total| if total.samples > measure.total.samples { measure.total } else { total });
                Ok(())
            })?;
        }
    }
    let mut rows: Vec<_> = sums.into_iter().map(|(key, costs)| TopRow { key, costs }).collect();
    let rank = |row: &TopRow| {
        let total = row.costs[0].total.filter(|_| by_total).map(|total| total.size());
        Reverse((total, row.costs[0].rank(), row.costs.get(1).map(|costs| costs.rank())))
    };
    rows.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.key.cmp(&b.key)));
    Ok(rows)
}

/// Why the rows do not tell what they are about, if so.
pub fn lack(grouping: Grouping, rows: &[TopRow]) -> Option<&'static str> {
    let none_has = |column: usize| rows.iter().all(|row| row.key[column] == Key::Unknown);
    match grouping {
        Grouping::Line if none_has(2) => Some(super::listing::NO_LINES),
        Grouping::File if none_has(0) => Some(super::listing::NO_LINES),
        Grouping::Thread if (0..grouping.columns().len()).all(none_has) => {
            Some("this profile does not say which thread ran; a perf.data does")
        }
        _ => None,
    }
}

/// Where cycles and instructions are among the measures, if both were recorded.
#[derive(Clone, Copy)]
pub struct Cpi {
    cycles: usize,
    instructions: usize,
}

impl Cpi {
    /// A qualified name, such as `cpu_core/cycles`, pairs with the one qualified alike.
    pub fn find(measures: &[Measure]) -> Option<Self> {
        measures.iter().enumerate().filter(|(_, measure)| measure.name.contains("cycles")).find_map(
            |(cycles, found)| {
                let partner = found.name.replace("cycles", "instructions");
                Some(Self { cycles, instructions: measures.iter().position(|measure| measure.name == partner)? })
            },
        )
    }

    pub fn of(self, costs: &[Costs]) -> Option<f64> {
        let (cycles, instructions) = (costs[self.cycles].own.weight, costs[self.instructions].own.weight);
        (cycles > 0 && instructions > 0).then(|| cycles as f64 / instructions as f64)
    }
}

/// The names of a measure's columns. The leading measure's are plain, and the others' start with the event.
pub fn measure_columns<'a>(measures: &'a [Measure], names: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    measures.iter().enumerate().flat_map(move |(index, measure)| {
        names.iter().map(move |name| if index == 0 { (*name).to_owned() } else { format!("{}_{name}", measure.name) })
    })
}

pub const COST_COLUMNS: [&str; 6] =
    ["self_samples", "self_weight", "self_pct", "total_samples", "total_weight", "total_pct"];

pub fn table(scope: &Scope<'_>, grouping: Grouping, rows: &[TopRow]) -> Table {
    if scope.kind == Kind::Coverage {
        return coverage_table(scope, grouping, rows);
    }
    let cpi = Cpi::find(&scope.measures);
    let mut table = Table::new(&[grouping.columns(), &["event"]].concat());
    table.columns.extend(measure_columns(&scope.measures, &COST_COLUMNS).chain(cpi.map(|_| "cpi".to_owned())));
    for row in rows {
        let mut cells: Vec<Value> = row.key.iter().map(Key::value).collect();
        cells.push(scope.leading_measure().name.as_str().into());
        for (costs, measure) in row.costs.iter().zip(&scope.measures) {
            cells.extend(scope.cells(Some(costs.own), measure.total));
            cells.extend(scope.cells(costs.total, measure.total));
        }
        cells.extend(cpi.map(|cpi| cpi.of(&row.costs).into()));
        table.rows.push(cells);
    }
    table
}

fn coverage_table(scope: &Scope<'_>, grouping: Grouping, rows: &[TopRow]) -> Table {
    let skipped = usize::from(matches!(grouping, Grouping::Line | Grouping::File));
    let mut table = Table::new(&[grouping.columns(), &["calls", "executions", "pct"][skipped..]].concat());
    for row in rows {
        let counts = scope.cells(Some(row.costs[0].own), scope.leading_measure().total);
        table.rows.push(row.key.iter().map(Key::value).chain(counts.into_iter().skip(skipped)).collect());
    }
    table
}
