//! Turns the counts of arcs and blocks into counts of lines, by the rules of gcov and of llvm-cov.
//!
//! A line that owns blocks ran once for each time that control entered them from elsewhere, and once
//! for each turn of a loop among them. A line that owns none has the sum of the blocks that mention it.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::counter;
use super::flow::Flow;
use super::gcno::{BlockLine, Function, Graph};
use crate::model::Set;

/// A budget for finding loops, which can take quadratic time. Real compilers' graphs need a few steps for each arc.
const STEPS_PER_ARC: usize = 1000;
const FREE_STEPS: usize = 1 << 24;

pub struct Line {
    /// An index into the graph's files.
    pub file: u32,
    pub line: u32,
    /// An index into the graph's functions.
    pub function: u32,
    pub count: i64,
}

pub struct Lines {
    /// In order of file and line.
    pub lines: Vec<Line>,
    /// For each function, its part in the lines' counts.
    pub by_function: Vec<i64>,
}

/// One function's part in one line.
struct Share {
    line: Line,
    owns_blocks: bool,
    /// Written in the function, rather than inlined into it.
    at_home: bool,
    /// Whether the line is counted separately for this function, as it is when several start on one line, like a
    /// template's instances.
    apart: bool,
}

pub fn count_lines(graph: &Graph<'_>, flows: &[Flow]) -> Result<Lines> {
    let mut shares = shares(graph, flows)?;
    shares.sort_by_key(|share| (share.line.file, share.line.line));
    let (mut lines, mut by_function) = (Vec::with_capacity(shares.len()), vec![0; flows.len()]);
    for parts in shares.chunk_by(|a, b| (a.line.file, a.line.line) == (b.line.file, b.line.line)) {
        let owned = parts.iter().any(|share| share.owns_blocks && !share.apart);
        let mut count = 0;
        for share in parts.iter().filter(|share| share.apart || share.owns_blocks || !owned) {
            count += i128::from(share.line.count);
            by_function[share.line.function as usize] += i128::from(share.line.count);
        }
        let named = parts.iter().find(|share| share.at_home).unwrap_or(&parts[0]);
        lines.push(Line { count: counter(count)?, ..named.line });
    }
    Ok(Lines { lines, by_function: by_function.into_iter().map(counter).collect::<Result<_>>()? })
}

fn shares(graph: &Graph<'_>, flows: &[Flow]) -> Result<Vec<Share>> {
    let written = || graph.functions.iter().enumerate().filter(|(_, function)| !function.artificial);
    let starts = written().map(|(_, function)| (function.file, function.start_line));
    let shared_starts: Set<_> =
        starts.sorted_unstable().tuple_windows().filter(|(a, b)| a == b).map(|(a, _)| a).collect();
    let arcs: usize = graph.functions.iter().map(|function| function.arcs.len()).sum();
    let mut counter = LineCounter { steps: Steps(FREE_STEPS + STEPS_PER_ARC * arcs), ..LineCounter::default() };
    let (mut shares, mut mentions) = (Vec::with_capacity(arcs), Vec::new());
    for (index, function) in written() {
        let own_lines = function.start_line..=function.last_line();
        let grouped = function.end_line.is_some() && shared_starts.contains(&(function.file, function.start_line));
        let owns = |mention: &&BlockLine| graph.by_clang || (mention.highest && function.can_be_owned(mention.block));
        counter.start(function, &flows[index]);
        mentions.clone_from(&function.mentions);
        mentions.sort_unstable();
        for mentions in mentions.chunk_by(|a, b| (a.file, a.line) == (b.file, b.line)) {
            let BlockLine { file, line, .. } = mentions[0];
            let owned = mentions.iter().filter(owns).map(|mention| mention.block);
            let owns_blocks = owned.clone().next().is_some();
            let count = match owns_blocks {
                true => counter.count(owned, &flows[index]),
                false => super::counter(inflow(mentions.iter().map(|mention| mention.block), &flows[index])),
            };
            let count = count.with_context(|| format!("function {}, line {line}", function.symbol))?;
            let at_home = file == function.file && own_lines.contains(&line);
            let line = Line { file, line, function: index as u32, count };
            shares.push(Share { line, owns_blocks, at_home, apart: grouped && at_home });
        }
    }
    Ok(shares)
}

