//! The cost of every function at each commit, and where it stepped.

mod points;
mod steps;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rusqlite::Connection;

pub use points::{Point, strays};
pub use steps::Step;

use super::Side;
use super::identity::Identity;
use super::measured::{Cost, Measure, Measured};
use super::rows::Sums;
use super::statistics::{DECISIVE_SAMPLES, Sides};
use crate::binary::names::base_name;
use crate::compare::OrderedMap;
use crate::model::{Map, suggestion};
use crate::snapshot::selector;

#[derive(Clone)]
pub struct HistoryRequest<'a> {
    pub runs: &'a [String],
    /// Whether to bill the innermost inlined function, and not the symbol that ran.
    pub by_source: bool,
    pub measure: Measure,
}

impl<'a> HistoryRequest<'a> {
    /// By symbol, on absolute self cost.
    pub fn new(runs: &'a [String], event: Option<&str>) -> Self {
        Self { runs, by_source: false, measure: Measure::of(event) }
    }

    fn relation(&self) -> &'static str {
        if self.by_source { "inline_nodes" } else { "function_nodes" }
    }
}

pub struct Series {
    /// The latest names.
    pub module: String,
    pub function: String,
    pub former_names: Vec<String>,
    /// The mean over the runs of each point.
    pub weights: Vec<f64>,
    pub steps: Vec<Step>,
}

pub struct History {
    pub event: String,
    pub unit: String,
    pub points: Vec<Point>,
    pub series: Vec<Series>,
    pub warnings: Vec<String>,
}

impl History {
    /// The functions that a user may mean: those with this name, else those that had it, else those that have
    /// it once parameters, file and scope are left out.
    pub fn find(&self, name: &str) -> Vec<&Series> {
        let is_short_for = |series: &Series| {
            let bare = base_name(series.function.split(" [").next().unwrap_or_default());
            bare.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
        };
        let rules: [&dyn Fn(&Series) -> bool; 3] = [
            &|series| series.function == name,
            &|series| series.former_names.iter().any(|old| old == name),
            &is_short_for,
        ];
        let mut found = rules.iter().map(|rule| self.series.iter().filter(|series| rule(series)).collect_vec());
        found.find(|series| !series.is_empty()).unwrap_or_default()
    }

    /// The steps of all functions, the largest first.
    pub fn steps(&self) -> Vec<(&Series, &Step)> {
        let steps = self.series.iter().flat_map(|series| series.steps.iter().map(move |step| (series, step)));
        steps.sorted_by(|a, b| b.1.delta().abs().total_cmp(&a.1.delta().abs())).collect()
    }
}

/// A module and a function.
type Name = (String, String);

pub fn history(connection: &Connection, request: &HistoryRequest<'_>) -> Result<History> {
    let (event, runs) = runs_with_event(connection, request)?;
    let left_out = request.runs.len() - runs.len();
    let mut warnings =
        Vec::from_iter((left_out > 0).then(|| format!("left out for having no {event}: {left_out} of the runs")));
    let points = points::in_order(connection, &runs, &mut warnings)?;
    let measure = Measure { event: Some(event), ..request.measure.clone() };
    let measured =
        Measured::new(connection, &points.iter().flat_map(|point| point.runs.clone()).collect_vec(), &measure)?;
    let mut starts = vec![0];
    points.iter().for_each(|point| starts.push(starts[starts.len() - 1] + point.runs.len()));

    let mut costs = costs(&measured, request.relation(), measure.cost)?;
    let mut former_names: Map<Name, Vec<String>> = Map::default();
    for (&from, &split, &to) in starts.iter().tuple_windows() {
        for (old, new) in renames(&measured, request, &costs, [from, split, to])? {
            let moved = costs[&old][..split].to_vec();
            costs[&old][..split].fill(0.0);
            let weights = costs.entry(new.clone()).or_insert_with(|| vec![0.0; measured.runs.len()]);
            weights.iter_mut().zip(moved).for_each(|(sum, weight)| *sum += weight);
            let earlier = former_names.remove(&old).unwrap_or_default();
            former_names.entry(new).or_default().extend(earlier.into_iter().chain([old.1]));
        }
    }
    costs.retain(|_, weights| weights.iter().any(|weight| *weight != 0.0));

    let own_costs =
        (measure.cost == Cost::Total).then(|| self::costs(&measured, request.relation(), Cost::Own)).transpose()?;
    let mut finder = steps::StepFinder::new(&measured, &starts, own_costs.as_ref().unwrap_or(&costs));
    let series = |(name, weights): (&Name, &Vec<f64>)| Series {
        module: name.0.clone(),
        function: name.1.clone(),
        former_names: former_names.remove(name).unwrap_or_default(),
        weights: starts
            .iter()
            .tuple_windows()
            .map(|(&from, &to)| weights[from..to].iter().sum::<f64>() / (to - from) as f64)
            .collect(),
        steps: finder.steps(name, weights),
    };
    let series = costs.iter().map(series).collect();
    Ok(History { event: measured.event.clone(), unit: measured.unit.clone(), points, series, warnings })
}

