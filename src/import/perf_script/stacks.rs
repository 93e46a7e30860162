//! Turns printed frames into locations: groups inlined frames, moves return addresses back into their call
//! instructions, and picks the most reliable position that the text allows.

use crate::format::perf_script::{Frame, FrameIndex, KERNEL_START, Sample, Text};
use crate::import::folded::named_module;
use crate::import::simpleperf;
use crate::model::{
    Address, DescribedFrame, Description, Ending, EventIndex, FileOffset, IdSource, LocationIndex, Map, ModuleKind,
    ModuleRef, Position, ProfileBuilder, RecordedId, StackIndex, UNKNOWN, limits,
};

/// The kernel's default for `perf_event_max_stack`.
const KERNEL_FRAME_LIMIT: usize = 127;
/// Older perf prints the markers between a chain's contexts as if they were frames.
const CONTEXT_MARKERS: std::ops::Range<u64> = -4095_i64 as u64..-31_i64 as u64;
/// Below this, only a program that is not position-independent is loaded: its addresses are those of its file.
const FIXED_ADDRESS_LIMIT: u64 = 0x1000_0000;
/// How close a frame without a path must lie to another to be taken for the same module's.
const NEIGHBOURHOOD: u64 = 64 << 10;
const SIGNAL_RETURNS: [&str; 3] = ["__restore_rt", "__kernel_rt_sigreturn", "__vdso_rt_sigreturn"];

/// What a frame's place in its sample says about it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Role {
    in_chain: bool,
    in_kernel: bool,
    is_return_address: bool,
}

type ByFrames<T> = Map<Box<[FrameIndex]>, T>;

#[derive(Default)]
pub struct Stacks {
    /// Cached stacks, without and with a call chain. They are separate because a printed address means something
    /// different in each.
    stacks: [ByFrames<Vec<(EventIndex, StackIndex)>>; 2],
    locations: Map<Role, ByFrames<LocationIndex>>,
    modules: Map<String, ModuleRef>,
    /// The path given to each function that perf printed without one.
    borrowed_paths: Map<Option<String>, Option<String>>,
}

impl Stacks {
    pub fn stack(
        &mut self,
        text: &Text,
        sample: &Sample<'_>,
        event: EventIndex,
        builder: &mut ProfileBuilder<'_>,
    ) -> StackIndex {
        let kind = usize::from(sample.is_chain);
        let known = self.stacks[kind].get(sample.frames).and_then(|known| known.iter().find(|(of, _)| *of == event));
        if let Some(&(_, stack)) = known {
            return stack;
        }
        let (locations, ending) = self.walk(text, sample, builder);
        let stack = builder.stack_of(event, &locations, ending);
        self.stacks[kind].entry(sample.frames.into()).or_default().push((event, stack));
        stack
    }

    fn walk(
        &mut self,
        text: &Text,
        sample: &Sample<'_>,
        builder: &mut ProfileBuilder<'_>,
    ) -> (Vec<LocationIndex>, Ending) {
        let outermost = |group: &[FrameIndex]| text.frame(group[group.len() - 1]);
        let is_inlined_into = |&inner: &FrameIndex, &outer: &FrameIndex| {
            text.frame(inner).inlined && text.frame(inner).address == text.frame(outer).address
        };
        let groups = sample.frames.chunk_by(is_inlined_into);
        let mut groups: Vec<_> = groups.filter(|group| !CONTEXT_MARKERS.contains(&outermost(group).address)).collect();
        let mut ending = match groups.len() {
            _ if !sample.is_chain => Ending::NotRecorded,
            KERNEL_FRAME_LIMIT => Ending::FrameLimit,
            _ => Ending::Unknown,
        };
        let kernel_frames = groups.iter().take_while(|group| is_kernel(outermost(group))).count();
        while groups.len() > kernel_frames.max(1) && groups.pop_if(|group| is_unmapped(outermost(group))).is_some() {
            ending = Ending::UnmappedAddress;
        }
        let mut locations = Vec::with_capacity(groups.len());
        let mut above_signal = false;
        for (depth, group) in groups.into_iter().enumerate() {
            let in_kernel = depth < kernel_frames;
            let interrupted = depth == 0 || depth == kernel_frames || above_signal;
            // Unless the text shows that return addresses were already moved back by one, move them. Doing so twice is
            // harmless, as no call is shorter than two bytes.
            let moved = text.layout.simpleperf || (!in_kernel && (text.notes.unwound || text.notes.branch_stacks));
            let role = Role { in_chain: sample.is_chain, in_kernel, is_return_address: !interrupted && !moved };
            locations.push(self.location(text, sample, group, role, builder));
            above_signal = outermost(group).symbol.as_deref().is_some_and(|name| SIGNAL_RETURNS.contains(&name));
        }
        (locations, ending)
    }

