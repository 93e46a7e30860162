//! Loads a stored run as a profile.

use std::ops::Range;

use anyhow::{Context, Result};
use rusqlite::{Connection, Row};

use super::event_ids;
use crate::model::facts::{EpmScope, ModuleId, PlaceIndex};
use crate::model::sums::Resolved;
use crate::model::*;
use crate::store::copy;
use crate::store::facts::{self, Depth, split_row_id};
use crate::store::modules::{self, RunModule};
use crate::store::runs::{self, RunId, RunRanges};

const DAMAGED: &str = "the database is damaged: a run's rows refer to missing ones; see `pipa-db check`";

/// A run without its samples. Its stacks, chains and tasks keep the order of their ids.
pub struct StoredRun {
    /// It has no descriptions: `resolved` names every location.
    pub profile: Profile,
    /// One for each of the profile's modules.
    pub modules: Vec<RunModule>,
    /// The binaries' facts here are loaded without their symbols.
    pub resolved: Resolved,
}

pub fn load(connection: &Connection, run: RunId) -> Result<StoredRun> {
    let mut reader = Reader {
        connection,
        run,
        ranges: runs::ranges(connection, run)?,
        events: event_ids(connection, run)?,
        locations: Interner::default(),
        profile: Profile { meta: runs::metadata(connection, run)?, ..Profile::default() },
    };
    reader.events()?;
    reader.tasks()?;
    reader.stacks()?;
    reader.arcs()?;
    let Reader { mut profile, locations, .. } = reader;
    let modules = modules::of_run(connection, run)?;
    profile.modules = modules.iter().map(|link| link.recorded.clone()).collect();
    let mut resolved = Resolved::default();
    let mut slots: Map<ModuleId, (ModuleIndex, usize)> = Map::default();
    for (index, link) in modules.iter().enumerate() {
        if let std::collections::hash_map::Entry::Vacant(slot) = slots.entry(link.module) {
            slot.insert((ModuleIndex::new(index), resolved.binaries.len()));
            let facts = facts::load(connection, modules::by_id(connection, link.module)?, Depth::WithoutSymbols)?;
            resolved.binaries.push(facts.into());
        }
    }
    for (module, place) in locations.into_iter().map(split_row_id) {
        let &(module, binary) = slots.get(&module).context(DAMAGED)?;
        let position = resolved.binaries[binary].places.get(place as usize).context(DAMAGED)?.position.clone();
        profile.locations.push(Location { module, position });
        resolved.places.push((binary, PlaceIndex(place)));
    }
    Ok(StoredRun { profile, modules, resolved })
}

pub fn events(connection: &Connection, run: RunId) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    let select = "name, raw_name, unit, pmu, precise_ip, stack_method, period, is_default IS 1,
                  direction, evidence, sample_weight, base_weight
                  FROM _events LEFT JOIN _event_facts ON event_id = id WHERE run_id = ? ORDER BY id";
    each(connection, select, [run.0], |row| {
        let (name, raw_name, unit, pmu, precise_ip, method, period, is_default): (_, _, String, _, _, String, _, _) =
            row.try_into()?;
        let (direction, evidence): (String, String) = (row.get(8)?, row.get(9)?);
        let (direction, evidence) = (Direction::named(&direction), EvidenceKind::named(&evidence, row.get(10)?));
        let (quantity, base_weight) = (Quantity { unit: Unit::named(&unit), direction, evidence }, row.get(11)?);
        let stack_method = StackMethod::ALL.into_iter().find(|known| known.as_str() == method).context(DAMAGED)?;
        events.push(Event { name, raw_name, quantity, pmu, precise_ip, stack_method, period, is_default, base_weight });
        Ok(())
    })?;
    Ok(events)
}

pub fn epm_scope(connection: &Connection, run: RunId) -> Result<EpmScope> {
    let stored: String = connection.query_row("SELECT epm_scope FROM _runs WHERE id = ?", [run.0], |row| row.get(0))?;
    Ok(EpmScope::ALL.into_iter().find(|scope| scope.as_str() == stored).unwrap_or_default())
}

