//! The private tables: whose rows each holds, and what they refer to.
//!
//! Removing, filtering, symbolizing again and checking all work from this list, so a new table needs one line here.

use anyhow::Result;
use rusqlite::Connection;

/// How a row says whose it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// A column holds the id of a row of that table.
    Id(&'static str, &'static str),
    /// The upper half of a column is such an id, so that one owner's rows are one range of the key.
    UpperHalf(&'static str, &'static str),
    /// A column lies between `first_NAME` and `last_NAME` of a run.
    RunRange(&'static str, &'static str),
    /// The rows are shared, or belong to nothing.
    None,
}

/// When a table's rows are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// With a run's name. Filters leave these rows as they are.
    Naming,
    /// From the recording alone.
    Recording,
    /// From the recording and its binaries, and again when better files turn up for those.
    Costs,
    /// From a binary's symbols and debug information, and again when those get better.
    Names,
    /// From a binary's source files.
    Sources,
    Other,
}

pub struct Table {
    pub name: &'static str,
    pub owner: Link,
    pub stage: Stage,
    /// Other columns, each with the table that must have that id unless it is NULL.
    pub references: &'static [(&'static str, &'static str)],
}

const fn table(name: &'static str, owner: Link, stage: Stage, references: &'static [(&str, &str)]) -> Table {
    Table { name, owner, stage, references }
}

const RUN: Link = Link::Id("run_id", "_runs");
const EVENT: Link = Link::Id("event_id", "_events");
const MODULE: Link = Link::Id("module_id", "_modules");
const POINT: Link = Link::Id("point_id", "_points");
const COMPARISON: Link = Link::Id("comparison_id", "_comparisons");
const IN_MODULE: Link = Link::UpperHalf("id", "_modules");
const IN_MODULE_FILE: Link = Link::UpperHalf("file_id", "_modules");
const IN_FILE: Link = Link::UpperHalf("id", "_coverage_files");
const IN_OBJECT: Link = Link::UpperHalf("id", "_coverage_objects");

const FUNCTION: (&str, &str) = ("function_id", "_functions");
const FILE: (&str, &str) = ("file_id", "_files");
const TASK: (&str, &str) = ("task_id", "_tasks");
const TEXT: (&str, &str) = ("text_id", "_texts");
const COVERED: (&str, &str) = ("function_id", "_coverage_functions");

