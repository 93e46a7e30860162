//! The measured values behind a comparison, for a plot of each side by layout.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::outcome::{Details, Figure};
use crate::compare::judge::Cores;
use crate::model::{Map, Metric};
use crate::snapshot::Snapshot;
use crate::store::identity::ComparisonKey;

/// The plots of a page share this many values.
const VALUES: usize = 200_000;
/// The fewest and the most that one side of a plot keeps.
const VALUES_OF_A_SIDE: [usize; 2] = [24, 300];

/// Where a comparison's observations are.
#[derive(Clone)]
pub enum Source {
    /// In the rounds of `ab`.
    Rounds(ComparisonKey),
    /// In the base's and the head's result files.
    Runs([Vec<String>; 2]),
}

/// The values of one metric.
#[derive(Serialize)]
pub struct Plot {
    metric: String,
    unit: String,
    /// How the rounds were run; `None` for result files.
    cores: Option<String>,
    /// How many values there are, of which the groups may hold only some.
    count: usize,
    /// Each layout's number, the base's values and the head's.
    groups: Vec<(Option<i64>, Vec<Figure>, Vec<Figure>)>,
}

/// The values of each side, by cores and then by layout.
type Values = Map<Option<String>, BTreeMap<Option<i64>, [Vec<f64>; 2]>>;

/// Adds a plot for each metric that was judged. One statement serves all comparisons, as `observations` has no index.
pub fn add_plots(snapshot: &Snapshot<'_>, mut wanted: Vec<(Source, &mut Details)>) -> Result<()> {
    let (mut of_keys, mut of_runs) = (Map::default(), Map::<&String, Vec<(usize, usize)>>::default());
    for (position, (source, _)) in wanted.iter().enumerate() {
        match source {
            Source::Rounds(key) => _ = of_keys.insert(key, position),
            Source::Runs(sides) => {
                for (side, runs) in sides.iter().enumerate() {
                    runs.iter().for_each(|run| of_runs.entry(run).or_default().push((position, side)));
                }
            }
        }
    }
    let judged = wanted.iter().flat_map(|(_, details)| &details.metrics).filter(|row| row.is_judged);
    let lists = [
        json!(of_keys.keys().map(|key| &key.name).unique().collect_vec()),
        json!(of_runs.keys().collect_vec()),
        json!(judged.map(|row| &row.metric).unique().collect_vec()),
    ];
    let sql = "SELECT comparison, benchmark, testbed, run, side = 'head', metric, unit, cores, layout, value FROM observations
               WHERE (comparison IN (SELECT value FROM json_each(?1)) OR comparison IS NULL AND run IN (SELECT value FROM json_each(?2)))
                 AND metric IN (SELECT value FROM json_each(?3)) AND judged AND value IS NOT NULL ORDER BY run, round";
    let mut found: Map<(usize, String), (String, Values)> = Map::default();
    snapshot.each_row(sql, lists.map(|list| list.to_string()), |row| {
        let owners = match row.get::<_, Option<bool>>(4)? {
            Some(is_head) => {
                Vec::from_iter(of_keys.get(&ComparisonKey::try_from(row)?).map(|&at| (at, usize::from(is_head))))
            }
            None => of_runs.get(&row.get::<_, String>(3)?).cloned().unwrap_or_default(),
        };
        for (position, side) in owners {
            let (unit, values) = found.entry((position, row.get(5)?)).or_default();
            *unit = row.get::<_, Option<String>>(6)?.unwrap_or_default();
            values.entry(row.get(7)?).or_default().entry(row.get(8)?).or_default()[side].push(row.get(9)?);
        }
        Ok(())
    })?;
    let most = (VALUES / 2 / found.len().max(1)).clamp(VALUES_OF_A_SIDE[0], VALUES_OF_A_SIDE[1]);
    for (position, (_, details)) in wanted.iter_mut().enumerate() {
        let metrics = details.metrics.iter().filter(|row| row.is_judged).map(|row| row.metric.clone());
        let plots = metrics.filter_map(|metric| {
            let (unit, values) = found.remove(&(position, metric.clone()))?;
            plot(metric, unit, values, most)
        });
        details.plots = plots.collect();
    }
    Ok(())
}

/// Rounds on a shared core tell CPU time best, and only those on all cores tell wall time.
fn plot(metric: String, unit: String, values: Values, most: usize) -> Option<Plot> {
    let best = if metric == Metric::WALL_TIME.name { Cores::All } else { Cores::Shared };
    let (cores, layouts) = values.into_iter().max_by_key(|(cores, _)| cores.as_deref() == Some(best.name()))?;
    let count: usize = layouts.values().flatten().map(Vec::len).sum();
    let every_nth = |values: Vec<f64>| {
        values.into_iter().step_by(count.div_ceil(2 * most)).map(|value| Figure(Some(value))).collect()
    };
    let groups = layouts.into_iter().map(|(layout, [base, head])| (layout, every_nth(base), every_nth(head)));
    Some(Plot { metric, unit, cores, count, groups: groups.collect() })
}
