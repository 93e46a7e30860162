//! The change of the whole of two sides that were recorded apart.
//!
//! Such runs cannot tell a slower program from a slower machine. Code that did not change can, as far as it
//! was given the same work. Where a change may be the machine's, the verdict is inconclusive.

use anyhow::Result;
use itertools::Itertools;

use super::estimating::{estimate, estimator_of};
use super::identity::MatchedFunction;
use super::measured::Measured;
use super::rows::{Tallier, Tally};
use super::statistics::{Estimate, Estimator, Sides, Yardstick};
use super::{Change, Status, Verdict};
use crate::model::Set;

/// Code that is known to be unchanged measures the machine only if each side has this many samples of it,
/// or if no other code seems unchanged.
const TELLING_SAMPLES: f64 = 100.0;
/// The functions with a verdict speak for the whole if the rest takes back less than this share of their change.
const MOSTLY: f64 = 0.5;
/// A machine is unsteady if repeats spread by this fraction, or if its speed differs by twice that between the sides.
/// It then slows code unevenly: a busy neighbour on the core may double one function's time, and add a fifth to the rest.
const UNSTEADY: f64 = 0.05;

/// What the machine's speed is read from.
pub(super) struct SpeedReference {
    pub yardstick: Yardstick,
    /// If not, its code cannot be seen. It can then show that the machine held still, and never that it did not.
    pub is_known_unchanged: bool,
    /// All the functions that are known to be unchanged, also those that did not move with the yardstick.
    unchanged: Set<MatchedFunction>,
}

impl SpeedReference {
    pub fn find(tallier: &mut Tallier<'_>, sides: Sides<'_>, max_drift: f64) -> Result<Self> {
        let (mut known, mut unseen) = (Vec::new(), Vec::new());
        for id in tallier.own_costs.keys().copied().collect_vec() {
            if matches!(tallier.describe(id)?.status, Status::Same | Status::Renamed) {
                if tallier.identity.is_known_unchanged(id)? { &mut known } else { &mut unseen }.push(id);
            }
        }
        let of = |ids: &[_]| {
            Yardstick::new(sides, ids.iter().map(|id: &MatchedFunction| (id.index(), tallier.own_costs[id].as_slice())))
        };
        let (of_known, of_all) = (of(&known), of(&[known.as_slice(), &unseen].concat()));
        let unchanged = known.into_iter().collect();
        let samples =
            |yardstick: &Yardstick| sides.samples(&yardstick.levels).into_iter().fold(f64::INFINITY, f64::min);
        if samples(&of_known) >= TELLING_SAMPLES.min(samples(&of_all) / 2.0) {
            return Ok(Self { yardstick: of_known, is_known_unchanged: true, unchanged });
        }
        let may_be_drift = Estimator::new(sides, max_drift, 1).may_be_drift(&of_all.levels);
        Ok(Self {
            yardstick: if may_be_drift { of_all } else { Yardstick::none(sides) },
            is_known_unchanged: false,
            unchanged,
        })
    }

    /// The levels to hold a row against: those of the other functions than its own.
    pub fn beside(&self, tallier: &Tallier<'_>, tally: &Tally) -> Vec<f64> {
        let without = |id: MatchedFunction| Some(self.yardstick.without(id.index(), tallier.own_costs.get(&id)?));
        tally.owner.and_then(without).unwrap_or_else(|| self.yardstick.levels.clone())
    }
}

/// `functions` are the tallies of each function's own cost. `has_two_commits` tells that each side is of a commit
/// of its own.
pub(super) fn change(
    measured: &Measured<'_>,
    sides: Sides<'_>,
    tallier: &Tallier<'_>,
    functions: &[Tally],
    reference: &SpeedReference,
    has_two_commits: bool,
) -> Change {
    let totals = measured.runs.iter().map(|run| run.total).collect_vec();
    let (estimator, levels) = (estimator_of(measured, sides, functions), Some(reference.yardstick.levels.as_slice()));
    // A commit that left every binary as it was, such as one to the docs, gives no reason to blame any function.
    let is_blameless = has_two_commits && tallier.identity.has_same_binaries() && sides.spread(&totals) > UNSTEADY;
    let of_total = estimator.allowing_for_drift(&totals, levels.filter(|_| !is_blameless));
    let has_drifted =
        estimator.machine_factor(&reference.yardstick.levels).is_some_and(|factor| factor.ln().abs() > 2.0 * UNSTEADY);
    let may_speak = |tally: &&Tally| {
        !(is_blameless || has_drifted && tally.owner.is_some_and(|id| reference.unchanged.contains(&id)))
    };
    let as_measured = Estimator::new(sides, 0.0, 1).without_reference(&totals, 0.0);
    let of_function = |tally| {
        estimate(tally, sides, |weights| estimator.allowing_for_drift(weights, Some(&reference.beside(tallier, tally))))
    };
    let significant =
        functions.iter().filter(may_speak).map(of_function).filter(|row| row.verdict() != Verdict::Noise).collect_vec();
    let net = estimator.net_of(&totals, &reference.yardstick.levels);
    let best = match of_total.verdict() {
        Verdict::Noise => of_functions(&significant, net, of_total.means).unwrap_or(of_total),
        _ => of_total,
    };
    let verdict = match (best.verdict(), as_measured.verdict()) {
        (best, Verdict::Noise) => best,
        (Verdict::Noise, _) if measured.max_drift == 0.0 => Verdict::Noise,
        (Verdict::Noise, _) => Verdict::Inconclusive,
        (best, measured) if best == measured || reference.is_known_unchanged => best,
        _ => Verdict::Inconclusive,
    };
    // What is left in doubt is shown as it was measured.
    let doubtful =
        Estimate { net: as_measured.net, low: of_total.low.min(0.0), high: of_total.high.max(0.0), ..of_total };
    Change::new(verdict, if verdict == Verdict::Inconclusive { &doubtful } else { &best })
}

/// A change in a few functions shows there long before it shows in the total. It is that of the whole
/// unless the other functions, each too little for a verdict, take it back. `net` is the change of them all.
fn of_functions(significant: &[Estimate], net: f64, means: [f64; 2]) -> Option<Estimate> {
    let sum: f64 = significant.iter().map(|row| row.net).sum();
    let margin =
        |distance: fn(&Estimate) -> f64| significant.iter().map(|row| distance(row).powi(2)).sum::<f64>().sqrt();
    let (low, high) = (sum - margin(|row| row.net - row.low), sum + margin(|row| row.high - row.net));
    let kept = (net / sum).min(1.0);
    let estimate = Estimate { means, net: sum * kept, low: low.min(low * kept), high: high.max(high * kept) };
    (kept >= MOSTLY && estimate.verdict() != Verdict::Noise).then_some(estimate)
}