fn each(
    connection: &Connection,
    select: &str,
    parameters: impl rusqlite::Params,
    mut visit: impl FnMut(&Row<'_>) -> Result<()>,
) -> Result<()> {
    let mut statement = connection.prepare(&format!("SELECT {select}"))?;
    let mut rows = statement.query(parameters)?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

pub(super) fn index_in(range: &Range<i64>, id: i64) -> Result<u32> {
    range.contains(&id).then(|| (id - range.start) as u32).context(DAMAGED)
}

fn cost(row: &Row<'_>, at: usize) -> Result<Cost> {
    Ok(Cost { samples: row.get(at)?, weight: row.get(at + 1)? })
}

struct Reader<'a> {
    connection: &'a Connection,
    run: RunId,
    ranges: RunRanges,
    events: Vec<i64>,
    locations: Interner<i64>,
    profile: Profile,
}

impl Reader<'_> {
    fn events(&mut self) -> Result<()> {
        let Self { connection, run, profile, .. } = self;
        profile.events = events(connection, *run)?;
        profile.diagnostics = copy::diagnostics(connection, *run, false)?;
        Ok(())
    }

    fn tasks(&mut self) -> Result<()> {
        let Self { connection, run, profile, ranges: RunRanges { tasks, .. }, events, .. } = self;
        each(connection, "label_set, key, value, number, unit FROM _sample_labels WHERE run_id = ?", [run.0], |row| {
            let (set, key, value, number, unit): (u32, _, _, _, _) = row.try_into()?;
            if set as usize == profile.label_sets.len() {
                profile.label_sets.push(Vec::new());
            }
            profile.label_sets.get_mut(set as usize).context(DAMAGED)?.push(SampleLabel { key, value, number, unit });
            Ok(())
        })?;
        each(
            connection,
            "pid, tid, comm, process, cpu, label_set FROM _tasks WHERE id >= ? AND id < ?",
            [tasks.start, tasks.end],
            |row| {
                let (pid, tid, comm, process, cpu, labels): (_, _, _, _, _, Option<u32>) = row.try_into()?;
                anyhow::ensure!(labels.is_none_or(|set| (set as usize) < profile.label_sets.len()), DAMAGED);
                profile.tasks.push(Task { pid, tid, comm, process, cpu, labels: labels.map(LabelSetIndex) });
                Ok(())
            },
        )?;
        anyhow::ensure!(tasks.start.checked_add(profile.tasks.len() as i64) == Some(tasks.end), DAMAGED);
        for event in events {
            let mut costs = vec![Cost::default(); profile.tasks.len()];
            each(connection, "task_id, samples, weight FROM _task_costs WHERE event_id = ?", [*event], |row| {
                costs[index_in(tasks, row.get(0)?)? as usize] = cost(row, 1)?;
                Ok(())
            })?;
            profile.task_costs.push(costs);
        }
        Ok(())
    }

    fn stacks(&mut self) -> Result<()> {
        let Self { connection, profile, ranges: RunRanges { stacks, chains, tasks, .. }, events, locations, .. } = self;
        let mut location = |id: i64| LocationIndex::new(locations.insert_full(id).0);
        let mut callers: Vec<Vec<LocationIndex>> = Vec::new();
        each(
            connection,
            "location_id FROM _links WHERE chain_id >= ? AND chain_id < ?",
            [chains.start, chains.end],
            |row| {
                match row.get(0)? {
                    None => callers.push(Vec::new()),
                    Some(id) => callers.last_mut().context(DAMAGED)?.push(location(id)),
                }
                Ok(())
            },
        )?;
        profile.chains = callers.into_iter().map(Vec::into_boxed_slice).collect();
        let select = "event_id, location_id, chain_id, ending, samples, weight FROM _stacks WHERE id >= ? AND id < ?";
        each(connection, select, [stacks.start, stacks.end], |row| {
            profile.stacks.push(Stack {
                event: EventIndex::new(events.binary_search(&row.get(0)?).ok().context(DAMAGED)?),
                leaf: location(row.get(1)?),
                callers: ChainIndex(index_in(chains, row.get(2)?)?),
                ending: *Ending::ALL.get(usize::from(row.get::<_, u8>(3)?)).context(DAMAGED)?,
            });
            profile.stack_costs.push(cost(row, 4)?);
            Ok(())
        })?;
        let is_whole = |range: &Range<i64>, count: usize| range.start.checked_add(count as i64) == Some(range.end);
        anyhow::ensure!(is_whole(stacks, profile.stacks.len()) && is_whole(chains, profile.chains.len()), DAMAGED);
        let select = "stack_id, task_id, samples, weight FROM _buckets WHERE stack_id >= ? AND stack_id < ?";
        each(connection, select, [stacks.start, stacks.end], |row| {
            let bucket = Bucket {
                stack: StackIndex(index_in(stacks, row.get(0)?)?),
                task: TaskIndex(index_in(tasks, row.get(1)?)?),
            };
            profile.buckets.push((bucket, cost(row, 2)?));
            Ok(())
        })
    }

    fn arcs(&mut self) -> Result<()> {
        let Self { connection, profile, ranges, events, locations, .. } = self;
        let mut location = |id: i64| LocationIndex::new(locations.insert_full(id).0);
        for (index, event) in events.iter().enumerate() {
            each(
                connection,
                "is_branch, from_id, to_id, task_id, count, weight, mispredicted FROM _arcs WHERE event_id = ?",
                [*event],
                |row| {
                    let (is_branch, from, to, task, count, weight, mispredicted): (bool, _, _, Option<i64>, _, _, _) =
                        row.try_into()?;
                    let kind = if is_branch { ArcKind::Branch } else { ArcKind::Call };
                    let task = task.map(|id| index_in(&ranges.tasks, id).map(TaskIndex)).transpose()?;
                    let arc =
                        CodeArc { kind, event: EventIndex::new(index), from: location(from), to: location(to), task };
                    profile.arcs.push((arc, ArcCost { count, weight, mispredicted }));
                    Ok(())
                },
            )?;
        }
        Ok(())
    }
}
