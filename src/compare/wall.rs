//! Wall time without what other programs took, and its change between runs that were recorded apart.

use anyhow::Result;
use itertools::Itertools;

use super::judge::MetricChange;
use super::measured::Measured;
use super::statistics::{Estimate, Sides};
use super::{Change, Side, Verdict};
use crate::model::{Metric, Timing};
use crate::snapshot::Snapshot;

const STANDARD_ERRORS: f64 = 4.0;
/// What waiting for a disk or a scheduler may add between batches: a share of the base's wall time, and nanoseconds.
const USUAL_SHARE: f64 = 0.05;
const USUAL_NS: f64 = 10e6;
/// A single run may have met a cold cache, so this share of a change in it is not believed.
const UNREPEATED: f64 = 0.5;

fn timing(snapshot: &Snapshot<'_>, run: &str) -> Result<Timing> {
    let (duration_ns, blocked_ns, preempted_ns, cpu_ns) =
        snapshot.one("SELECT duration_ns, blocked_ns, preempted_ns, cpu_ns FROM runs WHERE run = ?", [run])?;
    Ok(Timing { duration_ns, blocked_ns, preempted_ns, cpu_ns })
}

fn undisturbed(timing: Timing) -> f64 {
    timing.duration_ns.unwrap_or(0) as f64 - timing.preempted_ns.unwrap_or(0) as f64
}

/// The same, had the time spent running been `factor` times as long.
fn steadied(timing: Timing, factor: f64) -> f64 {
    let blocked = timing.blocked_ns.unwrap_or(0) as f64;
    blocked + (undisturbed(timing) - blocked) * factor
}

/// `cpu` is the verdict on the event. Each run is brought to the speed at which its CPU time is just what that says.
/// `None` unless the runs are recordings of a command from its start to its end.
pub fn of_runs_apart(measured: &Measured<'_>, sides: Sides<'_>, cpu: Change) -> Result<Option<MetricChange>> {
    let (selection, totals) = (&measured.selection, measured.runs.iter().map(|run| run.total).collect_vec());
    let timings: Vec<_> = selection.runs.iter().map(|run| timing(selection.snapshot, run)).try_collect()?;
    let is_whole = |run| {
        selection.snapshot.exists("SELECT 1 FROM runs WHERE run = ? AND format = 'perf.data' AND command NOTNULL AND benchmark NOTNULL AND duration_ns > 0 AND NOT partial", [run])
    };
    if !selection.runs.iter().map(is_whole).process_results(|mut whole| whole.all(|is_whole| is_whole))?
        || totals.contains(&0.0)
    {
        return Ok(None);
    }
    let growth = if matches!(cpu.verdict, Verdict::Slower | Verdict::Faster) { 1.0 + cpu.pct / 100.0 } else { 1.0 };
    let expected = [1.0, growth].map(|factor| factor * sides.means(&totals)[Side::Base]);
    let walls = timings
        .iter()
        .zip(&totals)
        .enumerate()
        .map(|(run, (timing, total))| steadied(*timing, expected[sides.side(run)] / total));
    let walls = walls.collect_vec();
    let means @ [base, head] = sides.means(&walls);
    let luck = match sides.freedom() {
        0.0 => UNREPEATED * (head - base).abs(),
        freedom => STANDARD_ERRORS * (sides.squares(&walls) / freedom * sides.variance_factor()).sqrt(),
    };
    let (net, margin) = (head - base, luck + USUAL_SHARE * base + USUAL_NS);
    let estimate = Estimate { means, net, low: net - margin, high: net + margin };
    // Without switch records, waiting cannot be told from a busy machine.
    let knows_waiting = timings.iter().all(|timing| timing.blocked_ns.is_some());
    let verdict = match estimate.verdict() {
        Verdict::Noise => Verdict::Noise,
        verdict
            if knows_waiting
                || verdict == cpu.verdict && (100.0 * net / base - cpu.pct).abs() <= 100.0 * margin / base =>
        {
            verdict
        }
        _ => Verdict::Inconclusive,
    };
    Ok(Some(MetricChange::new(Metric::WALL_TIME, means, Change::new(verdict, &estimate))))
}
