//! The readings of the wall clock and the CPU clock that a probe took whenever a harness read its timer.

use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;

use super::{Recording, Site};
use crate::import::TimedPart;
use crate::measure::executor::{Finished, Invocation};

/// The variable that tells a probe where to write.
pub const VARIABLE: &str = "PIPA_DB_CLOCK_LOG";
pub const FILE: &str = "clock-log";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClockReading {
    wall_ns: u64,
    cpu_ns: u64,
}

/// A start of the harness's timer, and its stop.
pub type Window = [ClockReading; 2];

/// The library that is preloaded into C++ and Rust programs. Without a C compiler there is none.
#[derive(Clone)]
pub struct ClockProbe(Option<PathBuf>);

impl ClockProbe {
    pub fn build(site: &Site) -> Self {
        let library = site.scratch.join("libpipa-db-clock.so");
        let compile = || {
            let source = site.write("clock.c", include_str!("probes/clock.c"))?;
            let command = site.running(["cc", "-shared", "-fPIC", "-O2", "-o"]).with_arguments([&library, &source]);
            site.output_of(&command.with_arguments(["-ldl", "-lpthread"]))
        };
        if !library.exists()
            && let Err(error) = compile()
        {
            log::warn!("cannot compile the clock probe: {error:#}");
            return Self(None);
        }
        Self(Some(library))
    }

    pub fn watching(&self, command: Invocation, site: &Site) -> Invocation {
        let log = site.fresh(FILE);
        let Some(library) = &self.0 else { return command };
        command.with_first_in("LD_PRELOAD", ":", library).with_variable(VARIABLE, log)
    }
}

/// It is empty where no probe ran.
pub fn read(site: &Site) -> Vec<ClockReading> {
    let bytes = std::fs::read(site.scratch.join(FILE)).unwrap_or_default();
    let numbers = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    numbers.tuples().map(|(wall_ns, cpu_ns)| ClockReading { wall_ns, cpu_ns }).collect()
}

/// The windows of readings that are starts and stops in turn.
pub fn alternating(readings: &[ClockReading]) -> Vec<Window> {
    readings.as_chunks().0.to_vec()
}

/// The last windows that add up to exactly this time: either one, which may have other readings inside it, or several
/// that follow each other.
pub fn lasting(readings: &[ClockReading], wall_ns: u64) -> Option<Vec<Window>> {
    // For each reading, the length of the window that it ends, together with every second one before it.
    let mut sums = vec![0_u64; readings.len()];
    for end in 1..readings.len() {
        let before = if end > 1 { sums[end - 2] } else { 0 };
        sums[end] = before + readings[end].wall_ns.saturating_sub(readings[end - 1].wall_ns);
    }
    let by_parity = [0, 1].map(|parity| sums.iter().copied().skip(parity).step_by(2).collect_vec());
    let single = |end: usize| {
        let start_ns = readings[end].wall_ns.checked_sub(wall_ns)?;
        let start = readings.binary_search_by_key(&start_ns, |reading| reading.wall_ns).ok()?;
        Some(vec![[readings[start], readings[end]]])
    };
    let several = |end: usize| {
        let before = 2 * by_parity[end % 2].binary_search(&sums[end].checked_sub(wall_ns)?).ok()? + end % 2;
        Some(alternating(readings.get(before + 1..=end)?))
    };
    (1..readings.len()).rev().find_map(|end| single(end).or_else(|| several(end)))
}

pub fn wall_ns(windows: &[Window]) -> f64 {
    windows.iter().map(|[start, stop]| stop.wall_ns as f64 - start.wall_ns as f64).sum()
}

pub fn cpu_ns(windows: &[Window]) -> f64 {
    windows.iter().map(|[start, stop]| stop.cpu_ns as f64 - start.cpu_ns as f64).sum()
}

/// A run's recording, of which only the samples within `windows` count if there are any.
pub fn recording(finished: &Finished, windows: &[Window]) -> Option<Recording> {
    let ranges = windows.iter().map(|[start, stop]| start.wall_ns..stop.wall_ns);
    let ranges: Vec<Range<u64>> = ranges.sorted_by_key(|range| range.start).collect();
    let (timed, timed_cpu_ns) =
        (TimedPart { windows: ranges.into(), scale: 1.0 }, Some(cpu_ns(windows)).filter(|ns| *ns > 0.0));
    Some(Recording { file: finished.recording.clone()?, timed, timed_cpu_ns })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_found_by_their_total_length() {
        let readings = [0, 1000, 1010, 2000, 2030, 3000, 3070, 9000].map(|wall_ns| ClockReading { wall_ns, cpu_ns: 0 });
        let found = |total| {
            let windows = lasting(&readings, total)?;
            Some(windows.iter().map(|[start, stop]| start.wall_ns..stop.wall_ns).collect_vec())
        };
        assert_eq!(found(110), Some(vec![1000..1010, 2000..2030, 3000..3070]));
        assert_eq!(found(2070).map(|windows| (windows.len(), windows[0].start)), Some((1, 1000)));
        assert_eq!(found(111), None);
    }
}