    fn location(
        &mut self,
        text: &Text,
        sample: &Sample<'_>,
        group: &[FrameIndex],
        role: Role,
        builder: &mut ProfileBuilder<'_>,
    ) -> LocationIndex {
        if let Some(&known) = self.locations.get(&role).and_then(|known| known.get(group)) {
            return known;
        }
        let frame = text.frame(group[group.len() - 1]);
        let path = if frame.inlined && frame.path.is_none() {
            self.borrowed_path(text, sample, frame)
        } else {
            frame.path.clone()
        };
        let module = self.module(text, path.as_deref(), frame, role);
        let position = position(text, frame, &module, role);
        let module = builder.module(module);
        let location = match (position, description(text, group)) {
            (Position::Unknown, Some(description)) => builder.described_location(module, description),
            (position, description) => {
                let location = builder.location(module, position);
                description.into_iter().for_each(|description| builder.describe(location, || description));
                location
            }
        };
        self.locations.entry(role).or_default().insert(group.into(), location);
        location
    }

    /// Borrows the path of the nearest frame for one that has none. perf marks a function as inlined, and prints no
    /// path, if its DWARF name differs from its symbol.
    fn borrowed_path(&mut self, text: &Text, sample: &Sample<'_>, frame: &Frame) -> Option<String> {
        let nearest = || {
            let distance = |other: &&Frame| other.address.abs_diff(frame.address);
            let others = sample.frames.iter().take(limits::INLINE_DEPTH).map(|&other| text.frame(other));
            let placed = others.filter(|other| other.path.is_some() && !is_unmapped(other));
            placed.min_by_key(distance).filter(|other| distance(other) < NEIGHBOURHOOD)?.path.clone()
        };
        self.borrowed_paths.entry(frame.symbol.clone()).or_insert_with(nearest).clone()
    }

    fn module(&mut self, text: &Text, path: Option<&str>, frame: &Frame, role: Role) -> ModuleRef {
        let path = match path.filter(|&path| path != UNKNOWN) {
            Some(path) => path,
            None if role.in_kernel => "[kernel.kallsyms]",
            None if frame.symbol.is_some() => return named_module(UNKNOWN),
            None => return ModuleRef::unknown(),
        };
        let module = self.modules.entry(path.to_owned()).or_insert_with(|| match path {
            _ if path.starts_with("bpf_prog_") => named_module("[bpf]"),
            _ if text.layout.simpleperf => simpleperf::module_at(path),
            _ => ModuleRef::from_path(path),
        });
        let mapped_id = text.notes.mappings.get(path).and_then(|mappings| mappings.last()?.id.clone());
        ModuleRef {
            id: mapped_id.map(|id| RecordedId { id, source: IdSource::Mapping }),
            arch: text.notes.arch.clone(),
            ..module.clone()
        }
    }
}