/// The event, by default that of the latest run, and the runs that have it.
fn runs_with_event(connection: &Connection, request: &HistoryRequest<'_>) -> Result<(String, Vec<String>)> {
    let wanted = request.measure.event.as_deref();
    let events: Vec<Vec<String>> = request.runs.iter().map(|run| selector::events(connection, run)).try_collect()?;
    let Some(event) = request.runs.iter().rev().find_map(|run| selector::event(connection, run, wanted).ok()) else {
        let wanted = wanted.context("none of the runs has samples")?;
        bail!("no run has an event {wanted}; {}", suggestion(wanted, "events", &events.concat()));
    };
    let having = request.runs.iter().zip(&events).filter(|(_, events)| events.contains(&event));
    let runs = having.map(|(run, _)| run.clone()).collect();
    Ok((event, runs))
}

fn costs(measured: &Measured<'_>, relation: &str, cost: Cost) -> Result<Sums<Name>> {
    let sql = format!("SELECT {}, module, function FROM {relation} WHERE run = :run AND event = :event", cost.column());
    let mut costs = Sums::default();
    measured.each_cost(&sql, |run, weight, row| {
        costs.entry((row.get(1)?, row.get(2)?)).or_insert_with(|| vec![0.0; measured.runs.len()])[run] += weight;
        Ok(())
    })?;
    Ok(costs)
}

/// The old and new names of what was renamed between the runs `from..split` and `split..to`.
fn renames(
    all: &Measured<'_>,
    request: &HistoryRequest<'_>,
    costs: &Sums<Name>,
    [from, split, to]: [usize; 3],
) -> Result<Vec<(Name, Name)>> {
    let measured = all.part(from..to);
    let sides = Sides { runs: &measured.runs, base_count: split - from };
    let is_only_on = |side: Side, weights: &[f64]| {
        sides.means(&weights[from..to])[side.other()] == 0.0 && measured.samples(&weights[from..to]) >= DECISIVE_SAMPLES
    };
    // Matching builds takes long, and is of no use unless something went and something came.
    if !Side::BOTH.into_iter().all(|side| costs.values().any(|weights| is_only_on(side, weights))) {
        return Ok(Vec::new());
    }
    let mut identity = Identity::new(&measured, sides)?;
    let mut names: OrderedMap<_, [Vec<Name>; 2]> = OrderedMap::default();
    let (column, relation) = (request.measure.cost.column(), request.relation());
    let sql =
        format!("SELECT {column}, build_id, module, function FROM {relation} WHERE run = :run AND event = :event");
    measured.each_cost(&sql, |run, _, row| {
        let name: Name = (row.get(2)?, row.get(3)?);
        names.entry(identity.function(run, row.get_ref(1)?.as_str()?, &name.1)?).or_default()[sides.side(run)]
            .push(name);
        Ok(())
    })?;
    let mut renames = Vec::new();
    for (id, [old, new]) in names {
        let latest = new.last().cloned().unwrap_or_else(|| identity.names(id));
        renames.extend(
            old.into_iter()
                .unique()
                .filter(|old| *old != latest && !new.contains(old))
                .map(|old| (old, latest.clone())),
        );
    }
    Ok(renames)
}
