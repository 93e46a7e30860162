//! Which function a user means.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Target;
use crate::model::{Map, Set, suggestion};
use crate::report::cost::{Costs, ModuleTotals};
use crate::report::scope::{Kind, Scope, Symbol};
use crate::report::text::names::bare;

const LISTED: usize = 12;
/// A longer name is offered without its arguments, if that tells it from the others.
const EASILY_TYPED: usize = 60;

/// A function that the runs met.
pub struct Candidate {
    /// In the latest run that met it, and there the build where it cost most.
    pub target: Target,
    /// By measure.
    pub costs: Vec<Costs>,
}

/// The symbols that ran, or the source functions, costliest first.
pub fn candidates(scope: &Scope<'_>, only_inlined: bool) -> Result<Vec<Candidate>> {
    let relation = if only_inlined { "inline_nodes" } else { "function_nodes" };
    let sql = format!(
        "SELECT module, function, build_id, self_samples, self_weight, total_samples, total_weight, run FROM {relation}
         WHERE run = ?1 AND event = ?2"
    );
    let mut found = Map::default();
    for (index, measure) in scope.measures.iter().enumerate() {
        scope.each_row(measure, &sql, &[], |row| {
            let (symbol, costs, run) = (Symbol::read(row, 0)?, Costs::read(row, 3)?, row.get_ref(7)?.as_str()?);
            let claim = (scope.runs.iter().position(|name| name == run), costs.rank());
            let (candidate, best) = found.entry(symbol).or_insert_with_key(|symbol| {
                let target = Target { symbol: symbol.clone(), build_id: String::new(), only_inlined };
                (Candidate { target, costs: vec![Costs::default(); scope.measures.len()] }, (None, (0, 0)))
            });
            candidate.costs[index] += costs;
            if claim > *best {
                (candidate.target.build_id, *best) = (row.get(2)?, claim);
            }
            Ok(())
        })?;
        let modules = ModuleTotals::read(scope, measure)?;
        found
            .iter_mut()
            .for_each(|(symbol, (candidate, _))| modules.bound(&symbol.module, &mut candidate.costs[index]));
    }
    let mut candidates = found.into_values().map(|(candidate, _)| candidate).collect_vec();
    candidates.sort_unstable_by(|a, b| {
        let order = |candidate: &Candidate| Reverse(candidate.costs[0].rank());
        order(a).cmp(&order(b)).then_with(|| a.target.symbol.cmp(&b.target.symbol))
    });
    Ok(candidates)
}

/// Takes the full name, or one without parameters, generics, file or outer namespaces, or the raw symbol.
/// A name that a table has shortened will do too. Each may end in `@MODULE`.
pub fn find(scope: &Scope<'_>, wanted: &str) -> Result<Target> {
    let mut all = candidates(scope, false)?;
    let is_exact = |candidate: &&Candidate| candidate.target.symbol.function == wanted;
    if scope.kind != Kind::Coverage && !all.iter().any(|candidate| is_exact(&candidate)) {
        let symbols: Set<_> = all.iter().map(|candidate| candidate.target.symbol.clone()).collect();
        all.extend(candidates(scope, true)?.into_iter().filter(|inlined| !symbols.contains(&inlined.target.symbol)));
    }
    let qualified = wanted.rmatch_indices('@').map(|(at, _)| (&wanted[..at], Some(&wanted[at + 1..])));
    for (name, module) in std::iter::once((wanted, None)).chain(qualified) {
        let within =
            all.iter().filter(|candidate| module.is_none_or(|module| candidate.target.symbol.module == module));
        let mut matches = best_matches(within.clone(), name);
        if matches.is_empty() {
            let demangled = demangled(scope, name)?;
            matches = within.filter(|candidate| demangled.contains(&candidate.target.symbol.function)).collect();
        }
        match matches.as_slice() {
            [] => {}
            [only] => return Ok(only.target.clone()),
            several => bail!("{wanted} is ambiguous; give one of: {}", listed(several)),
        }
    }
    let lower = wanted.to_lowercase();
    let holding = all.iter().filter(|candidate| candidate.target.symbol.function.to_lowercase().contains(&lower));
    let hint = match holding.collect_vec().as_slice() {
        [] => suggestion(wanted, "functions", &all.iter().map(|one| &one.target.symbol.function).collect_vec()),
        some => format!("did you mean {}?", listed(some)),
    };
    bail!("{} met no function named {wanted}; {hint}", scope.title())
}

fn best_matches<'a>(candidates: impl Iterator<Item = &'a Candidate>, name: &str) -> Vec<&'a Candidate> {
    let (nested, abridged) = (format!("::{name}"), name.contains('…').then(|| bare(name.trim_start_matches('…'))));
    let distance = |function: &str| {
        if function == name {
            return Some(0);
        }
        let forms = [crate::model::FunctionLabel::parse(function).name, &bare(function)];
        let is_whole = forms.contains(&name);
        if let Some(end) = &abridged {
            return forms[1].ends_with(end).then_some(2);
        }
        (is_whole || forms.iter().any(|form| form.ends_with(&nested))).then_some(if is_whole { 1 } else { 2 })
    };
    let scored = candidates.filter_map(|candidate| Some((distance(&candidate.target.symbol.function)?, candidate)));
    scored.min_set_by_key(|(distance, _)| *distance).into_iter().map(|(_, candidate)| candidate).collect()
}

fn demangled(scope: &Scope<'_>, symbol: &str) -> Result<Vec<String>> {
    let sql = "SELECT f.function FROM run_modules m CROSS JOIN functions f ON f.build_id = m.build_id
               WHERE m.run = ?1 AND f.symbol = ?2
               UNION SELECT function FROM coverage_functions WHERE run = ?1 AND symbol = ?2";
    let mut statement = scope.connection.prepare_cached(sql)?;
    Ok(statement.query_map([scope.latest_run(), symbol], |row| row.get(0))?.try_collect()?)
}

fn listed(candidates: &[&Candidate]) -> String {
    let spelling = |candidate: &&Candidate| {
        let Symbol { module, function } = &candidate.target.symbol;
        let others = || candidates.iter().map(|other| &other.target.symbol.function);
        let short = bare(function);
        if function.len() > EASILY_TYPED && others().filter(|other| bare(other) == short).count() == 1 {
            format!("'{short}'")
        } else if others().filter(|other| *other == function).count() > 1 {
            format!("'{function}@{module}'")
        } else {
            format!("'{function}'")
        }
    };
    let first = candidates.iter().take(LISTED).map(spelling).join(", ");
    if candidates.len() > LISTED { format!("{first} and {} more", candidates.len() - LISTED) } else { first }
}

/// The runs that met the target's build. Code from different builds cannot be added up.
pub fn runs_with_build<'a>(scope: &Scope<'a>, target: &Target) -> Result<Scope<'a>> {
    if scope.kind == Kind::Coverage || scope.runs.len() == 1 {
        return Ok(scope.clone());
    }
    let mut statement = scope.connection.prepare_cached("SELECT 1 FROM run_modules WHERE run = ? AND build_id = ?")?;
    let mut runs = Vec::new();
    for run in &scope.runs {
        if statement.exists([run, &target.build_id])? {
            runs.push(run.clone());
        }
    }
    scope.narrowed(runs)
}
