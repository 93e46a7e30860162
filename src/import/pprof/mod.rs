//! pprof: each sample type is an event, and each sample is one of every event.

mod sample_types;

use anyhow::{Context as _, Result};

use super::folded::named_module;
use super::{Context, Input, markers};
use crate::binary::files;
use crate::format::pprof::{Label, Line, Location, Mapping, Tables};
use crate::model::{
    Address, BuildId, DescribedFrame, Description, DiagnosticKind, Ending, FileOffset, IdSource, LocationIndex, Map,
    ModuleIndex, ModuleKind, ModuleRef, Position, ProfileBuilder, RecordedId, SampleLabel, Stack, Task, TaskIndex,
    UNKNOWN, limits,
};
use sample_types::SampleTypes;

/// Larger positions are dropped: no ELF file reaches this far, and JavaScript rounds very large numbers.
const ADDRESS_LIMIT: u64 = 1 << 48;

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let bytes = files::read_regular(&input.file().path, limits::WHOLE_PROFILE)?;
    let tables = Tables::parse(&bytes)?;
    let meta = builder.meta();
    meta.format = "pprof".to_owned();
    meta.recorded_at =
        jiff::Timestamp::from_nanosecond(tables.time_nanos.into()).ok().filter(|_| tables.time_nanos > 0);
    meta.timing.duration_ns = Some(tables.duration_nanos).filter(|duration| *duration > 0);
    let (locations, modules, owners, tasks) = Default::default();
    let mut replay = Replay { tables: &tables, builder, locations, modules, owners, tasks };
    let mut sample_types = SampleTypes::read(&tables)?;
    let events = sample_types.events().map(|event| replay.builder.event(event)).collect::<Result<Vec<_>>>()?;
    for (sample, length) in tables.samples() {
        (context.progress)(length as u64);
        let Some(sample) = sample.ok().filter(|sample| sample.values.len() == events.len()) else {
            replay.malformed("samples that are damaged, or lack a value for each sample type, were skipped");
            continue;
        };
        // `pprof -diff_base` writes the samples of the base negated, and labels them.
        let is_of_base =
            sample.labels.iter().any(|label| tables.string(label.key).is_some_and(|key| key == "pprof::base"));
        let task = replay.task(sample.labels)?;
        let ids = &sample.location_ids[..sample.location_ids.len().min(limits::STACK_DEPTH)];
        let ending = if ids.len() < sample.location_ids.len() { Ending::FrameLimit } else { Ending::Unknown };
        let frames = ids.iter().map(|&id| replay.location(id)).collect::<Result<Vec<_>>>()?;
        let (frames, is_idle) = markers::strip(&frames, replay.builder);
        let leaf = frames.first().copied().unwrap_or_else(|| replay.builder.unknown_location());
        let callers = replay.builder.chain(frames.get(1..).unwrap_or_default());
        for (&event, &weight) in events.iter().zip(&sample.values) {
            let event = if is_idle { replay.builder.idle_event(event)? } else { event };
            let stack = replay.builder.stack(Stack { event, leaf, callers, ending });
            replay.builder.sample(stack, task, None, weight)?;
            if is_of_base {
                let base = replay.builder.event_mut(event).base_weight.get_or_insert(0);
                *base = base.saturating_add(weight.saturating_abs());
            }
        }
        sample_types.observe(&sample.values);
    }
    for (position, &event) in events.iter().enumerate() {
        replay.builder.event_mut(event).quantity.evidence = sample_types.evidence(position);
    }
    Ok(())
}

struct Replay<'a, 'b> {
    tables: &'a Tables<'a>,
    builder: &'a mut ProfileBuilder<'b>,
    /// Keyed by the profile's ids, which are arbitrary numbers and not indexes.
    locations: Map<u64, LocationIndex>,
    modules: Map<u64, (ModuleIndex, ModuleRef)>,
    /// The lines first seen at each address. Interpreters' profilers give one address to many functions.
    owners: Map<LocationIndex, &'a [Line]>,
    tasks: Map<Vec<Label>, TaskIndex>,
}

