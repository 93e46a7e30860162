//! `report --history`: each benchmark over its commits, and the comparison of each commit with the one before.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, LONGEST_TEXT};
use super::{assembly, comparison, number};
use crate::compare::history::benchmarks::MetricTrend;
use crate::compare::history::{self, Point, Trend};
use crate::compare::{self, By, DiffRequest, Measure, Part, Question, Verdict, table};
use crate::model::{Map, Table, Value};
use crate::report::history::Request;
use crate::report::text::names::{clip, file_name};
use crate::snapshot::{Selection, Snapshot};
use crate::store::commits::Commit;

/// The latest are kept.
const POINTS: usize = 5000;
/// The comparisons share these rows, and have no more than `MOST_ROWS` each.
const ROWS: usize = 40_000;
const MOST_ROWS: usize = 10;
/// Names and source lines are cut here, as thousands of them may differ.
const LONGEST_NAME: usize = 160;
/// A function's step marks its commit only if it moves the whole by this share.
const LEAST_STEP: f64 = 0.01;
const CHANGE_COLUMNS: [&str; 10] = [
    "function",
    "module",
    "status",
    "verdict",
    "base_weight",
    "head_weight",
    "file",
    "head_line",
    "source",
    "base_source",
];

/// `among` narrows the runs.
pub fn page(snapshot: &Snapshot<'_>, among: Option<&str>, event: Option<&str>) -> Result<String> {
    let mut warnings = Vec::new();
    let request = Request { runs: among.map(str::to_owned), measure: Measure::of(event), ..Request::default() };
    let all = crate::report::history::trends(snapshot, &request, &mut warnings)?;
    let kept = POINTS.div_ceil(all.len());
    let trends = all.iter().map(|trend| trend.latest(kept)).collect_vec();
    warnings.extend(
        all.iter().any(|it| it.points.len() > kept).then(|| format!("only the latest {kept} commits are shown")),
    );
    let points: usize = trends.iter().map(|trend| trend.points.len()).sum();
    let commits = history::commits::arranged(snapshot, false)?.into_iter().map(|it| (it.sha.clone(), it)).collect();
    let mut charter =
        Charter { snapshot, commits, rows: (ROWS / 2 / points).clamp(1, MOST_ROWS), catalog: Catalog::default() };
    let (metrics, mut benchmarks) = (crate::report::history::benchmarks::trends(snapshot, &request)?, Vec::new());
    for trend in &trends {
        match charter.benchmark(trend, &trend.title(&trends), trend.metric(&metrics)) {
            Err(error) if error.is::<compare::UnitsDiffer>() => {
                warnings.push(format!("{}: {error}", trend.title(&trends)))
            }
            benchmark => benchmarks.push(benchmark?),
        }
    }
    assembly::PROJECT.filled(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "warnings": warnings,
        "texts": charter.catalog.texts.iter().collect_vec(),
        "benchmarks": benchmarks,
    }))
}

struct Charter<'a> {
    snapshot: &'a Snapshot<'a>,
    commits: Map<String, Commit>,
    /// How many a comparison shows, at each level.
    rows: usize,
    catalog: Catalog,
}

/// A commit against the one before.
struct Judged {
    is_step: bool,
    /// Net of what the verdict puts down to the machine.
    change_pct: Option<f64>,
    verdict: Json,
    /// By function, and by line.
    rows: [Table; 2],
}

fn is_step(outcome: Verdict) -> bool {
    matches!(outcome, Verdict::Slower | Verdict::Faster)
}

