//! Reads the comparisons that `ab`, `diff --save` and `history --save` stored. The pages show them as they are.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::observations::Source;
use super::outcome::{ChangedRow, Details, MetricRow, Outcome, Paragraph};
use crate::compare::Verdict;
use crate::compare::history::metric_of_event;
use crate::model::{Map, Metric, Set, Value};
use crate::snapshot::Snapshot;
use crate::store::identity::ComparisonKey;

/// A row of `comparisons`, with its runs.
pub struct Stored {
    pub key: ComparisonKey,
    /// These three are of the base and of the head.
    pub selectors: [String; 2],
    pub commits: [Option<String>; 2],
    pub runs: [Vec<String>; 2],
    pub is_paired: bool,
    pub event: String,
    pub outcome: String,
    /// The distance between the bounds of the change, in percentage points.
    width_pct: f64,
    headline: String,
    gate: Option<String>,
    gate_reason: Option<String>,
    cause: Option<String>,
    doubt: Option<String>,
    layout_pct: Option<f64>,
    unit: String,
}

/// The comparisons of whole runs, oldest first.
pub fn all(snapshot: &Snapshot<'_>) -> Result<Vec<Stored>> {
    let mut runs: Map<ComparisonKey, [Vec<String>; 2]> = Map::default();
    let sql = "SELECT comparison, benchmark, testbed, side = 'head', run FROM comparison_runs ORDER BY run";
    snapshot.each_row(sql, [], |row| {
        runs.entry(row.try_into()?).or_default()[usize::from(row.get::<_, bool>(3)?)].push(row.get(4)?);
        Ok(())
    })?;
    let (mut found, mut paired_runs) = (Vec::new(), Set::default());
    let sql = "SELECT comparison, benchmark, testbed, base, head, base_commit, head_commit, paired, event, outcome,
                 high_pct - low_pct, headline, gate, gate_reason, cause, doubt, layout_pct, unit
               FROM comparisons WHERE outcome IS NOT NULL ORDER BY saved_at, comparison, benchmark, testbed";
    snapshot.each_row(sql, [], |row| {
        let text = |at: usize| row.get::<_, Option<String>>(at).map(Option::unwrap_or_default);
        let key = ComparisonKey::try_from(row)?;
        let stored = Stored {
            runs: runs.remove(&key).unwrap_or_default(),
            key,
            selectors: [text(3)?, text(4)?],
            commits: [row.get(5)?, row.get(6)?],
            is_paired: row.get(7)?,
            event: text(8)?,
            outcome: text(9)?,
            width_pct: row.get::<_, Option<f64>>(10)?.unwrap_or(f64::INFINITY),
            headline: text(11)?,
            gate: row.get(12)?,
            gate_reason: row.get(13)?,
            cause: row.get(14)?,
            doubt: row.get(15)?,
            layout_pct: row.get(16)?,
            unit: text(17)?,
        };
        // `diff --save` on the runs of `ab` measures nothing new. On other runs, it writes its filters behind the selectors.
        let is_whole = match stored.is_paired {
            true => stored.runs.iter().flatten().all(|run| paired_runs.insert(run.clone())),
            false => !stored.selectors.iter().all(|selector| selector.contains(" --")),
        };
        found.extend(is_whole.then_some(stored));
        Ok(())
    })?;
    Ok(found)
}

/// Of one benchmark's comparisons, oldest first, the one to show. It is of the commits that were compared last. If those
/// were measured twice, it is the one with the closest bounds, as in `pipa-db diff`.
pub fn best<'a>(candidates: &[&'a Stored]) -> Option<&'a Stored> {
    let latest = candidates.iter().max_by_key(|stored| stored.is_paired)?;
    let is_rival = |other: &&&Stored| {
        latest.is_paired && other.is_paired && other.commits == latest.commits && !other.commits.contains(&None)
    };
    let closest = candidates.iter().rev().filter(is_rival).min_by(|a, b| a.width_pct.total_cmp(&b.width_pct));
    Some(closest.unwrap_or(latest))
}

/// The outcome of each comparison. Those that are paired with `true` get their details, with up to `most_rows` functions
/// and as many lines.
pub fn outcomes(snapshot: &Snapshot<'_>, wanted: &[(&Stored, bool)], most_rows: usize) -> Result<Vec<Outcome>> {
    let all = wanted.iter().map(|(stored, _)| &stored.key).collect();
    let detailed = wanted.iter().filter(|(_, has_details)| *has_details).map(|(stored, _)| &stored.key).collect();
    let metrics = rows_of(snapshot, &all, &MetricRow::COLUMNS, "comparison_metrics", "metric")?;
    let causes = rows_of(snapshot, &detailed, &CAUSE_COLUMNS, "comparison_causes", "rank")?;
    let [functions, lines] = ["level = 'function'", "level = 'line' AND file IS NOT NULL"].map(|condition| {
        let order = "verdict = 'noise', abs(delta) DESC, function, file, head_line";
        let first_rows = format!(
            "(SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY comparison, benchmark, testbed ORDER BY {order}) AS rank
               FROM comparison_rows WHERE {IS_WANTED} AND {condition}) WHERE rank <= {most_rows})"
        );
        rows_of(snapshot, &detailed, &ChangedRow::COLUMNS, &first_rows, "rank")
    });
    let (functions, lines) = (functions?, lines?);
    let outcome = |&(stored, has_details): &(&Stored, bool)| {
        let [metrics, causes, functions, lines] =
            [&metrics, &causes, &functions, &lines].map(|rows| rows.get(&stored.key).map_or(&[][..], Vec::as_slice));
        let metrics = stored.metrics(metrics);
        let deciding = metrics.iter().find(|row| row.is_judged && row.verdict == stored.outcome).or(metrics.first());
        Outcome {
            outcome: stored.outcome.clone(),
            headline: stored.headline.clone(),
            gate: stored.gate.clone(),
            gate_reason: stored.gate_reason.clone(),
            change: deciding.cloned(),
            details: has_details.then(|| Details {
                explanation: stored.explanation(causes),
                totals: stored.origin(),
                metrics,
                plots: Vec::new(),
                unit: stored.unit.clone(),
                functions: functions.iter().map(|row| ChangedRow::read(row)).collect(),
                lines: lines.iter().map(|row| ChangedRow::read(row)).collect(),
            }),
        }
    };
    Ok(wanted.iter().map(outcome).collect())
}

