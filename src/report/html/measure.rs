//! One event's functions, calls and flame graphs.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::Catalog;
use super::{LimitShare, number};
use crate::model::Map;
use crate::report::callgraph::Graph;
use crate::report::cost::{Cost, Costs};
use crate::report::flame::{Order, Side, Tree};
use crate::report::listing::lookup::Candidate;
use crate::report::scope::Scope;
use crate::report::stacks::{self, FrameId, Frames, Stacks};
use crate::report::svg;
use crate::snapshot::Kind;

const FUNCTIONS: usize = 20_000;
const INLINED: usize = 4000;
const EDGES: usize = 50_000;
const BOXES: usize = 24_000;

/// `functions` have the costs of all of `all`'s measures, and `index` is this one's.
pub fn section(
    all: &Scope<'_>,
    index: usize,
    base: Option<&Scope<'_>>,
    functions: &[Candidate],
    share: LimitShare,
    catalog: &mut Catalog,
) -> Result<Json> {
    let measure = &all.measures[index];
    let scope = &all.only(measure);
    let met =
        functions.iter().filter(|function| scope.kind == Kind::Coverage || function.costs[index].rank() != (0, 0));
    let met = met.collect_vec();
    let mut section = json!({
        "name": measure.name,
        "unit": measure.unit,
        "samples": measure.total.samples,
        "weight": number(scope.mean(measure.total.weight)),
        "complete": complete_percent(scope)?,
        "hasTotals": measure.has_totals && (measure.has_stacks || scope.kind == Kind::Histogram),
        "functionCount": met.len(),
    });
    section["costs"] = costs(scope, met, index, share.of(FUNCTIONS), catalog).into();
    section["edges"] = edges(scope, share.of(EDGES), catalog)?.into();

    let mut frames = Frames::default();
    let thinned = std::iter::once(scope).chain(base).find_map(|scope| scope.require_stacks().err());
    let has_samples = scope.kind == Kind::Samples && scope.require_stacks().is_ok();
    let stacks = if has_samples { stacks::read(scope, measure, &mut frames)? } else { Stacks::default() };
    section["inlined"] = inlined(scope, &stacks, &frames, share.of(INLINED), catalog).into();
    section["flames"] = match scope.lack_of_stacks(measure).or(thinned.map(|why| why.to_string())) {
        Some(why) => why.into(),
        None => flames(scope, base, &stacks, &mut frames, share.of(BOXES), catalog)?,
    };
    Ok(section)
}

fn costs(scope: &Scope<'_>, mut met: Vec<&Candidate>, index: usize, limit: usize, catalog: &mut Catalog) -> Vec<Json> {
    // A function that only calls others is as much worth keeping as a hot one.
    met.sort_by_key(|function| Reverse(function.costs[index].total.unwrap_or(function.costs[index].own).size()));
    let row = |function: &Candidate| {
        let (costs, mean) = (function.costs[index], |cost: Cost| number(scope.mean(cost.weight)));
        json!([catalog.function(&function.target.symbol), costs.own.samples, mean(costs.own), costs.total.map(mean)])
    };
    met.into_iter().take(limit).sorted_by_key(|function| Reverse(function.costs[index].rank())).map(row).collect()
}

/// The costliest inlined functions: each with its own and total cost, and the symbol in which it costs most.
fn inlined(scope: &Scope<'_>, stacks: &Stacks, frames: &Frames, limit: usize, catalog: &mut Catalog) -> Vec<Json> {
    let mut found: Map<FrameId, (Costs, Map<FrameId, u64>)> = Map::default();
    for stack in stacks.values() {
        let copies =
            stack.frames.iter().enumerate().filter(|(_, id)| frames.get(**id).inlined).unique_by(|(_, id)| **id);
        for (depth, &id) in copies {
            let Some(&host) = stack.frames[depth..].iter().find(|id| !frames.get(**id).inlined) else { continue };
            let (costs, hosts) = found.entry(id).or_default();
            *costs += Costs { own: if depth == 0 { stack.cost } else { Cost::default() }, total: Some(stack.cost) };
            let in_host = hosts.entry(host).or_default();
            *in_host = in_host.saturating_add(stack.cost.size());
        }
    }
    let costliest =
        found.into_iter().sorted_by_key(|(id, (costs, _))| (Reverse(costs.total.unwrap_or_default().size()), *id));
    let row = |(id, (costs, hosts)): (FrameId, (Costs, Map<FrameId, u64>))| {
        let host = catalog.find(&frames.get(hosts.into_iter().max_by_key(|&(host, size)| (size, host))?.0).symbol)?;
        let mean = |cost: Cost| number(scope.mean(cost.weight));
        Some(json!([
            catalog.function(&frames.get(id).symbol),
            costs.own.samples,
            mean(costs.own),
            costs.total.map(mean),
            host
        ]))
    };
    costliest.take(limit).filter_map(row).collect()
}

