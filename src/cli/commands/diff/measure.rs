//! The flags that say what is compared, and how its amounts are shown. `history` shares them.

use crate::cli::view_args::percentage;
use crate::compare::{Cost, Measure, Scale};
use crate::model::Value;

#[derive(clap::Args)]
pub struct MeasureArgs {
    /// Which cost to compare
    #[arg(long, value_enum, default_value = "self", ignore_case = true)]
    cost: Cost,

    /// The same as --cost total
    #[arg(long, conflicts_with = "cost")]
    total: bool,

    /// Compare shares of each run or, with a label, cost per unit of its number
    #[arg(long, value_name = "LABEL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub normalize: Option<String>,

    /// The most, in percent, that may be put down to the machine's speed [default: 35 for time, 0 for counts of work]
    #[arg(long, value_name = "PCT", value_parser = percentage)]
    max_drift: Option<f64>,
}

impl MeasureArgs {
    pub fn resolve(&self, event: Option<&str>) -> Measure {
        let scale = match self.normalize.as_deref() {
            None => Scale::Absolute,
            Some("") => Scale::Share,
            Some(label) => Scale::Per(label.to_owned()),
        };
        let cost = if self.total { Cost::Total } else { self.cost };
        Measure { cost, scale, max_drift: self.max_drift.map(|percent| percent / 100.0), ..Measure::of(event) }
    }
}

/// A unit that suits the size of the amounts that people are shown.
pub struct Readable {
    divisor: f64,
    pub unit: String,
}

impl Readable {
    pub fn new(unit: &str, largest: f64) -> Self {
        let (prefixes, rest) = match unit.strip_prefix("nanoseconds") {
            Some(rest) => (["ns", "µs", "ms", "s"], rest),
            None => (["", "thousand ", "million ", "billion "], unit),
        };
        let power = (1..prefixes.len()).rfind(|&power| largest >= 10.0 * 1000_f64.powi(power as i32)).unwrap_or(0);
        Self { divisor: 1000_f64.powi(power as i32), unit: format!("{}{rest}", prefixes[power]) }
    }

    pub fn cell(&self, weight: f64) -> Value {
        let amount = weight / self.divisor;
        Value::Real(if amount.abs() < 0.005 { 0.0 } else { (amount * 100.0).round() / 100.0 })
    }

    pub fn text(&self, weight: f64) -> String {
        format!("{:.2} {}", weight / self.divisor, self.unit)
    }
}
