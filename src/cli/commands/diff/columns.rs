//! A diff's rows for people, with fewer columns than programs get.

use itertools::Itertools;

use crate::compare::{By, Diff, DiffRow, Status, Verdict};
use crate::model::{Metric, Table, Value};
use crate::report::text::readable::Readable;

type Cells = Vec<(&'static str, Value)>;

fn table(rows: &[&DiffRow], cells: impl Fn(&DiffRow) -> Cells) -> Table {
    let mut table = Table::new(&cells(&DiffRow::default()).iter().map(|(name, _)| *name).collect_vec());
    table.rows = rows.iter().map(|row| cells(row).into_iter().map(|(_, value)| value).collect()).collect();
    table
}

fn text(text: &Option<String>) -> Value {
    text.clone().into()
}

fn judgement(row: &DiffRow, weight: impl Fn(f64) -> Value) -> Cells {
    vec![
        ("status", row.status.name().into()),
        ("verdict", row.verdict.name().into()),
        ("base_weight", weight(row.base_weight)),
        ("head_weight", weight(row.head_weight)),
        ("delta", weight(row.delta)),
        ("delta_pct", row.delta_pct().into()),
        ("delta_low", weight(row.delta_low)),
        ("delta_high", weight(row.delta_high)),
    ]
}

pub fn for_people(readable: &Readable, diff: &Diff, rows: &[&DiffRow]) -> Table {
    let (by, is_amount) = (diff.by, Metric::new(&diff.event, &diff.unit).amount_words().is_some());
    let has_renames = rows.iter().any(|row| row.status == Status::Renamed && row.base_function.is_some());
    table(rows, |row| {
        if by == By::Counter {
            return of_counter(row);
        }
        let (module, function) = (("module", row.module.as_str().into()), ("function", row.function.as_str().into()));
        let mut cells = match by {
            By::Function | By::Inline | By::Counter => vec![module, function],
            By::Module => vec![module],
            By::Edge => vec![("caller", text(&row.caller)), ("callee", function.1)],
            By::Line => vec![function, ("place", place(row).into())],
            By::Instruction => vec![function, ("address", row.head_address.or(row.base_address).into())],
        };
        let shorter = |(name, value): (&'static str, Value)| {
            (
                name.strip_suffix("_weight")
                    .or(name.strip_prefix("delta_").filter(|_| name != "delta_pct"))
                    .unwrap_or(name),
                value,
            )
        };
        cells.extend(judgement(row, |weight| readable.cell(weight)).into_iter().map(shorter));
        let verdict = match row.verdict {
            Verdict::Slower if is_amount => "more",
            Verdict::Faster if is_amount => "less",
            verdict => verdict.name(),
        };
        cells.iter_mut().filter(|(name, _)| *name == "verdict").for_each(|(_, cell)| *cell = verdict.into());
        // The code needs the room more.
        cells.retain(|(name, _)| *name != "delta_pct" || !matches!(by, By::Line | By::Instruction));
        match by {
            By::Line => cells.push(("source", row.source.as_deref().map(str::trim).into())),
            By::Instruction => {
                let instruction = row.mnemonic.iter().chain(&row.operands).join(" ");
                cells.extend([("instruction", instruction.into()), ("place", place(row).into())]);
            }
            _ if has_renames => cells.push(("base_function", text(&row.base_function))),
            _ => {}
        }
        cells
    })
}

/// Each counter has a unit of its own.
fn of_counter(row: &DiffRow) -> Cells {
    let readable = Readable::new(row.unit.as_deref().unwrap_or_default(), row.base_weight.max(row.head_weight));
    let share = |bound: f64| (row.base_weight > 0.0).then(|| (1e4 * bound / row.base_weight).round() / 100.0).into();
    vec![
        ("counter", row.function.as_str().into()),
        ("scope", text(&row.scope)),
        ("verdict", row.verdict.name().into()),
        ("base", readable.cell(row.base_weight)),
        ("head", readable.cell(row.head_weight)),
        ("unit", readable.unit.as_str().into()),
        ("delta_pct", row.delta_pct().into()),
        ("low_pct", share(row.delta_low)),
        ("high_pct", share(row.delta_high)),
    ]
}

/// A line as `sort.c:12`, or as `sort.c:12→15` if it moved.
pub fn place(row: &DiffRow) -> Option<String> {
    let name = row.file.as_deref()?.rsplit('/').next()?;
    Some(format!("{name}:{}", [row.base_line, row.head_line].iter().flatten().dedup().join("→")))
}
