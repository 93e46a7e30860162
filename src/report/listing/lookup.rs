//! The functions that a view's runs met, each in the build to show it from.

use std::cmp::Reverse;

use anyhow::Result;
use itertools::Itertools;

use super::Target;
use crate::model::{Map, Set};
use crate::report::cost::Costs;
use crate::report::scope::Scope;
use crate::report::top::{self, Grouping};
use crate::snapshot::{Kind, function};
use crate::store::Symbol;

/// A function that the runs met.
pub struct Candidate {
    /// In the latest run that met it, and there the build where it cost most.
    pub target: Target,
    /// By measure.
    pub costs: Vec<Costs>,
}

/// The symbols that ran, or the source functions, costliest first.
pub fn candidates(scope: &Scope<'_>, only_inlined: bool) -> Result<Vec<Candidate>> {
    let sql = Grouping::of_functions(only_inlined).sql()?;
    let mut costs: Map<Symbol, Vec<Costs>> = Map::default();
    for (index, measure) in scope.measures.iter().enumerate() {
        scope.each_row(measure, &sql, &[], |row| {
            let sums = costs
                .entry(Symbol::read(row, top::FIRST_KEY)?)
                .or_insert_with(|| vec![Costs::default(); scope.measures.len()]);
            sums[index] += Costs::read(row, 0)?;
            Ok(())
        })?;
    }
    let candidate = |target: Target| Some(Candidate { costs: costs.remove(&target.symbol)?, target });
    let mut candidates = targets(scope, only_inlined)?.into_iter().filter_map(candidate).collect_vec();
    candidates.sort_by_key(|candidate| Reverse(candidate.costs[0].rank()));
    Ok(candidates)
}

/// The same without their costs, by name.
pub fn targets(scope: &Scope<'_>, only_inlined: bool) -> Result<Vec<Target>> {
    let relation = if only_inlined { "inline_nodes" } else { "function_nodes" };
    let sql = format!(
        "SELECT module, function, build_id, self_samples, self_weight, total_samples, total_weight, run FROM {relation}
         WHERE run = ?1 AND event = ?2"
    );
    let positions: Map<&str, usize> = scope.runs.iter().map(String::as_str).zip(0..).collect();
    let mut builds: Map<Symbol, (_, String)> = Map::default();
    for measure in &scope.measures {
        scope.each_row(measure, &sql, &[], |row| {
            let claim = (positions.get(row.get_ref(7)?.as_str()?), Costs::read(row, 3)?.rank());
            let best = builds.entry(Symbol::read(row, 0)?).or_default();
            if claim > best.0 {
                *best = (claim, row.get(2)?);
            }
            Ok(())
        })?;
    }
    let targets = builds.into_iter().map(|(symbol, (_, build_id))| Target { symbol, build_id, only_inlined });
    Ok(targets.sorted_unstable_by(|a, b| a.symbol.cmp(&b.symbol)).collect())
}

pub fn find(scope: &Scope<'_>, wanted: &str) -> Result<Target> {
    let mut all = targets(scope, false)?;
    if !all.iter().any(|target| target.symbol.function == wanted) {
        let symbols: Set<_> = all.iter().map(|target| target.symbol.clone()).collect();
        all.extend(targets(scope, true)?.into_iter().filter(|inlined| !symbols.contains(&inlined.symbol)));
    }
    let known = all.iter().map(|target| &target.symbol).collect_vec();
    let found = function::the_one(&scope.title(), &known, wanted, &scope.match_functions(&known, wanted)?)?;
    Ok(all.swap_remove(found))
}

/// The runs that met the target's build. Code from different builds cannot be added up.
pub fn runs_with_build<'a>(scope: &Scope<'a>, target: &Target) -> Result<Scope<'a>> {
    if scope.kind == Kind::Coverage || scope.runs.len() == 1 {
        return Ok(scope.clone());
    }
    let mut positions = Vec::new();
    scope.selection.each_row(
        "SELECT 1 FROM run_modules WHERE run = ?1 AND build_id = ?2 LIMIT 1",
        &[&target.build_id],
        |run, _| {
            positions.push(run);
            Ok(())
        },
    )?;
    scope.narrowed(&positions)
}
