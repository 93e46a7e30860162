//! DHAT: each stack that allocated is one sample of each of its totals.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::describe_run;
use super::sites::{Sites, ValgrindSites};
use crate::format::dhat::{Profile, ProgramPoint};
use crate::format::valgrind_frame::Frame;
use crate::import::{Context, Input};
use crate::model::{
    DiagnosticKind, Event, EvidenceKind, Memory, ProfileBuilder, Quantity, StackMethod, Task, Unit, limits,
};

type Figure = fn(&ProgramPoint) -> Option<i64>;

pub fn replay(profile: &Profile, input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    describe_run(builder.meta(), "dhat", profile.command.as_deref());
    let mut columns = Vec::new();
    for (event, figure) in events(&profile.mode)? {
        if columns.is_empty() || profile.points.iter().any(|point| figure(point).is_some()) {
            columns.push((builder.event(Event { is_default: columns.is_empty(), ..event })?, figure));
        }
    }
    let frames = profile.frames.iter().map(|text| Frame::parse(text).unwrap_or_default()).collect_vec();
    let mut gathered = ValgrindSites::default();
    let stack_of = |point: &ProgramPoint| {
        gathered.stack(point.stack.iter().take(limits::STACK_DEPTH + 1).filter_map(|&frame| frames.get(frame)))
    };
    let stacks = profile.points.iter().map(stack_of).collect_vec();
    let mut sites = Sites::new(gathered.0.into_iter().collect(), profile.command.as_deref(), input, context);
    let task = builder.task(Task { pid: profile.pid, ..Task::default() });
    for (point, stack) in profile.points.iter().zip(stacks) {
        if point.stack.iter().any(|&frame| frame >= frames.len()) {
            builder.diagnose(DiagnosticKind::MalformedRecord, None, 1, "stacks name frames that the profile lacks");
        }
        let weights = columns.iter().map(|&(event, figure)| (event, figure(point).unwrap_or(0))).collect_vec();
        sites.charge(stack.into_iter(), &weights, task, builder)?;
    }
    Ok(())
}

/// The event to show first comes first.
fn events(mode: &str) -> Result<Vec<(Event, Figure)>> {
    let heap = |memory| Event::of_memory(memory, EvidenceKind::Exact);
    let other = |name, unit| Event::new(name, Quantity::cost(unit, EvidenceKind::Exact), StackMethod::Recorder);
    let (bytes, blocks): (Figure, Figure) = (|point| Some(point.total_bytes), |point| Some(point.total_blocks));
    Ok(match mode.trim_start_matches("rust-") {
        "heap" => vec![
            (heap(Memory::AllocatedBytes), bytes),
            (heap(Memory::Allocations), blocks),
            (heap(Memory::InUseBytes), |point| point.bytes_at_peak),
            (heap(Memory::InUseObjects), |point| point.blocks_at_peak),
            (heap(Memory::LeakedBytes), |point| point.bytes_at_end),
            (other("read_bytes", Unit::Bytes), |point| point.bytes_read),
            (other("written_bytes", Unit::Bytes), |point| point.bytes_written),
        ],
        "copy" => vec![(other("copied_bytes", Unit::Bytes), bytes), (other("copies", Unit::Count), blocks)],
        "ad-hoc" => vec![(other("units", Unit::Count), bytes), (other("occurrences", Unit::Count), blocks)],
        _ => bail!("is a DHAT profile of the unknown mode {mode}"),
    })
}
