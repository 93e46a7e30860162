//! A diff's rows as programs get them: from `diff`, from `diff()` in SQL and in `comparison_rows`.

use itertools::Itertools;

use super::{By, Diff, DiffRow, Part};
use crate::model::{Table, Value};
use crate::store::catalog::ColumnType::{self, Integer, Real, Text};

/// Whole numbers up to this are exact as floating-point numbers.
const EXACT: f64 = (1_u64 << 53) as f64;

type Column = (&'static str, ColumnType, fn(&Diff, &DiffRow) -> Value);

const JUDGEMENT: &[Column] = &[
    ("module", Text, |_, row| row.module.as_str().into()),
    ("function", Text, |diff, row| (diff.by != By::Module).then_some(row.function.as_str()).into()),
    ("status", Text, |_, row| row.status.name().into()),
    ("verdict", Text, |_, row| row.verdict.name().into()),
    ("base_weight", Real, |_, row| weight(row.base_weight)),
    ("head_weight", Real, |_, row| weight(row.head_weight)),
    ("delta", Real, |_, row| weight(row.delta)),
    ("delta_pct", Real, |_, row| row.delta_pct().into()),
    ("delta_low", Real, |_, row| weight(row.delta_low)),
    ("delta_high", Real, |_, row| weight(row.delta_high)),
];
const LINE: &[Column] = &[
    ("file", Text, |_, row| row.file.clone().into()),
    ("base_line", Integer, |_, row| row.base_line.into()),
    ("head_line", Integer, |_, row| row.head_line.into()),
    ("source", Text, |_, row| row.source.clone().into()),
    ("base_source", Text, |_, row| row.base_source.clone().into()),
];
const INSTRUCTION: &[Column] = &[
    ("base_address", Integer, |_, row| row.base_address.into()),
    ("head_address", Integer, |_, row| row.head_address.into()),
    ("mnemonic", Text, |_, row| row.mnemonic.clone().into()),
    ("operands", Text, |_, row| row.operands.clone().into()),
];
const EDGE: &[Column] = &[
    ("caller_module", Text, |_, row| row.caller_module.clone().into()),
    ("caller", Text, |_, row| row.caller.clone().into()),
    ("callee_module", Text, |_, row| row.module.as_str().into()),
    ("callee", Text, |_, row| row.function.as_str().into()),
];
const COUNTER: &[Column] = &[
    ("counter", Text, |_, row| row.function.as_str().into()),
    ("scope", Text, |_, row| row.scope.clone().into()),
    ("unit", Text, |_, row| row.unit.clone().into()),
];
const LAST: &[Column] = &[
    ("net_delta", Real, |_, row| weight(row.net_delta)),
    ("net_total_pct", Real, |diff, row| {
        Some(diff.percent_of_base(row.net_delta)).filter(|it| it.is_finite() && diff.by != By::Counter).into()
    }),
    ("base_module", Text, |_, row| row.base_module.clone().into()),
    ("base_function", Text, |_, row| row.base_function.clone().into()),
    ("benchmark", Text, |diff, _| diff.benchmark.clone().into()),
];

fn columns_by(by: By) -> impl Iterator<Item = &'static Column> + Clone {
    let own: [&[Column]; 2] = match by {
        By::Line => [LINE, &[]],
        By::Instruction => [LINE, INSTRUCTION],
        By::Edge => [EDGE, &[]],
        By::Counter => [COUNTER, &[]],
        By::Function | By::Inline | By::Module => [&[], &[]],
    };
    JUDGEMENT.iter().chain(own.into_iter().flatten()).chain(LAST)
}

pub fn columns(by: By) -> Vec<(&'static str, ColumnType)> {
    columns_by(by).map(|&(name, kind, _)| (name, kind)).collect()
}

/// Some rows of a diff, with the columns of a diff by `by`.
pub fn rows<'r>(diff: &Diff, by: By, rows: impl IntoIterator<Item = &'r DiffRow>) -> Table {
    let cells = |row| columns_by(by).map(|(_, _, cell)| cell(diff, row)).collect();
    Table {
        rows: rows.into_iter().map(cells).collect(),
        ..Table::new(&columns_by(by).map(|(name, ..)| *name).collect_vec())
    }
}

/// The rows that `choose` takes of each diff, one benchmark after the other.
pub fn of_all<'d>(parts: &'d [Part], choose: impl Fn(&'d Diff) -> Vec<&'d DiffRow>) -> Table {
    Table::concat(parts.iter().map(|Part { diff, .. }| rows(diff, diff.by, choose(diff))))
}

/// A weight as a cell: an integer where it is one.
pub fn weight(weight: f64) -> Value {
    if weight.fract() == 0.0 && weight.abs() < EXACT { Value::Integer(weight as i64) } else { Value::Real(weight) }
}
