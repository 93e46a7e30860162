//! The annotated code of as many functions as there is room for.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::{Catalog, LONGEST_TEXT};
use super::{json_bytes, number};
use crate::model::Map;
use crate::report::cost::Cost;
use crate::report::listing::lookup::{Candidate, runs_with_build};
use crate::report::listing::{Listing, Sources};
use crate::report::scope::Scope;
use crate::report::text::names::{clip, file_name};
use crate::store::Symbol;

const LISTINGS: usize = 2000;
/// How much less a function's calls count than its own cost, towards having its code in the report.
const CALLS_DISCOUNT: f64 = 10.0;

pub fn listings(scope: &Scope<'_>, functions: &[Candidate], room: usize, catalog: &mut Catalog) -> Result<Json> {
    let worth = |function: &Candidate| {
        let shares = function.costs.iter().zip(&scope.measures).map(|(costs, measure)| {
            let share = |cost: Cost| cost.percent_of(measure.total).unwrap_or(0.0).abs();
            share(costs.own) + share(costs.total.unwrap_or_default()) / CALLS_DISCOUNT
        });
        shares.fold(0.0, f64::max)
    };
    let known = functions.iter().filter_map(|function| Some((catalog.find(&function.target.symbol)?, function)));
    let wanted = known.sorted_by(|a, b| worth(b.1).total_cmp(&worth(a.1))).take(LISTINGS);
    let (mut listings, mut sources) = (serde_json::Map::new(), Sources::default());
    let (names_before, mut used) = (catalog.bytes, 0);
    for (id, function) in wanted {
        let scope = runs_with_build(scope, &function.target)?;
        let listing = listing(&scope, &Listing::read(&scope, function.target.clone(), &mut sources)?, catalog);
        let (size, left) = (json_bytes(&listing), room.saturating_sub(used + catalog.bytes - names_before));
        if size <= left {
            used += size;
            listings.insert(id.to_string(), listing);
        } else if left < room / 10 {
            break;
        }
    }
    Ok(listings.into())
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
    });
    (json["lines"], json["instructions"]) = (lines, instructions.collect());
    json
}
