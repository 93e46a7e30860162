//! speedscope's profiles: sampled stacks with weights, or frames that open and close.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::{count_dangling, positive, whole};
use crate::format::speedscope::{Action, File, Frame, Profile, Unit};
use crate::import::folded::named_module;
use crate::import::fractions::{Remainder, Rounding};
use crate::import::markers;
use crate::model::{
    self, DescribedFrame, Description, DiagnosticKind, Ending, Event, EventIndex, EvidenceKind, LocationIndex, Map,
    ProfileBuilder, Quantity, StackIndex, StackMethod, Task, TaskIndex, UNKNOWN, limits, runtime,
};

pub fn replay(file: &File, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    builder.meta().format = "speedscope".to_owned();
    let mut rounding = Rounding::default();
    for profile in file.profiles.iter().filter(|profile| profile.unit == Unit::None) {
        let stretches = profile.events.windows(2).map(|pair| pair[1].at - pair[0].at);
        profile.weights.iter().copied().chain(stretches).for_each(|count| rounding.see(count));
    }
    rounding.report(builder);
    let first_steps =
        file.profiles.iter().filter_map(|profile| Some(profile.events.first()?.at * profile.unit.nanoseconds()?));
    builder.meta().start_ns = first_steps.map(|time| time as u64).min();
    let frames = &file.shared.frames;
    let mut replay = Replay { frames, locations: vec![None; frames.len()], stack: Vec::new(), builder };
    let mut events = Map::default();
    let is_evented = file.profiles.iter().all(|profile| profile.samples.is_empty());
    for profile in &file.profiles {
        let (name, unit, scale) = match (profile.unit.nanoseconds(), profile.unit) {
            (Some(scale), _) => ("time", model::Unit::Nanoseconds, scale),
            (None, Unit::Bytes) => ("bytes", model::Unit::Bytes, 1.0),
            (None, _) => ("samples", model::Unit::Count, 1.0),
        };
        // Writers merge equal samples, and the times at which frames open and close hide how many there were.
        let evidence = if name == "time" && is_evented { EvidenceKind::Measured } else { EvidenceKind::SCALED };
        if !events.contains_key(name) {
            let event = Event::new(name, Quantity::cost(unit, evidence), StackMethod::Recorder);
            let added = match profile.unit {
                Unit::None => rounding.events(event, replay.builder)?,
                _ => vec![(replay.builder.event(event)?, 1)],
            };
            events.insert(name, added);
        }
        let task = replay.builder.task(task(&profile.name));
        for &(event, parts) in &events[name] {
            let (scale, mut remainder) = (scale * parts as f64, Remainder::default());
            let is_rounded_count = profile.unit == Unit::None && parts == 1;
            // A recorder may leave out idle samples, so the weights before a sample do not add up to its time.
            for (stack, weight) in profile.samples.iter().zip(&profile.weights) {
                let stack = replay.stack(event, stack)?;
                let weight = if is_rounded_count {
                    whole(weight.trunc()).saturating_add(remainder.round(weight.fract()))
                } else {
                    whole(weight * scale)
                };
                replay.builder.sample(stack, task, None, weight)?;
            }
            replay.steps(profile, event, task, scale)?;
        }
    }
    Ok(())
}

struct Replay<'a, 'b> {
    frames: &'a [Frame],
    locations: Vec<Option<LocationIndex>>,
    stack: Vec<LocationIndex>,
    builder: &'a mut ProfileBuilder<'b>,
}

impl Replay<'_, '_> {
    /// Each stretch between two steps is a sample of the frames that are open.
    fn steps(&mut self, profile: &Profile, event: EventIndex, task: TaskIndex, scale: f64) -> Result<()> {
        // The open frames, each with its stack once that has had a sample.
        let (mut open, mut stacks) = (Vec::new(), Vec::new());
        let mut since = 0;
        for step in &profile.events {
            let now = whole(step.at * scale);
            if let Some(known) = stacks.last_mut().filter(|_| now > since) {
                let stack = match *known {
                    Some(stack) => stack,
                    None => *known.insert(self.stack(event, &open)?),
                };
                let time_ns = profile.unit.nanoseconds().map(|_| since.max(0).cast_unsigned());
                self.builder.sample(stack, task, time_ns, now.saturating_sub(since))?;
            }
            since = if open.is_empty() { now } else { now.max(since) };
            match step.action {
                Action::Open => open.push(step.frame),
                Action::Close if open.pop_if(|top| *top == step.frame).is_some() => {}
                Action::Close => {
                    let message = "events that close a frame which is not the innermost were skipped";
                    self.builder.diagnose(DiagnosticKind::MalformedRecord, None, 1, message);
                }
            }
            stacks.resize(open.len(), None);
        }
        if !open.is_empty() {
            let message = "a thread's events end while frames are still open";
            self.builder.diagnose(DiagnosticKind::PartialRecording, None, 0, message);
            self.builder.meta().partial = true;
        }
        Ok(())
    }

    fn stack(&mut self, event: EventIndex, outermost_first: &[u32]) -> Result<StackIndex> {
        self.stack.clear();
        for &frame in outermost_first.iter().rev().take(limits::STACK_DEPTH + 1) {
            let location = match self.locations.get_mut(frame as usize) {
                Some(known) => *known.get_or_insert_with(|| location(&self.frames[frame as usize], self.builder)),
                None => {
                    count_dangling(self.builder);
                    self.builder.unknown_location()
                }
            };
            self.stack.push(location);
        }
        markers::stack_of(event, &self.stack, Ending::Unknown, self.builder)
    }
}

fn location(frame: &Frame, builder: &mut ProfileBuilder<'_>) -> LocationIndex {
    let file = frame.file.as_deref().filter(|file| !matches!(*file, "" | "(unknown)"));
    let file = file.map(|file| runtime::path_of_url(file).into_owned());
    let (name, line, column) = (frame.name.clone(), positive(frame.line), positive(frame.col));
    let described = DescribedFrame { name, line, column, decl_file: file.clone(), file, ..DescribedFrame::default() };
    let module = builder.module(named_module(UNKNOWN));
    builder.described_location(module, Description { frames: vec![described], ..Description::default() })
}

/// py-spy calls a profile `Process 12 Thread 34 "name"`, with an address for the thread where it has no id.
fn task(name: &str) -> Task {
    static PY_SPY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:Process ([0-9]+) )?Thread ([0-9A-Fa-fx]+)(?: "(.*)")?$"#).expect("the pattern is a constant")
    });
    let Some(parts) = PY_SPY.captures(name) else {
        return Task { comm: (!name.is_empty()).then(|| name.into()), ..Task::default() };
    };
    let [pid, tid, comm] = [1, 2, 3].map(|group| parts.get(group).map(|found| found.as_str()));
    let [pid, tid] = [pid, tid].map(|id| id?.parse().ok());
    Task { pid, tid, comm: comm.filter(|comm| !comm.is_empty()).map(Into::into), ..Task::default() }
}
