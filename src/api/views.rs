//! The calls that work something out from the stored runs.

use itertools::Itertools;

use super::{CompareOptions, Database, Error, ErrorKind, choice};
use crate::compare::judge::Gate;
use crate::compare::{self, By, Cost, DiffRequest, Measure, Question, Scale, relations, table};
use crate::model::{Table, Value};
use crate::query::named;
use crate::report::flame::Order;
use crate::report::scope::{EventChoice, Scope};
use crate::report::summary::Summary;
use crate::report::{advice, counters, history, svg};
use crate::snapshot::{Selection, Snapshot};

/// The columns of a diff or history that hold amounts, which the command prints as integers where they are whole.
const AMOUNTS: [&str; 9] =
    ["base_weight", "head_weight", "weight", "before", "after", "delta", "delta_low", "delta_high", "net_delta"];
const NARROWEST_BOX_PCT: f64 = 0.01;

const FUNCTIONS: &str = "SELECT c.module, c.function, max(f.name) AS name, max(f.decl_file) AS decl_file,
      sum(c.self_samples) AS self_samples, 1e0 * sum(c.self_weight) / :repeats AS self_weight,
      1e0 * sum(c.total_weight) / :repeats AS total_weight
    FROM function_nodes c LEFT JOIN source_functions f ON f.build_id = c.build_id AND f.function = c.function
    WHERE c.run IN (:run) AND c.event = :event GROUP BY 1, 2 ORDER BY 6 DESC, 1, 2";
const EPM: &str =
    "SELECT * FROM epm WHERE run IN (:run) AND event = :event AND ('' IN (:function) OR function IN (:function))
    ORDER BY run, module, address, file_offset";

/// A result, with what the command would warn of.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output<T> {
    /// The result.
    pub value: T,
    /// Each is a sentence.
    pub warnings: Vec<String>,
}

/// What changed between two sets of runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The rows of `pipa-db diff`.
    pub rows: Table,
    /// A row for each benchmark, with the columns of `comparisons`: the verdict, its bounds and its cause.
    pub verdicts: Table,
    /// The verdicts in words.
    pub summary: String,
    /// A row for each benchmark and metric, with the columns of `comparison_metrics`.
    pub metrics: Table,
    /// The hunks that may be the cause, with the columns of `comparison_causes`.
    pub causes: Table,
    /// What the gate decided, over all benchmarks. `None` if no limit was set.
    pub gate: Option<Gate>,
    /// Why the gate failed or is undecided, and what would decide it.
    pub gate_reason: Option<String>,
}

impl Comparison {
    pub(super) fn of(found: &compare::Comparison) -> Self {
        Self {
            rows: with_real_amounts(table::of_all(&found.parts, |diff| diff.rows.iter().collect())),
            verdicts: Table::concat(found.parts.iter().map(|part| found.summary(part))),
            summary: found.parts.iter().map(|part| Summary::new(&found.question, part).plain()).collect(),
            metrics: Table::concat(found.parts.iter().map(relations::metrics)),
            causes: Table::concat(found.parts.iter().map(relations::causes)),
            gate: found.gate(),
            gate_reason: found.gate_reason(),
        }
    }
}

impl CompareOptions {
    fn measure(&self) -> Measure {
        let cost = if self.total { Cost::Total } else { Cost::Own };
        Measure { cost, scale: Scale::of(self.normalize.as_deref()), ..Measure::of(self.event.as_deref()) }
    }
}

impl Database {
    /// Compares two runs, or two sets of repeats.
    pub fn diff(&self, base: &str, head: &str, options: &CompareOptions) -> Result<Output<Comparison>, Error> {
        let snapshot = &self.snapshot()?;
        let (base_runs, head_runs) = (runs(snapshot, Some(base))?, runs(snapshot, Some(head))?);
        let compare = || {
            let by = options.by.as_deref().map_or(Ok(By::Function), |name| choice("by", name))?;
            let request = DiffRequest { base: &base_runs, head: &head_runs, by, measure: options.measure() };
            let warnings = self.filters.apply(snapshot, &[&base_runs[..], &head_runs].concat())?;
            let (filters, limits) = (self.filters.describe(), options.fail_above.clone());
            let question = Question { filters, limits, ..Question::of([base, head]) };
            let mut found = compare::compare(snapshot, question, &request)?;
            found.explain(snapshot, &[])?;
            Ok(Output { value: Comparison::of(&found), warnings: [warnings, found.warnings].concat() })
        };
        ErrorKind::Query.of(compare())
    }

