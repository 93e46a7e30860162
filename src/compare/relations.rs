//! A comparison as rows of `comparisons`, `comparison_metrics`, `comparison_causes` and `comparison_rows`.

use anyhow::Result;
use itertools::Itertools;

use super::judge::{Gate, JudgedMetric};
use super::{Blame, By, Comparison, Diff, DiffRequest, Part, Proof, Side, Verdict, diff, table};
use crate::model::{Table, Value, iso_time};
use crate::snapshot::Snapshot;
use crate::store::comparisons::StoredComparison;

impl Comparison {
    /// Call [`Self::explain`] first, or no cause is stored.
    pub fn stored(&self, snapshot: &Snapshot<'_>) -> Result<Vec<StoredComparison>> {
        let stored = |part: &Part| {
            Ok(StoredComparison {
                summary: self.summary(part),
                metrics: metrics(part),
                causes: causes(part),
                rows: rows(snapshot, &part.diff)?,
                runs: part.diff.runs.clone(),
                observations: Table::default(),
            })
        };
        self.parts.iter().map(stored).collect()
    }

    /// A part's row of `comparisons`, without its name.
    pub fn summary(&self, Part { diff, judgement, cause, .. }: &Part) -> Table {
        let question = &self.question;
        let selector =
            |side: Side| Value::from([&question.selectors[side]].into_iter().chain(&question.filters).join(" "));
        let cause = cause.as_ref().filter(|_| judgement.outcome == Verdict::Slower);
        let edit = cause.and_then(|cause| cause.blamed.first());
        let ([pct, low, high], wall) = (diff.whole.cells(), diff.wall.as_ref().map(|wall| wall.change));
        Table::of_one_row([
            ("benchmark", diff.benchmark.clone().into()),
            ("event", diff.event.as_str().into()),
            ("base", selector(Side::Base)),
            ("head", selector(Side::Head)),
            ("base_commit", diff.commits[Side::Base].clone().into()),
            ("head_commit", diff.commits[Side::Head].clone().into()),
            ("paired", i64::from(diff.paired.is_some() || diff.rounds.is_some()).into()),
            ("verdict", diff.whole.verdict.name().into()),
            ("delta_pct", pct),
            ("low_pct", low),
            ("high_pct", high),
            ("wall_verdict", wall.map(|wall| wall.verdict.name()).into()),
            ("wall_delta_pct", wall.map_or(Value::Null, |wall| Value::finite(wall.pct))),
            ("cause", cause.map(|cause| cause.sentence.as_str()).into()),
            ("cause_file", edit.map(|edit| edit.file.as_str()).into()),
            ("cause_line", edit.map(|edit| edit.line as i64).into()),
            ("cause_source", edit.and_then(|edit| edit.source.as_deref()).into()),
            ("unit", diff.unit.as_str().into()),
            ("base_weight", diff.base_total.into()),
            ("head_weight", diff.head_total.into()),
            ("saved_at", iso_time(jiff::Timestamp::now()).into()),
            ("testbed", diff.testbed.clone().into()),
            ("branch", diff.branch.clone().into()),
            ("outcome", judgement.outcome.name().into()),
            ("gate", judgement.gate.map(Gate::name).into()),
            ("limit_pct", judgement.limit_pct().into()),
            ("headline", judgement.headline.as_str().into()),
            ("layout_pct", diff.paired.as_ref().and_then(|paired| paired.layout_pct).into()),
            ("gate_reason", judgement.gate_reason.clone().into()),
            ("doubt", diff.paired.as_ref().and_then(|paired| paired.doubt.clone()).into()),
        ])
    }
}

/// A part's rows of `comparison_metrics`, without the comparison's name.
pub fn metrics(part: &Part) -> Table {
    let row = |JudgedMetric { found, limit_pct, gate, .. }: &JudgedMetric| {
        let [pct, low, high] = found.change.cells();
        Table::of_one_row([
            ("benchmark", part.diff.benchmark.clone().into()),
            ("testbed", part.diff.testbed.clone().into()),
            ("metric", found.metric.name.as_ref().into()),
            ("unit", found.metric.unit.as_ref().into()),
            ("verdict", found.change.verdict.name().into()),
            ("base_value", found.values[Side::Base].into()),
            ("head_value", found.values[Side::Head].into()),
            ("delta_pct", pct),
            ("low_pct", low),
            ("high_pct", high),
            ("limit_pct", (*limit_pct).into()),
            ("gate", gate.map(Gate::name).into()),
        ])
    };
    Table::concat(part.judgement.metrics.iter().map(row))
}

/// A part's rows of `comparison_causes`, without the comparison's name.
pub fn causes(part: &Part) -> Table {
    let row = |(rank, blame): (i64, &Blame)| {
        let (explained, undone) = match blame.proof {
            Some(Proof::Measured { explained_pct, is_whole_file }) => {
                (explained_pct, Some(if is_whole_file { "file" } else { "hunk" }))
            }
            _ => ([f64::NAN; 3], None),
        };
        let [explained, low, high] = explained.map(Value::finite);
        Table::of_one_row([
            ("benchmark", part.diff.benchmark.clone().into()),
            ("testbed", part.diff.testbed.clone().into()),
            ("rank", rank.into()),
            ("file", blame.file.as_str().into()),
            ("line", (blame.line as i64).into()),
            ("source", blame.source.clone().into()),
            ("hunk", blame.hunk.text().into()),
            ("evidence", if blame.is_strong { "strong" } else { "weak" }.into()),
            ("share_pct", blame.share_pct.into()),
            ("undone", undone.into()),
            ("explained_pct", explained),
            ("explained_low_pct", low),
            ("explained_high_pct", high),
        ])
    };
    let cause = part.cause.iter().filter(|_| part.judgement.outcome == Verdict::Slower);
    Table::concat((1..).zip(cause.flat_map(|cause| &cause.blamed)).map(row))
}

fn rows(snapshot: &Snapshot<'_>, found: &Diff) -> Result<Table> {
    let levels = match found.has_samples {
        true => &[("function", By::Function), ("line", By::Line)][..],
        false if found.runs[Side::Head].is_empty() => &[],
        false => &[("counter", By::Counter)],
    };
    let mut rows = Table::default();
    for &(level, by) in levels {
        let other = (by != found.by).then(|| diff(snapshot, &DiffRequest { by, ..found.request() })).transpose()?;
        let at_level = other.as_ref().unwrap_or(found);
        let level_rows = table::rows(at_level, By::Line, &at_level.rows);
        rows.columns = [&level_rows.columns[..], &["level".to_owned()]].concat();
        rows.rows.extend(level_rows.rows.into_iter().map(|row| [row, vec![level.into()]].concat()));
    }
    Ok(rows)
}
