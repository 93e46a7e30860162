//! A block for each function, with its callers and callees, by the rules of `opreport --callgraph`.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;

use super::cost::Cost;
use super::scope::{Measure, Scope};
use super::stacks::{self, Frames};
use crate::model::{Interner, Map, Table, UNKNOWN, Value};
use crate::snapshot::Kind;
use crate::store::Symbol;

/// A function, in one program if those are kept apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node {
    pub symbol: Symbol,
    pub program: Option<String>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Interner<Node>,
    /// Self cost, by node.
    own: Map<usize, Cost>,
    /// By caller and callee.
    pub edges: Map<(usize, usize), Cost>,
}

impl Graph {
    /// Each library once, whichever programs ran it.
    pub fn merged(scope: &Scope<'_>, measure: &Measure) -> Result<Self> {
        let nodes = "SELECT NULL, module, function, self_samples, self_weight FROM function_nodes
                     WHERE run = ?1 AND event = ?2";
        let edges = "SELECT NULL, caller_module, caller, callee_module, callee, samples, weight FROM call_edges
                     WHERE run = ?1 AND event = ?2";
        Self::from_sums(scope, measure, nodes, edges)
    }

    pub fn per_program(scope: &Scope<'_>, measure: &Measure) -> Result<Self> {
        if scope.kind == Kind::Samples {
            return Self::from_stacks(scope, measure);
        }
        let nodes = "SELECT coalesce(process, '[unknown]'), module, function, samples, weight FROM histogram_counts
                     WHERE run = ?1 AND event = ?2";
        let edges =
            "SELECT coalesce(process, '[unknown]'), caller_module, caller, callee_module, callee, samples, weight
                     FROM histogram_arcs WHERE run = ?1 AND event = ?2";
        Self::from_sums(scope, measure, nodes, edges)
    }

    fn from_sums(scope: &Scope<'_>, measure: &Measure, nodes: &str, edges: &str) -> Result<Self> {
        let mut graph = Self::default();
        scope.each_row(measure, nodes, &[], |row| {
            let node = graph.node(Symbol::read(row, 1)?, row.get(0)?);
            *graph.own.entry(node).or_default() += Cost::read(row, 3)?;
            Ok(())
        })?;
        scope.each_row(measure, edges, &[], |row| {
            let caller = graph.node(Symbol::read(row, 1)?, row.get(0)?);
            let callee = graph.node(Symbol::read(row, 3)?, row.get(0)?);
            *graph.edges.entry((caller, callee)).or_default() += Cost::read(row, 5)?;
            Ok(())
        })?;
        Ok(graph)
    }

    fn from_stacks(scope: &Scope<'_>, measure: &Measure) -> Result<Self> {
        let (mut graph, mut frames) = (Self::default(), Frames::default());
        let stacks = stacks::read(scope, measure, &mut frames)?;
        let mut ids = Map::default();
        let mut programs: Interner<String> = Interner::default();
        let sql = "SELECT coalesce(process, comm), stack_id, count(*), sum(weight) FROM samples
                   WHERE run = ?1 AND event = ?2 GROUP BY 2, 1";
        scope.each_row(measure, sql, &[], |row| {
            let (program, _) = programs.insert_full(row.get::<_, Option<String>>(0)?.unwrap_or(UNKNOWN.to_owned()));
            let cost = Cost::read(row, 2)?;
            let symbols = stacks.get(&row.get(1)?).into_iter().flat_map(|stack| stack.symbols(&frames));
            let node = |frame| {
                let fresh = || graph.node(frames.get(frame).symbol.clone(), Some(programs[program].clone()));
                *ids.entry((program, frame)).or_insert_with(fresh)
            };
            let path = symbols.map(node).collect_vec();
            if let Some(&leaf) = path.first() {
                *graph.own.entry(leaf).or_default() += cost;
            }
            for edge in path.windows(2).map(|pair| (pair[1], pair[0])).unique() {
                *graph.edges.entry(edge).or_default() += cost;
            }
            Ok(())
        })?;
        Ok(graph)
    }

