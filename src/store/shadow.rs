//! Temporary tables that stand in for the file's on one connection, as SQLite looks for a name among those first.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::catalog;
use super::remove::EVENT_TABLES;
use super::runs::{self, RunId, RunRanges};

const PROFILE_TABLES: [&str; 8] =
    ["_events", "_diagnostics", "_sample_labels", "_tasks", "_stacks", "_links", "_samples", "_buckets"];
const PLACE_TABLES: [&str; 2] = ["_locations", "_frames"];

/// A connection that shows only some runs, and of those only what is written to it from now on.
pub struct Shadow<'a> {
    connection: &'a Connection,
    last_run: Option<RunId>,
}

impl<'a> Shadow<'a> {
    /// The runs keep their names and labels. `with_places` hides the binaries' places too.
    pub fn new(connection: &'a Connection, runs: &[RunId], with_places: bool) -> Result<Self> {
        connection.execute_batch("PRAGMA temp.page_size = 16384; PRAGMA temp.cache_size = -262144")?;
        let places = PLACE_TABLES.into_iter().filter(|_| with_places);
        let tables = ["_runs", "_labels"].into_iter().chain(PROFILE_TABLES).chain(EVENT_TABLES).chain(places);
        // A view in the file reads the file's tables, whatever hides them.
        for name in tables.chain(catalog::relations().iter().map(|relation| relation.name)) {
            let select = "SELECT sql FROM main.sqlite_schema WHERE name = ?";
            let definition: String = connection.query_row(select, [name], |row| row.get(0))?;
            connection.execute_batch(&definition.replacen("CREATE", "CREATE TEMP", 1))?;
        }
        let ids = runs.iter().map(|run| run.0).join(", ");
        connection.execute_batch(&format!(
            "INSERT INTO temp._runs SELECT * FROM main._runs WHERE id IN ({ids});
             INSERT INTO temp._labels SELECT * FROM main._labels WHERE run_id IN ({ids})"
        ))?;
        Ok(Self { connection, last_run: None })
    }

    /// Makes a run ready to be written as a new one is, with one more label.
    pub fn begin_run(&mut self, run: RunId, (key, value): (&str, &str)) -> Result<()> {
        let before = self.last_run.replace(run).map(|last| runs::ranges(self.connection, last)).transpose()?;
        let ends = before.map_or([1; 4], |last| [last.samples.end, last.stacks.end, last.chains.end, last.tasks.end]);
        let [samples, stacks, chains, tasks] = ends.map(|end| end..end);
        runs::set_ranges(self.connection, run, &RunRanges { samples, stacks, chains, tasks })?;
        self.connection.execute("INSERT OR REPLACE INTO temp._labels VALUES (?, ?, ?)", (run.0, key, value))?;
        Ok(())
    }
}
