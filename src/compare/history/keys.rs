//! Follows functions through their renames, from one point to the next.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use crate::compare::identity::Identity;
use crate::compare::measured::{Cost, Measured};
use crate::compare::rows::Sums;
use crate::compare::statistics::{DECISIVE_SAMPLES, Sides};
use crate::compare::{OrderedMap, Side};
use crate::model::Set;
use crate::store::Symbol;

/// A function through all its renames.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub first_names: Symbol,
    /// How many other functions had these names before it, and were renamed.
    predecessors: u32,
}

/// The text of `function_history.function_key`.
impl std::fmt::Display for FunctionKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.first_names.module, self.first_names.function)?;
        if self.predecessors > 0 { write!(f, "#{}", self.predecessors + 1) } else { Ok(()) }
    }
}

/// The keys at one point. It holds only the names that a rename has touched.
#[derive(Clone, Debug, Default)]
pub struct Keys(Rc<BTreeMap<Symbol, FunctionKey>>);

impl Keys {
    pub fn of(&self, names: &Symbol) -> FunctionKey {
        self.0.get(names).cloned().unwrap_or_else(|| FunctionKey { first_names: names.clone(), predecessors: 0 })
    }

    /// The functions that have other names than their first.
    pub fn renamed(&self) -> impl Iterator<Item = &Symbol> {
        self.0.iter().filter(|(names, key)| **names != key.first_names).map(|(names, _)| names)
    }

    /// The keys at the next point.
    pub fn after(&self, renames: &[(Symbol, Symbol)]) -> Self {
        if renames.is_empty() {
            return self.clone();
        }
        let moves = renames.iter().unique_by(|(old, _)| old).collect_vec();
        let mut keys = (*self.0).clone();
        let highest = self.0.values().map(|key| (&key.first_names, key.predecessors)).into_grouping_map().max();
        for (old, _) in &moves {
            let predecessors = highest.get(old).map_or(1, |highest| highest + 1);
            keys.insert(old.clone(), FunctionKey { first_names: old.clone(), predecessors });
        }
        keys.extend(moves.iter().map(|(old, new)| (new.clone(), self.of(old))));
        Self(Rc::new(keys))
    }
}

/// Each function's weight in each run.
pub fn costs(measured: &Measured<'_>, relation: &str, cost: Cost) -> Result<Sums<Symbol>> {
    let sql = format!("SELECT {}, module, function FROM {relation} WHERE run = ?1 AND event = ?2", cost.column());
    let mut costs = Sums::default();
    measured.each_cost(&sql, |run, weight, row| {
        costs.entry(Symbol::read(row, 1)?).or_insert_with(|| vec![0.0; measured.runs.len()])[run] += weight;
        Ok(())
    })?;
    Ok(costs)
}

/// The old and new names of what was renamed between the first `base_count` runs and the rest.
/// Where several functions became one, that continues the costliest of them.
pub fn renames(measured: &Measured<'_>, base_count: usize, relation: &str) -> Result<Vec<(Symbol, Symbol)>> {
    let sides = Sides { runs: &measured.runs, base_count };
    // A function that only calls others is renamed too.
    let cost = if measured.has_totals { Cost::Total } else { Cost::Own };
    let costs = costs(measured, relation, cost)?;
    let is_only_on = |side: Side, weights: &[f64]| {
        sides.means(weights)[side.other()] == 0.0 && measured.samples(weights) >= DECISIVE_SAMPLES
    };
    // Matching builds takes long, and is of no use unless something went and something came.
    if !Side::BOTH.into_iter().all(|side| costs.values().any(|weights| is_only_on(side, weights))) {
        return Ok(Vec::new());
    }
    let mut identity = Identity::new(measured, sides)?;
    let mut names: OrderedMap<_, [Set<Symbol>; 2]> = OrderedMap::default();
    let sql =
        format!("SELECT {}, build_id, module, function FROM {relation} WHERE run = ?1 AND event = ?2", cost.column());
    measured.each_cost(&sql, |run, _, row| {
        let symbol = Symbol::read(row, 2)?;
        let function = identity.function(run, row.get_ref(1)?.as_str()?, &symbol.function)?;
        names.entry(function).or_default()[sides.side(run)].insert(symbol);
        Ok(())
    })?;
    let weight = |symbol: &Symbol| costs[symbol].iter().sum::<f64>();
    let costlier = |a: &&Symbol, b: &&Symbol| weight(b).total_cmp(&weight(a)).then_with(|| a.cmp(b));
    let mut renames = Vec::new();
    for (id, [old, new]) in names {
        let latest = new.iter().min_by(costlier).cloned().unwrap_or_else(|| identity.names(id));
        if !old.contains(&latest) {
            renames.extend(old.difference(&new).sorted_by(costlier).map(|old| (old.clone(), latest.clone())));
        }
    }
    Ok(renames.into_iter().unique_by(|(_, new)| new.clone()).sorted().collect())
}
