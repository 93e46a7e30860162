//! The cost of each piece of code in two sets of runs, with a verdict on the difference.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::measured::{Cost, Measure, Measured};
use super::rows::{Basis, Tallier, Tally};
use super::statistics::{DECISIVE_SAMPLES, Estimate, Judge, Sides, Yardstick};
use super::{DiffRow, OrderedMap, Side, Status, Verdict, warnings};

/// A function with this share of a profile leaves little to measure the machine by.
const DOMINANT_SHARE: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// The symbol that ran
    Function,
    /// The source function, wherever it was inlined
    Inline,
    Line,
    Instruction,
    Module,
    /// A call from one function to another
    Edge,
}

#[derive(Clone)]
pub struct DiffRequest<'a> {
    pub base: &'a [String],
    pub head: &'a [String],
    pub by: By,
    pub measure: Measure,
}

impl<'a> DiffRequest<'a> {
    /// By function, on absolute self cost.
    pub fn new(base: &'a [String], head: &'a [String], event: Option<&str>) -> Self {
        Self { base, head, by: By::Function, measure: Measure::of(event) }
    }
}

pub struct Diff {
    pub event: String,
    pub unit: String,
    /// Means over the repeats.
    pub base_total: f64,
    pub head_total: f64,
    /// How much longer unchanged code took in the head, where that was put down to the machine.
    pub machine_factor: Option<f64>,
    /// By the size of their delta.
    pub rows: Vec<DiffRow>,
    pub warnings: Vec<String>,
    /// The net weight of the significant slowdowns.
    pub slowdown: f64,
    /// Whether the runs could be compared on total cost too.
    pub has_totals: bool,
}

impl Diff {
    /// The rows that got slower, the worst first.
    pub fn slowdowns(&self) -> Vec<&DiffRow> {
        let slower = self.rows.iter().filter(|row| row.verdict == Verdict::Slower);
        slower.sorted_by(|a, b| b.net_delta.total_cmp(&a.net_delta)).collect()
    }

    /// A weight as a percentage of the base's total; infinite if that is nothing.
    pub fn percent_of_base(&self, weight: f64) -> f64 {
        if weight == 0.0 { 0.0 } else { 100.0 * weight / self.base_total }
    }
}

pub fn diff(connection: &Connection, request: &DiffRequest<'_>) -> Result<Diff> {
    let measured = Measured::new(connection, &[request.base, request.head].concat(), &request.measure)?;
    let sides = Sides { runs: &measured.runs, base_count: request.base.len() };
    let mut tallier = Tallier::new(&measured, sides)?;
    let yardstick = yardstick(&mut tallier, sides)?;
    let tallies = tallier.tallies(request.by, request.measure.cost)?;
    let tests = tallies.iter().filter(|tally| measured.samples(&tally.weights) >= DECISIVE_SAMPLES).count();
    let judge = Judge::new(sides, measured.max_drift, tests + 1);

    let judged = |tally: Tally| {
        let own = tally.owner.and_then(|id| Some(yardstick.without(id.index(), tallier.own_costs.get(&id)?)));
        judged(tally, sides, &judge, own.as_deref().unwrap_or(&yardstick.levels))
    };
    let mut rows = tallies.into_iter().map(judged).collect_vec();
    rows.sort_by(|a, b| b.delta.abs().total_cmp(&a.delta.abs()).then_with(|| place(a).cmp(&place(b))));

    let totals = measured.runs.iter().map(|run| run.total).collect_vec();
    let whole = judge.estimate(&totals, Some(&yardstick.levels));
    let overlap = request.by == By::Edge || request.measure.cost == Cost::Total;
    let slowdown = slowdown(&rows, &whole, overlap);
    let mut warnings = warnings::about(&measured, sides, &tallier.identity)?;
    warnings.append(&mut tallier.fallbacks);
    let [base_total, head_total] = whole.means;
    let is_dominated =
        tallier.own_costs.values().any(|own| sides.means(own)[Side::Head] >= DOMINANT_SHARE * head_total);
    if slowdown == 0.0 && is_dominated && Judge::new(sides, 0.0, 1).estimate(&totals, None).verdict() == Verdict::Slower
    {
        warnings.push(format!(
            "the head costs {:.0}% more, but beside its one hot function there is too little code to tell that from a \
             slower machine; on a quiet one, give --max-drift 0",
            100.0 * whole.delta() / base_total
        ));
    }
    let (event, unit) = (measured.event.clone(), measured.unit.clone());
    let machine_factor = judge.machine_factor(&yardstick.levels);
    Ok(Diff {
        event,
        unit,
        base_total,
        head_total,
        machine_factor,
        rows,
        warnings,
        slowdown,
        has_totals: measured.has_totals,
    })
}

fn yardstick(tallier: &mut Tallier<'_>, sides: Sides<'_>) -> Result<Yardstick> {
    let mut unchanged = Vec::new();
    for id in tallier.own_costs.keys().copied().collect_vec() {
        if matches!(tallier.describe(id)?.status, Status::Same | Status::Renamed) {
            unchanged.push(id);
        }
    }
    Ok(Yardstick::new(sides, unchanged.iter().map(|id| (id.index(), tallier.own_costs[id].as_slice()))))
}

fn judged(tally: Tally, sides: Sides<'_>, judge: &Judge<'_>, reference: &[f64]) -> DiffRow {
    let means @ [base_weight, head_weight] = sides.means(&tally.weights);
    let estimate = match &tally.basis {
        Basis::Weights => judge.estimate(&tally.weights, Some(reference)),
        Basis::LikeForLike(weights) => judge.estimate(weights, Some(reference)),
        Basis::Nothing => Estimate { means, net: 0.0, low: 0.0, high: 0.0 },
    };
    let estimate = estimate.with_means(means);
    let Estimate { net: net_delta, low: delta_low, high: delta_high, .. } = estimate;
    let (verdict, delta) = (estimate.verdict(), estimate.delta());
    DiffRow { verdict, base_weight, head_weight, delta, delta_low, delta_high, net_delta, ..tally.row }
}

/// Rows add up unless they overlap. A slowdown spread too thin for any row may still show in the whole.
fn slowdown(rows: &[DiffRow], whole: &Estimate, overlap: bool) -> f64 {
    let if_slower = |row: &DiffRow| if row.verdict == Verdict::Slower { row.net_delta } else { 0.0 };
    let of_rows = if overlap {
        rows.iter().map(if_slower).fold(0.0, f64::max)
    } else {
        // Cost that only went from one line of a function to another is no slowdown.
        let mut functions = OrderedMap::default();
        for row in rows {
            let (slower, all) = functions.entry((&row.module, &row.function)).or_insert((0.0, 0.0));
            (*slower, *all) = (*slower + if_slower(row), *all + row.net_delta);
        }
        functions.values().map(|&(slower, all): &(f64, f64)| slower.min(all).max(0.0)).sum()
    };
    if whole.verdict() == Verdict::Slower { of_rows.max(whole.net) } else { of_rows }
}

/// Orders rows of equal delta.
fn place(row: &DiffRow) -> impl Ord {
    (&row.module, &row.function, &row.caller, &row.file, row.head_line, row.head_address)
}
