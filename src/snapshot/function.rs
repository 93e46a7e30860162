//! Which function a user means. Every command and query finds one by this rule.
//!
//! The closest way of naming that fits any function wins:
//! 1. the whole name;
//! 2. the name without file, return type, generic arguments and parameters;
//! 3. the same without some outer namespaces or packages, or as a table has shortened it;
//! 4. a raw symbol, or another name of the same code, as `free` is of `cfree`.
//!
//! Each may end in `@MODULE`.

use anyhow::{Error, Result, anyhow, bail};
use itertools::Itertools;

use super::{Kind, Selection, Snapshot};
use crate::binary::names::base_name;
use crate::model::{FunctionLabel, Interner, Set, suggestion};
use crate::store::Symbol;

const LISTED: usize = 12;
/// A longer name is offered without its arguments, if that tells it from the others.
const EASILY_TYPED: usize = 60;
/// What ends a namespace, a Go or Java package, and a part of a Go import path.
const SCOPE_ENDS: [&str; 3] = ["::", ".", "/"];

/// A function's name as people type it: with no file, return type, generic arguments or parameters.
pub fn bare(function: &str) -> String {
    base_name(FunctionLabel::parse(function).name)
}

/// The whole name and the shorter ones that stand for it, each with its rank in the rule.
pub fn spellings(function: &str) -> Vec<(usize, String)> {
    let (name, bare) = (FunctionLabel::parse(function).name, bare(function));
    // Go writes a method of a pointer as `pkg.(*Type).Method`, and people leave the signs out.
    let plain = bare.replace("(*", "").replace(").", ".");
    let forms = [name, &bare, &plain];
    let mut spellings = vec![(1, function.to_owned())];
    for form in forms.into_iter().dedup() {
        spellings.push((2, form.to_owned()));
        // A scope inside the arguments of a template or a function is not the function's own.
        let outer = &form[..if form == name && name != bare { name.find(['<', '(']).unwrap_or(0) } else { form.len() }];
        for end in SCOPE_ENDS {
            spellings.extend(outer.match_indices(end).map(|(at, _)| (3, form[at + end.len()..].to_owned())));
        }
    }
    spellings
}

fn rank(wanted: &str, function: &str) -> Option<usize> {
    if wanted.contains('…') && wanted != function {
        return bare(function).ends_with(&bare(wanted.trim_start_matches('…'))).then_some(3);
    }
    // Most names are ruled out here, before they are taken apart.
    let last_word = wanted.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let spellings = function.contains(last_word).then(|| spellings(function))?;
    spellings.into_iter().filter(|(_, spelling)| spelling == wanted).map(|(rank, _)| rank).min()
}

impl Selection<'_> {
    /// The positions in `known` of the functions that fit `wanted` best.
    pub fn match_functions(&self, known: &[&Symbol], wanted: &str) -> Result<Vec<usize>> {
        let qualified = wanted.rmatch_indices('@').map(|(at, _)| (&wanted[..at], Some(&wanted[at + 1..])));
        for (name, module) in std::iter::once((wanted, None)).chain(qualified) {
            let within =
                known.iter().enumerate().filter(|(_, symbol)| module.is_none_or(|module| symbol.module == module));
            let ranked = within.clone().filter_map(|(at, symbol)| Some((rank(name, &symbol.function)?, at)));
            let mut found = ranked.min_set_by_key(|(rank, _)| *rank).into_iter().map(|(_, at)| at).collect_vec();
            if found.is_empty() {
                let others = self.functions_also_named(name)?;
                found = within.filter(|(_, symbol)| others.contains(**symbol)).map(|(at, _)| at).collect();
            }
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn functions_also_named(&self, name: &str) -> Result<Set<Symbol>> {
        let mut found = Set::default();
        if self.kind == Kind::Coverage {
            let sql = "SELECT module, function FROM function_nodes WHERE run = ?1 AND symbol = ?2";
            self.each_row(sql, &[&name], |_, row| Symbol::read(row, 0).map(|symbol| _ = found.insert(symbol)))?;
            return Ok(found);
        }
        let mut binaries: Set<String> = Set::default();
        self.each_row("SELECT build_id FROM run_modules WHERE run = ?1", &[], |_, row| {
            binaries.insert(row.get(0)?);
            Ok(())
        })?;
        for binary in binaries {
            let aliases: Vec<(i64, String, String)> = self
                .snapshot
                .select("SELECT address, alias, symbol FROM function_aliases WHERE build_id = ?", [&binary])?;
            let fitting = aliases.iter().filter(|(_, alias, symbol)| symbol == name || rank(name, alias).is_some());
            let addresses = serde_json::to_string(&fitting.map(|(address, ..)| address).collect_vec())?;
            let sql = "SELECT module, function FROM functions
                       WHERE build_id = ?1 AND (symbol = ?2 OR address IN (SELECT value FROM json_each(?3)))";
            self.snapshot.each_row(sql, (&binary, name, addresses), |row| {
                Symbol::read(row, 0).map(|symbol| _ = found.insert(symbol))
            })?;
        }
        Ok(found)
    }
}

impl Snapshot<'_> {
    /// The functions of these runs' stacks that fit `wanted` best; never none. The runs may be of any kinds.
    pub fn functions_named(&self, runs: &[String], wanted: &str) -> Result<Vec<Symbol>> {
        let by_run: Vec<_> = runs.iter().map(|run| Selection::of_run(self, run)).try_collect()?;
        let by_kind = by_run.iter().map(|run| (run.kind, run.latest_run().to_owned())).into_group_map();
        let selections: Vec<_> = by_kind.into_values().map(|runs| Selection::new(self, runs)).try_collect()?;
        let mut known = Interner::default();
        // A function that is always inlined is no symbol.
        for (relation, selection) in ["function_nodes", "inline_nodes"].into_iter().cartesian_product(&selections) {
            let sql = format!("SELECT module, function FROM {relation} WHERE run = ?1");
            selection.each_row(&sql, &[], |_, row| Symbol::read(row, 0).map(|symbol| _ = known.insert(symbol)))?;
        }
        let known = known.iter().collect_vec();
        let found: Vec<_> =
            selections.iter().map(|it| it.match_functions(&known, wanted)).flatten_ok().try_collect()?;
        if found.is_empty() {
            let title = if let [run] = runs { run.clone() } else { format!("the {} runs", runs.len()) };
            return Err(not_found(&title, &known, wanted));
        }
        Ok(found.into_iter().unique().map(|at| known[at].clone()).collect())
    }
}

