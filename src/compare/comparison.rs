//! Two sides, compared benchmark by benchmark: the gate's decision, and what is stored of it.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{By, Cause, Change, Diff, DiffRequest, EditedFile, Side, Verdict, benchmarks, cause, diff, table};
use crate::model::{Table, Value, iso_time};
use crate::snapshot::Snapshot;
use crate::store::comparisons::StoredComparison;

pub struct Comparison {
    /// What chose the base's runs, and the head's.
    pub selectors: [String; 2],
    /// One for each benchmark; never none.
    pub diffs: Vec<Diff>,
    pub warnings: Vec<String>,
    /// The sample filters that were in force, in words.
    pub filters: Option<String>,
    /// What git knows to differ between the sides, build files and headers without code among it.
    pub edited_files: Vec<EditedFile>,
}

/// How much slower the head may be, in percent: its CPU and wall time, or a counter or metric.
#[derive(Clone, Debug)]
pub struct Limit {
    pub counter: Option<String>,
    pub pct: f64,
}

pub fn compare(snapshot: &Snapshot<'_>, selectors: [&str; 2], request: &DiffRequest<'_>) -> Result<Comparison> {
    let mut warnings = Vec::new();
    let pairs = benchmarks::pair(snapshot, [request.base, request.head], &mut warnings)?;
    let diffs: Vec<Diff> = pairs
        .iter()
        .map(|[base, head]| diff(snapshot, &DiffRequest { base, head, ..request.clone() }))
        .try_collect()?;
    warnings.extend(diffs.iter().flat_map(|diff| &diff.warnings).unique().cloned());
    Ok(Comparison { selectors: selectors.map(str::to_owned), diffs, warnings, filters: None, edited_files: Vec::new() })
}

