//! Migrates the rows that an earlier format published to a dataset or to PostgreSQL.
//!
//! They are put into the tables of a format 2 database, which is then migrated like any other.

use anyhow::Result;
use rusqlite::Connection;

use super::{FORMAT_VERSION, format_1, take_step};
use crate::model::Table;
use crate::store::cells::Inserter;

/// The relations whose rows need more than new columns of NULLs, with the columns that format 2 gave them.
const RELATIONS: [(&str, &str); 5] = [
    (
        "runs",
        "run digest commit_sha branch recorded_at ingested_at format host arch command partial benchmark duration_ns
         blocked_ns preempted_ns cpu_ns thinned",
    ),
    ("run_labels", "run key value"),
    ("events", "run event raw_event unit pmu precise_ip stack_method samples weight period is_default"),
    (
        "comparisons",
        "comparison benchmark event base head base_commit head_commit paired verdict delta_pct low_pct high_pct
         wall_verdict wall_delta_pct cause cause_file cause_line cause_source unit base_weight head_weight saved_at",
    ),
    (
        "comparison_rows",
        "comparison benchmark level module function status verdict base_weight head_weight delta delta_pct delta_low
         delta_high file base_line head_line source base_source net_delta net_total_pct base_module base_function",
    ),
];

/// Format 1 published no `thinned`. Its runs get their facts as those of a format 1 database do.
const RESTORE: &str = "
    INSERT INTO _runs SELECT rowid, run, digest, commit_sha, branch, recorded_at, ingested_at, format, host, arch, command,
      partial, NULL, NULL, 0, 'hot', 1, 0, 1, 0, 1, 0, 1, 0 FROM old_runs;
    INSERT INTO _run_facts SELECT rowid, benchmark, duration_ns, blocked_ns, preempted_ns, cpu_ns, thinned
      FROM old_runs WHERE thinned IS NOT NULL;
    INSERT INTO _labels SELECT r.id, key, value FROM old_run_labels JOIN _runs r ON r.name = run;
    INSERT INTO _events SELECT e.rowid, r.id, event, raw_event, unit, pmu, precise_ip, stack_method, samples, weight
      FROM old_events e JOIN _runs r ON r.name = run;
    INSERT INTO _event_facts SELECT rowid, period, is_default FROM old_events WHERE is_default IS NOT NULL;
    INSERT INTO _comparisons SELECT rowid, *, '[]' FROM old_comparisons;
    INSERT INTO _comparison_rows SELECT c.id, w.rowid, level, module, function, status, w.verdict, w.base_weight,
      w.head_weight, delta, w.delta_pct, delta_low, delta_high, file, base_line, head_line, source, base_source, net_delta,
      net_total_pct, base_module, base_function
      FROM old_comparison_rows w
      JOIN _comparisons c ON c.id = (SELECT min(id) FROM _comparisons WHERE comparison = w.comparison AND benchmark IS w.benchmark)";

/// Returns a database in memory whose `runs`, `events`, `comparisons`, and the relations of those have the rows
/// of today's format. `old_rows` gives all rows of a relation; a column that it lacks counts as NULL.
pub fn upgrade_rows(mut old_rows: impl FnMut(&str) -> Result<Table>) -> Result<Connection> {
    let connection = Connection::open_in_memory()?;
    (1..=2).try_for_each(|version| take_step(&connection, version))?;
    for (relation, columns) in RELATIONS {
        let (table, columns) = (format!("old_{relation}"), Vec::from_iter(columns.split_whitespace()));
        connection.execute_batch(&format!("CREATE TEMP TABLE {table} ({})", columns.join(", ")))?;
        old_rows(relation)?.project(&columns).deliver(&mut Inserter::new(&connection, &table))?;
    }
    connection.execute_batch(RESTORE)?;
    format_1::add_run_facts(&connection)?;
    (3..=FORMAT_VERSION).try_for_each(|version| take_step(&connection, version))?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Value;
    use crate::store::cells;

    #[test]
    fn published_rows_get_what_those_of_a_database_get() {
        let one_row = |cells: &[(&str, Value)]| {
            let (columns, row): (Vec<_>, Vec<_>) = cells.iter().cloned().unzip();
            Ok(Table { rows: vec![row], ..Table::new(&columns) })
        };
        let texts =
            |cells: &[(&'static str, &str)]| Vec::from_iter(cells.iter().map(|&(name, text)| (name, text.into())));
        let run = [("run", "a"), ("digest", "d"), ("commit_sha", "c"), ("ingested_at", "1"), ("format", "perf.data")];
        let run = [texts(&run), texts(&[("arch", "aarch64"), ("command", "perf record ./app")])].concat();
        let key = texts(&[("comparison", "x"), ("benchmark", "app")]);
        let summary = texts(&[("event", "cycles"), ("head_commit", "c"), ("verdict", "faster")]);
        let upgraded = upgrade_rows(|relation| match relation {
            "runs" => one_row(&[&run[..], &[("partial", 0.into())]].concat()),
            "comparisons" => one_row(&[&key[..], &summary, &[("paired", 0.into())]].concat()),
            "comparison_rows" => one_row(&key),
            _ => Ok(Table::default()),
        });
        let sql = "SELECT benchmark, testbed, outcome, metric FROM comparisons JOIN runs USING (benchmark, testbed)
                   JOIN comparison_rows USING (benchmark, testbed) JOIN comparison_metrics USING (benchmark, testbed)";
        let found = cells::table(&upgraded.unwrap(), sql, []).unwrap();
        assert_eq!(found.rows, [["app", "aarch64", "faster", "cycles"].map(Value::from)]);
    }
}
