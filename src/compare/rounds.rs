//! The runs that `ab` sampled, round by round, and the measurement that they were part of.

use anyhow::Result;
use itertools::Itertools;

use super::judge::{Change, Cores, MetricChange, Paired};
use super::{OrderedMap, Side, Verdict};
use crate::model::Metric;
use crate::snapshot::Snapshot;
use crate::store::identity::ComparisonKey;

/// The label whose value the two runs of a round share.
pub const ROUND: &str = "round";
/// The label that says how a round was run: [`Cores::name`].
pub const CORES: &str = "cores";

/// The base's and the head's run in each round.
#[derive(Clone, Default)]
pub struct SampledRounds {
    pub shared: Vec<[String; 2]>,
    pub solo: Vec<[String; 2]>,
}

impl SampledRounds {
    /// The rounds that have one run on each side, if there are any.
    pub(super) fn find(snapshot: &Snapshot<'_>, runs: [&[String]; 2]) -> Result<Option<Self>> {
        let sql = "SELECT r.value, c.value FROM run_labels r JOIN run_labels c USING (run) WHERE run = ? AND r.key = ? AND c.key = ?";
        let mut found: OrderedMap<(String, String), [Vec<String>; 2]> = OrderedMap::default();
        for side in Side::BOTH {
            snapshot.choose(runs[side]);
            for run in runs[side] {
                for round in snapshot.select(sql, [run, ROUND, CORES])? {
                    found.entry(round).or_default()[side].push(run.clone());
                }
            }
        }
        let mut rounds = Self::default();
        for ((_, cores), [base, head]) in found {
            if let ([base], [head]) = (&base[..], &head[..])
                && base != head
            {
                let kind = if cores == Cores::Shared.name() { &mut rounds.shared } else { &mut rounds.solo };
                kind.push([base.clone(), head.clone()]);
            }
        }
        Ok((!rounds.for_cpu().is_empty()).then_some(rounds))
    }

    /// The rounds that tell CPU time best.
    pub fn for_cpu(&self) -> &[[String; 2]] {
        if self.shared.is_empty() { &self.solo } else { &self.shared }
    }

    /// What `ab` found when it took these samples. Of several measurements, it is the closest.
    pub(super) fn stored_measurement(&self, snapshot: &Snapshot<'_>) -> Result<Option<Paired>> {
        // A later `diff --save` may be of the same runs, so the first comparison is `ab`'s own.
        let sql = "SELECT c.comparison, c.benchmark, c.testbed, u.side = 'head', c.doubt, c.layout_pct FROM comparison_runs u
                   JOIN comparisons c ON c.comparison = u.comparison AND c.benchmark IS u.benchmark AND c.testbed IS u.testbed
                   WHERE u.run = ? AND c.paired ORDER BY c.saved_at LIMIT 1";
        type Found = (String, Option<String>, Option<String>, bool, Option<String>, Option<f64>);
        let found = self.for_cpu().iter().map(|[base, _]| snapshot.select::<Found>(sql, [base]));
        let mut measurements = Vec::new();
        for (name, benchmark, testbed, is_reversed, doubt, layout_pct) in found
            .flatten_ok()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .unique_by(|it| (it.0.clone(), it.1.clone(), it.2.clone()))
        {
            let changes = stored_changes(snapshot, &ComparisonKey { name, benchmark, testbed }, is_reversed)?;
            if changes.first().is_some_and(|first| first.metric == Metric::CPU_TIME) {
                measurements.push(Paired { changes, doubt, layout_pct, ..Paired::default() });
            }
        }
        let margin = |paired: &Paired| paired.changes[0].change.margin_pct();
        Ok(measurements.into_iter().min_by(|a, b| margin(a).total_cmp(&margin(b))))
    }
}

/// CPU time comes first, and then wall time.
fn stored_changes(snapshot: &Snapshot<'_>, key: &ComparisonKey, is_reversed: bool) -> Result<Vec<MetricChange>> {
    let sql = format!(
        "SELECT metric, unit, verdict, base_value, head_value, delta_pct, low_pct, high_pct FROM comparison_metrics
         WHERE {} ORDER BY metric <> 'cpu_time', metric <> 'wall_time', metric",
        ComparisonKey::CONDITION
    );
    type Number = Option<f64>;
    let change = |(name, unit, verdict, base, head, pct, low, high): (
        String,
        String,
        String,
        Number,
        Number,
        Number,
        Number,
        Number,
    )| {
        let change = Change {
            verdict: Verdict::named(&verdict),
            pct: pct.unwrap_or(f64::INFINITY),
            low_pct: low.unwrap_or(-100.0),
            high_pct: high.unwrap_or(f64::INFINITY),
        };
        let [base, head] = [base, head].map(Option::unwrap_or_default);
        let (values, change) = if is_reversed { ([head, base], change.reversed()) } else { ([base, head], change) };
        MetricChange::new(Metric::new(name, unit), values, change)
    };
    Ok(snapshot.select(&sql, key.parameters())?.into_iter().map(change).collect())
}

/// The runs of each side, in the order of their rounds.
pub(super) fn sides(rounds: &[[String; 2]]) -> [Vec<String>; 2] {
    Side::BOTH.map(|side| rounds.iter().map(|round| round[side].clone()).collect())
}