fn position(text: &Text, frame: &Frame, module: &ModuleRef, role: Role) -> Position {
    let back = |place: u64| place.saturating_sub(role.is_return_address.into());
    let is_binary =
        matches!(module.kind, ModuleKind::File | ModuleKind::Vdso | ModuleKind::Kernel | ModuleKind::KernelModule);
    // An inlined frame's offset is unusable, as it counts from a symbol that perf does not print.
    let symbol_offset = frame.symbol_offset.filter(|_| !frame.inlined);
    if let (Some(name), Some(offset)) = (&frame.symbol, symbol_offset) {
        let start = frame.address.wrapping_sub(offset);
        return if is_binary { Position::past_one_of(name, start, back(offset)) } else { Position::Unknown };
    }
    if !is_binary || (frame.inlined && frame.path.is_none()) {
        return Position::Unknown;
    }
    // A named frame gets a file offset or no position. Only for an offset is the name later checked against the binary,
    // which may have been rebuilt.
    if frame.symbol.is_some() {
        let offset = file_offset(text, frame, role).filter(|_| !role.in_kernel);
        return offset.map_or(Position::Unknown, |offset| Position::Offset(FileOffset(back(offset))));
    }
    if role.in_kernel {
        let start = text.notes.mappings.get("[kernel.kallsyms]_text").and_then(|mappings| mappings.last());
        let from_text = start.and_then(|text| frame.address.checked_sub(text.start));
        let from_text = from_text.filter(|_| module.kind == ModuleKind::Kernel);
        return from_text.map_or(Position::Unknown, |address| Position::Address(Address(back(address))));
    }
    match (frame.elf_address, file_offset(text, frame, role)) {
        (Some(address), _) => Position::Address(Address(back(address))),
        (None, Some(offset)) => Position::Offset(FileOffset(back(offset))),
        (None, None) if frame.address < FIXED_ADDRESS_LIMIT => Position::Address(Address(back(frame.address))),
        (None, None) => Position::Unknown,
    }
}

/// In a call chain perf prints file offsets; on a sample's own line, run-time addresses.
fn file_offset(text: &Text, frame: &Frame, role: Role) -> Option<u64> {
    /// How many of a path's latest mappings are searched. Each process adds one, and the latest are the likeliest.
    const SEARCHED: usize = 1024;
    if role.in_chain && !text.layout.absolute_chains && !text.layout.simpleperf {
        return Some(frame.address).filter(|&offset| offset <= u32::MAX.into());
    }
    frame.file_offset.or_else(|| {
        text.notes.mappings.get(frame.path.as_ref()?)?.iter().rev().take(SEARCHED).find_map(|mapping| {
            let inside = frame.address.checked_sub(mapping.start).filter(|&inside| inside < mapping.length)?;
            inside.checked_add(mapping.file_offset)
        })
    })
}

fn description(text: &Text, group: &[FrameIndex]) -> Option<Description> {
    let described = |&index: &FrameIndex| {
        let frame = text.frame(index);
        let (file, line) = frame.source.clone().unzip();
        let name = frame.symbol.clone().unwrap_or_else(|| UNKNOWN.to_owned());
        DescribedFrame { name, file, line, ..DescribedFrame::default() }
    };
    let frames: Vec<_> = group[group.len().saturating_sub(limits::INLINE_DEPTH)..].iter().map(described).collect();
    let says_something = frames.iter().any(|frame| frame.name != UNKNOWN || frame.file.is_some());
    says_something.then(|| Description { frames, ..Description::default() })
}

fn is_kernel(frame: &Frame) -> bool {
    let is_kernel_path = |path: &str| {
        path.starts_with("[kernel") || path.contains("/vmlinux") || path.ends_with(".ko") || path.contains(".ko.")
    };
    frame.address >= KERNEL_START || frame.path.as_deref().is_some_and(is_kernel_path)
}

fn is_unmapped(frame: &Frame) -> bool {
    frame.symbol.is_none() && frame.path.as_deref() == Some(UNKNOWN)
}