impl<'a> Replay<'a, '_> {
    fn string(&self, index: i64) -> Result<String> {
        let text = self.tables.string(index).map(String::from);
        text.with_context(|| format!("is a damaged or incomplete pprof profile: it has no string {index}"))
    }

    fn nonempty(&self, index: i64) -> Result<Option<String>> {
        Ok(Some(self.string(index)?).filter(|text| !text.is_empty()))
    }

    fn malformed(&mut self, message: &str) {
        self.builder.diagnose(DiagnosticKind::MalformedRecord, None, 1, message);
    }

    /// Every label is kept. Those that converters from perf write also fill the sample's own columns.
    fn task(&mut self, labels: Vec<Label>) -> Result<TaskIndex> {
        if let Some(&known) = self.tasks.get(&labels) {
            return Ok(known);
        }
        let read = |label: &Label| {
            let (value, unit) = (self.nonempty(label.text)?, self.nonempty(label.unit)?);
            Ok(SampleLabel {
                key: self.string(label.key)?,
                number: value.is_none().then_some(label.number),
                value,
                unit,
            })
        };
        let set = labels.iter().map(read).collect::<Result<Vec<_>>>()?;
        let find = |keys: &[&str]| keys.iter().find_map(|key| set.iter().find(|label| label.key == *key));
        let number = |key| find(&[key]).and_then(|label| label.number.or_else(|| label.value.as_ref()?.parse().ok()));
        let name = |keys| find(keys).and_then(|label| label.value.as_deref().map(Into::into));
        let task = Task {
            pid: number("pid").and_then(|pid| pid.try_into().ok()),
            tid: number("tid").and_then(|tid| tid.try_into().ok()),
            cpu: number("cpu").and_then(|cpu| cpu.try_into().ok()),
            comm: name(&["thread_comm", "thread_name", "thread", "comm"]),
            process: name(&["comm"]),
            labels: None,
        };
        let task = Task { labels: self.builder.label_set(set), ..task };
        let index = self.builder.task(task);
        self.tasks.insert(labels, index);
        Ok(index)
    }

    fn location(&mut self, id: u64) -> Result<LocationIndex> {
        if let Some(&known) = self.locations.get(&id) {
            return Ok(known);
        }
        let index = match self.tables.locations.get(&id) {
            Some(location) => self.new_location(location)?,
            None => {
                self.malformed("samples name locations or functions that the profile lacks");
                self.builder.unknown_location()
            }
        };
        self.locations.insert(id, index);
        Ok(index)
    }

    fn new_location(&mut self, location: &'a Location) -> Result<LocationIndex> {
        let frames = location.lines.iter().map(|line| self.frame(line)).collect::<Result<Vec<_>>>()?;
        let is_named = frames.iter().any(|frame| frame.name != UNKNOWN || frame.file.is_some());
        let mapping = self.tables.mappings.get(&location.mapping_id);
        if mapping.is_none() && !is_named && location.address == 0 {
            return Ok(self.builder.unknown_location());
        }
        if !self.modules.contains_key(&location.mapping_id) {
            let module = mapping.map_or(Ok(named_module(UNKNOWN)), |mapping| self.module(mapping))?;
            self.modules.insert(location.mapping_id, (self.builder.module(module.clone()), module));
        }
        let (index, module) = &self.modules[&location.mapping_id];
        let (index, position) = (*index, position(location.address, mapping, module));
        if !is_named {
            return Ok(self.builder.location(index, position));
        }
        let description = Description { frames, ..Description::default() };
        if position != Position::Unknown {
            let placed = self.builder.location(index, position);
            if *self.owners.entry(placed).or_insert(&location.lines) == location.lines {
                self.builder.describe(placed, || description);
                return Ok(placed);
            }
        }
        Ok(self.builder.described_location(index, description))
    }

    fn frame(&mut self, line: &Line) -> Result<DescribedFrame> {
        let positive = |number: i64| u32::try_from(number).ok().filter(|&number| number > 0);
        let Some(function) = self.tables.functions.get(&line.function_id) else {
            if line.function_id != 0 {
                self.malformed("samples name locations or functions that the profile lacks");
            }
            return Ok(DescribedFrame { name: UNKNOWN.to_owned(), ..DescribedFrame::default() });
        };
        // Prefer the mangled name, because pprof's demangling drops the parameters that tell overloads apart.
        let system_name = self.nonempty(function.system_name)?;
        let mangled = system_name.clone().filter(|name| name.starts_with("_Z") || name.starts_with("_R"));
        let file = self.nonempty(function.file)?;
        Ok(DescribedFrame {
            name: mangled.or(self.nonempty(function.name)?).or(system_name).unwrap_or_else(|| UNKNOWN.to_owned()),
            line: positive(line.line),
            column: positive(line.column),
            decl_file: file.clone(),
            decl_line: positive(function.start_line),
            decl_column: None,
            file,
        })
    }

    fn module(&self, mapping: &Mapping) -> Result<ModuleRef> {
        let (path, id) = (self.string(mapping.path)?, self.string(mapping.build_id)?);
        // Go's own id, which some agents write in hex, is not the one in the ELF note.
        let is_gos = hex::decode(&id).is_ok_and(|id| id.len() > 32 && id.iter().all(u8::is_ascii_graphic));
        let id = BuildId::from_hex(&id).filter(|_| !is_gos).map(|id| RecordedId { id, source: IdSource::Mapping });
        let module = match ModuleRef::from_path(&path) {
            ModuleRef { kind: ModuleKind::Unknown, .. } if id.is_some() => ModuleRef::new(ModuleKind::File, UNKNOWN),
            ModuleRef { kind: ModuleKind::Unknown, .. } => named_module(UNKNOWN),
            module => module,
        };
        Ok(ModuleRef { id, ..module })
    }
}

/// A mapping gives a file offset; only the binary's segments can turn that into an address.
fn position(address: u64, mapping: Option<&Mapping>, module: &ModuleRef) -> Position {
    let is_real = |mapping: &&Mapping| mapping.start > 0 || mapping.file_offset > 0;
    let holding = mapping.filter(is_real).filter(|mapping| (mapping.start..mapping.limit).contains(&address));
    let place = match (holding, module.kind) {
        _ if address == 0 => None,
        (Some(mapping), ModuleKind::Kernel) if module.path.ends_with("_stext") => {
            Some(Position::Symbol { name: "_stext".into(), offset: address - mapping.start })
        }
        (Some(mapping), ModuleKind::Kernel | ModuleKind::KernelModule) => {
            Some(address - mapping.start).filter(|&inside| inside < ADDRESS_LIMIT).map(Address).map(Position::Address)
        }
        (Some(mapping), _) => {
            let offset = (address - mapping.start).checked_add(mapping.file_offset);
            offset.filter(|&offset| offset < ADDRESS_LIMIT).map(FileOffset).map(Position::Offset)
        }
        // Profilers that read the binary write ELF addresses, with a mapping that spans everything or does not contain
        // them.
        (None, _) => (address < ADDRESS_LIMIT).then_some(Position::Address(Address(address))),
    };
    place.unwrap_or(Position::Unknown)
}