impl Comparison {
    /// A diff's benchmark, where there are several to tell apart.
    pub fn title<'d>(&self, diff: &'d Diff) -> Option<&'d str> {
        (self.diffs.len() > 1).then(|| benchmarks::title(&diff.benchmark))
    }

    /// Why the gate is shut, if it is: some benchmark is significantly slower by more than a limit.
    pub fn gate(&self, snapshot: &Snapshot<'_>, limits: &[Limit]) -> Result<Option<String>> {
        let mut failures = Vec::new();
        for Limit { counter, pct } in limits {
            let exceeding = match counter {
                Some(counter) => self.counter_above(snapshot, counter, *pct)?,
                None => self.time_above(*pct)?,
            };
            failures.extend(
                (!exceeding.is_empty())
                    .then(|| format!("{}, which is above the limit of {pct}%", exceeding.join(" and "))),
            );
        }
        Ok((!failures.is_empty()).then(|| failures.join("; ")))
    }

    fn counter_above(&self, snapshot: &Snapshot<'_>, counter: &str, limit_pct: f64) -> Result<Vec<String>> {
        let mut failures = Vec::new();
        for diff in &self.diffs {
            let counters = diff.counters(snapshot)?;
            let (name, _, change) = counters.find(counter)?;
            if change.verdict == Verdict::Slower && change.pct.abs() > limit_pct {
                let (of, how) = (
                    self.title(diff).map(|title| format!(" of {title}")),
                    if change.pct > 0.0 { "up" } else { "down" },
                );
                failures.push(format!("{}{} is {how} {:.1}%", name.counter, of.unwrap_or_default(), change.pct.abs()));
            }
        }
        Ok(failures)
    }

    fn time_above(&self, limit_pct: f64) -> Result<Vec<String>> {
        let passing =
            self.filters.as_ref().map(|filters| format!(" that pass the filters ({filters})")).unwrap_or_default();
        let mut failures = Vec::new();
        for diff in &self.diffs {
            // Neither a mistyped filter nor a recording that caught nothing may open the gate.
            for (side, total) in self.selectors.iter().zip([diff.base_total, diff.head_total]) {
                ensure!(
                    total != 0.0 || diff.rounds.is_some(),
                    "{side} has no samples{passing}, so --fail-above has nothing to judge"
                );
            }
            let of = self.title(diff).map(|title| format!(" of {title}")).unwrap_or_default();
            let changes = [(diff.event.as_str(), Some(diff.whole)), ("wall time", diff.wall)];
            let exceeding = changes.into_iter().filter_map(|(what, change)| Some((what, change?)));
            let exceeding = exceeding.filter(|(_, change)| change.is_slower_by_more_than(limit_pct));
            failures.extend(exceeding.map(|(what, change)| format!("{what}{of} is up {:.1}%", change.pct)));
        }
        Ok(failures)
    }

    /// The rows of `comparisons` and `comparison_rows`.
    pub fn stored(&self, snapshot: &Snapshot<'_>) -> Result<Vec<StoredComparison>> {
        let stored = |found: &Diff| {
            let mut rows = Table::default();
            let levels = if found.has_samples {
                &[("function", By::Function), ("line", By::Line)][..]
            } else {
                &[("counter", By::Counter)]
            };
            for &(level, by) in levels {
                let other =
                    (by != found.by).then(|| diff(snapshot, &DiffRequest { by, ..found.request() })).transpose()?;
                let at_level = other.as_ref().unwrap_or(found);
                let level_rows = table::rows(at_level, By::Line, &at_level.rows);
                rows.columns = [&level_rows.columns[..], &["level".to_owned()]].concat();
                rows.rows.extend(level_rows.rows.into_iter().map(|row| [row, vec![level.into()]].concat()));
            }
            let mut summary = self.summary(found, cause(snapshot, found, &self.edited_files)?);
            let head =
                snapshot.table("SELECT testbed, branch FROM runs WHERE run = ?", [found.runs[Side::Head].last()])?;
            summary.columns.extend(head.columns);
            summary.rows[0].extend(head.rows.concat());
            Ok(StoredComparison { summary, rows, runs: found.runs.clone(), ..StoredComparison::default() })
        };
        self.diffs.iter().map(stored).collect()
    }

    /// A diff's row of `comparisons`, without its name.
    pub fn summary(&self, diff: &Diff, cause: Option<Cause>) -> Table {
        let selector = |side: Side| Value::from([&self.selectors[side]].into_iter().chain(&self.filters).join(" "));
        let finite = |number: f64| Value::from(Some(number).filter(|number| number.is_finite()));
        let Change { verdict, pct, low_pct, high_pct } = diff.whole;
        let cause = cause.filter(|_| diff.severity() > 0.0);
        let edit = cause.as_ref().and_then(|cause| cause.edit.as_ref());
        let (columns, cells): (Vec<&str>, Vec<Value>) = [
            ("benchmark", diff.benchmark.clone().into()),
            ("event", diff.event.as_str().into()),
            ("base", selector(Side::Base)),
            ("head", selector(Side::Head)),
            ("base_commit", diff.commits[Side::Base].clone().into()),
            ("head_commit", diff.commits[Side::Head].clone().into()),
            ("paired", i64::from(diff.rounds.is_some()).into()),
            ("verdict", verdict.name().into()),
            ("delta_pct", finite(pct)),
            ("low_pct", finite(low_pct)),
            ("high_pct", finite(high_pct)),
            ("wall_verdict", diff.wall.map(|wall| wall.verdict.name()).into()),
            ("wall_delta_pct", diff.wall.map_or(Value::Null, |wall| finite(wall.pct))),
            ("cause", cause.as_ref().map(|cause| cause.sentence.as_str()).into()),
            ("cause_file", edit.map(|edit| edit.file.as_str()).into()),
            ("cause_line", edit.map(|edit| edit.line as i64).into()),
            ("cause_source", edit.and_then(|edit| edit.source.as_deref()).into()),
            ("unit", diff.unit.as_str().into()),
            ("base_weight", diff.base_total.into()),
            ("head_weight", diff.head_total.into()),
            ("saved_at", iso_time(jiff::Timestamp::now()).into()),
        ]
        .into_iter()
        .unzip();
        Table { rows: vec![cells], ..Table::new(&columns) }
    }
}
