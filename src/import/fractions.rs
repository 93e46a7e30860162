//! Counts that have fractions. Weights are whole numbers, and an event has the same unit in every run.
//!
//! So such counts are rounded. Where that would distort the profile, a second event has them in millionths.

use anyhow::Result;

use crate::model::{DiagnosticKind, Event, EventIndex, ProfileBuilder, Quantity, Unit};

const MILLION: i64 = 1_000_000;
/// The share of all counts that rounding may move before the exact ones are kept too.
const TOLERATED_SHARE: f64 = 0.01;

/// What rounding does to a profile's counts. It must have seen them all before the first is stored.
#[derive(Default)]
pub struct Rounding {
    total: f64,
    moved: f64,
    fractions: i64,
}

impl Rounding {
    pub fn see(&mut self, count: f64) {
        self.total += count.abs();
        self.moved += (count - count.round()).abs();
        self.fractions += i64::from(count.fract() != 0.0);
    }

    fn distorts(&self) -> bool {
        self.moved > TOLERATED_SHARE * self.total
    }

    /// Adds `event`, and the one in millionths if that is needed. With each comes its number of parts in a count.
    pub fn events(&self, event: Event, builder: &mut ProfileBuilder<'_>) -> Result<Vec<(EventIndex, i64)>> {
        let quantity = Quantity { unit: Unit::PartsOfCount(MILLION as u64), ..event.quantity.clone() };
        let exact = Event::new(&format!("{}_millionths", event.name), quantity, event.stack_method);
        let events = [Some((event, 1)), self.distorts().then_some((exact, MILLION))];
        events.into_iter().flatten().map(|(event, parts)| Ok((builder.event(event)?, parts))).collect()
    }

    pub fn report(&self, builder: &mut ProfileBuilder<'_>) {
        if self.fractions > 0 {
            let kept = if self.distorts() { "; the event whose name ends in _millionths has them exactly" } else { "" };
            let message = format!("counts with fractions were rounded to whole ones{kept}");
            builder.diagnose(DiagnosticKind::AdjustedWeight, None, self.fractions, message);
        }
    }
}

/// Rounds a sequence of counts so that its total stays right: what one loses goes to the next.
#[derive(Default)]
pub struct Remainder(f64);

impl Remainder {
    /// The whole number to add to a count's whole part, for its `fraction`.
    pub fn round(&mut self, fraction: f64) -> i64 {
        if fraction == 0.0 {
            return 0;
        }
        let rounded = (self.0 + fraction + 0.5).floor();
        self.0 += fraction - rounded;
        rounded as i64
    }
}
