//! The Firefox Profiler's profile: samples of every thread, awake or not, and the CPU time between them.

use anyhow::Result;

use super::{count_dangling, positive, sampled_rows, whole};
use crate::format::firefox::{Library, Measurements, Profile, Thread};
use crate::format::json::TaskId;
use crate::import::folded::named_module;
use crate::import::markers;
use crate::model::{
    Address, BuildId, DescribedFrame, Description, Ending, Event, EventIndex, EvidenceKind, IdSource, LocationIndex,
    Map, ModuleKind, ModuleRef, Position, ProfileBuilder, Quantity, RecordedId, Stack, StackIndex, StackMethod, Task,
    UNKNOWN, Unit, limits, runtime,
};

/// Larger addresses are dropped: no library reaches this far.
const ADDRESS_LIMIT: u64 = 1 << 48;

pub fn replay(profile: &Profile, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let meta = builder.meta();
    meta.format = "firefox".to_owned();
    meta.recorded_at = profile.meta.start_time.and_then(|start| jiff::Timestamp::from_millisecond(start as i64).ok());
    meta.start_ns = profile.threads.iter().filter_map(|thread| times_ns(thread).flatten().next()).min();
    let mut replay = Replay { profile, builder, events: Map::default(), locations: Map::default(), stacks: Vec::new() };
    profile.threads.iter().try_for_each(|thread| replay.thread(thread))
}

struct Replay<'a, 'b> {
    profile: &'a Profile,
    builder: &'a mut ProfileBuilder<'b>,
    events: Map<&'static str, EventIndex>,
    /// By a frame and those that it was inlined into.
    locations: Map<Box<[usize]>, LocationIndex>,
    /// By event, and then by the row of the stack table, counted from 1. At 0 is the empty stack.
    stacks: Vec<Vec<Option<StackIndex>>>,
}

/// The tables that a thread's samples refer to.
struct Tables<'a> {
    of: &'a Thread,
    strings: &'a [String],
    libraries: &'a [Library],
}

fn cell(column: &Measurements, row: usize) -> Option<f64> {
    *column.as_ref()?.get(row)?
}

fn times_ns(thread: &Thread) -> impl Iterator<Item = Option<u64>> {
    let (samples, mut sum) = (&thread.samples, 0.0);
    (0..samples.stack.rows()).map(move |row| {
        let by_delta = cell(&samples.time_deltas, row).map(|delta| {
            sum += delta;
            sum
        });
        cell(&samples.time, row).or(by_delta).map(|milliseconds| (milliseconds * 1e6) as u64)
    })
}

