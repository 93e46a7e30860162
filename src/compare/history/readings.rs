//! Gathers what was measured of each benchmark as a whole: by runs, and by paired comparisons.

use anyhow::Result;
use itertools::Itertools;

use super::chain::LogChange;
use super::points::{self, Fitness, RunFacts, is_main_line};
use crate::compare::OrderedMap;
use crate::model::{Event, Map, Metric, Set, Unit};
use crate::snapshot::{EXECUTIONS, Snapshot};
use crate::store::benchmark_points::MetricName;
use crate::store::identity::ComparisonKey;

/// These explain one measurement, and vary too much with the machine to be followed over commits.
const DETAILS: [Metric; 8] = [
    Metric::ELAPSED_TIME,
    Metric::BLOCKED_TIME,
    Metric::USER_TIME,
    Metric::SYSTEM_TIME,
    Metric::MINOR_FAULTS,
    Metric::MAJOR_FAULTS,
    Metric::VOLUNTARY_SWITCHES,
    Metric::INVOLUNTARY_SWITCHES,
];

/// What one metric of a benchmark read at one commit, in one run or on one side of a comparison.
pub struct Reading {
    /// A comparison's side counts as a run of its commit.
    pub run: RunFacts,
    pub is_of_comparison: bool,
    pub unit: String,
    /// `None` where an earlier format stored only the change.
    pub value: Option<f64>,
}

#[derive(Default)]
pub struct Readings {
    pub readings: Vec<Reading>,
    /// The base's commit, the head's, and the change between them.
    pub paired: Vec<([String; 2], LogChange)>,
}

pub type ByMetric = OrderedMap<MetricName, Readings>;

/// The metric that the sum of an event's weights is.
pub fn metric_of_event(event: &str) -> String {
    if Event::CPU_TIME.contains(&event) { Metric::CPU_TIME.name.into() } else { Event::common_name(event).to_owned() }
}

pub fn gather(snapshot: &Snapshot<'_>, is_wanted: &dyn Fn(&Option<String>) -> bool) -> Result<ByMetric> {
    let mut gathered = ByMetric::default();
    let compared_runs = add_comparisons(snapshot, is_wanted, &mut gathered)?;
    let mut runs = points::all_runs(snapshot)?;
    points::keep_fittest(&mut runs);
    // The runs of a paired comparison only say where the time went. Its rounds say how much that was.
    runs.retain(|run| {
        run.commit.is_some()
            && run.fitness != Fitness::Unfit
            && is_wanted(&run.benchmark)
            && !compared_runs.contains(&run.name)
    });
    add_runs(snapshot, &runs, &mut gathered)?;
    gathered.retain(|name, _| DETAILS.iter().all(|detail| detail.name != name.metric));
    Ok(gathered)
}

