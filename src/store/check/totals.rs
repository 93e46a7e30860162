//! Each relation's costs must add up to those of their event, as a user's query would find them.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

/// A relation, and the prefix of its `samples` and `weight` columns. `stacks` ties the samples to these.
const SUMMED: [(&str, &str); 6] = [
    ("thread_costs", ""),
    ("function_nodes", "self_"),
    ("inline_nodes", "self_"),
    ("module_costs", "self_"),
    ("line_costs", "self_"),
    ("epm", ""),
];

/// Tables that count a sample once however often a stack holds their key, and the least that they may count.
const COUNTED_ONCE: [(&str, &str, &str); 4] = [
    ("_function_costs", "total_samples", "self_samples"),
    ("_module_costs", "total_samples", "self_samples"),
    ("_line_costs", "total_samples", "self_samples"),
    ("_edge_costs", "samples", "0"),
];

pub fn faults(connection: &Connection, run: &str) -> Result<Vec<String>> {
    let mut select = connection.prepare_cached(
        "SELECT e.id, e.name, e.samples, e.weight, r.histogram FROM _runs r JOIN _events e ON e.run_id = r.id
         WHERE r.name = ? ORDER BY e.id",
    )?;
    let events: Vec<(i64, String, i64, i64, bool)> = select.query_map([run], |row| row.try_into())?.try_collect()?;
    let mut faults = Vec::new();
    for (id, event, samples, weight, is_histogram) in events {
        for (relation, prefix) in SUMMED {
            let mut sum = connection.prepare_cached(&format!(
                "SELECT coalesce(sum({prefix}samples), 0), coalesce(sum({prefix}weight), 0) FROM {relation}
                 WHERE run = ? AND event = ?"
            ))?;
            let found: (i64, i64) = sum.query_row([run, &event], |row| row.try_into())?;
            if found != (samples, weight) {
                faults.push(format!(
                    "{event} has {samples} samples of weight {weight}, but {relation} adds up to {} of weight {}",
                    found.0, found.1
                ));
            }
        }
        // A function without rows counts as one without lines, so the sums above do not miss them.
        let lineless = "SELECT 1 FROM _address_costs a WHERE event_id = ? AND line > 0 AND samples > 0 AND NOT EXISTS
                        (SELECT 1 FROM _line_costs WHERE event_id = a.event_id AND function_id = a.function_id)";
        if connection.prepare_cached(lineless)?.exists([id])? {
            faults.push(format!("{event} has samples on lines that line_costs lacks"));
        }
        // A histogram has no totals, and its calls are the recorder's own counts.
        for (table, total, least) in COUNTED_ONCE.into_iter().filter(|_| !is_histogram) {
            let sql = format!("SELECT 1 FROM {table} WHERE event_id = ? AND {total} NOT BETWEEN {least} AND ?");
            if connection.prepare_cached(&sql)?.exists([id, samples])? {
                faults.push(format!("{event} has {samples} samples, which some totals in {table} do not fit"));
            }
        }
    }
    Ok(faults)
}
