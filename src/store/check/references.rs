//! Which rows refer to which. The references among one run's samples and stacks are in `stacks`.

/// SQL for the run or binary that a row `t` belongs to, as a fault names it.
macro_rules! run_where {
    ($condition:literal) => {
        concat!("(SELECT 'run ' || name FROM _runs r WHERE ", $condition, ")")
    };
}
macro_rules! binary {
    ($id:literal) => {
        concat!("(SELECT 'binary ' || name FROM _modules m WHERE m.id = ", $id, ")")
    };
}
const RUN: &str = run_where!("r.id = t.run_id");
const EVENT: &str = run_where!("r.id = (SELECT run_id FROM _events e WHERE e.id = t.event_id)");
const FILE: &str = run_where!("r.id = (SELECT run_id FROM _coverage_files p WHERE p.id = t.id >> 32)");
const OBJECT: &str = run_where!("r.id = (SELECT run_id FROM _coverage_objects o WHERE o.id = t.id >> 32)");
const MODULE: &str = binary!("t.module_id");
const NUMBERED: &str = binary!("t.id >> 32");

const TO_RUN: (&str, &str) = ("run_id", "_runs");
const TO_EVENT: (&str, &str) = ("event_id", "_events");
const TO_MODULE: (&str, &str) = ("module_id", "_modules");
const TO_FUNCTION: (&str, &str) = ("function_id", "_functions");
const TO_FILE: (&str, &str) = ("file_id", "_files");
const TO_TASK: (&str, &str) = ("task_id", "_tasks");
const TO_TEXT: (&str, &str) = ("text_id", "_texts");
const TO_COVERED: (&str, &str) = ("function_id", "_coverage_functions");
const UPPER_HALF: &str = "id >> 32";

/// Pairs of an expression over a row and the table that must have that id, unless it is NULL.
type Keys = &'static [(&'static str, &'static str)];

/// Each table, whose its rows are, and what they refer to.
const TABLES: &[(&str, &str, Keys)] = &[
    ("_labels", RUN, &[TO_RUN]),
    ("_origins", RUN, &[TO_RUN]),
    ("_events", RUN, &[TO_RUN]),
    ("_diagnostics", RUN, &[TO_RUN]),
    ("_sample_labels", RUN, &[TO_RUN]),
    ("_run_modules", RUN, &[TO_RUN, TO_MODULE]),
    ("_stacks", EVENT, &[("ending", "_endings")]),
    ("_arcs", EVENT, &[TO_EVENT, TO_TASK, ("from_id", "_locations"), ("to_id", "_locations")]),
    ("_function_costs", EVENT, &[TO_EVENT, TO_FUNCTION]),
    ("_module_costs", EVENT, &[TO_EVENT]),
    ("_task_costs", EVENT, &[TO_EVENT, TO_TASK]),
    ("_edge_costs", EVENT, &[TO_EVENT, ("caller_id", "_functions"), ("callee_id", "_functions")]),
    ("_line_costs", EVENT, &[TO_EVENT, TO_FUNCTION, TO_FILE]),
    ("_address_costs", EVENT, &[TO_EVENT, TO_FUNCTION, TO_FILE]),
    ("_segments", MODULE, &[TO_MODULE]),
    ("_aliases", MODULE, &[TO_MODULE]),
    ("_functions", MODULE, &[TO_MODULE]),
    ("_symbols", NUMBERED, &[(UPPER_HALF, "_modules"), TO_FUNCTION]),
    ("_files", MODULE, &[TO_MODULE, TO_TEXT]),
    ("_source_lines", binary!("t.file_id >> 32"), &[TO_FILE]),
    ("_inline_chains", NUMBERED, &[(UPPER_HALF, "_modules")]),
    ("_instructions", MODULE, &[TO_MODULE, TO_FUNCTION, TO_FILE, ("chain_id", "_inline_chains")]),
    ("_locations", MODULE, &[TO_MODULE, TO_FUNCTION]),
    ("_frames", binary!("t.location_id >> 32"), &[("location_id", "_locations"), TO_FUNCTION, TO_FILE]),
    ("_coverage_objects", RUN, &[TO_RUN, ("graph_id", "_coverage_graphs")]),
    ("_coverage_files", RUN, &[TO_RUN, TO_TEXT]),
    ("_coverage_functions", FILE, &[(UPPER_HALF, "_coverage_files")]),
    ("_coverage_lines", FILE, &[(UPPER_HALF, "_coverage_files"), TO_COVERED]),
    ("_coverage_arc_counts", OBJECT, &[(UPPER_HALF, "_coverage_objects"), TO_COVERED]),
    ("_coverage_values", OBJECT, &[(UPPER_HALF, "_coverage_objects"), TO_COVERED]),
    ("_coverage_arcs", "NULL", &[(UPPER_HALF, "_coverage_graphs")]),
    ("_coverage_sources", "NULL", &[(UPPER_HALF, "_texts")]),
];

