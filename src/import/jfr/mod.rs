//! Java Flight Recorder: samples of CPU time, wall time, allocations and waits.
//!
//! Only the events that are named here are decoded. Environment variables and other processes' commands never are.

mod first_allocations;
mod frames;
mod periods;

use std::fs::File;

use anyhow::{Context as _, Result, ensure};

use super::{Context, Input};
use crate::format::jfr::{Chunk, HEADER_SIZE, Header, Object};
use crate::model::mapping::Mapping;
use crate::model::{
    DiagnosticKind, Event, EventIndex, EvidenceKind, Map, Memory, ProfileBuilder, Quantity, SampleLabel, StackIndex,
    StackMethod, Task, TaskIndex, Unit,
};
use first_allocations::FirstAllocations;
use frames::Frames;
use periods::Periods;

/// The most samples of a sleeping thread that async-profiler puts in one event.
const LONGEST_BATCH: i64 = 1000;

/// What an event measures. A run is shown by the first of these that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Measure {
    CpuTime,
    Cpu,
    Wall,
    Allocation,
    BufferedAllocation,
    /// The number of objects that buffered allocations stand for.
    AllocationCount,
    LiveObject,
    Lock,
    Native,
    Park,
}

const EVENT_TYPES: [(&str, Measure); 10] = [
    ("jdk.ExecutionSample", Measure::Cpu),
    ("jdk.CPUTimeSample", Measure::CpuTime),
    ("profiler.WallClockSample", Measure::Wall),
    ("jdk.NativeMethodSample", Measure::Native),
    ("jdk.ObjectAllocationSample", Measure::Allocation),
    ("jdk.ObjectAllocationInNewTLAB", Measure::BufferedAllocation),
    ("jdk.ObjectAllocationOutsideTLAB", Measure::BufferedAllocation),
    ("profiler.LiveObject", Measure::LiveObject),
    ("jdk.JavaMonitorEnter", Measure::Lock),
    ("jdk.ThreadPark", Measure::Park),
];

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    builder.meta().format = "jfr".to_owned();
    let (file, size) = (File::open(&input.file().path)?, input.file().size);
    let (events, periods, frames, first_allocations) = Default::default();
    let mut replay = Replay { builder, events, periods, frames, first_allocations };
    let mut at = 0;
    while at < size {
        let open = || {
            let header = Header::parse(&Mapping::of_part(&file, at..size.min(at + HEADER_SIZE))?)?;
            ensure!(header.size <= size - at, "is cut short in the middle of a JFR chunk");
            Ok((Mapping::of_part(&file, at..at + header.size)?, header))
        };
        let problem = match open() {
            Ok((bytes, header)) => match Chunk::parse(&bytes, &header) {
                Ok(chunk) => {
                    replay.chunk(&chunk, &header)?;
                    (context.progress)(header.size);
                    at += header.size;
                    continue;
                }
                Err(error) => error.context("has a damaged JFR chunk"),
            },
            Err(error) => error,
        };
        ensure!(at > 0, problem);
        let message = format!("the chunks before byte {at} were kept; from there on the file {problem:#}");
        replay.builder.diagnose(DiagnosticKind::PartialRecording, None, 0, message);
        replay.builder.meta().partial = true;
        break;
    }
    replay.finish();
    Ok(())
}

struct Replay<'a, 'b> {
    builder: &'a mut ProfileBuilder<'b>,
    events: Map<Measure, EventIndex>,
    periods: Periods,
    frames: Frames,
    first_allocations: FirstAllocations,
}

/// What is known by the keys of one chunk's constants.
#[derive(Default)]
struct Known {
    pid: Option<i32>,
    stacks: Map<(EventIndex, Option<i64>), StackIndex>,
    /// By the field that labels the sample, its key, and the thread's key.
    tasks: Map<(&'static str, Option<i64>, Option<i64>), TaskIndex>,
}

impl Replay<'_, '_> {
    fn chunk(&mut self, chunk: &Chunk<'_>, header: &Header) -> Result<()> {
        let meta = self.builder.meta();
        let start_ns = *meta.start_ns.get_or_insert(header.start_ns);
        meta.clock = Some("realtime".to_owned());
        meta.recorded_at = jiff::Timestamp::from_nanosecond(start_ns.into()).ok();
        let end_ns = header.start_ns.saturating_add(header.duration_ns);
        meta.timing.duration_ns = end_ns.checked_signed_diff(start_ns).filter(|duration| *duration > 0);
        let pid = chunk.events(&["jdk.JVMInformation"]).find_map(|(_, jvm)| jvm.number("pid")?.try_into().ok());
        self.periods.read(chunk);
        self.frames.start_chunk();
        self.first_allocations.read(chunk, self.builder);
        let mut known = Known { pid, ..Known::default() };
        for (position, event) in chunk.events(&EVENT_TYPES.map(|(name, _)| name)) {
            let (type_name, measure) = EVENT_TYPES[position];
            if measure == Measure::BufferedAllocation {
                self.sample((type_name, Measure::AllocationCount), &event, header, &mut known)?;
            }
            if self.sample((type_name, measure), &event, header, &mut known)?.is_none() {
                let message = "events that lack a time or a weight were skipped";
                self.builder.diagnose(DiagnosticKind::MalformedRecord, None, 1, message);
            }
        }
        Ok(())
    }

