//! V8's profiles of time, in which each sample weighs the time until the next, and of the heap.

use anyhow::Result;
use itertools::Itertools;

use super::{count_dangling, positive, sampled_rows, whole};
use crate::format::cpuprofile::{CallFrame, HeapProfile, Node, Profile};
use crate::import::folded::named_module;
use crate::import::markers;
use crate::model::{
    DescribedFrame, Description, Ending, Event, EventIndex, EvidenceKind, LocationIndex, Map, Memory, ProfileBuilder,
    Quantity, StackIndex, StackMethod, Task, Unit, limits, runtime,
};

/// The states of the engine that V8 shows as if they were functions.
const NOT_CODE: [&str; 6] = ["(root)", "(idle)", "(program)", "(garbage collector)", "(V8 API)", "(BYTECODE_COMPILER)"];

pub fn replay(profile: &Profile, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    builder.meta().format = "cpuprofile".to_owned();
    builder.meta().start_ns = Some(0);
    let quantity = Quantity::cost(Unit::Nanoseconds, EvidenceKind::Sampled);
    let event = builder.event(Event::new("time", quantity, StackMethod::Recorder))?;
    let task = builder.task(Task::default());
    let mut tree = Tree::new(&profile.nodes, event);
    let times = profile.time_deltas.iter().scan(0.0, |now, delta| {
        *now += delta;
        Some(whole(*now * 1e3).max(0))
    });
    // V8 delivers some samples late, with a negative delta.
    let nodes = profile.samples.iter().map(|id| tree.positions.get(id).map(|&node| node as u32));
    let in_order = times.zip(nodes).sorted_by_key(|(time_ns, _)| *time_ns).collect_vec();
    // As in Chrome's own viewer, the time before the first sample is start-up, and the last lasts a mean interval.
    let end_ns = match in_order[..] {
        [(first, _), .., (last, _)] => last.saturating_add((last - first) / (in_order.len() as i64 - 1)),
        [(only, _)] => only.saturating_mul(2),
        [] => 0,
    };
    for node in sampled_rows(profile.nodes.len(), in_order.iter().filter_map(|&(_, node)| Some(node? as usize))) {
        tree.add_stacks(node, builder)?;
    }
    let ends = in_order.iter().skip(1).map(|(time_ns, _)| *time_ns).chain([end_ns]);
    for (&(time_ns, node), until_ns) in in_order.iter().zip(ends) {
        let stack = match node {
            Some(node) => tree.next_stack(node as usize),
            None => {
                count_dangling(builder);
                builder.stack_of(event, &[], Ending::Unknown)
            }
        };
        builder.sample(stack, task, Some(time_ns.cast_unsigned()), until_ns - time_ns)?;
    }
    builder.meta().timing.duration_ns = Some(end_ns).filter(|duration| *duration > 0);
    Ok(())
}

/// A `.heapprofile` has the sampled objects that were still alive, scaled up, at the node that allocated them.
pub fn replay_heap(profile: &HeapProfile, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    /// Node's interval, for the files that do not list their samples.
    const USUAL_INTERVAL: f64 = 524_288.0;
    builder.meta().format = "heapprofile".to_owned();
    let listed: f64 = profile.samples.iter().map(|sample| sample.size).sum();
    let sample_weight = if listed > 0.0 { listed / profile.samples.len() as f64 } else { USUAL_INTERVAL };
    let event = builder.event(Event::of_memory(Memory::InUseBytes, EvidenceKind::scaled_by(sample_weight)))?;
    let task = builder.task(Task::default());
    let mut tree = Tree::new(&profile.nodes, event);
    for (position, node) in profile.nodes.iter().enumerate().filter(|(_, node)| node.self_size > 0.0) {
        tree.add_stacks(position, builder)?;
        builder.sample(tree.next_stack(position), task, None, whole(node.self_size))?;
    }
    Ok(())
}

struct Tree<'a> {
    nodes: &'a [Node],
    event: EventIndex,
    /// By id.
    positions: Map<i64, usize>,
    parents: Vec<Option<usize>>,
    /// Each node's location as a caller.
    callers: Vec<Option<LocationIndex>>,
    locations: Map<(&'a CallFrame, Option<u32>), LocationIndex>,
    /// The stack of each node whose samples all have the same. Most have, and this list fits the processor's cache.
    only_stacks: Vec<Option<StackIndex>>,
    /// The other nodes that have samples.
    leaves: Map<usize, Leaf>,
}

