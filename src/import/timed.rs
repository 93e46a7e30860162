//! The part of a recording that a benchmark's harness timed.

use std::ops::Range;
use std::sync::Arc;

/// By default it is the whole recording, as it is.
#[derive(Clone, Debug)]
pub struct TimedPart {
    /// Nanoseconds of the monotonic clock, in order. With none, all samples are kept.
    pub windows: Arc<[Range<u64>]>,
    /// Weights are multiplied by this, so that runs of different numbers of iterations can be compared.
    pub scale: f64,
}

impl Default for TimedPart {
    fn default() -> Self {
        Self { windows: Arc::default(), scale: 1.0 }
    }
}

impl TimedPart {
    #[inline]
    pub(super) fn holds(&self, time: Option<u64>) -> bool {
        let is_inside = |time: u64| {
            let next = self.windows.partition_point(|window| window.end <= time);
            self.windows.get(next).is_some_and(|window| window.start <= time)
        };
        self.windows.is_empty() || time.is_none_or(is_inside)
    }

    #[inline]
    pub(super) fn scaled(&self, weight: i64) -> i64 {
        if self.scale == 1.0 { weight } else { (weight as f64 * self.scale).round() as i64 }
    }
}
