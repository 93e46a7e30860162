//! Sums a run's stacks by function, module, call, line and address, counting each sample once.

use std::collections::BTreeMap;
use std::hash::Hash;

use itertools::Itertools;
use rayon::prelude::*;

use super::cycles::{self, Cycle};
use crate::model::facts::{CodeOutline, EpmScope, Facts, Frame, Line, Place};
use crate::model::runtime::Tier;
use crate::model::sums::{AddressKey, FunctionKey, NodeCost, Resolved, Span, Sums};
use crate::model::{ArcKind, Cost, Interner, LocationIndex, Map, Profile, Set, UNKNOWN};

/// Caller and callee, and the cost of their calls.
type Edge = ((FunctionKey, FunctionKey), Cost);

/// The stacks of one event that have the same callers: those callers, and each leaf with its cost.
struct StackGroup<'a> {
    callers: &'a [LocationIndex],
    leaves: &'a [(u32, u32, LocationIndex, Cost)],
}

/// Everything that one event is summed over.
struct Scope<'a> {
    groups: Vec<StackGroup<'a>>,
    /// A histogram's calls, as caller, callee and cost. Their ends may have no samples of their own.
    arcs: Vec<(LocationIndex, LocationIndex, Cost)>,
    /// The event's weight, if each call comes with all the cost below it.
    weight_of_all_calls: Option<i64>,
}

/// The sums of each event.
pub fn sum(profile: &Profile, resolved: &Resolved, epm: EpmScope) -> Vec<Sums> {
    let stacks = profile.stacks.iter().zip(&profile.stack_costs).filter(|(_, cost)| cost.samples > 0);
    let mut leaves: Vec<_> = stacks.map(|(stack, cost)| (stack.event.0, stack.callers.0, stack.leaf, *cost)).collect();
    leaves.par_sort_unstable_by_key(|&(event, callers, ..)| (event, callers));
    let scope = |event: Cost| Scope {
        groups: Vec::new(),
        arcs: Vec::new(),
        weight_of_all_calls: profile.meta.has_call_costs().then_some(event.weight),
    };
    let mut scopes: Vec<_> = profile.event_costs().into_iter().map(scope).collect();
    for leaves in leaves.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        scopes[leaves[0].0 as usize].groups.push(StackGroup { callers: &profile.chains[leaves[0].1 as usize], leaves });
    }
    for (arc, cost) in profile.arcs.iter().filter(|(arc, _)| arc.kind == ArcKind::Call) {
        scopes[arc.event.index()].arcs.push((arc.from, arc.to, Cost { samples: cost.count, weight: cost.weight }));
    }
    let key = |binary: usize, frame: &Frame| FunctionKey { binary, function: frame.function };
    let ran = |binary: usize, place: &Place| FunctionKey { binary, function: place.function() };
    let whole_line = |line: Line| Line { column: None, ..line };
    let ((functions, inlined), (modules, lines)) = rayon::join(
        || {
            let functions = Axis::new(resolved, |binary, place, keys| keys.push(ran(binary, place)));
            (
                functions,
                Axis::new(resolved, |binary, place, keys| {
                    keys.extend(place.frames.iter().map(|frame| key(binary, frame)))
                }),
            )
        },
        || {
            let modules =
                Axis::new(resolved, |binary, _, keys| keys.push(resolved.binaries[binary].module.name.as_str()));
            let lines = Axis::new(resolved, |binary, place, keys| {
                keys.extend(place.frames.iter().map(|frame| (ran(binary, place), frame.line.map(whole_line))));
            });
            (modules, Axis { is_entered_by_calls: false, ..lines })
        },
    );
    let sum_event = |(scope, event): (&Scope<'_>, Cost)| {
        let ((functions_sum, addresses), (edges, (inlined, lines))) = rayon::join(
            || {
                let nodes = functions.sum(scope);
                let addresses = addresses(scope, resolved, &nodes, epm, event);
                (nodes, addresses)
            },
            || rayon::join(|| edges(scope, &functions), || (inlined.sum(scope), lines.sum(scope))),
        );
        let edges = if scope.weight_of_all_calls.is_some() { within_totals(edges, &functions_sum) } else { edges };
        let modules = modules.sum(scope).into_iter().map(|(name, cost)| (name.to_owned(), cost)).collect();
        Sums { functions: functions_sum, inlined, modules, lines, edges, addresses, tiers: tiers(scope, resolved) }
    };
    scopes.par_iter().zip(profile.event_costs()).map(sum_event).collect()
}

