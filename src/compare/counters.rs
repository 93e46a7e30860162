//! Compares counters and metrics, by the statistics that costs get.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::judge::MetricChange;
use super::measured::{self, Run};
use super::statistics::{Estimate, Estimator, PairedEstimator, Sides};
use super::{Change, DiffRow, Measure, OrderedMap, Scale, Side, Verdict, results};
use crate::model::counters::ALL;
use crate::model::{Event, Metric, StackMethod, suggestion};
use crate::snapshot::Snapshot;

/// The source of a row of `run_metrics`.
pub const METRIC: &str = "metric";
/// What the verdict on runs without samples is about: the first of these that they have.
const LEADING: [&str; 7] =
    ["cpu_time", "cpu-clock", "cycles", "instructions", "wall_time", "cpu_utilisation", "duration_time"];
/// Of these more is better. A rise of anything else counts as slower.
const GOOD: [&str; 12] = [
    "ipc",
    "throughput",
    "frequency",
    "topdown_retiring",
    "tma_retiring",
    "retiring",
    "insn per cycle",
    "%idle",
    "MHz",
    "kbmemfree",
    "kbavail",
    "kbswpfree",
];
/// The error that a value has at the least, as if it were made of this many samples.
const RESOLUTION: f64 = 1e4;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub source: String,
    pub counter: String,
    pub scope: String,
    pub unit: String,
}

/// A counter's value in each of some runs that has it.
pub type Values = OrderedMap<Name, Vec<Option<f64>>>;

/// Metrics first, then counters. A count without a value for all scopes gets their sum.
pub fn values(snapshot: &Snapshot<'_>, runs: &[String], scale: &Scale) -> Result<Values> {
    ensure!(
        *scale != Scale::Share,
        "counters have no shares to compare; give a label to divide by, as in --normalize=requests"
    );
    let sql = "SELECT ?2, metric, ?3, unit, value, unit = 'nanoseconds' FROM run_metrics WHERE run = ?1
               UNION ALL SELECT ?2, metric, ?3, unit, avg(value), 0 FROM observations
               WHERE run = ?1 AND comparison IS NULL GROUP BY metric, unit
               UNION ALL SELECT source, counter, scope, unit, value, kind = 'count' FROM counter_totals
               WHERE run = ?1 AND counter NOT IN ('wall_time', 'peak_memory')
               UNION ALL SELECT source, counter, ?3, unit, sum(value), 1 FROM counter_totals WHERE run = ?1 AND kind = 'count'
               GROUP BY source, counter, unit HAVING max(scope = ?3) = 0";
    snapshot.choose(runs);
    let mut values = Values::default();
    for (position, run) in runs.iter().enumerate() {
        let factor = measured::factor(snapshot, run, 1.0, scale)?;
        for row in snapshot.select(sql, [run, METRIC, ALL])? {
            let (source, counter, scope, unit, value, is_count): (_, _, _, _, f64, bool) = row;
            let name = Name { source, counter, scope, unit };
            values.entry(name).or_insert_with(|| vec![None; runs.len()])[position] =
                Some(if is_count { value * factor } else { value });
        }
    }
    Ok(values)
}

impl Name {
    /// Whether a user's word means this counter, over all scopes.
    pub fn is(&self, word: &str) -> bool {
        self.scope == ALL && is_called(&self.counter, word)
    }

    /// Turns the direction of a change into a verdict.
    pub fn verdict(&self, of_value: Verdict) -> Verdict {
        if self.is_higher_better() { of_value.opposite() } else { of_value }
    }

    pub fn is_higher_better(&self) -> bool {
        GOOD.contains(&self.counter.as_str()) || self.source == METRIC && Metric::new("", &self.unit).is_higher_better()
    }

    /// How much of a change may be the machine's speed. Work and memory do not depend on that.
    pub fn max_drift(&self, measure: &Measure) -> f64 {
        let event = Event::from_perf_name(&self.counter, StackMethod::None).name.replace('_', "-");
        let is_steady =
            measured::counts_work(&event, self.unit.split(' ').next().unwrap_or_default()) && self.counter != "ipc";
        measure.max_drift.unwrap_or(if is_steady || self.is_allocations() { 0.0 } else { measured::USUAL_DRIFT })
    }

    /// A harness counts them exactly.
    fn is_allocations(&self) -> bool {
        self.source == METRIC && self.counter == Metric::ALLOCATIONS.name
    }

    /// The runs as the statistics take them. Small counts vary as samples do.
    pub fn runs(&self, values: &[f64]) -> Vec<Run> {
        let level = values.iter().fold(f64::MIN_POSITIVE, |level, value| value.abs().max(level));
        // A miss rate is a ratio of two large counts, and far finer than sar's shares of clock ticks.
        let is_coarse =
            matches!(self.unit.as_str(), "count" | "percent" | "1/s") && !self.counter.ends_with("_miss_rate");
        let least = if is_coarse && !self.is_allocations() { 1.0_f64.min(level) } else { 0.0 };
        vec![
            Run { name: String::new(), total: 0.0, quantum: (level / RESOLUTION).max(least), factor: 1.0 };
            values.len()
        ]
    }
}

fn is_called(counter: &str, word: &str) -> bool {
    let plain = |name: &str| Event::from_perf_name(name, StackMethod::None);
    let spelt = |name: &str| name.replace(['-', ' '], "_").to_lowercase();
    spelt(counter) == spelt(word) || plain(counter).pmu.is_none() && plain(counter).name == plain(word).name
}

