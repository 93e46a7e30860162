//! The sample filters that every view, `diff` and `export` take.

use anyhow::Result;

use crate::cli::terminal;
use crate::snapshot::Snapshot;
use crate::snapshot::filter::Filters;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// The event to use, such as cycles or off-cpu [default: CPU time or cycles]
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,

    #[command(flatten)]
    pub samples: Filters,
}

impl FilterArgs {
    /// Makes the snapshot show `runs` as the filters leave them. `--event` is left to the caller, who passes it to
    /// `Selection::event`.
    pub fn apply(&self, snapshot: &Snapshot<'_>, runs: &[String]) -> Result<()> {
        self.samples.apply(snapshot, runs)?.iter().for_each(|warning| terminal::warn(warning));
        Ok(())
    }

    /// The filters in force, as they could be typed; `None` if `apply` changes nothing.
    pub fn describe(&self) -> Option<String> {
        self.samples.describe()
    }

    /// Names the filters on standard error, for output that has no heading to do it.
    pub fn announce(&self) {
        self.describe().iter().for_each(|words| terminal::note(&format!("filters: {words}")));
    }
}