/// The costliest calls between functions that the report has.
fn edges(scope: &Scope<'_>, limit: usize, catalog: &mut Catalog) -> Result<Vec<Json>> {
    if scope.kind == Kind::Coverage {
        return Ok(Vec::new());
    }
    let graph = Graph::merged(scope, scope.leading_measure())?;
    // A histogram's callers may have no samples, and so no row among the functions.
    let mut id =
        |symbol| if scope.kind == Kind::Histogram { Some(catalog.function(symbol)) } else { catalog.find(symbol) };
    let ids = graph.nodes.iter().map(|node| id(&node.symbol)).collect_vec();
    let known = graph.edges.iter().filter_map(|(&(caller, callee), &cost)| Some((ids[caller]?, ids[callee]?, cost)));
    let kept = known.sorted_by_key(|&(caller, callee, cost)| (Reverse(cost.size()), caller, callee)).take(limit);
    Ok(kept.map(|(caller, callee, cost)| json!([caller, callee, number(scope.mean(cost.weight))])).collect())
}

fn flames(
    head: &Scope<'_>,
    base: Option<&Scope<'_>>,
    stacks: &Stacks,
    frames: &mut Frames,
    limit: usize,
    catalog: &mut Catalog,
) -> Result<Json> {
    let base_stacks = base.map(|base| stacks::read_base(base, head, frames)).transpose()?.unwrap_or_default();
    let base_mean = |weight| number(base.map_or(0.0, |base| base.mean(weight)));
    let mut flames = json!({});
    for (name, order) in [("down", Order::CallersFirst), ("up", Order::LeavesFirst)] {
        let mut tree = Tree::new(order, true);
        tree.add(Side::Head, stacks, frames);
        tree.add(Side::Base, &base_stacks, frames);
        if tree.total(Side::Head) == 0 {
            return Ok("No stack has a weight above zero.".into());
        }
        let boxes = tree.boxes(frames, 0.0, limit).into_iter().map(|drawn| {
            let frame = frames.get(drawn.frame);
            let (id, weight) = (catalog.function(&frame.symbol), number(head.mean(drawn.head)));
            json!([id, drawn.depth, weight, base_mean(drawn.base), u8::from(frame.inlined)])
        });
        let (weight, base) = (number(head.mean(tree.total(Side::Head))), base_mean(tree.total(Side::Base)));
        flames[name] = json!({"weight": weight, "base": base});
        flames[name]["boxes"] = boxes.collect();
        flames["notes"] = svg::warnings(&tree, head).into();
    }
    Ok(flames)
}

/// Of the stacks whose ending is known.
fn complete_percent(scope: &Scope<'_>) -> Result<Option<f64>> {
    let (mut complete, mut known) = (0.0, 0.0);
    let sql = "SELECT total(samples * (ending = 'complete')), total(samples) FROM stacks
               WHERE run = ?1 AND event = ?2 AND ending NOT IN ('unknown', 'not_recorded')";
    scope.each_row(scope.leading_measure(), sql, &[], |row| {
        complete += row.get::<_, f64>(0)?;
        known += row.get::<_, f64>(1)?;
        Ok(())
    })?;
    Ok((known > 0.0).then(|| 100.0 * complete / known))
}
