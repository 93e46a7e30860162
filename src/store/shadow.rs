//! Temporary tables that stand in for the file's on one connection, as SQLite looks for a name among those first.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::runs::{self, RunId, RunRanges};
use super::tables::{Link, Stage, TABLES};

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
        let ids = runs.iter().map(|run| run.0).join(", ");
        for table in TABLES {
            let name = table.name;
            let is_hidden = matches!(table.stage, Stage::Naming | Stage::Recording | Stage::Costs)
                || with_places && PLACE_TABLES.contains(&name);
            if !is_hidden {
                continue;
            }
            let select = "SELECT sql FROM main.sqlite_schema WHERE name = ?";
            let definition: String = connection.query_row(select, [name], |row| row.get(0))?;
            connection.execute_batch(&definition.replacen("CREATE", "CREATE TEMP", 1))?;
            if let (Stage::Naming, Link::Id(column, _)) = (table.stage, table.owner) {
                let chosen = format!("SELECT * FROM main.{name} WHERE {column} IN ({ids})");
                connection.execute_batch(&format!("INSERT INTO temp.{name} {chosen}"))?;
            }
        }
        // A view in the file reads the file's tables, whatever hides them.
        let mut views = connection.prepare("SELECT sql FROM main.sqlite_schema WHERE type = 'view'")?;
        for definition in views.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()? {
            connection.execute_batch(&definition.replacen("CREATE VIEW", "CREATE TEMP VIEW IF NOT EXISTS", 1))?;
        }
        Ok(Self { connection, last_run: None })
    }

    /// Makes a run ready to be written as a new one is, with one more label.
    pub fn begin_run(&mut self, run: RunId, (key, value): (&str, &str)) -> Result<()> {
        let before = self.last_run.replace(run).map(|last| runs::ranges(self.connection, last)).transpose()?;
        let ends =
            before.map_or([1; 4], |last| [last.sample_batches.end, last.stacks.end, last.chains.end, last.tasks.end]);
        let [sample_batches, stacks, chains, tasks] = ends.map(|end| end..end);
        runs::set_ranges(self.connection, run, &RunRanges { sample_batches, stacks, chains, tasks })?;
        self.connection.execute("INSERT OR REPLACE INTO temp._labels VALUES (?, ?, ?)", (run.0, key, value))?;
        Ok(())
    }
}
