//! Which rows refer to which. The references among one run's samples and stacks are in `stacks`.

use crate::store::tables::{Link, SHARED_TABLES, TABLES, Table};

/// Tables whose rows are numbered from 0 within a binary, and read back by position.
const NUMBERED: [&str; 3] = ["_functions", "_files", "_locations"];
const SYMBOL_GAPS: &str = "SELECT 'binary ' || m.name || ': some of its rows of _symbols are missing' FROM _modules m
    WHERE (SELECT count(*) <> max(id) - (m.id << 32) + 1 FROM _symbols WHERE placement_id BETWEEN m.id << 32 AND (m.id << 32) + 4294967295)";
const BROKEN_LISTS: [&str; 2] = [
    "SELECT count(*) || ' lists of instructions are not whole' FROM (SELECT DISTINCT first_row, reach FROM _code_placements)
     WHERE reach <> (SELECT total(size) FROM _listed_instructions WHERE id >= first_row AND id < first_row + reach)
       OR first_row + reach NOT IN (SELECT id FROM _listed_instructions) HAVING count(*) > 0",
    "SELECT count(*) || ' lists of source lines are not whole'
     FROM (SELECT DISTINCT first_row, lines FROM _line_placements)
     WHERE lines <> (SELECT count(*) FROM _listed_lines WHERE id BETWEEN first_row AND first_row + 4095) HAVING count(*) > 0",
];

const OTHERS: [&str; 4] = [
    "SELECT 'some rows of _batch_positions are missing'
     WHERE (SELECT max(samples) FROM _sample_batches) > (SELECT count(*) FROM _batch_positions)",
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

/// SQL for the id of the owner of the row `row`, unless that takes a search.
fn owner_id(table: &Table, row: &str) -> Option<String> {
    match table.owner {
        Link::Id(column, _) => Some(format!("{row}.{column}")),
        Link::UpperHalf(column, _) => Some(format!("{row}.{column} >> 32")),
        Link::RunRange(..) | Link::None => None,
    }
}

/// SQL for the run or binary that the row `row` belongs to, as a fault names it.
fn subject(table: &Table, row: &str) -> String {
    let (Some(owner), alias) = (table.owner_table(), format!("{row}_owner")) else { return "NULL".to_owned() };
    let condition = match table.owner {
        Link::RunRange(column, range) => format!("{row}.{column} BETWEEN first_{range} AND last_{range}"),
        _ => format!("{alias}.id = {}", owner_id(table, row).unwrap_or_default()),
    };
    let name = match owner.name {
        "_runs" => format!("'run ' || {alias}.name"),
        "_modules" => format!("'binary ' || {alias}.name"),
        _ if owner.name == table.name => "NULL".to_owned(),
        _ => subject(owner, &alias),
    };
    format!("(SELECT {name} FROM {} {alias} WHERE {condition})", owner.name)
}

/// Queries that each select the descriptions of one kind of fault.
pub fn queries() -> impl Iterator<Item = String> {
    let dangling = TABLES.iter().chain(SHARED_TABLES).flat_map(|table| {
        let to_owner = owner_id(table, "t").zip(table.owner_table().map(|owner| owner.name));
        let others = table.references.iter().map(|&(column, target)| (column.to_owned(), target));
        let (name, subject) = (table.name, subject(table, "t"));
        to_owner.into_iter().chain(others).map(move |(key, target)| {
            format!(
                "SELECT coalesce(owner || ': ', '') || count(*) || ' rows of {name} refer to missing rows of {target}'
                 FROM (SELECT {subject} AS owner FROM {name} t
                       WHERE {key} IS NOT NULL AND {key} NOT IN (SELECT id FROM {target})) GROUP BY owner"
            )
        })
    });
    let gaps = NUMBERED.map(|table| {
        format!(
            "SELECT 'binary ' || name || ': some of its rows of {table} are missing' FROM _modules m
             WHERE (SELECT count(*) <> max(id) - (m.id << 32) + 1 FROM {table}
                    WHERE id BETWEEN m.id << 32 AND (m.id << 32) + 4294967295)"
        )
    });
    // Only the gaps between the runs' ranges are read, so a sound table costs nothing.
    let strays = TABLES.iter().filter_map(|&Table { name: table, owner, .. }| {
        let Link::RunRange(key, range) = owner else { return None };
        // Runs with the same stacks share their chains.
        let distinct = if range == "chain" { "DISTINCT" } else { "" };
        Some(format!(
            "WITH ranges (first, last) AS (
               SELECT {distinct} first_{range}, last_{range} FROM _runs WHERE first_{range} <= last_{range}
               UNION ALL SELECT 9223372036854775807, NULL),
             gaps AS (SELECT lag(last, 1, -9223372036854775807) OVER (ORDER BY first) AS above, first AS below FROM ranges)
             SELECT count(*) || ' rows of {table} belong to no run' FROM gaps
             CROSS JOIN {table} ON {key} > above AND {key} < below HAVING count(*) > 0
             UNION SELECT 'two runs claim the same rows of {table}' FROM gaps WHERE above >= below"
        ))
    });
    let others = OTHERS.iter().chain(&BROKEN_LISTS).map(|sql| (*sql).to_owned());
    dangling.chain(gaps).chain([SYMBOL_GAPS.to_owned()]).chain(strays).chain(others)
}
