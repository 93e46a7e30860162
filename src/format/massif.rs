//! The text of valgrind's massif: snapshots of the heap's size, some with a tree of who holds it.

use anyhow::{Result, ensure};

use crate::model::limits;

/// massif looks for a new peak only when the heap has grown by 1%, so a snapshot may be that much above the peak.
const PEAK_INACCURACY: f64 = 1.02;

#[derive(Clone, Default)]
pub struct Snapshot {
    /// What the program asked for, which `ms_print` calls the useful heap.
    pub heap_bytes: i64,
    /// In the order of the text. A node's children are its callers.
    pub tree: Vec<Node>,
    is_peak: bool,
}

#[derive(Clone)]
pub struct Node {
    /// 0 for the root, which stands for the allocator.
    pub depth: usize,
    /// Those of its children are included.
    pub bytes: i64,
    pub label: String,
}

/// Keeps only the snapshots that may turn out to be the largest.
#[derive(Default)]
pub struct Parser {
    pub command: Option<String>,
    open: Snapshot,
    peak: Option<Snapshot>,
    largest_with_tree: Snapshot,
    most_bytes: i64,
    /// How many more lines the open snapshot has announced: its `heap_tree=`, or nodes.
    lines_owed: u64,
}

impl Parser {
    /// Returns whether the line was understood.
    pub fn line(&mut self, line: &str) -> Result<bool> {
        if let Some((node, children)) = node(line) {
            let is_in_place =
                self.open.tree.last().map_or(node.depth == 0, |last| (1..=last.depth + 1).contains(&node.depth));
            if is_in_place {
                let limit = limits::HEAP_ENTRIES;
                ensure!(self.open.tree.len() < limit, "has a tree of more than the limit of {limit} nodes");
                self.lines_owed = self.lines_owed.saturating_sub(1).saturating_add(children);
                self.open.tree.push(node);
            }
            return Ok(is_in_place);
        }
        if let Some(command) = line.strip_prefix("cmd:") {
            self.command = Some(command.trim().to_owned());
            return Ok(true);
        }
        match line.split_once('=') {
            Some(("snapshot", _)) => {
                self.close_snapshot();
                self.lines_owed = 1;
            }
            Some(("mem_heap_B", bytes)) => match bytes.parse() {
                Ok(bytes @ 0..) => self.open.heap_bytes = bytes,
                _ => return Ok(false),
            },
            Some(("heap_tree", kind)) => {
                (self.open.is_peak, self.lines_owed) = (kind == "peak", (kind != "empty").into())
            }
            Some(("time" | "mem_heap_extra_B" | "mem_stacks_B", _)) => {}
            _ => return Ok(line.is_empty() || ["#", "desc:", "time_unit:"].iter().any(|start| line.starts_with(start))),
        }
        Ok(true)
    }

    pub fn is_in_the_middle_of_a_snapshot(&self) -> bool {
        self.lines_owed > 0
    }

    fn close_snapshot(&mut self) {
        let snapshot = std::mem::take(&mut self.open);
        self.most_bytes = self.most_bytes.max(snapshot.heap_bytes);
        if snapshot.is_peak {
            self.peak = Some(snapshot.clone());
        }
        if !snapshot.tree.is_empty() && snapshot.heap_bytes >= self.largest_with_tree.heap_bytes {
            self.largest_with_tree = snapshot;
        }
    }

    /// The heap at its largest. massif notices a peak only when memory is freed, so a heap that grew until the end has
    /// none. The largest tree then stands in, and may hold fewer bytes than the snapshot says.
    pub fn into_peak(mut self) -> Snapshot {
        self.close_snapshot();
        let peak = self.peak.filter(|peak| peak.heap_bytes as f64 * PEAK_INACCURACY >= self.most_bytes as f64);
        peak.unwrap_or(Snapshot { heap_bytes: self.most_bytes, ..self.largest_with_tree })
    }
}

/// A line such as ` n2: 500 0x1091A5: keep (app.c:9)`, with the number of its children.
fn node(line: &str) -> Option<(Node, u64)> {
    let text = line.trim_start_matches(' ');
    let (children, rest) = text.strip_prefix('n')?.split_once(": ")?;
    let (bytes, label) = rest.split_once(' ')?;
    let bytes = bytes.parse().ok().filter(|&bytes| bytes >= 0)?;
    Some((Node { depth: line.len() - text.len(), bytes, label: label.to_owned() }, children.parse().ok()?))
}

pub fn recognises(lines: &[String]) -> bool {
    ["cmd:", "time_unit:", "snapshot="].iter().all(|start| lines.iter().any(|line| line.starts_with(start)))
}