impl<'a> Replay<'a, '_> {
    fn thread(&mut self, thread: &'a Thread) -> Result<()> {
        let (shared, samples) = (&self.profile.shared, &thread.samples);
        let has_own_tables = shared.stack_table.frame.rows() == 0;
        if has_own_tables {
            (self.locations, self.stacks) = Default::default();
        }
        let tables = Tables {
            of: if has_own_tables { thread } else { shared },
            strings: if shared.string_array.is_empty() { &thread.string_array } else { &shared.string_array },
            libraries: thread.libs.as_ref().unwrap_or(&self.profile.libs),
        };
        let task = self.builder.task(Task {
            pid: thread.pid.as_ref().and_then(TaskId::number),
            tid: thread.tid.as_ref().and_then(TaskId::number),
            comm: thread.name.as_deref().map(Into::into),
            process: thread.process_name.as_deref().map(Into::into),
            ..Task::default()
        });
        let (name, quantity, scale) = match samples.weight_type.as_deref() {
            Some("tracing-ms") => ("time", Quantity::cost(Unit::Nanoseconds, EvidenceKind::Measured), 1e6),
            Some("bytes") => ("bytes", Quantity::cost(Unit::Bytes, EvidenceKind::SCALED), 1.0),
            _ => ("samples", Quantity::cost(Unit::Count, EvidenceKind::scaled_by(1.0)), 1.0),
        };
        let (cpu_name, cpu_unit, cpu_scale) = match self.profile.meta.sample_units.cpu.as_deref() {
            Some("ns") => ("cpu", Unit::Nanoseconds, 1.0),
            Some("variable CPU cycles") => ("cycles", Unit::Cycles, 1.0),
            _ => ("cpu", Unit::Nanoseconds, 1e3),
        };
        let (cpu_quantity, idle_stacks) = (Quantity::cost(cpu_unit, EvidenceKind::Sampled), self.idle_stacks(&tables));
        if samples.stack.rows() == 0 {
            return Ok(());
        }
        let sampled_event = self.event(name, &quantity)?;
        let sampled_stack = |replay: &mut Self, stack_row: Option<usize>| {
            let is_idle = stack_row.and_then(|stack| idle_stacks.get(stack)) == Some(&true);
            let event = if is_idle { replay.builder.idle_event(sampled_event)? } else { sampled_event };
            replay.stack(event, stack_row, &tables)
        };
        let stack_rows = (0..samples.stack.rows()).filter_map(|row| samples.stack.index(row));
        for stack_row in sampled_rows(tables.of.stack_table.frame.rows(), stack_rows) {
            sampled_stack(self, Some(stack_row))?;
        }
        for (row, time_ns) in times_ns(thread).enumerate() {
            let stack_row = samples.stack.index(row);
            let stack = sampled_stack(self, stack_row)?;
            self.builder.sample(stack, task, time_ns, whole(cell(&samples.weight, row).unwrap_or(1.0) * scale))?;
            if let Some(used) = cell(&samples.cpu, row).filter(|used| *used > 0.0) {
                let event = self.event(cpu_name, &cpu_quantity)?;
                let stack = self.stack(event, stack_row, &tables)?;
                self.builder.sample(stack, task, time_ns, whole(used * cpu_scale))?;
            }
        }
        Ok(())
    }

    /// For each stack, whether it is idle. A frame without a category has that of its caller.
    fn idle_stacks(&self, tables: &Tables<'_>) -> Vec<bool> {
        let Some(idle) = self.profile.meta.idle_category() else { return Vec::new() };
        let (stacks, mut found) = (&tables.of.stack_table, Vec::new());
        for row in 0..stacks.frame.rows() {
            let own = stacks.frame.index(row).and_then(|frame| tables.of.frame_table.category.index(frame));
            found.push(own.map_or_else(|| stacks.caller(row).is_some_and(|caller| found[caller]), |own| own == idle));
        }
        found
    }

    fn event(&mut self, name: &'static str, quantity: &Quantity) -> Result<EventIndex> {
        if let Some(&known) = self.events.get(name) {
            return Ok(known);
        }
        let index = self.builder.event(Event::new(name, quantity.clone(), StackMethod::Recorder))?;
        Ok(*self.events.entry(name).or_insert(index))
    }

    fn stack(&mut self, event: EventIndex, row: Option<usize>, tables: &Tables<'_>) -> Result<StackIndex> {
        // All rows that the table lacks are the same dangling stack.
        let slot = row.map_or(0, |row| row.min(tables.of.stack_table.frame.rows()) + 1);
        let known_in = |stacks: &Vec<Option<StackIndex>>| *stacks.get(slot)?;
        if let Some(known) = self.stacks.get(event.index()).and_then(known_in) {
            return Ok(known);
        }
        let of_other_event = self.stacks.iter().find_map(known_in);
        let index = match of_other_event.map(|other| self.builder.stack_at(other)) {
            Some(stack) => self.builder.stack(Stack { event, ..stack }),
            None => {
                let locations = self.locations(row, tables);
                let (locations, _) = markers::strip(&locations, self.builder);
                self.builder.shared_stack_of(event, locations, Ending::Unknown)?
            }
        };
        self.stacks.resize(self.stacks.len().max(event.index() + 1), Vec::new());
        let stacks = &mut self.stacks[event.index()];
        stacks.resize(stacks.len().max(slot + 1), None);
        Ok(*stacks[slot].insert(index))
    }

    /// Innermost first.
    fn locations(&mut self, row: Option<usize>, tables: &Tables<'_>) -> Vec<LocationIndex> {
        let (stacks, frame_table) = (&tables.of.stack_table, &tables.of.frame_table);
        let rows = std::iter::successors(row, |&row| stacks.caller(row)).take(limits::STACK_DEPTH + 1);
        let frames: Vec<_> = rows.map(|row| stacks.frame.index(row).unwrap_or(usize::MAX)).collect();
        let groups = frames.split_inclusive(|&frame| frame_table.inline_depth.number(frame).unwrap_or(0) == 0);
        let location = |group: &[usize]| match self.locations.get(group) {
            Some(&known) => known,
            None => *self.locations.entry(group.into()).or_insert(tables.location(
                group,
                &self.profile.shared,
                self.builder,
            )),
        };
        groups.map(location).collect()
    }
}

