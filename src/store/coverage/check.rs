//! Finds broken references and totals in the tables of gcov runs.

use anyhow::Result;
use rusqlite::Connection;

use super::NESTED;

/// A table, an expression over its row, and the table that must have that id unless it is NULL.
const REFERENCES: [(&str, &str, &str); 9] = [
    ("_coverage_objects", "run_id", "_runs"),
    ("_coverage_objects", "graph_id", "_coverage_graphs"),
    ("_coverage_files", "run_id", "_runs"),
    ("_coverage_files", "text_id", "_texts"),
    ("_coverage_lines", "function_id", "_coverage_functions"),
    ("_coverage_arc_counts", "function_id", "_coverage_functions"),
    ("_coverage_values", "function_id", "_coverage_functions"),
    ("_coverage_arcs", OWNER, "_coverage_graphs"),
    ("_coverage_sources", OWNER, "_texts"),
];
const OWNER: &str = "id >> 32";

/// Each selects the descriptions of one kind of fault. Sums are taken in halves, which cannot overflow.
const TOTALS: [&str; 3] = [
    "SELECT 'run ' || r.name || ': the lines of ' || p.path || ' do not add up to its totals'
     FROM _runs r JOIN _coverage_files p ON p.run_id = r.id
     WHERE (p.lines, p.lines_executed, p.executions) <> (
       SELECT count(*), count(nullif(count, 0)), coalesce((sum(count >> 32) << 32) + sum(count & 4294967295), 0)
       FROM _coverage_lines WHERE id BETWEEN p.id << 32 AND (p.id << 32) + 4294967295)",
    "SELECT 'run ' || run || ': the executions of its functions do not add up to those of its lines' FROM (
       SELECT run, line_executions >> 32 AS high, line_executions & 4294967295 AS low FROM coverage_files
       UNION ALL SELECT run, -(line_executions >> 32), -(line_executions & 4294967295) FROM coverage_functions)
     GROUP BY run HAVING sum(high) * 4294967296 + sum(low) <> 0",
    "SELECT DISTINCT 'run ' || r.name || ': the arc counts of ' || o.name || ' do not fit its graph'
     FROM _runs r JOIN _coverage_objects o ON o.run_id = r.id
     JOIN _coverage_arc_counts c ON c.id BETWEEN o.id << 32 AND (o.id << 32) + 4294967295
     WHERE length(c.digits) <> c.width * (SELECT count(*) FROM _coverage_arcs
       WHERE id BETWEEN (o.graph_id << 32) + c.first_arc AND (o.graph_id << 32) + c.last_arc)",
];

/// Describes each broken reference and each total that does not add up.
pub fn check(connection: &Connection) -> Result<Vec<String>> {
    let nested = NESTED.map(|(table, owners)| (table, OWNER, owners));
    let references = REFERENCES.into_iter().chain(nested).map(|(table, key, target)| {
        format!(
            "SELECT count(*) || ' rows of {table} refer to missing rows of {target}' FROM {table}
             WHERE {key} IS NOT NULL AND {key} NOT IN (SELECT id FROM {target}) HAVING count(*) > 0"
        )
    });
    let mut faults = Vec::new();
    for sql in references.chain(TOTALS.map(str::to_owned)) {
        for fault in connection.prepare(&sql)?.query_map([], |row| row.get(0))? {
            faults.push(fault?);
        }
    }
    Ok(faults)
}