/// The one position that [`Selection::match_functions`] found. `title` names the runs.
pub fn the_one(title: &str, known: &[&Symbol], wanted: &str, found: &[usize]) -> Result<usize> {
    match found {
        [] => Err(not_found(title, known, wanted)),
        [only] => Ok(*only),
        _ => bail!("{wanted} is ambiguous; give one of: {}", listed(&found.iter().map(|&at| known[at]).collect_vec())),
    }
}

pub fn not_found(title: &str, known: &[&Symbol], wanted: &str) -> Error {
    let lower = wanted.to_lowercase();
    let holding = known.iter().copied().filter(|symbol| symbol.function.to_lowercase().contains(&lower)).collect_vec();
    let hint = if holding.is_empty() {
        // A typo is closer to a short spelling than to the whole name.
        let short =
            |symbol: &&Symbol| spellings(&symbol.function).into_iter().map(|(_, it)| it).min_by_key(String::len);
        let close = known
            .iter()
            .filter_map(short)
            .filter(|short| strsim::damerau_levenshtein(wanted, short) <= 1 + wanted.len() / 6);
        let names = close.chain(known.iter().map(|symbol| symbol.function.clone())).collect_vec();
        suggestion(wanted, "functions", &names)
    } else {
        format!("did you mean {}?", listed(&holding))
    };
    anyhow!("{title} has no function named {wanted}; {hint}")
}

fn listed(symbols: &[&Symbol]) -> String {
    let spelling = |Symbol { module, function }: &Symbol| {
        let others = || symbols.iter().map(|other| &other.function);
        let short = bare(function);
        if function.len() > EASILY_TYPED && others().filter(|other| bare(other) == short).count() == 1 {
            format!("'{short}'")
        } else if others().filter(|other| *other == function).count() > 1 {
            format!("'{function}@{module}'")
        } else {
            format!("'{function}'")
        }
    };
    let first = symbols.iter().copied().take(LISTED).map(spelling).join(", ");
    if symbols.len() > LISTED { format!("{first} and {} more", symbols.len() - LISTED) } else { first }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_goes_by_its_own_name_and_not_by_those_of_its_arguments() {
        for (wanted, function, expected) in [
            ("sort", "sort", Some(1)),
            ("sort", "sort(int*) [a.cc]", Some(2)),
            ("ns::sort", "void ns::sort<int>(int*)", Some(2)),
            ("sort", "void ns::sort<int>(int*)", Some(3)),
            ("at(int)", "Grid::at(int)", Some(3)),
            ("Checksum", "example.org/app/pkg.Checksum", Some(3)),
            ("pkg.Checksum", "example.org/app/pkg.Checksum", Some(3)),
            ("Table.Get", "pkg.(*Table).Get", Some(3)),
            ("(*Table).Get", "pkg.(*Table).Get", Some(3)),
            ("drop", "<alloc::vec::Vec<T> as core::ops::Drop>::drop", Some(3)),
            ("sort", "ns::sort(int*)::{lambda(int)#1}::operator()(int) const", None),
            ("sort", "void apply<ns::sort>(ns::sort)", None),
            ("sort", "quicksort", None),
            ("c", "helper [left.c]", None),
        ] {
            assert_eq!(rank(wanted, function), expected, "{wanted} for {function}");
        }
    }
}