    /// A function's or counter's cost at each commit or, without a name, the steps of all. `among` narrows the runs.
    pub fn history(
        &self,
        name: Option<&str>,
        among: Option<&str>,
        options: &CompareOptions,
    ) -> Result<Output<Table>, Error> {
        self.refuse_filters()?;
        let snapshot = &self.snapshot()?;
        runs(snapshot, among)?;
        let follow = || {
            let request = history::Request {
                name: name.map(str::to_owned),
                by: options.by.as_deref().map(|name| choice("by", name)).transpose()?,
                runs: among.map(str::to_owned),
                module: None,
                inline: false,
                measure: options.measure(),
                limit: None,
                is_for_people: false,
            };
            let (sections, warnings) = history::sections(snapshot, &request)?;
            Ok(Output { value: with_real_amounts(Table::concat(sections.into_iter().map(|(_, rows)| rows))), warnings })
        };
        ErrorKind::Query.of(follow())
    }

    /// The functions that the runs met, the most costly first. Weights are means over the repeats.
    pub fn functions(&self, run: Option<&str>, event: Option<&str>) -> Result<Table, Error> {
        self.of_event(run, event, FUNCTIONS, None)
    }

    /// The rows of `epm`, in the order of their addresses. A function's parameters and scope may be left out.
    pub fn epm(&self, run: Option<&str>, event: Option<&str>, function: Option<&str>) -> Result<Table, Error> {
        self.of_event(run, event, EPM, function)
    }

    fn of_event(
        &self,
        run: Option<&str>,
        event: Option<&str>,
        sql: &str,
        function: Option<&str>,
    ) -> Result<Table, Error> {
        let snapshot = &self.snapshot()?;
        let runs = runs(snapshot, run)?;
        let read = || {
            self.filters.apply(snapshot, &runs)?;
            let selection = Selection::new(snapshot, runs.clone())?;
            let event = selection.event(event)?;
            let functions = match function {
                Some(name) => snapshot.functions_named(&runs, name)?.into_iter().map(|it| it.function.into()).collect(),
                None => vec![Value::from("")],
            };
            let values = [
                ("run", runs.iter().cloned().map(Value::from).collect_vec()),
                ("repeats", vec![Value::from(runs.len() as i64)]),
                ("event", vec![event.as_str().into()]),
                ("function", functions),
            ];
            let sql = selection.adapt_query(&named::bind(&snapshot.with_own_events(sql, &runs, &event)?, &values))?;
            snapshot.table(&sql, [])
        };
        ErrorKind::Query.of(read())
    }

    /// What `pipa-db ingest` warns of for a run, such as lost samples.
    pub fn warnings(&self, run: &str) -> Result<Vec<String>, Error> {
        let all = ErrorKind::Query.of(advice::of_run(&self.snapshot()?, run))?;
        Ok(all.into_iter().filter(|advice| advice.is_warning).map(|advice| advice.text).collect())
    }

    /// The rows of `pipa-db counters`: metrics, each counter's total, and findings.
    pub fn counters(&self, run: Option<&str>) -> Result<Table, Error> {
        self.refuse_filters()?;
        let snapshot = &self.snapshot()?;
        let runs = runs(snapshot, run)?;
        let read = || {
            Ok(counters::for_programs(&counters::totals(snapshot, &runs)?, &counters::findings(snapshot, &runs, &[])?))
        };
        ErrorKind::Query.of(read())
    }

    /// A flame graph as SVG. With `base`, each box is coloured by its change since then.
    pub fn flamegraph(
        &self,
        run: Option<&str>,
        event: Option<&str>,
        base: Option<&str>,
    ) -> Result<Output<String>, Error> {
        let snapshot = &self.snapshot()?;
        let (head, base) = (runs(snapshot, run)?, base.map(|base| runs(snapshot, Some(base))).transpose()?);
        let draw = || {
            let mut warnings =
                self.filters.apply(snapshot, &head.iter().chain(base.iter().flatten()).cloned().collect_vec())?;
            let scope = Scope::new(Selection::new(snapshot, head)?, EventChoice { event, with_off_cpu: false })?;
            let head = Scope { selector: run.map(str::to_owned), ..scope };
            let base = base.map(|runs| head.base(runs)).transpose()?;
            warnings.extend(svg::check_stacks(&head, base.as_ref())?);
            anyhow::ensure!(!head.is_empty(), "{} has no samples of {}", head.title(), head.leading_measure().name);
            let settings = svg::Settings {
                order: Order::CallersFirst,
                hanging: false,
                with_inlined: true,
                min_percent: NARROWEST_BOX_PCT,
                title: None,
                filters: self.filters.describe(),
            };
            let picture = svg::draw(&head, base.as_ref(), &settings)?;
            warnings.extend(picture.warnings);
            Ok(Output { value: String::from_utf8(picture.svg)?, warnings })
        };
        ErrorKind::Query.of(draw())
    }
}

fn runs(snapshot: &Snapshot<'_>, selector: Option<&str>) -> Result<Vec<String>, Error> {
    ErrorKind::NoSuchRun.of(snapshot.runs(selector))
}

fn with_real_amounts(mut table: Table) -> Table {
    let amounts = table.columns.iter().positions(|name| AMOUNTS.contains(&name.as_str())).collect_vec();
    for row in &mut table.rows {
        amounts.iter().for_each(|&at| row[at] = row[at].as_f64().into());
    }
    table
}
