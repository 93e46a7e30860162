//! Adds up the counts that all inputs have. Rates, percentages and levels have no sum.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use rusqlite::Connection;

use super::Input;
use crate::model::{Diagnostic, DiagnosticKind};
use crate::store::counters;
use crate::store::runs::{self, RunId};

const MOST_LISTED: usize = 5;

pub fn fill(connection: &Connection, run: RunId, inputs: &[Input<'_>]) -> Result<()> {
    let (mut sums, mut left_out) = (IndexMap::<_, (usize, f64)>::new(), Vec::new());
    for input in inputs {
        for (name, count) in counters::counts(connection, input.run)? {
            let Some((counter, value)) = count else {
                left_out.push(name);
                continue;
            };
            let (holders, sum) = sums.entry(counter).or_default();
            (*holders, *sum) = (*holders + 1, *sum + value * input.factor as f64);
        }
    }
    let (common, partial): (Vec<_>, Vec<_>) = sums.into_iter().partition(|(_, (holders, _))| *holders == inputs.len());
    counters::add_totals(connection, run, common.into_iter().map(|(counter, (_, sum))| (counter, sum)))?;
    let left_out = partial.into_iter().map(|(counter, _)| counter.name).chain(left_out).unique().collect_vec();
    let (listed, more) =
        (left_out.iter().take(MOST_LISTED).join(", "), if left_out.len() > MOST_LISTED { " and more" } else { "" });
    let message = format!("only the counts that all runs have are added, which leaves out {listed}{more}");
    let found =
        Diagnostic { kind: DiagnosticKind::DroppedCounters, module: None, count: left_out.len() as i64, message };
    runs::add_diagnostics(connection, run, Some(found).filter(|found| found.count > 0).as_slice(), false)
}