/// One way to group costs, such as by function or by line. Each location has one or more keys, and the first gets the
/// self cost.
struct Axis<K> {
    keys: Interner<K>,
    starts: Vec<u32>,
    of_locations: Vec<u32>,
    /// Whether a key's code runs only through the calls of it, as a function's does and a line's does not.
    is_entered_by_calls: bool,
}

impl<K: Copy + Ord + Hash> Axis<K> {
    fn new(resolved: &Resolved, keys_of: impl Fn(usize, &Place, &mut Vec<K>)) -> Self {
        let mut axis =
            Self { keys: Interner::default(), starts: vec![0], of_locations: Vec::new(), is_entered_by_calls: true };
        let mut keys = Vec::new();
        for location in (0..resolved.places.len()).map(LocationIndex::new) {
            let (binary, place) = resolved.place(location);
            keys_of(binary, place, &mut keys);
            let start = axis.of_locations.len();
            for key in keys.drain(..).map(|key| axis.keys.insert_full(key).0 as u32) {
                if !axis.of_locations[start..].contains(&key) {
                    axis.of_locations.push(key);
                }
            }
            axis.starts.push(axis.of_locations.len() as u32);
        }
        axis
    }

    fn of(&self, location: LocationIndex) -> &[u32] {
        &self.of_locations[self.starts[location.index()] as usize..self.starts[location.index() + 1] as usize]
    }

    fn sum(&self, scope: &Scope<'_>) -> Vec<(K, NodeCost)> {
        if scope.groups.is_empty() && scope.arcs.is_empty() {
            return Vec::new();
        }
        let mut costs = vec![NodeCost::default(); self.keys.len()];
        // For each key, the last group that had it among its callers, so that recursion counts a sample only once.
        let mut seen_in = vec![usize::MAX; self.keys.len()];
        for (number, group) in scope.groups.iter().enumerate() {
            let cost = group.cost();
            for &key in group.callers.iter().flat_map(|&caller| self.of(caller)) {
                if std::mem::replace(&mut seen_in[key as usize], number) != number {
                    costs[key as usize].total += cost;
                }
            }
            for &(_, _, leaf, cost) in group.leaves {
                costs[self.of(leaf)[0] as usize].own += cost;
                for &key in self.of(leaf).iter().filter(|&&key| seen_in[key as usize] != number) {
                    costs[key as usize].total += cost;
                }
            }
        }
        if let Some(most) = scope.weight_of_all_calls {
            self.add_calls(scope, most, &mut costs);
        }
        let in_arcs: Set<u32> =
            scope.arcs.iter().flat_map(|&(from, to, _)| [self.of(from)[0], self.of(to)[0]]).collect();
        let met = self
            .keys
            .iter()
            .zip(costs)
            .enumerate()
            .filter(|(key, (_, cost))| cost.total.samples > 0 || in_arcs.contains(&(*key as u32)));
        met.map(|(_, (key, cost))| (*key, cost)).sorted_unstable_by_key(|(key, _)| *key).collect()
    }

