use anyhow::{Result, bail};

use super::{Context, Input};
use crate::model::ProfileBuilder;

pub fn read(_input: &Input, _context: &Context<'_>, _builder: &mut ProfileBuilder<'_>) -> Result<()> {
    bail!("not built yet")
}
