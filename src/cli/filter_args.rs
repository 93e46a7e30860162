//! The sample filters that every view, `diff` and `export` take.

use anyhow::Result;

use crate::store::Database;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// The event; by default the one with the most samples
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,
}

impl FilterArgs {
    /// Makes the relations on this connection show `runs` as the filters leave them. The file is not changed.
    /// `--event` is left to the caller, who passes it to `query::selector::event`.
    pub fn apply(&self, _database: &Database, _runs: &[String]) -> Result<()> {
        Ok(())
    }

    /// The filters in force, in words; `None` if `apply` changes nothing.
    pub fn describe(&self) -> Option<String> {
        None
    }
}