/// Returns the runs of the paired comparisons.
fn add_comparisons(
    snapshot: &Snapshot<'_>,
    is_wanted: &dyn Fn(&Option<String>) -> bool,
    gathered: &mut ByMetric,
) -> Result<Set<String>> {
    let mut runs_of: Map<ComparisonKey, Vec<String>> = Map::default();
    snapshot.each_row("SELECT comparison, benchmark, testbed, run FROM comparison_runs", [], |row| {
        runs_of.entry(row.try_into()?).or_default().push(row.get(3)?);
        Ok(())
    })?;
    let (mut compared_runs, mut counted) = (Set::default(), Map::default());
    let sql = "SELECT comparison, benchmark, testbed, branch, base_commit, head_commit, saved_at FROM comparisons
               WHERE paired = 1 ORDER BY saved_at, comparison";
    snapshot.each_row(sql, [], |row| {
        let key = ComparisonKey::try_from(row)?;
        let runs = runs_of.remove(&key).unwrap_or_default();
        // `diff --save` on the runs of `ab` measures nothing new, and may have filtered them.
        let is_repeat = runs.iter().any(|run| compared_runs.contains(run));
        compared_runs.extend(runs);
        if !is_repeat && is_wanted(&key.benchmark) {
            let (branch, saved_at): (Option<String>, Option<String>) = (row.get(3)?, row.get(6)?);
            // What the head of a main line was compared with is on that line too.
            let branches = [branch.clone().filter(|branch| is_main_line(branch)), branch];
            let commits = [row.get(4)?, row.get(5)?];
            let sides = commits
                .into_iter()
                .zip(branches)
                .map(|(commit, branch)| RunFacts::of_side(commit, branch, saved_at.clone()));
            counted.insert(key, (counted.len(), sides.collect_vec()));
        }
        Ok(())
    })?;
    let mut found = Vec::new();
    let sql =
        "SELECT comparison, benchmark, testbed, metric, unit, base_value, head_value, delta_pct, low_pct, high_pct
               FROM comparison_metrics";
    snapshot.each_row(sql, [], |row| {
        let key = ComparisonKey::try_from(row)?;
        if let Some((order, sides)) = counted.get(&key) {
            let name = MetricName { benchmark: key.benchmark, testbed: key.testbed, metric: row.get(3)? };
            let (pct, low, high): (Option<f64>, Option<f64>, Option<f64>) = (row.get(7)?, row.get(8)?, row.get(9)?);
            let change = pct.and_then(|pct| LogChange::of_percent(pct, low.zip(high)));
            let unit = row.get::<_, Option<String>>(4)?.unwrap_or_default();
            found.push((order, name, unit, sides, [row.get(5)?, row.get(6)?], change));
        }
        Ok(())
    })?;
    for (_, name, unit, sides, values, change) in found.into_iter().sorted_by_key(|(order, ..)| *order) {
        let Readings { readings, paired } = gathered.entry(name).or_default();
        let clean = sides.iter().zip(values).filter(|(side, _)| side.commit.is_some());
        readings.extend(clean.map(|(side, value)| Reading {
            run: side.clone(),
            is_of_comparison: true,
            unit: unit.clone(),
            value,
        }));
        // Too few rounds for bounds say little, and their errors would add up along the chain. Those of values do not.
        let change = change.filter(|change: &LogChange| change.margin.is_some() || values.contains(&None));
        paired.extend(sides.iter().filter_map(|side| side.commit.clone()).collect_array().zip(change));
    }
    Ok(compared_runs)
}

fn add_runs(snapshot: &Snapshot<'_>, runs: &[RunFacts], gathered: &mut ByMetric) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    snapshot.choose(&runs.iter().map(|run| run.name.clone()).collect_vec());
    // Where two of these have a metric of one run, the first counts.
    let sources = [
        "SELECT run, metric, unit, avg(value) FROM observations WHERE comparison IS NULL GROUP BY 1, 2, 3".to_owned(),
        "SELECT run, event, unit, 1e0 * weight FROM events ORDER BY run, event".to_owned(),
        format!("SELECT run, '{EXECUTIONS}', '{EXECUTIONS}', total(line_executions) FROM coverage_files GROUP BY 1"),
        "SELECT run, metric, unit, value FROM run_metrics WHERE metric IN ('cpu_time', 'wall_time', 'peak_memory')"
            .to_owned(),
    ];
    let mut of_runs: Map<String, OrderedMap<String, (String, f64)>> = Map::default();
    for sql in sources {
        for (run, name, unit, value) in snapshot.select::<(String, String, String, f64)>(&sql, [])? {
            let (unit, factor) = Unit::named(&unit).canonical();
            of_runs.entry(run).or_default().entry(metric_of_event(&name)).or_insert((unit.to_string(), value * factor));
        }
    }
    for run in runs {
        for (metric, (unit, value)) in of_runs.remove(&run.name).unwrap_or_default() {
            let name = MetricName { benchmark: run.benchmark.clone(), testbed: run.testbed.clone(), metric };
            let reading = Reading { run: run.clone(), is_of_comparison: false, unit, value: Some(value) };
            gathered.entry(name).or_default().readings.push(reading);
        }
    }
    Ok(())
}