/// A table comes before its owner's, so that rows can be deleted in this order.
pub const TABLES: &[Table] = &[
    table("_function_costs", EVENT, Stage::Costs, &[FUNCTION]),
    table("_tier_costs", EVENT, Stage::Costs, &[FUNCTION]),
    table("_module_costs", EVENT, Stage::Costs, &[]),
    table("_area_costs", EVENT, Stage::Costs, &[]),
    table("_edge_costs", EVENT, Stage::Costs, &[("caller_id", "_functions"), ("callee_id", "_functions")]),
    table("_line_costs", EVENT, Stage::Costs, &[FUNCTION, FILE]),
    table("_address_costs", EVENT, Stage::Costs, &[FUNCTION, FILE]),
    table("_arcs", EVENT, Stage::Costs, &[TASK, ("from_id", "_locations"), ("to_id", "_locations")]),
    table("_stacks", Link::RunRange("id", "stack"), Stage::Costs, &[("ending", "_endings")]),
    table("_links", Link::RunRange("chain_id", "chain"), Stage::Costs, &[]),
    table("_event_facts", EVENT, Stage::Recording, &[]),
    table("_task_costs", EVENT, Stage::Recording, &[TASK]),
    table("_sample_batches", Link::RunRange("id", "sample"), Stage::Recording, &[]),
    table("_buckets", Link::RunRange("stack_id", "stack"), Stage::Recording, &[]),
    table("_tasks", Link::RunRange("id", "task"), Stage::Recording, &[]),
    table("_events", RUN, Stage::Recording, &[]),
    table("_diagnostics", RUN, Stage::Recording, &[]),
    table("_sample_labels", RUN, Stage::Recording, &[]),
    table("_labels", RUN, Stage::Naming, &[]),
    table("_run_facts", RUN, Stage::Naming, &[]),
    table("_counter_blocks", Link::UpperHalf("series_id", "_runs"), Stage::Other, &[("series_id", "_counter_series")]),
    table("_counter_series", Link::UpperHalf("id", "_runs"), Stage::Other, &[]),
    table("_counter_intervals", Link::UpperHalf("id", "_runs"), Stage::Other, &[]),
    table("_run_observations", RUN, Stage::Other, &[]),
    table("_origins", RUN, Stage::Other, &[]),
    table("_run_modules", RUN, Stage::Other, &[("module_id", "_modules")]),
    table("_coverage_lines", IN_FILE, Stage::Other, &[COVERED]),
    table("_coverage_functions", IN_FILE, Stage::Other, &[]),
    table("_coverage_arc_counts", IN_OBJECT, Stage::Other, &[COVERED]),
    table("_coverage_values", IN_OBJECT, Stage::Other, &[COVERED]),
    table("_coverage_files", RUN, Stage::Other, &[TEXT]),
    table("_coverage_objects", RUN, Stage::Other, &[("graph_id", "_coverage_graphs")]),
    table("_runs", Link::Id("id", "_runs"), Stage::Naming, &[]),
    table("_coverage_arcs", Link::UpperHalf("id", "_coverage_graphs"), Stage::Other, &[]),
    table("_coverage_sources", Link::UpperHalf("id", "_texts"), Stage::Other, &[]),
    table("_compilers", MODULE, Stage::Other, &[]),
    table("_segments", MODULE, Stage::Names, &[]),
    table("_aliases", MODULE, Stage::Names, &[]),
    table("_location_tiers", IN_MODULE, Stage::Names, &[("id", "_locations")]),
    table("_locations", IN_MODULE, Stage::Names, &[("module_id", "_modules"), FUNCTION]),
    table(
        "_frames",
        Link::UpperHalf("location_id", "_modules"),
        Stage::Names,
        &[("location_id", "_locations"), FUNCTION, FILE],
    ),
    table("_modules", Link::Id("id", "_modules"), Stage::Other, &[]),
    table("_point_costs", POINT, Stage::Other, &[("key_id", "_function_keys")]),
    table("_point_renames", POINT, Stage::Other, &[]),
    table("_points", Link::Id("id", "_points"), Stage::Other, &[]),
    table("_comparison_rows", COMPARISON, Stage::Other, &[]),
    table("_comparison_metrics", COMPARISON, Stage::Other, &[]),
    table("_comparison_causes", COMPARISON, Stage::Other, &[]),
    table("_comparison_observations", COMPARISON, Stage::Other, &[]),
    table("_comparison_runs", COMPARISON, Stage::Other, &[]),
    table("_comparisons", Link::Id("id", "_comparisons"), Stage::Other, &[]),
    table("_coverage_graphs", Link::None, Stage::Other, &[]),
    table("_texts", Link::None, Stage::Other, &[]),
    table("_function_keys", Link::None, Stage::Other, &[]),
    table("_benchmark_points", Link::None, Stage::Other, &[]),
    table("_outdated_histories", Link::None, Stage::Other, &[]),
    table("_commits", Link::None, Stage::Other, &[]),
    table("_endings", Link::None, Stage::Other, &[]),
    table("_batch_positions", Link::None, Stage::Other, &[]),
    table("_types", Link::None, Stage::Other, &[]),
];

const fn string(column: &'static str) -> (&'static str, &'static str) {
    (column, "_strings")
}