/// The counters that all runs of two sides have, judged.
pub struct Counters {
    judged: Vec<(Name, Estimate, Verdict)>,
}

impl Counters {
    /// With `are_paired`, the sides have their runs in the order of the rounds that measured them.
    pub fn compare(
        snapshot: &Snapshot<'_>,
        [base, head]: [&[String]; 2],
        are_paired: bool,
        measure: &Measure,
    ) -> Result<Self> {
        let shared = values(snapshot, &[base, head].concat(), &measure.scale)?.into_iter();
        // Each counter with the values of both sides, and how many of those are the base's.
        let mut shared = shared
            .filter_map(|(name, values)| Some((name, values.into_iter().collect::<Option<Vec<_>>>()?, base.len())))
            .collect_vec();
        // A result file has its repeats within one run.
        for (name, sides) in results::observed(snapshot, [base, head])? {
            shared.retain(|(other, ..)| *other != name);
            shared.push((name, sides.concat(), sides[Side::Base].len()));
        }
        let tests = shared.iter().filter(|(_, values, _)| !values.iter().all_equal()).count();
        let estimator = |(name, values, base_count): (Name, Vec<f64>, usize)| {
            let runs = name.runs(&values);
            let sides = Sides { runs: &runs, base_count };
            let with_drift = |drift: f64| match are_paired {
                true => PairedEstimator::new(sides, tests).estimate(&values),
                false => Estimator::new(sides, drift, tests).without_reference(&values, drift),
            };
            let estimate = with_drift(name.max_drift(measure));
            let is_in_doubt = estimate.verdict() == Verdict::Noise && with_drift(0.0).verdict() != Verdict::Noise;
            let verdict = if is_in_doubt { Verdict::Inconclusive } else { name.verdict(estimate.verdict()) };
            (name, estimate, verdict)
        };
        Ok(Self { judged: shared.into_iter().map(estimator).collect() })
    }

    /// Those with a verdict come first, then those over all scopes, each by the size of the change.
    pub fn rows(&self) -> Vec<DiffRow> {
        let row = |(name, estimate, verdict): &(Name, Estimate, Verdict)| DiffRow {
            module: name.source.clone(),
            function: name.counter.clone(),
            scope: Some(name.scope.clone()),
            unit: Some(name.unit.clone()),
            verdict: if *verdict == Verdict::Inconclusive { Verdict::Noise } else { *verdict },
            base_weight: estimate.means[Side::Base],
            head_weight: estimate.means[Side::Head],
            delta: estimate.delta(),
            delta_low: estimate.low,
            delta_high: estimate.high,
            net_delta: estimate.net,
            ..DiffRow::default()
        };
        let rank = |row: &DiffRow| (row.verdict == Verdict::Noise, row.scope.as_deref() != Some(ALL));
        let size =
            |row: &DiffRow| row.delta.abs() / (row.base_weight.abs() + row.head_weight.abs()).max(f64::MIN_POSITIVE);
        self.judged.iter().map(row).sorted_by(|a, b| rank(a).cmp(&rank(b)).then(size(b).total_cmp(&size(a)))).collect()
    }

    /// A counter's name, its mean on each side, and its change.
    pub fn find(&self, word: &str) -> Result<(&Name, [f64; 2], Change)> {
        let Some((name, estimate, verdict)) = self.judged.iter().find(|(name, ..)| name.is(word)) else {
            let known =
                self.judged.iter().filter(|(name, ..)| name.scope == ALL).map(|(name, ..)| &name.counter).collect_vec();
            bail!("not all runs have a metric or counter {word}; {}", suggestion(word, "counters", &known))
        };
        Ok((name, estimate.means, Change::new(*verdict, estimate)))
    }

    /// The same, as the judge takes it.
    pub fn metric_change(&self, word: &str) -> Result<MetricChange> {
        let (name, values, change) = self.find(word)?;
        let found = MetricChange::new(Metric::new(&name.counter, &name.unit), values, change);
        let label = if found.is_wall_time() { found.label.clone() } else { name.counter.clone() };
        Ok(MetricChange { label, is_higher_better: name.is_higher_better(), ..found })
    }

    /// The same for the one that stands for the whole.
    pub fn leading(&self, wanted: Option<&str>) -> Result<(&Name, [f64; 2], Change)> {
        let names = self.judged.iter().map(|(name, ..)| name).filter(|name| name.scope == ALL);
        let usual = LEADING.into_iter().find(|word| self.find(word).is_ok());
        match wanted.or(usual).or(names.map(|name| name.counter.as_str()).next()) {
            Some(word) => self.find(word),
            None => bail!("the runs have no counter in common"),
        }
    }

    /// The changes in percent of the number of instructions, and of the cycles that each took.
    pub fn instructions_and_speed(&self) -> Option<[f64; 2]> {
        let ratio =
            |word: &str| self.find(word).ok().map(|(_, [base, head], _)| head / base).filter(|it| it.is_finite());
        let by_event = |event: &str| {
            let parts = self
                .judged
                .iter()
                .filter(|(name, ..)| name.scope == ALL && name.counter.contains(&format!("/{event}/")));
            let [base, head] =
                Side::BOTH.map(|side| parts.clone().map(|(_, estimate, _)| estimate.means[side]).sum::<f64>());
            Some(head / base).filter(|it| it.is_finite())
        };
        Some(
            [ratio("instructions").or_else(|| by_event("instructions"))?, ratio("cpi")?]
                .map(|ratio| 100.0 * (ratio - 1.0)),
        )
    }
}
