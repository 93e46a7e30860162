//! Writes a run's summed costs, and clears all that depends on its binaries.

use anyhow::Result;
use rusqlite::Connection;

use super::bulk::{self, row};
use super::facts::row_id;
use super::points;
use super::profile::event_ids;
use super::runs::RunId;
use super::tables::{self, Stage};
use crate::model::facts::Line;
use crate::model::sums::{FunctionKey, NodeCost, Resolved, Span, Sums};

/// `sums` has one entry for each event. A histogram has no totals.
pub fn save(connection: &Connection, run: RunId, resolved: &Resolved, sums: &[Sums], has_totals: bool) -> Result<()> {
    let id = |key: FunctionKey| row_id(resolved.binaries[key.binary].module.id, key.function.0);
    let file = |key: FunctionKey, line: Option<Line>| {
        line.map(|line| row_id(resolved.binaries[key.binary].module.id, line.file.0))
    };
    let totals = |cost: &NodeCost| has_totals.then_some((cost.total.samples, cost.total.weight)).unzip();
    for (event, sums) in event_ids(connection, run)?.into_iter().zip(sums) {
        let percent = |weight: i64| (sums.event.weight != 0).then(|| 100.0 * weight as f64 / sums.event.weight as f64);
        for (by_source, nodes) in [(false, &sums.functions), (true, &sums.inlined)] {
            let rows = nodes.iter().map(|(key, cost)| {
                let (own, (samples, weight)) = (cost.own, totals(cost));
                row![
                    event,
                    by_source,
                    id(*key),
                    own.samples,
                    own.weight,
                    percent(own.weight),
                    samples,
                    weight,
                    weight.and_then(percent)
                ]
            });
            bulk::insert(connection, "_function_costs", rows)?;
        }
        let rows = sums.modules.iter().map(|(name, cost)| {
            row![event, name.as_str(), cost.own.samples, cost.own.weight, totals(cost).0, totals(cost).1]
        });
        bulk::insert(connection, "_module_costs", rows)?;
        let rows = sums
            .edges
            .iter()
            .map(|&((caller, callee), cost)| row![event, id(caller), id(callee), cost.samples, cost.weight]);
        bulk::insert(connection, "_edge_costs", rows)?;
        let rows = sums.lines.iter().enumerate().map(|(position, &((key, line), ref cost))| {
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

/// Deletes the rows of a run that are written again when its binaries change.
pub fn clear(connection: &Connection, run: RunId) -> Result<()> {
    points::forget(connection, run)?;
    tables::delete_stage(connection, "_runs", run.0, Stage::Costs)?;
    connection.execute("DELETE FROM _diagnostics WHERE run_id = ? AND derived", [run.0])?;
    Ok(())
}