/// The tables in which builds share what is equal.
pub const SHARED_TABLES: &[Table] = &[
    table("_symbol_placements", IN_MODULE, Stage::Names, &[("first_row", "_listed_symbols")]),
    table("_block_placements", MODULE, Stage::Names, &[("block_id", "_symbol_blocks")]),
    table("_symbol_uses", IN_MODULE, Stage::Names, &[FUNCTION]),
    table(
        "_module_functions",
        IN_MODULE,
        Stage::Names,
        &[
            ("module_id", "_modules"),
            string("label_id"),
            string("name_id"),
            string("base_name_id"),
            string("origin_id"),
            string("decl_file_id"),
        ],
    ),
    table("_code_placements", MODULE, Stage::Names, &[FUNCTION, ("first_row", "_listed_instructions")]),
    table("_line_placements", IN_MODULE_FILE, Stage::Sources, &[FILE, ("first_row", "_listed_lines")]),
    table(
        "_module_files",
        IN_MODULE,
        Stage::Sources,
        &[("module_id", "_modules"), string("path_id"), string("repo_file_id"), string("owners_id"), TEXT],
    ),
    table("_text_placements", Link::Id("text_id", "_texts"), Stage::Other, &[("first_row", "_listed_texts")]),
    table(
        "_listed_instructions",
        Link::None,
        Stage::Other,
        &[string("mnemonic_id"), string("operands_id"), string("target_name_id"), string("chain_id")],
    ),
    table("_listed_symbols", Link::None, Stage::Other, &[]),
    table("_symbol_blocks", Link::None, Stage::Other, &[]),
    table("_listed_lines", Link::None, Stage::Other, &[]),
    table("_listed_texts", Link::None, Stage::Other, &[]),
    table("_lists", Link::None, Stage::Other, &[]),
    table("_strings", Link::None, Stage::Other, &[]),
];

fn all() -> impl Iterator<Item = &'static Table> {
    SHARED_TABLES.iter().chain(TABLES)
}

impl Table {
    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name == name)
    }

    /// Deletes the rows that belong to the row `id` of the table `root`, directly or through their owner.
    fn delete(&self, connection: &Connection, root: &str, id: i64) -> Result<()> {
        let (name, owners) = (self.name, self.owner_ids(connection, root, id)?);
        let condition = match self.owner {
            Link::Id(column, _) => format!("{column} = ?1"),
            Link::UpperHalf(column, _) => format!("{column} >= ?1 << 32 AND {column} < (?1 + 1) << 32"),
            Link::RunRange(column, range) => {
                let bound = |end: &str| format!("(SELECT {end}_{range} FROM _runs WHERE id = ?1)");
                format!("{column} BETWEEN {} AND {}", bound("first"), bound("last"))
            }
            Link::None => return Ok(()),
        };
        for owner in owners {
            connection.prepare_cached(&format!("DELETE FROM {name} WHERE {condition}"))?.execute([owner])?;
        }
        Ok(())
    }

    fn owner_ids(&self, connection: &Connection, root: &str, id: i64) -> Result<Vec<i64>> {
        let Some(owner) = self.owner_table() else { return Ok(Vec::new()) };
        match owner.owner {
            _ if owner.name == root => Ok(vec![id]),
            Link::Id(column, table) if table == root => {
                let mut select =
                    connection.prepare_cached(&format!("SELECT id FROM {} WHERE {column} = ?", owner.name))?;
                Ok(select.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?)
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn owner_table(&self) -> Option<&'static Self> {
        match self.owner {
            Link::Id(_, table) | Link::UpperHalf(_, table) => Self::named(table),
            Link::RunRange(..) => Self::named("_runs"),
            Link::None => None,
        }
    }
}

/// Deletes the row `id` of the table `root`, and all that belongs to it.
pub fn delete(connection: &Connection, root: &str, id: i64) -> Result<()> {
    all().try_for_each(|table| table.delete(connection, root, id))
}

/// Deletes only a run's rows of these tables.
pub fn delete_of_run(connection: &Connection, run: i64, names: &[&str]) -> Result<()> {
    all().filter(|table| names.contains(&table.name)).try_for_each(|table| table.delete(connection, "_runs", run))
}

/// Deletes only what was written for that row at one stage.
pub fn delete_stage(connection: &Connection, root: &str, id: i64, stage: Stage) -> Result<()> {
    all().filter(|table| table.stage == stage).try_for_each(|table| table.delete(connection, root, id))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::store::Database;

    #[test]
    fn every_table_of_the_schema_is_listed() {
        let database = Database::in_memory().unwrap();
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name";
        let mut select = database.connection().prepare(sql).unwrap();
        let created: Vec<String> = select.query_map([], |row| row.get(0)).unwrap().try_collect().unwrap();
        assert_eq!(all().map(|table| table.name).sorted().collect_vec(), created);
    }
}
