//! The amounts of a comparison or a history, in one unit for all.

use crate::model::Value;

/// A unit that suits the size of the amounts that people are shown.
pub struct Readable {
    divisor: f64,
    pub unit: String,
}

impl Readable {
    pub fn new(unit: &str, largest: f64) -> Self {
        let (prefixes, step, rest) = match (unit.strip_prefix("nanoseconds"), unit.strip_prefix("bytes")) {
            (Some(rest), _) => (["ns", "µs", "ms", "s"], 1000_f64, rest),
            (_, Some(rest)) => (["bytes", "KiB", "MiB", "GiB"], 1024.0, rest),
            _ => (["", "thousand ", "million ", "billion "], 1000.0, unit),
        };
        let power = (1..prefixes.len()).rfind(|&power| largest >= 10.0 * step.powi(power as i32)).unwrap_or(0);
        Self { divisor: step.powi(power as i32), unit: format!("{}{rest}", prefixes[power]) }
    }

    pub fn cell(&self, weight: f64) -> Value {
        let amount = weight / self.divisor;
        Value::Real(if amount.abs() < 0.005 { 0.0 } else { (amount * 100.0).round() / 100.0 })
    }

    pub fn text(&self, weight: f64) -> String {
        format!("{:.2} {}", weight / self.divisor, self.unit)
    }
}
