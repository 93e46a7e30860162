//! A listing as rows.

use super::{Instruction, Listing};
use crate::model::{Table, Value};
use crate::report::cost::Costs;
use crate::report::scope::Scope;
use crate::report::top::{COST_COLUMNS, measure_columns};
use crate::snapshot::Kind;

/// Percentages are of the function's self cost.
pub fn instructions(scope: &Scope<'_>, listing: &Listing) -> Table {
    let place = ["module", "function", "address", "file_offset", "mnemonic", "operands", "target_name"];
    let source = ["file", "line", "approximate", "source", "inline_chain", "event"];
    let mut table = Table::new(&[&place[..], &source].concat());
    table.columns.extend(measure_columns(&scope.measures, &["samples", "weight", "pct"]));
    for instruction in &listing.instructions {
        let chain = instruction.inline_chain();
        let line = instruction.place.as_ref().and_then(|place| listing.lines.get(place));
        let mut cells: Vec<Value> = vec![
            listing.target.symbol.module.as_str().into(),
            instruction.function.as_str().into(),
            instruction.address.into(),
            instruction.file_offset.into(),
        ];
        cells.extend(code_cells(instruction).into_iter().chain(place_cells(instruction)));
        cells.extend([
            i64::from(instruction.approximate).into(),
            line.and_then(|line| line.source.as_deref()).into(),
            (!chain.is_empty()).then(|| chain.join("\n")).into(),
            scope.leading_measure().name.as_str().into(),
        ]);
        let costs = instruction.costs.iter().zip(&listing.costs);
        cells.extend(costs.flat_map(|(&cost, &whole)| scope.cells(Some(cost), whole)));
        table.rows.push(cells);
    }
    table
}

/// Mnemonic, operands and the name of the target.
pub(super) fn code_cells(instruction: &Instruction) -> [Value; 3] {
    let code = instruction.code.as_ref();
    let (mnemonic, operands) = code.map(|code| (code.mnemonic.as_str(), code.operands.as_str())).unzip();
    [mnemonic.into(), operands.into(), code.and_then(|code| code.target_name.as_deref()).into()]
}

/// File and line.
pub(super) fn place_cells(instruction: &Instruction) -> [Value; 2] {
    let (file, line) = instruction.place.as_ref().map(|place| (place.file.as_str(), place.line)).unzip();
    [file.into(), line.into()]
}

/// The lines that have code. `self_pct` is of the function's self cost, and `total_pct` of the run.
pub fn lines(scope: &Scope<'_>, listing: &Listing) -> Table {
    let mut table = Table::new(&["module", "function", "file", "line", "source"]);
    if scope.kind == Kind::Coverage {
        table.columns.extend(["executions", "pct"].map(str::to_owned));
    } else {
        table.columns.extend(["approximate", "event"].map(str::to_owned));
        table.columns.extend(measure_columns(&scope.measures, &COST_COLUMNS));
    }
    let symbol = &listing.target.symbol;
    for (place, line) in listing.ordered_lines().filter(|(_, line)| !line.costs.is_empty()) {
        let mut cells: Vec<Value> =
            [&symbol.module, &symbol.function, &place.file].map(|text| text.as_str().into()).into();
        cells.extend([place.line.into(), line.source.as_deref().into()]);
        if scope.kind == Kind::Coverage {
            cells.extend(scope.cells(Some(line.cost(0).own), listing.costs[0]).into_iter().skip(1));
        } else {
            cells.extend([i64::from(line.approximate).into(), scope.leading_measure().name.as_str().into()]);
            for ((&Costs { own, total }, &whole), measure) in line.costs.iter().zip(&listing.costs).zip(&scope.measures)
            {
                let has_totals = scope.kind == Kind::Samples && !listing.target.only_inlined;
                cells.extend(scope.cells(Some(own), whole));
                cells.extend(scope.cells(total.or(has_totals.then(Default::default)), measure.total));
            }
        }
        table.rows.push(cells);
    }
    table
}
