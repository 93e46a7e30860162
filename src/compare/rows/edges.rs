//! Rows for calls from one function to another.

use anyhow::Result;

use super::{Basis, Sums, Tallier, Tally};
use crate::compare::{DiffRow, Status};
use crate::model::Set;

const EDGE_COSTS: &str = "SELECT weight, caller_build_id, caller, callee_build_id, callee FROM call_edges
    WHERE run = ?1 AND event = ?2";

impl Tallier<'_> {
    pub(super) fn edges(&mut self) -> Result<Vec<Tally>> {
        let mut sums = Sums::default();
        self.measured.each_cost(EDGE_COSTS, |run, weight, row| {
            let mut end =
                |at: usize| self.identity.function(run, row.get_ref(at)?.as_str()?, row.get_ref(at + 1)?.as_str()?);
            let edge = (end(1)?, end(3)?);
            Self::add(self.sides.runs.len(), &mut sums, edge, run, weight);
            Ok(())
        })?;
        self.described.clear();
        if sums.is_empty() {
            self.fallbacks
                .push("the runs have no call stacks; record with `pipa-db record` or `perf record -g`".to_owned());
        }
        // The calls of an inlined function pass to its callers.
        let mut passed_on = Set::default();
        for &(caller, callee) in sums.keys() {
            if self.describe(caller)?.status == Status::Inlined {
                passed_on.insert(callee);
            }
        }
        let tally = |((caller_id, callee_id), weights): (_, Vec<f64>)| {
            let (caller, callee) = (self.describe(caller_id)?, self.describe(callee_id)?);
            let is_passed_on = passed_on.contains(&callee_id) && self.sides.means(&weights).contains(&0.0);
            let status = if is_passed_on { Status::Inlined } else { status(caller.status, callee.status) };
            let basis = if status == Status::Inlined { Basis::Nothing } else { Basis::Weights };
            let row = DiffRow { caller_module: Some(caller.module), caller: Some(caller.function), status, ..callee };
            Ok(Tally { row, weights, basis, owner: Some(callee_id) })
        };
        sums.into_iter().map(tally).collect()
    }
}

/// The most telling status of an edge's two ends.
fn status(caller: Status, callee: Status) -> Status {
    let by_rank = [Status::Added, Status::Removed, Status::Inlined, Status::Renamed, Status::Changed];
    by_rank.into_iter().find(|status| [caller, callee].contains(status)).unwrap_or(Status::Same)
}
