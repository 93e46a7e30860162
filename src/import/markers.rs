//! Frames that are no functions: the tags that some profilers end each stack with, and those that stand for idle time.
//!
//! Converters carry them from one format to another, so they are known by name and not by format.

use anyhow::Result;

use crate::model::{Ending, EventIndex, LocationIndex, ProfileBuilder, StackIndex};

/// From dotnet-trace and pyinstrument. Their time is that of the function before them.
const TAGS: [&str; 4] = ["CPU_TIME", "UNMANAGED_CODE_TIME", "[self]", "[await]"];
/// From V8 and PerfView.
const IDLE: [&str; 2] = ["(idle)", "BLOCKED_TIME"];
/// The top of V8's tree.
const ROOT: &str = "(root)";

/// Takes the markers off a stack, whose innermost frame comes first. Also tells whether the thread was idle.
pub fn strip<'a>(mut frames: &'a [LocationIndex], builder: &ProfileBuilder<'_>) -> (&'a [LocationIndex], bool) {
    let is_one_of = |location: &LocationIndex, names: &[&str]| {
        builder.described_name(*location).is_some_and(|name| names.contains(&name))
    };
    if frames.len() > 1 && frames.last().is_some_and(|outermost| is_one_of(outermost, &[ROOT])) {
        frames = &frames[..frames.len() - 1];
    }
    let is_idle = frames.first().is_some_and(|leaf| is_one_of(leaf, &IDLE));
    while frames.len() > 1 && (is_one_of(&frames[0], &TAGS) || is_one_of(&frames[0], &IDLE)) {
        frames = &frames[1..];
    }
    (frames, is_idle)
}

/// The stack of `frames` without its markers. That of an idle thread belongs to the event for idle time.
pub fn stack_of(
    event: EventIndex,
    frames: &[LocationIndex],
    ending: Ending,
    builder: &mut ProfileBuilder<'_>,
) -> Result<StackIndex> {
    let (frames, is_idle) = strip(frames, builder);
    let event = if is_idle { builder.idle_event(event)? } else { event };
    builder.shared_stack_of(event, frames, ending)
}