    /// Adds the cost of calls to the totals. Where calls come back in a circle that counts some twice, so a total is
    /// bounded by what the calls into it cost, by its cycle, and by the whole.
    fn add_calls(&self, scope: &Scope<'_>, most: i64, costs: &mut [NodeCost]) {
        let outermost = |location| self.of(location)[self.of(location).len() - 1];
        let calls = scope.arcs.iter().filter(|_| self.is_entered_by_calls);
        let calls = calls.map(|&(from, to, cost)| (outermost(from), outermost(to), cost.weight)).collect_vec();
        // What was inlined into a function is part of its cycle.
        let mut own = vec![0; costs.len()];
        for &(_, _, leaf, cost) in scope.groups.iter().flat_map(|group| group.leaves) {
            own[outermost(leaf) as usize] += cost.weight;
        }
        let cycles = cycles::find(&own, &calls);
        let mut entering = vec![0; costs.len()];
        for &(from, to, cost) in &scope.arcs {
            let entered = self.of(to).last().filter(|_| self.is_entered_by_calls);
            for key in self.of(from).iter().filter(|&key| Some(key) != entered) {
                let total = &mut costs[*key as usize].total;
                total.weight = total.weight.saturating_add(cost.weight);
            }
            entered
                .filter(|key| !self.of(from).contains(key))
                .into_iter()
                .for_each(|&key| entering[key as usize] += cost.weight);
        }
        for ((cost, entering), cycle) in costs.iter_mut().zip(entering).zip(cycles) {
            let weight = match cycle {
                // Its calls back into the cycle may carry no cost, so those into it tell more than those out of it.
                Some(Cycle { total, is_entered: true }) if entering > 0 => entering.min(total),
                Some(Cycle { total, .. }) => cost.total.weight.min(total),
                None if entering > 0 => cost.total.weight.min(entering),
                None => cost.total.weight,
            };
            let weight = weight.min(most).max(cost.own.weight);
            cost.total = Cost { samples: weight, weight };
        }
    }
}

impl StackGroup<'_> {
    fn cost(&self) -> Cost {
        let mut sum = Cost::default();
        self.leaves.iter().for_each(|&(.., cost)| sum += cost);
        sum
    }
}

fn edges(scope: &Scope<'_>, functions: &Axis<FunctionKey>) -> Vec<Edge> {
    let function = |location: LocationIndex| functions.of(location)[0];
    // Each edge's cost, and the last group whose callers had it.
    let mut edges: Map<(u32, u32), (Cost, Option<usize>)> = Map::default();
    for (number, group) in scope.groups.iter().enumerate() {
        let cost = group.cost();
        for (&callee, &caller) in group.callers.iter().tuple_windows() {
            let (sum, seen_in) = edges.entry((function(caller), function(callee))).or_default();
            if seen_in.replace(number) != Some(number) {
                *sum += cost;
            }
        }
        let Some(&caller) = group.callers.first() else { continue };
        for &(_, _, leaf, cost) in group.leaves {
            let (sum, seen_in) = edges.entry((function(caller), function(leaf))).or_default();
            if *seen_in != Some(number) {
                *sum += cost;
            }
        }
    }
    for &(caller, callee, cost) in &scope.arcs {
        edges.entry((function(caller), function(callee))).or_default().0 += cost;
    }
    let key = |index: u32| functions.keys[index as usize];
    edges
        .into_iter()
        .map(|((caller, callee), (cost, _))| ((key(caller), key(callee)), cost))
        .sorted_unstable_by_key(|(edge, _)| *edge)
        .collect()
}

/// Calls within a cycle are summed once for each turn, but cannot have cost more than their callee did in all.
fn within_totals(mut edges: Vec<Edge>, functions: &[(FunctionKey, NodeCost)]) -> Vec<Edge> {
    for ((_, callee), cost) in &mut edges {
        let total = functions.binary_search_by_key(callee, |(key, _)| *key).map(|at| functions[at].1.total.weight);
        cost.weight = total.ok().filter(|&total| total > 0).map_or(cost.weight, |total| cost.weight.min(total));
    }
    edges
}

