//! The value of each counter and metric at each commit, and where it stepped.

use anyhow::Result;
use itertools::Itertools;

use super::keys::Keys;
use super::{History, RunFacts, Series, Step, Trend, by_testbed_and_benchmark, commits, points, steps_of};
use crate::compare::Measure;
use crate::compare::counters::{self, Name};
use crate::compare::measured::Measured;
use crate::compare::rows::Sums;
use crate::model::Map;
use crate::model::counters::ALL;
use crate::snapshot::{Selection, Snapshot};
use crate::store::Symbol;

/// One counter in the runs of one benchmark that have it.
pub struct CounterTrend {
    pub trend: Trend,
    pub name: Name,
    /// One for each run of the points, in order.
    values: Vec<f64>,
}

/// Counters are taken over all scopes.
pub fn trends(snapshot: &Snapshot<'_>, runs: &[RunFacts], measure: &Measure) -> Result<Vec<CounterTrend>> {
    let (commits, mut trends) = (commits::arranged(snapshot, false)?, Vec::new());
    for group in by_testbed_and_benchmark(runs) {
        let names = group.iter().map(|run| run.name.clone()).collect_vec();
        for (name, values) in
            counters::values(snapshot, &names, &measure.scale)?.into_iter().filter(|(name, _)| name.scope == ALL)
        {
            let by_run: Map<_, _> = names.iter().zip(values).filter_map(|(run, value)| Some((run, value?))).collect();
            let having = group.iter().copied().filter(|run| by_run.contains_key(&run.name)).collect_vec();
            let points = points::in_order(&having, &commits);
            let values = points.iter().flat_map(|point| &point.runs).map(|run| by_run[run]).collect();
            let benchmark = having.last().and_then(|run| run.benchmark.clone());
            let trend = Trend { benchmark, testbed: group[0].testbed.clone(), event: name.counter.clone(), points };
            trends.push(CounterTrend { trend, name, values });
        }
    }
    Ok(trends)
}

impl CounterTrend {
    pub fn history(&self, snapshot: &Snapshot<'_>, measure: &Measure) -> Result<History<'_>> {
        let (Self { trend, name, values }, points) = (self, &self.trend.points);
        let mut starts = vec![0];
        points.iter().for_each(|point| starts.push(starts[starts.len() - 1] + point.runs.len()));
        let runs_of = |at: usize| starts[at]..starts[at + 1];
        let measured = Measured {
            selection: Selection::new(snapshot, points.iter().flat_map(|point| point.runs.clone()).collect())?,
            runs: name.runs(values),
            event: name.counter.clone(),
            unit: name.unit.clone(),
            max_drift: name.max_drift(measure),
            has_totals: false,
        };
        let names = Symbol { module: name.source.clone(), function: name.counter.clone() };
        let costs = Sums::from_iter([(Keys::default().of(&names), values.clone())]);
        let steps = steps_of(&measured, points, &runs_of, &costs, None).into_values().flatten();
        let (drifts, steps) =
            steps.map(|step| Step { verdict: name.verdict(step.verdict), ..step }).partition(|it| it.since.is_some());
        let series = Series {
            names,
            former_names: Vec::new(),
            weights: (0..points.len())
                .map(|at| values[runs_of(at)].iter().sum::<f64>() / runs_of(at).len() as f64)
                .collect(),
            steps,
            drifts,
        };
        Ok(History { trend, unit: name.unit.clone(), totals: series.weights.clone(), series: vec![series] })
    }
}