impl Charter<'_> {
    fn benchmark(&mut self, trend: &Trend, name: &str, metric: Option<&MetricTrend>) -> Result<Json> {
        // Paired comparisons tell what each commit would have cost on the first one's runner.
        let paired = metric.filter(|metric| metric.points.iter().any(|point| point.is_paired));
        let chained: Map<&String, f64> = paired
            .iter()
            .flat_map(|it| &it.points)
            .filter_map(|point| Some((&point.commit, point.chained_value?)))
            .collect();
        let history = history::history(self.snapshot, trend, false, &Measure::default())?;
        let steps = history
            .steps()
            .map(|(_, step)| (step.point, step.net_delta.abs()))
            .into_grouping_map()
            .fold(0.0, |most, _, it| f64::max(most, it));
        let mut points = Vec::new();
        for (at, point) in trend.points.iter().enumerate() {
            let totals: Vec<f64> = point.runs.iter().map(|run| self.total(run, &trend.event)).try_collect()?;
            let mean = totals.iter().sum::<f64>() / totals.len() as f64;
            let (low, high) = totals.iter().copied().minmax().into_option().unwrap_or_default();
            let scale = point
                .commit
                .as_ref()
                .and_then(|sha| chained.get(sha))
                .filter(|_| mean != 0.0)
                .map_or(1.0, |it| it / mean);
            let commit = point.commit.as_ref().and_then(|sha| self.commits.get(sha));
            let mut json = json!({
                "label": point.label(),
                "subject": commit.and_then(|it| it.subject.as_deref()).map(|subject| clip(subject, LONGEST_NAME)),
                "date": commit.and_then(|it| it.committed_at.as_ref()).or(point.recorded_at.as_ref()),
                "runs": totals.len(),
                "mean": number(mean * scale),
                "low": number(low * scale),
                "high": number(high * scale),
                "previous": point.previous,
            });
            if let Some(previous) = point.previous.map(|previous| &trend.points[previous]) {
                let has_stepped = steps.get(&at).is_some_and(|step| *step >= LEAST_STEP * mean.abs());
                let judged = match self.stored(trend, [previous, point])? {
                    Some(stored) => stored,
                    None => self.compare(trend, [previous, point], has_stepped)?,
                };
                json["isStep"] = judged.is_step.into();
                json["changePct"] = judged.change_pct.into();
                json["verdict"] = judged.verdict;
                [json["functions"], json["lines"]] = judged.rows.map(|rows| self.changes(&rows));
            }
            points.push(json);
        }
        let event =
            format!("{}{}", trend.event, if chained.is_empty() { "" } else { ", chained from paired comparisons" });
        Ok(json!({"name": name, "event": event, "unit": history.unit, "points": points}))
    }

    fn total(&self, run: &str, event: &str) -> Result<f64> {
        let selection = Selection::of_run(self.snapshot, run)?;
        let mut total = 0.0;
        selection.each_row_of(event, "SELECT weight FROM events WHERE run = ?1 AND event = ?2", &[], |_, row| {
            total += row.get::<_, f64>(0)?;
            Ok(())
        })?;
        Ok(total)
    }

    /// `ab`'s comparison of the two commits. It is better evidence than their runs, and knows what git says was edited.
    fn stored(&self, trend: &Trend, [base, head]: [&Point; 2]) -> Result<Option<Judged>> {
        // The change that is shown is that of the metric that the outcome is due to.
        let sql = "SELECT comparison, outcome, headline, cause, cause_source,
                     iif(verdict <> outcome AND wall_verdict = outcome, wall_delta_pct, delta_pct)
                   FROM comparisons WHERE paired AND base_commit = ? AND head_commit = ? AND benchmark IS ? AND testbed IS ?
                     AND event = ? ORDER BY saved_at";
        type Row = (String, String, String, Option<String>, Option<String>, Option<f64>);
        let found = self
            .snapshot
            .select::<Row>(sql, (&base.commit, &head.commit, &trend.benchmark, &trend.testbed, &trend.event))?
            .pop();
        let Some((name, outcome, headline, cause, source, change_pct)) = found else {
            return Ok(None);
        };
        let patch = source.iter().map(|line| format!("+ {}", clip(line.trim(), LONGEST_TEXT))).collect_vec();
        let rows = |level: &str| {
            let sql =
                "SELECT * FROM comparison_rows WHERE comparison = ? AND benchmark IS ? AND testbed IS ? AND level = ?
                       ORDER BY verdict = 'noise', abs(delta) DESC LIMIT ?";
            self.snapshot.table(sql, (&name, &trend.benchmark, &trend.testbed, level, self.rows as i64))
        };
        Ok(Some(Judged {
            is_step: is_step(Verdict::named(&outcome)),
            change_pct,
            verdict: json!({
                "outcome": outcome,
                "headline": headline,
                "explanation": Vec::from_iter(cause.map(|cause| (cause, patch))),
                "totals": format!("Measured by `ab`, and stored as {name}."),
            }),
            rows: [rows("function")?, rows("line")?],
        }))
    }

    /// Only a step is followed to its lines, which is most of the work.
    fn compare(&self, trend: &Trend, [base, head]: [&Point; 2], has_stepped: bool) -> Result<Judged> {
        let request = DiffRequest::new(&base.runs, &head.runs, Some(&trend.event));
        let question = Question::of([&base.label(), &head.label()]);
        let mut part = Part::judged(self.snapshot, &question, compare::diff(self.snapshot, &request)?, None)?;
        // Where no binary changed, a function's step that the whole does not bear out is the machine's.
        let is_step = has_stepped && !part.diff.has_same_binaries || is_step(part.judgement.outcome);
        if is_step {
            part.explain(self.snapshot, &[])?;
        }
        let lines =
            is_step.then(|| compare::diff(self.snapshot, &DiffRequest { by: By::Line, ..request })).transpose()?;
        let rows = |diff: &compare::Diff| {
            let placed = diff.rows.iter().filter(|row| diff.by != By::Line || row.file.is_some());
            table::rows(diff, By::Line, placed.sorted_by_key(|row| row.verdict == Verdict::Noise).take(self.rows))
        };
        Ok(Judged {
            is_step,
            change_pct: Some(part.judgement.deciding().change.pct),
            verdict: comparison::describe(&question, &part),
            rows: [rows(&part.diff), lines.as_ref().map(rows).unwrap_or_default()],
        })
    }

    /// Texts become positions in the catalog.
    fn changes(&mut self, rows: &Table) -> Json {
        let mut cell = |(name, value): (&&str, &Value)| match value.as_str() {
            Some(text) => {
                let text = if *name == "file" { file_name(text) } else { text.trim() };
                self.catalog.text(&clip(text, LONGEST_NAME)).into()
            }
            None => value.as_f64().map_or(Json::Null, number),
        };
        let rows = rows.project(&CHANGE_COLUMNS).rows;
        rows.iter().map(|row| CHANGE_COLUMNS.iter().zip(row).map(&mut cell).collect::<Json>()).collect()
    }
}