/// Tables whose rows are numbered from 0 within a binary, and read back by position.
const LISTS: [&str; 5] = ["_symbols", "_functions", "_files", "_inline_chains", "_locations"];

/// Tables whose rows belong to a run by their key alone: the table, the key, and the range in `_runs`.
const RANGED: [(&str, &str, &str); 5] = [
    ("_samples", "id", "sample"),
    ("_stacks", "id", "stack"),
    ("_buckets", "stack_id", "stack"),
    ("_links", "chain_id", "chain"),
    ("_tasks", "id", "task"),
];

const OTHERS: [&str; 3] = [
    "SELECT 'binary ' || m.name || ': ' || count(*) || ' rows of _locations lack the frame of their function'
     FROM _locations l JOIN _modules m ON m.id = l.module_id WHERE NOT EXISTS (
       SELECT 1 FROM _frames f WHERE f.location_id = l.id AND NOT f.inlined AND f.function_id = l.function_id)
     GROUP BY m.id",
    "SELECT 'run ' || r.name || ': ' || count(*) || ' rows of _tasks refer to missing rows of _sample_labels'
     FROM _runs r JOIN _tasks t ON t.id BETWEEN r.first_task AND r.last_task WHERE t.label_set IS NOT NULL
       AND NOT EXISTS (SELECT 1 FROM _sample_labels l WHERE l.run_id = r.id AND l.label_set = t.label_set)
     GROUP BY r.id",
    "SELECT 'run ' || name || ': some of its rows of _tasks are missing' FROM _runs
     WHERE last_task - first_task + 1 <> (SELECT count(*) FROM _tasks WHERE id BETWEEN first_task AND last_task)",
];

/// Queries that each select the descriptions of one kind of fault.
pub fn queries() -> impl Iterator<Item = String> {
    let dangling = TABLES.iter().flat_map(|&(table, owner, keys)| {
        keys.iter().map(move |(key, target)| {
            format!(
                "SELECT coalesce(owner || ': ', '') || count(*) || ' rows of {table} refer to missing rows of {target}'
                 FROM (SELECT {owner} AS owner FROM {table} t
                       WHERE {key} IS NOT NULL AND {key} NOT IN (SELECT id FROM {target})) GROUP BY owner"
            )
        })
    });
    let gaps = LISTS.map(|table| {
        format!(
            "SELECT 'binary ' || name || ': some of its rows of {table} are missing' FROM _modules m
             WHERE (SELECT count(*) <> max(id) - (m.id << 32) + 1 FROM {table}
                    WHERE id BETWEEN m.id << 32 AND (m.id << 32) + 4294967295)"
        )
    });
    // Only the gaps between the runs' ranges are read, so a sound table costs nothing.
    let strays = RANGED.map(|(table, key, range)| {
        format!(
            "WITH ranges (first, last) AS (
               SELECT first_{range}, last_{range} FROM _runs WHERE first_{range} <= last_{range}
               UNION ALL SELECT 9223372036854775807, NULL),
             gaps AS (SELECT lag(last, 1, -9223372036854775807) OVER (ORDER BY first) AS above, first AS below FROM ranges)
             SELECT count(*) || ' rows of {table} belong to no run' FROM gaps
             CROSS JOIN {table} ON {key} > above AND {key} < below HAVING count(*) > 0
             UNION SELECT 'two runs claim the same rows of {table}' FROM gaps WHERE above >= below"
        )
    });
    dangling.chain(gaps).chain(strays).chain(OTHERS.map(str::to_owned))
}
