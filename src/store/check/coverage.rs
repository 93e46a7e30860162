//! The totals of gcov runs.

/// Each selects the descriptions of one kind of fault. Sums are taken in halves, which cannot overflow.
pub const TOTALS: [&str; 3] = [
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
