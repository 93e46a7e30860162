//! Writes a run's summed costs, and clears all that depends on its binaries.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::bulk::{self, row};
use super::facts::row_id;
use super::points;
use super::profile::event_ids;
use super::runs::{self, RunId};
use super::tables::{self, Stage};
use crate::model::facts::Line;
use crate::model::sums::{Area, AreaCost, FunctionKey, NodeCost, Resolved, Span, Sums};

const FUNCTION_COSTS: &str =
    "_function_costs (event_id, by_source, function_id, self_samples, self_weight, total_samples, total_weight)";

/// `sums` has one entry for each event. Most histograms have no totals.
pub fn save(connection: &Connection, run: RunId, resolved: &Resolved, sums: &[Sums], has_totals: bool) -> Result<()> {
    let id = |key: FunctionKey| row_id(resolved.binaries[key.binary].module.id, key.function.0);
    let file = |key: FunctionKey, line: Option<Line>| {
        line.map(|line| row_id(resolved.binaries[key.binary].module.id, line.file.0))
    };
    let totals = |cost: &NodeCost| has_totals.then_some((cost.total.samples, cost.total.weight)).unzip();
    for (event, sums) in event_ids(connection, run)?.into_iter().zip(sums) {
        let rows = nodes(sums).map(|(by_source, (key, cost))| {
            let (own, (samples, weight)) = (cost.own, totals(cost));
            row![event, by_source, id(*key), own.samples, own.weight, samples, weight]
        });
        bulk::insert(connection, FUNCTION_COSTS, rows)?;
        let rows = sums.modules.iter().map(|(name, cost)| {
            row![event, name.as_str(), cost.own.samples, cost.own.weight, totals(cost).0, totals(cost).1]
        });
        bulk::insert(connection, "_module_costs", rows)?;
        let rows = sums
            .edges
            .iter()
            .map(|&((caller, callee), cost)| row![event, id(caller), id(callee), cost.samples, cost.weight]);
        bulk::insert(connection, "_edge_costs", rows)?;
        let rows = sums
            .tiers
            .iter()
            .map(|&((key, tier), cost)| row![event, id(key), tier.as_str(), cost.samples, cost.weight]);
        bulk::insert(connection, "_tier_costs", rows)?;
        let by_function = sums.lines.chunk_by(|a, b| a.0.0 == b.0.0);
        let lines = by_function.filter(|lines| !matches!(lines, [((_, None), _)])).flatten();
        let rows = lines.enumerate().map(|(position, &((key, line), ref cost))| {
            let (number, (samples, weight)) = (line.map(|line| line.number), totals(cost));
            row![event, id(key), position, file(key, line), number, cost.own.samples, cost.own.weight, samples, weight]
        });
        bulk::insert(connection, "_line_costs", rows)?;
        let rows = sums.addresses.iter().enumerate().map(|(position, Span { first: key, last, cost })| {
            let (function, file) = (id(key.function), file(key.function, key.line));
            let (number, column) = (key.line.map(|line| line.number), key.line.and_then(|line| line.column));
            row![
                event,
                function,
                position,
                key.address,
                *last,
                key.offset,
                file,
                number,
                column,
                key.is_approximate,
                cost.samples,
                cost.weight
            ]
        });
        bulk::insert(connection, "_address_costs", rows)?;
    }
    Ok(())
}

/// `areas` has one entry for each event, or none at all.
pub fn save_areas(connection: &Connection, run: RunId, areas: &[BTreeMap<Area<'_>, AreaCost>]) -> Result<()> {
    let rows = event_ids(connection, run)?.into_iter().zip(areas).flat_map(|(event, areas)| {
        areas.iter().enumerate().map(move |(position, (&area, AreaCost { own, within, total }))| {
            let (Area::Folder(name) | Area::Owner(name)) = area;
            let is_owner = matches!(area, Area::Owner(_));
            row![
                event,
                is_owner,
                position,
                name,
                own.samples,
                own.weight,
                within.samples,
                within.weight,
                total.samples,
                total.weight
            ]
        })
    });
    bulk::insert(connection, "_area_costs", rows)
}

/// The rows of `_function_costs` in the order of its key, each with its `by_source`.
fn nodes(sums: &Sums) -> impl Iterator<Item = (u8, &(FunctionKey, NodeCost))> {
    const BOTH: u8 = 2;
    let pairs = sums.functions.iter().merge_join_by(&sums.inlined, |a, b| a.0.cmp(&b.0));
    let rows = pairs.flat_map(|pair| match pair.left_and_right() {
        (Some(symbol), Some(source)) if symbol == source => [Some((BOTH, symbol)), None],
        (symbol, source) => [symbol.map(|it| (0, it)), source.map(|it| (1, it))],
    });
    rows.flatten().sorted_by_key(|(by_source, _)| *by_source)
}

/// Deletes the rows of a run that are written again when its binaries change.
pub fn clear(connection: &Connection, run: RunId) -> Result<()> {
    points::forget(connection, run)?;
    runs::leave_shared_chains(connection, run)?;
    tables::delete_stage(connection, "_runs", run.0, Stage::Costs)?;
    connection.execute("DELETE FROM _diagnostics WHERE run_id = ? AND derived", [run.0])?;
    Ok(())
}
