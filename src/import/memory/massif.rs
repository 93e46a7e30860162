//! massif: the bytes in use at the heap's peak, by the stacks that allocated them.

use std::fs::File;

use anyhow::{Context as _, Result};
use itertools::Itertools;

use super::describe_run;
use super::sites::{Sites, ValgrindSites};
use crate::format::massif::{Node, Parser};
use crate::format::text::{Lines, Rejected};
use crate::format::valgrind_frame::Frame;
use crate::import::folded::report;
use crate::import::{Context, Input};
use crate::model::{DiagnosticKind, Event, EvidenceKind, Memory, ProfileBuilder, Task, text_of};

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let (mut parser, mut rejected) = (Parser::default(), Rejected::default());
    let mut lines = Lines::new(File::open(&input.file().path)?)?;
    while let Some(line) = lines.next()? {
        (context.progress)(line.bytes.len() as u64 + 1);
        if !parser.line(&text_of(line.bytes)).with_context(|| format!("line {}", line.number))? {
            rejected.add(&line);
        }
    }
    report(&rejected, "part of massif's format", builder);
    if parser.is_in_the_middle_of_a_snapshot() {
        builder.diagnose(DiagnosticKind::PartialRecording, None, 0, "the file ends in the middle of a snapshot");
        builder.meta().partial = true;
    }
    let command = parser.command.take();
    describe_run(builder.meta(), "massif", command.as_deref());
    let peak = parser.into_peak();
    let frames = peak.tree.iter().map(|node| Frame::parse(&node.label)).collect_vec();
    let (mut gathered, mut stacks, mut path) = (ValgrindSites::default(), Vec::new(), Vec::new());
    for ((node, frame), own) in peak.tree.iter().zip(&frames).zip(own_bytes(&peak.tree)) {
        path.truncate(node.depth);
        // The root has no frame, and nor has a node that stands for the callers below massif's threshold.
        path.push(frame.as_ref());
        if own > 0 {
            stacks.push((gathered.stack(path.iter().copied().flatten()), own));
        }
    }
    let untold = peak.heap_bytes.saturating_sub(peak.tree.first().map_or(0, |root| root.bytes));
    if untold > 0 {
        let message = "massif has no tree for the largest snapshot, so what the heap grew by since its last tree is \
                       [unknown]; record with --detailed-freq=1";
        builder.diagnose(DiagnosticKind::DroppedSamples, None, 0, message);
        stacks.push((Vec::new(), untold));
    }
    let mut sites = Sites::new(gathered.0.into_iter().collect(), command.as_deref(), input, context);
    let event = builder.event(Event::of_memory(Memory::InUseBytes, EvidenceKind::Exact))?;
    let task = builder.task(Task::default());
    stacks.into_iter().try_for_each(|(stack, bytes)| sites.charge(stack.into_iter(), &[(event, bytes)], task, builder))
}

/// Each node's bytes without those of its children: the bytes whose stack ends there.
fn own_bytes(tree: &[Node]) -> Vec<i64> {
    let (mut own, mut path) = (tree.iter().map(|node| node.bytes).collect_vec(), Vec::<usize>::new());
    for (position, node) in tree.iter().enumerate() {
        path.truncate(node.depth);
        path.last().into_iter().for_each(|&parent| own[parent] = own[parent].saturating_sub(node.bytes));
        path.push(position);
    }
    own
}
