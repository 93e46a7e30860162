//! Recursion in a profile that has only the cost of each call. Adding up such calls counts the same work many times.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

/// Functions, or the like, that call each other in a circle.
#[derive(Clone, Copy)]
pub struct Cycle {
    /// The members' own cost and that of their calls to others. No member's total is larger.
    pub total: i64,
    /// Whether anything outside calls a member.
    pub is_entered: bool,
}

/// The cycle that each node is part of, if any. `own` has each node's own cost, and a call is caller, callee and cost.
pub fn find(own: &[i64], calls: &[(u32, u32, i64)]) -> Vec<Option<Cycle>> {
    let graph = DiGraph::<(), ()>::from_edges(calls.iter().map(|&(caller, callee, _)| (caller, callee)));
    let (mut cycle_of, mut cycles) = (vec![None; own.len()], Vec::new());
    for members in kosaraju_scc(&graph).into_iter().filter(|members| members.len() > 1) {
        members.iter().for_each(|member| cycle_of[member.index()] = Some(cycles.len()));
        cycles.push(Cycle { total: members.iter().map(|member| own[member.index()]).sum(), is_entered: false });
    }
    for &(caller, callee, cost) in calls {
        let (from, to) = (cycle_of[caller as usize], cycle_of[callee as usize]);
        if from != to {
            from.into_iter().for_each(|from| cycles[from].total = cycles[from].total.saturating_add(cost));
            to.into_iter().for_each(|to| cycles[to].is_entered = true);
        }
    }
    cycle_of.into_iter().map(|cycle| Some(cycles[cycle?])).collect()
}
