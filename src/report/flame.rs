//! Stacks merged into the tree that a flame graph draws.

use std::cmp::Reverse;

use itertools::Itertools;

use super::stacks::{FrameId, Frames, Stacks};
use crate::model::Map;

/// Frames beyond this depth are drawn as part of their caller.
pub const MAX_DEPTH: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    CallersFirst,
    LeavesFirst,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Head,
    Base,
}

struct Node {
    frame: FrameId,
    parent: usize,
    /// By `Side`.
    weight: [i64; 2],
}

const ROOT: usize = 0;

pub struct Tree {
    order: Order,
    with_inlined: bool,
    nodes: Vec<Node>,
    children: Map<(usize, FrameId), usize>,
    /// The head's weight in stacks below zero, which have no width to draw.
    pub negative: i64,
    pub is_cut: bool,
}

/// A box of the picture. Its weights include its callees'.
pub struct FlameBox {
    pub frame: FrameId,
    /// 0 for the frames next to the root.
    pub depth: usize,
    pub head: i64,
    pub base: i64,
}

impl Tree {
    pub fn new(order: Order, with_inlined: bool) -> Self {
        let root = Node { frame: FrameId(0), parent: ROOT, weight: [0; 2] };
        Self { order, with_inlined, nodes: vec![root], children: Map::default(), negative: 0, is_cut: false }
    }

    pub fn total(&self, side: Side) -> i64 {
        self.nodes[ROOT].weight[side as usize]
    }

    /// Add the head before the base.
    pub fn add(&mut self, side: Side, stacks: &Stacks, frames: &Frames) {
        // Stacks that differ only in their addresses are one path, whose weights may cancel.
        let mut paths: Map<Vec<FrameId>, i64> = Map::default();
        for stack in stacks.values() {
            let path = if self.with_inlined { stack.frames.clone() } else { stack.symbols(frames).collect() };
            let weight = paths.entry(path).or_default();
            *weight = weight.saturating_add(stack.cost.weight);
        }
        for (mut path, weight) in paths {
            if weight < 0 && side == Side::Head {
                self.negative = self.negative.saturating_add(weight);
            } else if weight > 0 {
                if self.order == Order::CallersFirst {
                    path.reverse();
                }
                self.is_cut |= path.len() > MAX_DEPTH;
                path.truncate(MAX_DEPTH);
                self.add_path(side, &path, weight, frames);
            }
        }
    }

    fn add_path(&mut self, side: Side, path: &[FrameId], weight: i64, frames: &Frames) {
        let bill = |node: &mut Node| node.weight[side as usize] = node.weight[side as usize].saturating_add(weight);
        let mut at = ROOT;
        bill(&mut self.nodes[ROOT]);
        for &frame in path {
            let (parent, next) = (at, self.nodes.len());
            // The head may inline a call that the base made, or the other way round.
            let child = |frame| self.children.get(&(parent, frame)).copied();
            let twin = || frames.twin(frame).and_then(child);
            at = child(frame).or_else(|| if side == Side::Base { twin() } else { None }).unwrap_or(next);
            if at == next {
                self.children.insert((parent, frame), next);
                self.nodes.push(Node { frame, parent, weight: [0; 2] });
            }
            bill(&mut self.nodes[at]);
        }
    }

    /// The heaviest `limit` boxes of at least `min_percent`, each followed by its callees in order of name.
    pub fn boxes(&self, frames: &Frames, min_percent: f64, limit: usize) -> Vec<FlameBox> {
        let head = |node: usize| self.nodes[node].weight[Side::Head as usize];
        let least = head(ROOT) as f64 * min_percent / 100.0;
        let mut kept = (1..self.nodes.len()).filter(|&node| head(node) > 0 && head(node) as f64 >= least).collect_vec();
        // A caller is older than its callees and no lighter, so it is never cut off before them.
        kept.sort_by_key(|&node| Reverse(head(node)));
        kept.truncate(limit);
        let name = |node: usize| {
            let frame = frames.get(self.nodes[node].frame);
            (&frame.symbol.function, &frame.symbol.module, frame.inlined)
        };
        kept.sort_by_key(|&node| Reverse(name(node)));
        let children = kept.into_iter().into_group_map_by(|&node| self.nodes[node].parent);
        let below = |node: usize, depth: usize| children.get(&node).into_iter().flatten().map(move |&c| (c, depth));
        let mut pending = below(ROOT, 0).collect_vec();
        let mut boxes = Vec::new();
        while let Some((node, depth)) = pending.pop() {
            let Node { frame, weight: [head, base], .. } = self.nodes[node];
            boxes.push(FlameBox { frame, depth, head, base });
            pending.extend(below(node, depth + 1));
        }
        boxes
    }
}