impl Tables<'_> {
    fn location(&self, group: &[usize], shared: &Thread, builder: &mut ProfileBuilder<'_>) -> LocationIndex {
        let inner = group[group.len().saturating_sub(limits::INLINE_DEPTH)..].iter();
        let Some(frames) = inner.map(|&frame| self.frame(frame, shared)).collect::<Option<Vec<_>>>() else {
            count_dangling(builder);
            return builder.unknown_location();
        };
        let (outer, table) = (group[group.len() - 1], &self.of.frame_table);
        let by_resource =
            || self.of.resource_table.lib.index(self.of.func_table.resource.index(table.func.index(outer)?)?);
        let library = table.lib.index(outer).or_else(by_resource).and_then(|library| self.libraries.get(library));
        let reference = library.map_or_else(|| named_module(UNKNOWN), module);
        let address = table.address.number(outer).filter(|&address| address < ADDRESS_LIMIT);
        let position = match (reference.kind, address) {
            (ModuleKind::File | ModuleKind::Vdso, Some(offset)) => Some(Position::in_image(offset)),
            (ModuleKind::Kernel | ModuleKind::KernelModule, Some(offset)) => Some(Position::Address(Address(offset))),
            _ => None,
        };
        let is_named = frames.iter().any(|frame| frame.name != UNKNOWN);
        let (module, description) = (builder.module(reference), Description { frames, ..Description::default() });
        let Some(position) = position else { return builder.described_location(module, description) };
        let location = builder.location(module, position);
        if is_named {
            builder.describe(location, || description);
        }
        location
    }

    fn frame(&self, frame: usize, shared: &Thread) -> Option<DescribedFrame> {
        let (frames, functions) = (&self.of.frame_table, &self.of.func_table);
        let function = frames.func.index(frame)?;
        let name = self.strings.get(functions.name.index(function)?)?;
        let file = functions
            .file_name
            .index(function)
            .or_else(|| shared.sources.filename.index(functions.source.index(function)?));
        let file = file.and_then(|file| self.strings.get(file)).map(|file| runtime::path_of_url(file).into_owned());
        let decl_line = positive(functions.line_number.number(function));
        Some(DescribedFrame {
            // A profile that was saved before it was shown has addresses in place of names.
            name: if name.starts_with("0x") { UNKNOWN } else { name }.to_owned(),
            line: positive(frames.line.number(frame)).or(decl_line),
            column: positive(frames.column.number(frame)),
            decl_file: file.clone(),
            decl_column: None,
            file,
            decl_line,
        })
    }
}

fn module(library: &Library) -> ModuleRef {
    // Generated code has a perf map or a jitdump file for its library, and is named in the profile.
    if library.name.ends_with(".dump") || library.name.ends_with(".map") || library.name.starts_with("JIT") {
        return named_module("[jit]");
    }
    let path = if library.path.is_empty() { &library.name } else { &library.path };
    let id =
        library.code_id.as_deref().and_then(BuildId::from_hex).map(|id| RecordedId { id, source: IdSource::Mapping });
    ModuleRef { id, ..ModuleRef::from_path(path) }
}
