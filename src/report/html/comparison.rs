//! The runs against a base, and against the runs before them.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, LONGEST_TEXT};
use super::{Allowance, number};
use crate::compare::{self, By, DiffRequest, DiffRow, HistoryRequest};
use crate::report::scope::{Kind, Scope, Symbol};
use crate::report::text::names::clip;

const CHANGES: usize = 1000;
const HISTORY_RUNS: i64 = 200;
const HISTORY_FUNCTIONS: usize = 500;

/// Both scopes have the one measure.
pub fn diff(base: &Scope<'_>, head: &Scope<'_>, allowance: Allowance, catalog: &mut Catalog) -> Result<Json> {
    let base_weight = number(base.mean(base.leading_measure().total.weight));
    if head.leading_measure().is_mixed() {
        let warnings = ["changes are judged for time on and off the CPU apart: choose one of those events"];
        return Ok(json!({"baseWeight": base_weight, "warnings": warnings, "functions": [], "lines": []}));
    }
    let request = DiffRequest::new(&base.runs, &head.runs, head.compared_event());
    let functions = compare::diff(head.connection, &request)?;
    let lines = compare::diff(head.connection, &DiffRequest { by: By::Line, ..request })?;
    let mut changes =
        |rows: &[DiffRow]| rows.iter().take(allowance.of(CHANGES)).map(|row| change(row, catalog)).collect_vec();
    Ok(json!({
        "baseWeight": base_weight,
        "warnings": functions.warnings.iter().chain(&lines.warnings).unique().collect_vec(),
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
    })
}

/// The costliest functions' weights by commit, over the latest runs of the same program.
pub fn history(scope: &Scope<'_>, allowance: Allowance, catalog: &Catalog) -> Result<Json> {
    let measure = scope.leading_measure();
    if scope.kind == Kind::Coverage || measure.is_mixed() {
        return Ok(Json::Null);
    }
    let sql = "SELECT run FROM runs r WHERE EXISTS (
                 SELECT 1 FROM module_costs c WHERE c.run = r.run AND c.event = ?2 AND c.module = (
                   SELECT module FROM module_costs WHERE run = ?1 AND event = ?2
                   ORDER BY module LIKE '[%' OR module LIKE 'libc.so%', self_weight DESC LIMIT 1))
               ORDER BY run = ?1 DESC, recorded_at DESC LIMIT ?3";
    let mut statement = scope.connection.prepare(sql)?;
    let mut runs: Vec<String> =
        statement.query_map((scope.latest_run(), &measure.name, HISTORY_RUNS), |row| row.get(0))?.try_collect()?;
    if runs.len() < 2 {
        return Ok(Json::Null);
    }
    runs.reverse();
    let history = compare::history(scope.connection, &HistoryRequest::new(&runs, Some(&measure.name)))?;
    if history.points.len() < 2 {
        return Ok(Json::Null);
    }
    let commits = history.points.iter().map(|point| point.label());
    let known = history.series.iter().filter_map(|series| {
        Some((catalog.find(&Symbol { module: series.module.clone(), function: series.function.clone() })?, series))
    });
    let series = known.sorted_by_key(|(id, _)| *id).take(allowance.of(HISTORY_FUNCTIONS)).map(|(id, series)| {
        let weights = series.weights.iter().map(|&weight| number(weight)).collect_vec();
        (id.to_string(), json!({"weights": weights, "steps": series.steps.iter().map(|step| step.point).collect_vec()}))
    });
    Ok(json!({"commits": commits.collect_vec(), "series": series.collect::<serde_json::Map<_, _>>()}))
}