    fn sample(
        &mut self,
        (type_name, measure): (&str, Measure),
        event: &Object<'_>,
        header: &Header,
        known: &mut Known,
    ) -> Result<Option<()>> {
        let is_wall = measure == Measure::Cpu && self.periods.is_wall_sample(event);
        let measure = if is_wall { Measure::Wall } else { measure };
        let index = self.event(measure, type_name)?;
        let in_ticks = |field: &str| event.number(field).map(|ticks| header.nanoseconds(ticks));
        let (weight, label) = match measure {
            Measure::Cpu | Measure::Native | Measure::Wall => (
                Some(self.builder.event_mut(index).period.map_or(1, |first| self.periods.of(measure).unwrap_or(first))),
                "state",
            ),
            Measure::CpuTime => (in_ticks("samplingPeriod"), ""),
            Measure::Allocation => (self.first_allocations.weight(event), "objectClass"),
            // One object stands for the whole buffer that it opened.
            Measure::BufferedAllocation => (event.number("tlabSize").or(event.number("allocationSize")), "objectClass"),
            Measure::AllocationCount => {
                let objects =
                    |size: i64| event.number("tlabSize").and_then(|buffer| buffer.checked_div(size)).unwrap_or(1);
                (event.number("allocationSize").map(|size| objects(size).max(1)), "objectClass")
            }
            Measure::LiveObject => (event.number("allocationSize"), "objectClass"),
            Measure::Lock => (in_ticks("duration"), "monitorClass"),
            Measure::Park => (in_ticks("duration"), "parkedClass"),
        };
        let (Some(weight), Some(ticks)) = (weight, event.number("startTime")) else { return Ok(None) };
        let key = (index, event.number("stackTrace"));
        let stack = match known.stacks.get(&key) {
            Some(&stack) => stack,
            None => *known.stacks.entry(key).or_insert(self.frames.stack(index, event, self.builder)?),
        };
        let task = self.task(event, label, known);
        let batch = if type_name.starts_with("profiler.") { event.number("samples").unwrap_or(1).max(1) } else { 1 };
        let (count, weight) =
            if batch <= LONGEST_BATCH { (batch, Some(weight)) } else { (1, weight.checked_mul(batch)) };
        let weight = weight.context("the weights overflow a 64-bit integer")?;
        for before in 0..count {
            let time_ns = header.time_ns(ticks).saturating_add_signed(before.saturating_mul(weight));
            self.builder.sample(stack, task, Some(time_ns), weight)?;
        }
        Ok(Some(()))
    }

    fn event(&mut self, measure: Measure, type_name: &str) -> Result<EventIndex> {
        if let Some(&known) = self.events.get(&measure) {
            return Ok(known);
        }
        let period = self.periods.of(measure);
        let sampled = if period.is_some() { Unit::Nanoseconds } else { Unit::Count };
        let named =
            |name: &str, unit| Event::new(name, Quantity::cost(unit, EvidenceKind::Sampled), StackMethod::Recorder);
        let event = match measure {
            Measure::Cpu => match self.periods.counter() {
                Some(name) if period.is_some() => Event::from_perf_name(name, StackMethod::Recorder),
                Some(name) => named(name, Unit::Count),
                None => named("cpu", sampled),
            },
            Measure::CpuTime => named("cpu-time", Unit::Nanoseconds),
            Measure::Wall => named("wall", sampled),
            Measure::Native => named("native", sampled),
            Measure::Allocation => named("alloc", Unit::Bytes),
            Measure::BufferedAllocation => named("alloc-tlab", Unit::Bytes),
            Measure::AllocationCount => Event::of_memory(Memory::Allocations, EvidenceKind::Sampled),
            Measure::LiveObject => Event::of_memory(Memory::InUseBytes, EvidenceKind::Sampled),
            Measure::Lock => named("lock", Unit::Nanoseconds),
            Measure::Park => named("park", Unit::Nanoseconds),
        };
        let index = self.builder.event(Event { raw_name: type_name.to_owned(), period, ..event })?;
        self.events.insert(measure, index);
        Ok(index)
    }

    fn task(&mut self, event: &Object<'_>, label_field: &'static str, known: &mut Known) -> TaskIndex {
        let (field, key) = ["sampledThread", "eventThread"]
            .into_iter()
            .find_map(|field| Some((field, Some(event.number(field)?))))
            .unwrap_or_default();
        *known.tasks.entry((label_field, event.number(label_field), key)).or_insert_with(|| {
            let label = match label_field {
                "state" => {
                    event.text("state").map(|state| ("state", state.trim_start_matches("STATE_").to_lowercase()))
                }
                _ => event.object(label_field).and_then(|class| frames::class_name(&class)).map(|name| ("class", name)),
            };
            let label =
                label.map(|(key, value)| SampleLabel { key: key.into(), value: Some(value), number: None, unit: None });
            let thread = event.object(field);
            let task = Task {
                pid: known.pid,
                tid: thread.and_then(|thread| thread.number("osThreadId")?.try_into().ok()),
                comm: thread
                    .and_then(|thread| thread.text("javaName").or_else(|| thread.text("osName")))
                    .map(Into::into),
                labels: self.builder.label_set(Vec::from_iter(label)),
                ..Task::default()
            };
            self.builder.task(task)
        })
    }

    fn finish(self) {
        if let Some((_, &first)) = self.events.iter().min_by_key(|(measure, _)| **measure) {
            self.builder.event_mut(first).is_default = true;
        }
        // The two ways to sample allocations measure the same bytes, so they stay apart only where both were used.
        if let (Some(&only), None) =
            (self.events.get(&Measure::BufferedAllocation), self.events.get(&Measure::Allocation))
        {
            self.builder.event_mut(only).name = "alloc".to_owned();
        }
    }
}
