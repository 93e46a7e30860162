//! Where the runs came from, and what is doubtful about them.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::model::Value;
use crate::report::scope::{Measure, Scope};

const WARNINGS: usize = 200;

/// The filters in force are among them, as a label of the run.
pub fn facts(head: &Scope<'_>, base: Option<&Scope<'_>>, left_out: &[Measure]) -> Result<Vec<(String, String)>> {
    let sql = "SELECT substr(commit_sha, 1, 12) AS \"commit\", branch, benchmark,
                 replace(substr(recorded_at, 1, 16), 'T', ' ') || ' UTC' AS recorded, host, arch, format, command
               FROM runs WHERE run = ?";
    let run = head.snapshot.table(sql, [head.latest_run()])?;
    let mut facts = run.columns.into_iter().zip(run.rows.concat().iter().map(Value::to_string)).collect_vec();
    let labels = head.snapshot.table("SELECT key, value FROM run_labels WHERE run = ?", [head.latest_run()])?;
    facts.extend(labels.rows.iter().map(|label| (label[0].to_string(), label[1].to_string())));
    let repeats = |scope: &Scope<'_>| match scope.runs.len() {
        1 => String::new(),
        count => format!("the mean of {count} runs"),
    };
    let notes = [
        ("weights", repeats(head)),
        ("base", base.map(repeats).unwrap_or_default()),
        ("events left out", left_out.iter().map(|measure| &measure.name).join(", ")),
    ];
    let notes = notes.into_iter().map(|(label, text)| (label.to_owned(), text));
    Ok(notes.chain(facts).filter(|(_, text)| !text.is_empty()).collect())
}

/// The runs' diagnostics, those that affect most samples first.
pub fn warnings(scope: &Scope<'_>) -> Result<Vec<Json>> {
    let sql = "SELECT kind, module, sum(count) AS count, max(message) AS message FROM diagnostics
               WHERE run IN (SELECT value FROM json_each(?)) GROUP BY kind, module ORDER BY 3 DESC, 1, 2 LIMIT ?";
    let table = scope.snapshot.table(sql, (json!(scope.runs).to_string(), WARNINGS as i64))?;
    let warning = |row: &Vec<Value>| json!({"kind": row[0].as_str(), "module": row[1].as_str(), "count": row[2].as_i64(), "message": row[3].as_str()});
    Ok(table.rows.iter().map(warning).collect())
}
