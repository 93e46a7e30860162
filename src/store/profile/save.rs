//! Writes a profile's rows.

use anyhow::Result;
use itertools::izip;
use rusqlite::Connection;

use super::{chains, event_ids};
use crate::model::facts::EpmScope;
use crate::model::sums::Resolved;
use crate::model::{ArcKind, Event, LocationIndex, Profile};
use crate::store::bulk::{self, row};
use crate::store::facts::row_id;
use crate::store::runs::{self, RunId, RunRanges};

/// Writes the parts of a profile that no binary can change.
pub fn save_recorded(connection: &Connection, run: RunId, profile: &Profile) -> Result<()> {
    runs::set_metadata(connection, run, &profile.meta)?;
    runs::add_diagnostics(connection, run, &profile.diagnostics, false)?;
    let units: Vec<_> = profile.events.iter().map(|event| event.quantity.unit.to_string()).collect();
    let events = profile.events.iter().zip(&units).zip(profile.event_costs()).map(|((event, unit), cost)| {
        let (name, raw_name, pmu) = (&*event.name, &*event.raw_name, event.pmu.as_deref());
        row![
            None::<i64>,
            run.0,
            name,
            raw_name,
            unit.as_str(),
            pmu,
            event.precise_ip,
            event.stack_method.as_str(),
            cost.samples,
            cost.weight,
            Event::common_name(name),
            event.quantity.direction.as_str(),
            event.quantity.evidence.as_str(),
            event.quantity.evidence.sample_weight(),
            event.base_weight
        ]
    });
    bulk::insert(connection, "_events", events)?;
    let stated = event_ids(connection, run)?.into_iter().zip(&profile.events);
    let stated = stated.filter(|(_, event)| event.period.is_some() || event.is_default);
    bulk::insert(connection, "_event_facts", stated.map(|(id, event)| row![id, event.period, event.is_default]))?;
    let RunRanges { stacks, tasks, .. } = runs::ranges(connection, run)?;
    let rows = tasks.clone().zip(&profile.tasks).map(|(id, task)| {
        row![
            id,
            task.pid,
            task.tid,
            task.comm.as_deref(),
            task.process.as_deref(),
            task.cpu,
            task.labels.map(|set| set.0)
        ]
    });
    bulk::insert(connection, "_tasks", rows)?;
    let labels = profile.label_sets.iter().enumerate().flat_map(|(set, labels)| {
        let labels = labels.iter().enumerate();
        labels.map(move |(at, label)| {
            row![run.0, set, at, &*label.key, label.value.as_deref(), label.number, label.unit.as_deref()]
        })
    });
    bulk::insert(connection, "_sample_labels", labels)?;
    for (event, costs) in event_ids(connection, run)?.into_iter().zip(&profile.task_costs) {
        let sampled = tasks.clone().zip(costs).filter(|(_, cost)| cost.samples > 0);
        bulk::insert(
            connection,
            "_task_costs",
            sampled.map(|(task, cost)| row![event, task, cost.samples, cost.weight]),
        )?;
    }
    let buckets = profile.buckets.iter().map(|(bucket, cost)| {
        row![
            stacks.start + i64::from(bucket.stack.0),
            tasks.start + i64::from(bucket.task.0),
            cost.samples,
            cost.weight
        ]
    });
    bulk::insert(connection, "_buckets", buckets)
}

pub fn set_epm_scope(connection: &Connection, run: RunId, scope: EpmScope) -> Result<()> {
    connection.execute("UPDATE _runs SET epm_scope = ? WHERE id = ?", (scope.as_str(), run.0))?;
    Ok(())
}

/// Writes the parts of a profile that refer to locations.
pub fn save_stacks(connection: &Connection, run: RunId, profile: &Profile, resolved: &Resolved) -> Result<()> {
    let (ranges, events) = (runs::ranges(connection, run)?, event_ids(connection, run)?);
    let id_and_frames = |index: usize| {
        let (binary, place) = resolved.places[index];
        let facts = &resolved.binaries[binary];
        (row_id(facts.module.id, place.0), facts.places[place.index()].frames.len() as i64)
    };
    let locations: Vec<(i64, i64)> = (0..resolved.places.len()).map(id_and_frames).collect();
    let location = |index: LocationIndex| locations[index.index()];
    let chain_ids = chains::save(connection, run, &profile.chains, &locations)?;
    let stacks = izip!(ranges.stacks, &profile.stacks, &profile.stack_costs, resolved.endings(profile));
    let stacks = stacks.map(|(id, stack, cost, ending)| {
        let ((leaf, frames), chain) = (location(stack.leaf), chain_ids[stack.callers.index()]);
        row![id, events[stack.event.index()], leaf, frames, chain, ending as u8, cost.samples, cost.weight]
    });
    bulk::insert(connection, "_stacks", stacks)?;
    let arcs = profile.arcs.iter().enumerate().map(|(position, (arc, cost))| {
        let (event, task) = (events[arc.event.index()], arc.task.map(|task| ranges.tasks.start + i64::from(task.0)));
        let (from, to) = (location(arc.from).0, location(arc.to).0);
        row![event, arc.kind == ArcKind::Branch, position, from, to, task, cost.count, cost.weight, cost.mispredicted]
    });
    bulk::insert(connection, "_arcs", arcs)
}
