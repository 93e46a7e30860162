//! The runs against a base, and against the runs before them.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, LONGEST_TEXT};
use super::outcome::Outcome;
use super::{LimitShare, number};
use crate::compare::history::{self, Fitness};
use crate::compare::{self, By, DiffRequest, DiffRow, Measure, Part, Question};
use crate::report::scope::Scope;
use crate::report::text::names::clip;
use crate::store::Symbol;

const CHANGES: usize = 1000;
const HISTORY_RUNS: usize = 200;
const HISTORY_FUNCTIONS: usize = 500;

/// Both scopes have the one measure. Without `has_verdict`, the page shows the benchmark's outcome above the rows.
pub fn diff(
    base: &Scope<'_>,
    head: &Scope<'_>,
    has_verdict: bool,
    share: LimitShare,
    catalog: &mut Catalog,
) -> Result<Json> {
    let base_weight = number(base.mean(base.leading_measure().total.weight));
    if head.leading_measure().is_mixed() {
        let warnings = ["changes are judged for time on and off the CPU apart: choose one of those events"];
        return Ok(
            json!({"baseWeight": base_weight, "warnings": warnings, "verdict": null, "functions": [], "lines": []}),
        );
    }
    let request = DiffRequest::new(&base.runs, &head.runs, head.compared_event());
    let functions = compare::diff(head.snapshot, &request)?;
    let lines = compare::diff(head.snapshot, &DiffRequest { by: By::Line, ..request })?;
    let question = Question::of([&base.title(), &head.title()]);
    let mut part = Part::judged(head.snapshot, &question, functions, None)?;
    if has_verdict {
        part.explain(head.snapshot, &[])?;
    }
    let (functions, verdict) = (&part.diff, has_verdict.then(|| Outcome::judged(&question, &part)));
    let mut changes =
        |rows: &[DiffRow]| rows.iter().take(share.of(CHANGES)).map(|row| change(row, catalog)).collect_vec();
    Ok(json!({
        "baseWeight": base_weight,
        "warnings": functions.warnings.iter().chain(&lines.warnings).unique().collect_vec(),
        "verdict": verdict,
        "functions": changes(&functions.rows),
        "lines": changes(&lines.rows),
    }))
}

fn change(row: &DiffRow, catalog: &mut Catalog) -> Json {
    let bound = |bound: f64| bound.is_finite().then(|| number(bound));
    json!({
        "id": catalog.function(&Symbol { module: row.module.clone(), function: row.function.clone() }),
        "status": row.status.name(),
        "verdict": row.verdict.name(),
        "base": number(row.base_weight),
        "head": number(row.head_weight),
        "low": bound(row.delta_low),
        "high": bound(row.delta_high),
        "baseName": row.base_function,
        "file": row.file,
        "baseLine": row.base_line,
        "headLine": row.head_line,
        "source": row.source.as_ref().or(row.base_source.as_ref()).map(|source| clip(source.trim(), LONGEST_TEXT)),
        "oldSource": row.base_source.as_ref().filter(|_| row.source.is_some()).map(|old| clip(old.trim(), LONGEST_TEXT)),
    })
}

/// The costliest functions' weights along the line of commits that the latest run is on.
pub fn history(scope: &Scope<'_>, share: LimitShare, catalog: &Catalog) -> Result<Json> {
    let (measure, runs) = (scope.leading_measure(), runs_of_history(scope)?);
    if measure.is_mixed() || runs.is_empty() {
        return Ok(Json::Null);
    }
    let trends = history::trends(scope.snapshot, &runs, Some(&measure.name), &mut Vec::new())?;
    let history = match history::history(scope.snapshot, &trends[0], false, &Measure::default()) {
        Err(error) if error.is::<compare::UnitsDiffer>() => return Ok(Json::Null),
        history => history?,
    };
    let points = &history.trend.points;
    let shown = points.iter().position(|point| point.runs.iter().any(|run| run == scope.latest_run()));
    let (commit,): (Option<String>,) =
        scope.snapshot.one("SELECT commit_sha FROM runs WHERE run = ?", [scope.latest_run()])?;
    let own = shown.or_else(|| points.iter().position(|point| commit.is_some() && point.commit == commit));
    let line = history.line_through(own.unwrap_or(points.len() - 1));
    if line.len() < 2 && shown.is_some() {
        return Ok(Json::Null);
    }
    let known = history.series.iter().filter_map(|series| Some((catalog.find(&series.names)?, series)));
    let series = known.sorted_by_key(|(id, _)| *id).take(share.of(HISTORY_FUNCTIONS)).map(|(id, series)| {
        let weights = line.iter().map(|&point| number(series.weights[point])).collect_vec();
        let steps = series.steps.iter().filter_map(|step| line.iter().position(|&point| point == step.point));
        (id.to_string(), json!({"weights": weights, "steps": steps.collect_vec()}))
    });
    let commits = line.iter().map(|&point| points[point].label()).collect_vec();
    Ok(
        json!({"commits": commits, "own": line.iter().position(|&point| Some(point) == own), "hasOwnRuns": shown.is_some(), "series": series.collect::<serde_json::Map<_, _>>()}),
    )
}

/// The latest clean runs that measured the same as the run shown.
fn runs_of_history(scope: &Scope<'_>) -> Result<Vec<history::RunFacts>> {
    let (snapshot, shown) = (scope.snapshot, scope.latest_run());
    let (benchmark, mut runs) = (snapshot.benchmark(shown)?, history::all_runs(snapshot)?);
    let (testbed,): (Option<String>,) = snapshot.one("SELECT testbed FROM runs WHERE run = ?", [shown])?;
    runs.retain(|run| run.testbed == testbed);
    // Without a benchmark, only a commit and the functions that it met tie a run to the others.
    runs.retain(|run| {
        run.benchmark == benchmark && run.fitness < Fitness::Merged && (benchmark.is_some() || run.commit.is_some())
    });
    history::keep_fittest(&mut runs);
    runs.drain(..runs.len().saturating_sub(HISTORY_RUNS));
    snapshot.choose(&runs.iter().map(|run| run.name.clone()).collect_vec());
    let sql = "SELECT 1 FROM events WHERE run = ?1 AND event = ?3 AND (?4 IS NOT NULL OR weight = 0 OR EXISTS (
                 SELECT 1 FROM function_nodes WHERE run = ?1 AND event = ?3 AND self_samples > 0 AND function IN (
                   SELECT function FROM function_nodes WHERE run = ?2 AND event = ?3 AND function <> '[unknown]'
                   ORDER BY self_weight DESC LIMIT 3)))";
    let related = runs.into_iter().map(|run| {
        let is_related = snapshot.exists(sql, (&run.name, shown, &scope.leading_measure().name, &benchmark))?;
        Ok(is_related.then_some(run))
    });
    related.flatten_ok().collect()
}
