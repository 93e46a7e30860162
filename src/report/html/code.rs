//! The annotated code of as many functions as there is room for.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, LONGEST_TEXT};
use super::edits::Edits;
use super::{json_bytes, number};
use crate::model::{Map, Set};
use crate::report::cost::Cost;
use crate::report::listing::lookup::{self, Candidate};
use crate::report::listing::{Listing, Sources};
use crate::report::scope::Scope;
use crate::report::text::names::{clip, file_name};
use crate::store::Symbol;

const LISTINGS: usize = 2000;
/// How much less a function's calls count than its own cost, towards having its code in the report.
const CALLS_DISCOUNT: f64 = 10.0;
/// Of the functions that only the base met, this many of the costliest show their old code.
const BASE_LISTINGS: usize = 100;

#[derive(Default)]
pub struct Code {
    /// These two are by function.
    pub listings: serde_json::Map<String, Json>,
    pub positions: Map<usize, Positions>,
    /// What the listings, and the names that they added, take in the page.
    pub bytes: usize,
}

/// Where things stand in a listing.
pub struct Positions {
    /// By the file's text in the catalog, and the line.
    pub lines: Map<(usize, i64), usize>,
    /// By address, or else by offset into the file.
    pub instructions: Map<i64, usize>,
}

impl Code {
    pub fn read(
        head: &Scope<'_>,
        base: Option<&Scope<'_>>,
        functions: &[Candidate],
        room: usize,
        catalog: &mut Catalog,
    ) -> Result<Self> {
        let in_head: Set<_> = functions.iter().map(|function| &function.target.symbol).collect();
        let of_base = base.map(|base| lookup::candidates(base, false)).transpose()?.unwrap_or_default();
        let only_in_base = of_base.iter().filter(|function| !in_head.contains(&function.target.symbol));
        let only_in_base = only_in_base.filter_map(|function| Some((base?, function, true))).take(BASE_LISTINGS);
        let all = functions.iter().map(|function| (head, function, false)).chain(only_in_base);
        let known = all.filter_map(|it| Some((catalog.find(&it.1.target.symbol)?, worth(it.0, it.1), it)));
        let wanted = known.sorted_by(|a, b| b.1.total_cmp(&a.1)).take(LISTINGS);
        let (mut code, mut sources, mut edits) = (Self::default(), Sources::default(), Edits::new(head, base)?);
        let (names_before, mut used) = (catalog.bytes, 0);
        for (id, _, (scope, function, is_of_base)) in wanted {
            let scope = lookup::runs_with_build(scope, &function.target)?;
            let read = Listing::read(&scope, function.target.clone(), &mut sources)?;
            let mut json = listing(&scope, &read, catalog);
            json["isOfBase"] = is_of_base.into();
            for (at, (place, _)) in read.ordered_lines().enumerate().filter(|_| base.is_some() && !is_of_base) {
                let edit = edits.of(&function.target.build_id, place)?;
                if !edit.is_null() {
                    json["edits"][at.to_string()] = edit;
                }
            }
            let (size, left) = (json_bytes(&json), room.saturating_sub(used + catalog.bytes - names_before));
            if size <= left {
                used += size;
                code.listings.insert(id.to_string(), json);
                code.positions.insert(id, positions(&read, catalog));
            } else if left < room / 10 {
                break;
            }
        }
        Ok(Self { bytes: used + catalog.bytes - names_before, ..code })
    }
}

fn worth(scope: &Scope<'_>, function: &Candidate) -> f64 {
    let shares = function.costs.iter().zip(&scope.measures).map(|(costs, measure)| {
        let share = |cost: Cost| cost.percent_of(measure.total).unwrap_or(0.0).abs();
        share(costs.own) + share(costs.total.unwrap_or_default()) / CALLS_DISCOUNT
    });
    shares.fold(0.0, f64::max)
}

fn positions(listing: &Listing, catalog: &mut Catalog) -> Positions {
    let instructions = listing.instructions.iter().enumerate();
    Positions {
        lines: listing.ordered_lines().map(|(place, _)| (catalog.text(&place.file), place.line)).zip(0..).collect(),
        instructions: instructions.filter_map(|(at, it)| Some((it.address.or(it.file_offset)?, at))).collect(),
    }
}

fn listing(scope: &Scope<'_>, listing: &Listing, catalog: &mut Catalog) -> Json {
    let mean = |cost: Cost| number(scope.mean(cost.weight));
    let positions: Map<_, _> =
        listing.ordered_lines().enumerate().map(|(position, (place, _))| (place, position)).collect();
    let lines = listing.ordered_lines().map(|(place, line)| {
        let own = line.costs.iter().map(|costs| mean(costs.own)).collect_vec();
        let total = line.costs.iter().map(|costs| mean(costs.total.unwrap_or(costs.own))).collect_vec();
        let source = line.source.as_deref().map(|source| clip(source, LONGEST_TEXT));
        json!([catalog.text(&place.file), place.line, source, u8::from(line.approximate), own, total])
    });
    let lines: Json = lines.collect();
    let instructions = listing.instructions.iter().enumerate().map(|(index, instruction)| {
        let code = instruction.code.clone().unwrap_or_default();
        let target = code.target_name.map(|function| {
            let symbol = Symbol { module: listing.target.symbol.module.clone(), function };
            catalog.find(&symbol).map_or_else(|| json!(clip(&symbol.function, LONGEST_TEXT)), Json::from)
        });
        let line = instruction.place.as_ref().and_then(|place| positions.get(place));
        let chain = (!code.inline_chain.is_empty()).then(|| catalog.text(&code.inline_chain.join("\n")));
        let after_gap =
            index > 0 && instruction.code.is_some() && !instruction.follows(&listing.instructions[index - 1]);
        let costs = instruction.costs.iter().filter(|_| instruction.is_sampled()).map(|&cost| mean(cost)).collect_vec();
        json!([instruction.position(), code.mnemonic, code.operands, target, line, chain, u8::from(after_gap), costs])
    });
    let mut json = json!({
        "declared": listing.declared.as_ref().map(|place| format!("{}:{}", file_name(&place.file), place.line)),
        "self": listing.costs.iter().map(|&cost| mean(cost)).collect_vec(),
        "notes": listing.gaps(scope.kind),
        "edits": {},
    });
    (json["lines"], json["instructions"]) = (lines, instructions.collect());
    json
}
