//! Takes in the runs of another database.

use anyhow::{Result, bail};

use super::ingest::{Naming, Outcome};
use crate::import::input::Input;
use crate::store::Database;

pub fn ingest(_database: &Database, _input: &Input, _naming: &Naming) -> Result<Vec<Outcome>> {
    bail!("not built yet")
}