fn tiers(scope: &Scope<'_>, resolved: &Resolved) -> Vec<((FunctionKey, Tier), Cost)> {
    let mut costs: BTreeMap<_, Cost> = BTreeMap::new();
    for &(_, _, leaf, cost) in scope.groups.iter().flat_map(|group| group.leaves) {
        let (binary, place) = resolved.place(leaf);
        if let Some(tier) = place.tier {
            *costs.entry((FunctionKey { binary, function: place.function() }, tier)).or_default() += cost;
        }
    }
    costs.into_iter().collect()
}

fn addresses(
    scope: &Scope<'_>,
    resolved: &Resolved,
    functions: &[(FunctionKey, NodeCost)],
    epm: EpmScope,
    event: Cost,
) -> Vec<Span> {
    let mut by_location: Map<LocationIndex, Cost> = Map::default();
    for &(_, _, leaf, cost) in scope.groups.iter().flat_map(|group| group.leaves) {
        *by_location.entry(leaf).or_default() += cost;
    }
    let sampled = by_location.into_iter().map(|(location, cost)| {
        let (binary, place) = resolved.place(location);
        let function = FunctionKey { binary, function: place.function() };
        (
            AddressKey {
                function,
                address: place.address,
                offset: place.offset,
                line: place.line(),
                is_approximate: place.is_approximate,
            },
            cost,
        )
    });
    let mut rows: Vec<_> = sampled.collect();
    rows.par_sort_unstable_by_key(|(key, _)| *key);
    rows.dedup_by(|(key, cost), (kept, sum)| {
        let is_same =
            key == kept || (key.function == kept.function && key.address.is_some() && key.address == kept.address);
        if is_same {
            *sum += *cost;
        }
        is_same
    });
    let is_listed = |(key, cost): &&(FunctionKey, NodeCost)| {
        let is_named = resolved.binaries[key.binary].functions[key.function.index()].name != UNKNOWN;
        is_named && cost.own.samples > 0 && epm.lists_whole(cost.own.weight, event.weight)
    };
    let listed: Set<FunctionKey> = functions.iter().filter(is_listed).map(|(key, _)| *key).collect();
    let mut spans: Vec<_> = rows.into_iter().map(|(first, cost)| Span { first, last: first.address, cost }).collect();
    for binary in listed.iter().map(|key| key.binary).sorted().dedup() {
        add_unsampled(&mut spans, binary, &resolved.binaries[binary], &listed);
    }
    spans.sort_by_key(|span| span.first);
    spans
}

/// Stretches each sampled span over the unsampled instructions that follow it. Those that follow none start a span of no cost.
fn add_unsampled(spans: &mut Vec<Span>, binary: usize, facts: &Facts, listed: &Set<FunctionKey>) {
    let sampled = spans.partition_point(|span| span.first.function.binary <= binary && span.cost.samples > 0);
    let loaded = CodeOutline::of(&facts.instructions).collect_vec();
    for &CodeOutline { function, line, ref addresses, .. } in loaded.iter().chain(&facts.outlines) {
        let function = FunctionKey { binary, function };
        if !listed.contains(&function) {
            continue;
        }
        let place = |span: &Span| (span.first.function, span.first.address);
        let mut next = spans[..sampled].partition_point(|span| place(span) < (function, Some(addresses[0])));
        let mut open = None;
        for &address in addresses {
            while next < sampled && place(&spans[next]) <= (function, Some(address)) {
                open = Some(next).filter(|&at| spans[at].first.address == Some(address)).or(open);
                next += 1;
            }
            let open = *open.get_or_insert_with(|| {
                // Only the first instruction of a stretch gets here.
                let offset = facts.segments.offset(address);
                let first = AddressKey { function, address: Some(address), offset, line, is_approximate: false };
                spans.push(Span { first, last: None, cost: Cost::default() });
                spans.len() - 1
            });
            spans[open].last = Some(address);
        }
    }
}
