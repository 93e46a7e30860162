//! The flags that say what is compared. `history` shares them.

use crate::cli::view_args::percentage;
use crate::compare::{Cost, Measure, Scale};

#[derive(clap::Args)]
pub struct MeasureArgs {
    /// Which cost to compare
    #[arg(long, value_enum, default_value = "self", ignore_case = true)]
    cost: Cost,

    /// The same as --cost total
    #[arg(long, conflicts_with = "cost")]
    total: bool,

    /// Compare each row's share of its run. With a LABEL, divide costs by that label's value instead, as in --normalize=requests
    #[arg(long, value_name = "LABEL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub normalize: Option<String>,

    /// The largest change, in percent, that a faster or slower machine could explain [default: 35 for time, 0 for counts of work]
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    max_drift: Option<f64>,
}

impl MeasureArgs {
    pub fn resolve(&self, event: Option<&str>) -> Measure {
        let scale = Scale::of(self.normalize.as_deref());
        let cost = if self.total { Cost::Total } else { self.cost };
        Measure { cost, scale, max_drift: self.max_drift.map(|percent| percent / 100.0), ..Measure::of(event) }
    }
}
