//! Reads and writes a run's profile: its events, tasks, stacks and samples.

mod chains;
mod load;
pub mod samples;
mod save;
pub mod stack_frames;

pub use load::{StoredRun, epm_scope, events, load};
pub use samples::{SampleWriter, for_each_sample};
pub use save::{save_recorded, save_stacks, set_epm_scope};

use anyhow::Result;
use rusqlite::Connection;

use super::runs::RunId;

/// The ids of a run's events, in the order of its profile.
pub fn event_ids(connection: &Connection, run: RunId) -> Result<Vec<i64>> {
    let mut statement = connection.prepare_cached("SELECT id FROM _events WHERE run_id = ? ORDER BY id")?;
    Ok(statement.query_map([run.0], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