/// V8 counts a node's samples by line, but does not say which sample fell on which. They are dealt out in that
/// proportion, and in a scattered order so that no stretch of time gets one line's.
struct Leaf {
    /// For each line, the ticks up to and including its own.
    lines: Vec<(u64, StackIndex)>,
    tick: u64,
    stride: u64,
}

impl<'a> Tree<'a> {
    fn new(nodes: &'a [Node], event: EventIndex) -> Self {
        let positions: Map<_, _> = nodes.iter().enumerate().map(|(position, node)| (node.id, position)).collect();
        let mut parents: Vec<_> = nodes.iter().map(|node| positions.get(&node.parent?).copied()).collect();
        for (parent, node) in nodes.iter().enumerate() {
            node.children.iter().filter_map(|id| positions.get(id)).for_each(|&child| parents[child] = Some(parent));
        }
        let (callers, only_stacks) = (vec![None; nodes.len()], vec![None; nodes.len()]);
        Self {
            nodes,
            event,
            positions,
            parents,
            callers,
            only_stacks,
            leaves: Map::default(),
            locations: Map::default(),
        }
    }

    fn add_stacks(&mut self, node: usize, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let leaf = self.leaf(node, builder)?;
        match leaf.lines[..] {
            [(_, stack)] => self.only_stacks[node] = Some(stack),
            _ => _ = self.leaves.insert(node, leaf),
        }
        Ok(())
    }

    /// The stack of a node's next sample.
    fn next_stack(&mut self, node: usize) -> StackIndex {
        self.only_stacks[node].unwrap_or_else(|| {
            let leaf = self.leaves.get_mut(&node).expect("a node's stacks are added before its samples");
            let stack = leaf.lines[leaf.lines.partition_point(|(end, _)| *end <= leaf.tick)].1;
            leaf.tick = (leaf.tick + leaf.stride) % leaf.lines[leaf.lines.len() - 1].0;
            stack
        })
    }

    fn leaf(&mut self, node: usize, builder: &mut ProfileBuilder<'_>) -> Result<Leaf> {
        let nodes = self.nodes;
        let mut frames = vec![LocationIndex(0)];
        let mut next = self.parents[node];
        // The limit also ends a loop of parents.
        while let Some(caller) = next.filter(|_| frames.len() <= limits::STACK_DEPTH) {
            next = self.parents[caller];
            if next.is_some() || nodes[caller].call_frame.function_name != NOT_CODE[0] {
                let location = self.callers[caller].unwrap_or_else(|| self.location(caller, None, builder));
                frames.push(*self.callers[caller].insert(location));
            }
        }
        let counted = nodes[node].position_ticks.iter().filter(|line| line.ticks > 0);
        let mut shares: Vec<_> = counted.map(|line| (positive(Some(line.line)), line.ticks)).collect();
        shares.extend(shares.is_empty().then_some((None, 1)));
        let (mut lines, mut ticks) = (Vec::new(), 0);
        for (line, share) in shares {
            frames[0] = self.location(node, line, builder);
            ticks += u64::from(share);
            lines.push((ticks, markers::stack_of(self.event, &frames, Ending::Unknown, builder)?));
        }
        // Steps that share no divisor with the number of ticks meet each tick once. The golden ratio scatters them best.
        let has_no_divisor = |stride: &u64| {
            std::iter::successors(Some((ticks, *stride)), |&(a, b)| Some((b, a.checked_rem(b)?))).any(|(a, _)| a == 1)
        };
        let stride = ((ticks as f64 * 0.618) as u64..ticks).find(has_no_divisor).unwrap_or(1);
        Ok(Leaf { lines, tick: 0, stride })
    }

    /// Without a `line`, the cost goes to the function's first.
    fn location(&mut self, node: usize, line: Option<u32>, builder: &mut ProfileBuilder<'_>) -> LocationIndex {
        let frame = &self.nodes[node].call_frame;
        *self.locations.entry((frame, line)).or_insert_with(|| {
            let [decl_line, decl_column] =
                [frame.line_number, frame.column_number].map(|at| positive(at?.checked_add(1)));
            let file = Some(runtime::path_of_url(&frame.url).into_owned()).filter(|file| !file.is_empty());
            let name = if frame.function_name.is_empty() { runtime::ANONYMOUS } else { &frame.function_name };
            let module = builder.module(named_module(if NOT_CODE.contains(&name) { "[v8]" } else { "[javascript]" }));
            let (name, line, decl_file) = (name.to_owned(), line.or(decl_line), file.clone());
            let described = DescribedFrame { name, file, line, column: None, decl_file, decl_line, decl_column };
            builder.described_location(module, Description { frames: vec![described], ..Description::default() })
        })
    }
}