    fn node(&mut self, symbol: Symbol, program: Option<String>) -> usize {
        self.nodes.insert_full(Node { symbol, program }).0
    }

    fn own(&self, node: usize) -> Cost {
        self.own.get(&node).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Caller,
    Function,
    Callee,
    /// The made-up callee that carries the function's self cost.
    Own,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Caller => "caller",
            Self::Function => "function",
            Self::Callee => "callee",
            Self::Own => "self",
        }
    }
}

pub struct Entry<'a> {
    pub role: Role,
    pub node: &'a Node,
    pub cost: Cost,
    /// What its percentage is of.
    pub whole: Cost,
}

impl Entry<'_> {
    fn reaches(&self, percent: f64) -> bool {
        self.cost.size() as f64 * 100.0 >= percent * self.whole.size() as f64
    }
}

pub struct Block<'a> {
    pub node: &'a Node,
    /// Callers ascending, the function, then callees descending.
    pub entries: Vec<Entry<'a>>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub threshold: f64,
    pub global_percent: bool,
}

/// The blocks of the functions that `is_chosen`, descending by self cost.
pub fn blocks(graph: &Graph, settings: Settings, is_chosen: impl Fn(&Symbol) -> bool) -> Vec<Block<'_>> {
    let mut chosen = (0..graph.nodes.len()).filter(|&node| is_chosen(&graph.nodes[node].symbol)).collect_vec();
    chosen.sort_unstable_by_key(|&node| (Reverse(graph.own(node).size()), &graph.nodes[node]));
    let all: Cost = chosen.iter().map(|&node| graph.own(node)).sum();
    let entry = |role, node: usize, cost| Entry { role, node: &graph.nodes[node], cost, whole: all };
    let edges = || graph.edges.iter().map(|(&(caller, callee), &cost)| (caller, callee, cost));
    let mut callers =
        edges().map(|(caller, callee, cost)| (callee, entry(Role::Caller, caller, cost))).into_group_map();
    let mut callees =
        edges().map(|(caller, callee, cost)| (caller, entry(Role::Callee, callee, cost))).into_group_map();

    let mut blocks = Vec::new();
    for node in chosen {
        let function = entry(Role::Function, node, graph.own(node));
        if !function.reaches(settings.threshold) {
            continue;
        }
        let mut above = shares(callers.remove(&node).unwrap_or_default());
        // A function is never shown as if nothing called it.
        if above.iter().any(|caller| caller.reaches(settings.threshold)) {
            above.retain(|caller| caller.reaches(settings.threshold));
        }
        let mut below = callees.remove(&node).unwrap_or_default();
        below.push(entry(Role::Own, node, graph.own(node)));
        let below = shares(below).into_iter().filter(|callee| callee.reaches(settings.threshold));
        let mut entries = above.into_iter().rev().chain([function]).chain(below).collect_vec();
        if settings.global_percent {
            entries.iter_mut().for_each(|entry| entry.whole = all);
        }
        blocks.push(Block { node: &graph.nodes[node], entries });
    }
    blocks
}

/// The entries as parts of their sum, largest first.
fn shares(mut entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    let sum = entries.iter().map(|entry| entry.cost).sum();
    entries.iter_mut().for_each(|entry| entry.whole = sum);
    entries.sort_unstable_by_key(|entry| (Reverse(entry.cost.size()), entry.role == Role::Own, entry.node));
    entries
}

pub fn table(scope: &Scope<'_>, blocks: &[Block<'_>], per_program: bool) -> Table {
    let columns = ["block_module", "block_function", "role", "module", "function", "samples", "weight", "pct"];
    let mut table = Table::new(&[if per_program { &["program"][..] } else { &[] }, &columns].concat());
    for block in blocks {
        for entry in &block.entries {
            let (of, this) = (&block.node.symbol, &entry.node.symbol);
            let names = [&of.module, &of.function, entry.role.name(), &this.module, &this.function];
            let names = block.node.program.as_deref().into_iter().chain(names).map(Value::from);
            table.rows.push(names.chain(scope.cells(Some(entry.cost), entry.whole)).collect());
        }
    }
    table
}
