//! The part of the step from format 1 to 2 that SQL cannot do.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use crate::model::benchmark_of;
use crate::store::shared;

const SHARED_TABLES: &str = include_str!("../../../schema/v2/shared/tables.sql");
const SHARED_VIEWS: &str = include_str!("../../../schema/v2/shared/views.sql");
/// They follow the other scripts of format 2.
pub const SHARED_SCRIPTS: [&str; 2] = [SHARED_TABLES, SHARED_VIEWS];

/// Works out what format 1 did not store. The last sample stands in for the end of the recording.
pub fn add_run_facts(connection: &Connection) -> Result<()> {
    let mut select = connection.prepare(
        "SELECT id, command, (SELECT time_ns FROM _samples WHERE id = last_sample AND id >= first_sample AND start_ns > 0)
         FROM _runs WHERE id NOT IN (SELECT run_id FROM _run_facts)",
    )?;
    let runs: Vec<(i64, Option<String>, Option<i64>)> = select.query_map([], |row| row.try_into())?.try_collect()?;
    let mut insert =
        connection.prepare("INSERT INTO _run_facts (run_id, benchmark, duration_ns, thinned) VALUES (?, ?, ?, 0)")?;
    for (run, command, duration_ns) in runs {
        insert.execute((run, command.as_deref().and_then(benchmark_of), duration_ns))?;
    }
    Ok(())
}

/// Format 1 kept every binary whole, in plain tables. Views over the shared tables take their place.
pub fn share_binaries(connection: &Connection) -> Result<()> {
    connection.execute_batch(SHARED_TABLES)?;
    // These add the columns and rows that today's code reads.
    connection.execute_batch(
        "CREATE TEMP VIEW _symbols AS SELECT *, id AS placement_id, id AS listed_id FROM main._symbols;
         CREATE TEMP VIEW _files AS SELECT *, NULL AS repo_file, NULL AS owners FROM main._files;
         CREATE TEMP TABLE _module_blocks (module_id, position, address, content)",
    )?;
    shared::plain::share(connection)?;
    connection.execute_batch("DROP VIEW temp._symbols; DROP VIEW temp._files; DROP TABLE temp._module_blocks")?;
    Ok(connection.execute_batch(SHARED_VIEWS)?)
}
