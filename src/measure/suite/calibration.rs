//! Finds how many iterations make a round of a benchmark. Both sides get the same number.

use std::time::Duration;

/// The timed part of a round takes at least the first of these. Where starting and set-up take long, it grows towards
/// the second, so that they do not take all of the time.
const TIMED: [Duration; 2] = [Duration::from_millis(40), Duration::from_millis(200)];
const NEAR_ENOUGH: f64 = 0.6;
/// Untimed work may come with every iteration. The iterations stop growing once it takes this long,
const MOST_UNTIMED: Duration = Duration::from_millis(400);
/// and never grow so fast that one run could take longer than this.
const LONGEST_STEP: Duration = Duration::from_secs(3);

/// What the slower side of a run took.
#[derive(Clone, Copy)]
pub struct Cost {
    /// The iterations that the harness really ran.
    pub iterations: u64,
    pub timed: Duration,
    /// Its share of the rest of its process.
    pub untimed: Duration,
}

pub struct Calibration {
    pub iterations: u64,
    /// How long they should take.
    pub time: Duration,
    pub is_done: bool,
    first: Option<Cost>,
    last_iterations: u64,
}

impl Calibration {
    pub fn new() -> Self {
        Self { iterations: 1, time: TIMED[0], is_done: false, first: None, last_iterations: 0 }
    }

    pub fn learn(&mut self, cost: Cost) {
        let is_first = self.first.is_none();
        let set_up = self.first.get_or_insert(cost).untimed;
        self.time = set_up.clamp(TIMED[0], TIMED[1]);
        let with_iterations = if is_first { cost.untimed } else { cost.untimed.saturating_sub(set_up) };
        // Some harnesses, and some benchmarks, choose their iterations themselves.
        let is_own_choice = cost.iterations <= self.last_iterations || is_first && cost.iterations > 1000;
        let is_mostly_untimed = !is_first && with_iterations > MOST_UNTIMED.max(set_up);
        self.is_done = cost.timed >= self.time.mul_f64(NEAR_ENOUGH) || is_own_choice || is_mostly_untimed;
        if !self.is_done {
            let safe = LONGEST_STEP.div_duration_f64(with_iterations).clamp(10.0, 1000.0);
            let growth = self.time.div_duration_f64(cost.timed).min(safe);
            // Go's own limit, which a loop that was optimised away would pass.
            self.iterations = (self.iterations as f64 * growth).ceil().min(1e9) as u64;
            self.last_iterations = cost.iterations;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The iterations that are settled on, and the longest run on the way there.
    fn calibrated(timed_ns: u64, untimed_ns: u64, set_up: Duration) -> (u64, Duration) {
        let (mut calibration, mut longest) = (Calibration::new(), Duration::ZERO);
        while !calibration.is_done {
            let iterations = calibration.iterations;
            let [timed, untimed] = [timed_ns, untimed_ns].map(|each| Duration::from_nanos(each * iterations));
            longest = longest.max(set_up + timed + untimed);
            calibration.learn(Cost { iterations, timed, untimed: set_up + untimed });
        }
        (calibration.iterations, longest)
    }

    #[test]
    fn the_timed_part_gets_its_time_unless_untimed_work_grows_with_it() {
        let start = Duration::from_millis(5);
        assert_eq!(calibrated(1000, 0, start).0, 40_000);
        assert_eq!(calibrated(1000, 0, Duration::from_secs(1)).0, 200_000);
        assert_eq!(calibrated(2_000_000_000, 0, start).0, 1);
        assert_eq!(calibrated(0, 0, start).0, 1_000_000_000);
        assert!(calibrated(10, 100_000, start).1 < Duration::from_secs(4));
    }
}