const IS_WANTED: &str = "comparison IN (SELECT value FROM json_each(?1))";
const CAUSE_COLUMNS: [&str; 9] = [
    "file",
    "line",
    "source",
    "hunk",
    "share_pct",
    "undone",
    "explained_pct",
    "explained_low_pct",
    "explained_high_pct",
];

/// One statement serves all comparisons, as the hundreds of benchmarks of a suite share the one name that is indexed.
fn rows_of(
    snapshot: &Snapshot<'_>,
    keys: &Set<&ComparisonKey>,
    columns: &[&str],
    relation: &str,
    order: &str,
) -> Result<Map<ComparisonKey, Vec<Vec<Value>>>> {
    let names = json!(keys.iter().map(|key| &key.name).unique().collect_vec()).to_string();
    let columns = columns.join(", ");
    let sql =
        format!("SELECT comparison, benchmark, testbed, {columns} FROM {relation} WHERE {IS_WANTED} ORDER BY {order}");
    let mut found: Map<ComparisonKey, Vec<Vec<Value>>> = Map::default();
    for mut row in snapshot.table(&sql, [names])?.rows {
        let [benchmark, testbed] = [1, 2].map(|at| row[at].as_str().map(str::to_owned));
        let key = ComparisonKey { name: row[0].to_string(), benchmark, testbed };
        if keys.contains(&key) {
            found.entry(key).or_default().push(row.split_off(3));
        }
    }
    Ok(found)
}

impl Stored {
    /// The metric that stands for the whole.
    pub fn leading_metric(&self) -> String {
        metric_of_event(&self.event)
    }

    pub fn source(&self) -> Source {
        if self.is_paired { Source::Rounds(self.key.clone()) } else { Source::Runs(self.runs.clone()) }
    }

    /// In the judge's order: the leading metric, wall time, those with a limit, and then the others.
    fn metrics(&self, rows: &[Vec<Value>]) -> Vec<MetricRow> {
        let first = [self.leading_metric(), self.event.clone(), Metric::WALL_TIME.name.into_owned()];
        let position = |row: &MetricRow| first.iter().position(|name| *name == row.metric);
        let judged = |mut row: MetricRow| {
            row.is_judged = position(&row).is_some() || row.gate.is_some() || rows.len() == 1;
            row
        };
        let rows = rows.iter().map(|row| judged(MetricRow::read(row, false)));
        rows.sorted_by_key(|row| (position(row).unwrap_or(first.len()), !row.is_judged)).collect()
    }

    fn explanation(&self, causes: &[Vec<Value>]) -> Vec<Paragraph> {
        let plain = |sentence: String| Paragraph { sentence, ..Paragraph::default() };
        let mut paragraphs = Vec::from_iter(self.cause.clone().filter(|_| causes.is_empty()).map(plain));
        for (rank, cause) in causes.iter().enumerate() {
            let [file, line, source, hunk, share, undone, explained @ ..] = &cause[..] else { continue };
            let share = share.as_f64().map(|share| format!(", which bears on {share:.0}% of it")).unwrap_or_default();
            let other = || format!("Another suspect is the edit at {file}:{line}{share}.");
            let sentence = self.cause.clone().filter(|_| rank == 0).unwrap_or_else(other);
            let sentence = [sentence].into_iter().chain(confirmation(undone, explained)).join(" ");
            // Format 2 kept only the line.
            let patch = hunk.as_str().map(str::to_owned).or(source.as_str().map(|line| format!("+{line}")));
            let place = line.as_i64().map(|line| (file.to_string(), line));
            paragraphs.push(Paragraph { place, ..Paragraph::of_patch(sentence, &patch.unwrap_or_default()) });
        }
        let doubt = self.doubt.as_ref().filter(|_| self.outcome != Verdict::Slower.name());
        paragraphs.extend(doubt.map(|doubt| plain(format!("The figures are in doubt: {doubt}."))));
        paragraphs
    }

    fn origin(&self) -> String {
        let how =
            if self.is_paired { "Measured in paired rounds" } else { "Judged from runs that were recorded apart" };
        let layout = self.layout_pct.map(|pct| format!(" Code layout alone moves this benchmark by about {pct:.1}%."));
        format!("{how}, and stored as {}.{}", self.key.name, layout.unwrap_or_default())
    }
}

/// What `ab --confirm` measured.
fn confirmation(undone: &Value, explained: &[Value]) -> Option<String> {
    let what = if undone.as_str()? == "file" { "its whole file" } else { "it" };
    let [estimate, low, high] = [0, 1, 2].map(|at| explained[at].as_f64());
    let bounds = low.zip(high).map(|(low, high)| format!(" ({low:.0}% to {high:.0}%)")).unwrap_or_default();
    Some(format!("Undoing {what} takes away {:.0}% of the slowdown{bounds}.", estimate?))
}