fn inflow(blocks: impl Iterator<Item = u32>, flow: &Flow) -> i128 {
    blocks.map(|block| i128::from(flow.blocks[block as usize])).sum()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TakenArc {
    from: u32,
    to: u32,
    count: i64,
}

#[derive(Default)]
struct Steps(usize);

impl Steps {
    fn take(&mut self) -> Result<()> {
        self.0 = self.0.checked_sub(1).context("its blocks are too tangled to count")?;
        Ok(())
    }
}

/// Counts the lines of one function after another, reusing its memory.
#[derive(Default)]
struct LineCounter {
    /// The function's arcs that were taken, in order.
    taken: Vec<TakenArc>,
    /// For each block, the index of its first arc in `taken`.
    first_taken: Vec<usize>,
    /// For each block, how many times the line owns it. gcov counts its inflow that many times.
    times_owned: Vec<u32>,
    /// The taken arcs among the line's blocks.
    inner: Vec<TakenArc>,
    steps: Steps,
}

impl LineCounter {
    fn start(&mut self, function: &Function<'_>, flow: &Flow) {
        let arcs = function.arcs.iter().zip(&flow.arcs).filter(|(_, count)| **count != 0);
        self.taken.clear();
        self.taken.extend(arcs.map(|(arc, &count)| TakenArc { from: arc.from, to: arc.to, count }));
        self.taken.sort_unstable();
        self.first_taken.clear();
        for (index, arc) in self.taken.iter().enumerate() {
            self.first_taken.resize(arc.from as usize + 1, index);
        }
        self.first_taken.resize(function.blocks as usize + 1, self.taken.len());
        self.times_owned.resize(function.blocks as usize, 0);
    }

    /// `owned` is in order.
    fn count(&mut self, owned: impl Iterator<Item = u32> + Clone, flow: &Flow) -> Result<i64> {
        let mut count = inflow(owned.clone(), flow);
        owned.clone().for_each(|block| self.times_owned[block as usize] += 1);
        self.inner.clear();
        for block in owned.clone().dedup().map(|block| block as usize) {
            for arc in &self.taken[self.first_taken[block]..self.first_taken[block + 1]] {
                self.steps.take()?;
                if let times @ 1.. = self.times_owned[arc.to as usize] {
                    count -= i128::from(arc.count) * i128::from(times);
                    self.inner.push(*arc);
                }
            }
        }
        owned.for_each(|block| self.times_owned[block as usize] = 0);
        counter(count + self.turns()?)
    }

    /// Counts loop iterations among the inner arcs. In gcov's order, it finds a loop and subtracts its smallest count
    /// from its arcs, until no loop is left.
    fn turns(&mut self) -> Result<i128> {
        let backward = self.inner.iter().enumerate().filter(|(_, arc)| arc.to <= arc.from);
        let mut backward = backward.map(|(index, arc)| (arc.to, index)).collect_vec();
        backward.sort_unstable();
        let mut turns = 0;
        // Each loop has an arc back to its lowest block.
        for (head, closing) in backward {
            while self.inner[closing].count > 0 {
                let Some(path) = self.find_loop(head)? else { break };
                let least = path.iter().map(|&index| self.inner[index].count).min().unwrap_or(0);
                path.iter().for_each(|&index| self.inner[index].count -= least);
                turns += i128::from(least);
            }
        }
        Ok(turns)
    }

    /// The inner arcs of a loop whose lowest block is `head`, found depth first.
    fn find_loop(&mut self, head: u32) -> Result<Option<Vec<usize>>> {
        let first_arc = |block: u32| self.inner.partition_point(|arc| arc.from < block);
        let (mut path, mut seen) = (Vec::new(), Set::default());
        let (mut block, mut next) = (head, first_arc(head));
        loop {
            self.steps.take()?;
            match self.inner.get(next).filter(|arc| arc.from == block) {
                Some(arc) if arc.count > 0 && arc.to >= head && seen.insert(arc.to) => {
                    path.push(next);
                    if arc.to == head {
                        return Ok(Some(path));
                    }
                    (block, next) = (arc.to, first_arc(arc.to));
                }
                Some(_) => next += 1,
                None => match path.pop() {
                    Some(index) => (block, next) = (self.inner[index].from, index + 1),
                    None => return Ok(None),
                },
            }
        }
    }
}
