//! Works out the count of every arc and block from the few arcs that have counters.

use anyhow::{Context, Result, bail, ensure};

use super::counter;
use super::counters::Values;
use super::gcda::Counts;
use super::gcno::{Function, Graph};
use crate::model::{Map, Set};

/// The counts of one function.
pub struct Flow {
    /// In the order of the function's arcs.
    pub arcs: Vec<i64>,
    pub calls: i64,
    /// The sum of the blocks' counts, without entry and exit.
    pub block_executions: i64,
    /// Whether the counters contradict each other, so that a real arc comes out negative.
    pub contradictory: bool,
    pub(super) blocks: Vec<i64>,
}

/// The flow of each of the graph's functions. One without counters never ran.
pub fn solve(graph: &Graph<'_>, counts: Option<&Counts>) -> Result<Vec<Flow>> {
    counts.map(|counts| check_pair(graph, counts)).transpose()?;
    let functions = counts.into_iter().flat_map(Counts::functions);
    let counters: Map<_, _> = functions.map(|function| (function.key, function.arcs())).collect();
    let flows = graph.functions.iter().map(|function| {
        let flow = solve_function(function, counters.get(&function.key).copied(), graph.exit_block(function));
        flow.with_context(|| format!("function {}", function.symbol))
    });
    flows.collect()
}

fn check_pair(graph: &Graph<'_>, counts: &Counts) -> Result<()> {
    let (gcno, gcda) = (graph.header, counts.header);
    ensure!(gcno.version == gcda.version, "has version {}, but its gcno has {}", gcda.version, gcno.version);
    let keys: Set<_> = graph.functions.iter().map(|function| function.key).collect();
    if let Some(stray) = counts.functions().map(|function| function.key).find(|key| !keys.contains(key)) {
        match graph.functions.iter().find(|function| function.key.ident == stray.ident) {
            Some(function) => bail!("function {}: its checksums differ from those in the gcno", function.symbol),
            None => bail!("function {} is not in the gcno, which is of another build or cut short", stray.ident),
        }
    }
    ensure!(gcno.stamp == gcda.stamp, "its stamp differs from its gcno's: the object was compiled again after the run");
    Ok(())
}

/// What is known of the arcs at one block.
#[derive(Clone, Copy, Default)]
struct Balance {
    /// Known inflow less known outflow.
    surplus: i128,
    open: u32,
    /// The XOR of the open arcs' indexes: the index itself when one is left.
    open_indexes: usize,
}

fn solve_function(function: &Function<'_>, counters: Option<&Values>, exit: usize) -> Result<Flow> {
    let wanted = function.arcs.iter().filter(|arc| arc.has_counter()).count();
    let found = counters.map_or(wanted, Values::len);
    ensure!(found == wanted, "the gcda has {found} arc counters, but the gcno has {wanted}");
    let (arcs, blocks) = (vec![0; function.arcs.len()], vec![0; function.blocks as usize]);
    let mut flow = Flow { arcs, calls: 0, block_executions: 0, contradictory: false, blocks };
    let counters = counters.map_or(&[][..], Values::stored);
    if counters.iter().all(|&count| count == 0) {
        return Ok(flow);
    }
    ensure!(function.blocks >= 2, "the gcno has no entry and exit for it");
    flow.arcs = arc_counts(function, counters, exit)?;
    flow.calls = flow.arcs.pop().unwrap_or(0);
    flow.blocks[0] = flow.calls;
    for (arc, &count) in function.arcs.iter().zip(&flow.arcs) {
        flow.contradictory |= count < 0 && !arc.is_fake();
        let inflow = &mut flow.blocks[arc.to as usize];
        *inflow = counter(i128::from(*inflow) + i128::from(count))?;
    }
    let inner = flow.blocks.iter().enumerate().filter(|(block, _)| ![0, exit].contains(block));
    flow.block_executions = counter(inner.map(|(_, &count)| i128::from(count)).sum())?;
    Ok(flow)
}

/// The arcs without counters form a tree, once an arc from exit to entry is added, whose count comes
/// last. As what enters a block leaves it, the tree is solved from its leaves inward.
fn arc_counts(function: &Function<'_>, counters: &[i64], exit: usize) -> Result<Vec<i64>> {
    let ends = |index: usize| function.arcs.get(index).map_or([exit, 0], |arc| [arc.from as usize, arc.to as usize]);
    let mut counts = vec![0; function.arcs.len() + 1];
    let mut balances = vec![Balance::default(); function.blocks as usize];
    let mut counters = counters.iter().copied();
    for (index, count) in counts.iter_mut().enumerate() {
        let measured = function.arcs.get(index).filter(|arc| arc.has_counter()).and_then(|_| counters.next());
        *count = measured.unwrap_or(0);
        for (block, sign) in ends(index).into_iter().zip([-1, 1]) {
            balances[block].surplus += sign * i128::from(*count);
            if measured.is_none() {
                balances[block].open += 1;
                balances[block].open_indexes ^= index;
            }
        }
    }
    for leaf in 0..balances.len() {
        let mut block = leaf;
        while let Balance { surplus, open: 1, open_indexes: index } = balances[block] {
            let [from, to] = ends(index);
            counts[index] = counter(if block == from { surplus } else { -surplus })?;
            balances[block].open = 0;
            block = if block == from { to } else { from };
            balances[block].surplus += surplus;
            balances[block].open -= 1;
            balances[block].open_indexes ^= index;
        }
    }
    ensure!(balances.iter().all(|balance| balance.open == 0), "its flow graph cannot be solved");
    Ok(counts)
}
