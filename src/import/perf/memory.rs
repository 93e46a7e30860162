//! The address spaces of the kernel and of each process, as they are at the current record.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use super::jit::{JitSpace, SideFiles};
use super::ranges::RangeMap;
use super::sources::{Mapping, SourceIndex, Sources};
use super::summary::SampleSummary;
use crate::binary::Locator;
use crate::format::perf::{CpuMode, Header, Mmap, Record};
use crate::import::Input;
use crate::import::simpleperf::{Device, Image};
use crate::model::{
    DiagnosticKind, FileOffset, LocationIndex, Map, ModuleKind, ModuleRef, ProfileBuilder, RuntimeAddress, Set,
    StackIndex, stable_module_name,
};
use crate::unwind::FrameTable;

#[derive(Default)]
struct Process {
    /// Shared with forked children until one of them changes it.
    mappings: Rc<RangeMap<Mapping>>,
    jit: JitSpace,
    /// The first file that it mapped.
    executable: Option<SourceIndex>,
    locations: Map<RuntimeAddress, LocationIndex>,
}

/// What all processes have in common.
struct Common<'a> {
    /// Incremented whenever the mappings change, which invalidates cached stacks.
    generation: u64,
    kernel: RangeMap<Mapping>,
    /// Stands in when no record says where the kernel is.
    unplaced_kernel: Option<Mapping>,
    kernel_locations: Map<RuntimeAddress, LocationIndex>,
    sources: Sources,
    side_files: SideFiles,
    /// Locations in generated code that may have the wrong name.
    doubtful: Set<LocationIndex>,
    locator: &'a Locator,
}

pub struct Memory<'a> {
    processes: Map<i32, Process>,
    common: Common<'a>,
}

/// The memory that one sample saw.
pub struct Space<'s, 'a, 'b> {
    pid: i32,
    process: &'s mut Process,
    common: &'s mut Common<'a>,
    pub header: &'s Header,
    pub builder: &'s mut ProfileBuilder<'b>,
}

impl<'a> Memory<'a> {
    pub fn new(input: &Input, locator: &'a Locator, device: Option<Device>) -> Self {
        let beside = input.origin.as_deref().and_then(Path::parent).map(Path::to_owned);
        let folders =
            beside.into_iter().chain(input.unpacked.clone()).chain(locator.paths().debug_dirs.clone()).collect();
        let mut sources = Sources::new(input.modified, device);
        let common = Common {
            generation: 0,
            kernel: RangeMap::default(),
            unplaced_kernel: Some(sources.unplaced_kernel()),
            kernel_locations: Map::default(),
            sources,
            side_files: SideFiles { roots: locator.paths().symfs.clone(), folders },
            doubtful: Set::default(),
            locator,
        };
        Self { processes: Map::default(), common }
    }

    pub fn map(&mut self, mmap: &Mmap<'_>, header: &Header) {
        self.common.generation += 1;
        let range = mmap.start.0..mmap.start.0.saturating_add(mmap.length);
        match mmap.mode {
            _ if self.common.sources.device.is_some() => self.map_on_device(mmap, range),
            CpuMode::Kernel => self.map_kernel(mmap, range),
            CpuMode::Other if mmap.pid == -1 && !mmap.path.starts_with("[guest") => self.map_kernel(mmap, range),
            _ => self.map_user(mmap, range, header),
        }
    }

    fn map_on_device(&mut self, mmap: &Mmap<'_>, range: Range<u64>) {
        let (common, image) = (&mut self.common, Image::of(mmap));
        if image.is_kernel() {
            common.unplaced_kernel = common.sources.device_mapping(image, 0);
            common.kernel_locations = Map::default();
        } else if mmap.mode == CpuMode::Kernel {
            // A kernel address of 0 means that it was hidden from the recorder.
            if let Some(mapping) = common.sources.device_mapping(image, range.start).filter(|_| range.start != 0) {
                common.kernel.insert(range, mapping);
                common.kernel_locations = Map::default();
            }
        } else if common.sources.device.as_ref().is_some_and(|device| device.holds_code(mmap))
            && let Some(mapping) = common.sources.device_mapping(image, range.start.wrapping_sub(mmap.offset.0))
        {
            let process = self.processes.entry(mmap.pid).or_default();
            process.locations = Map::default();
            Rc::make_mut(&mut process.mappings).insert(range, mapping);
        }
    }

    pub fn device_record(&mut self, record: &Record<'_>, header: &Header) {
        self.common.sources.device.iter_mut().for_each(|device| device.record(record, header));
    }

    fn map_kernel(&mut self, mmap: &Mmap<'_>, mut range: Range<u64>) {
        let common = &mut self.common;
        let mapping = common.sources.kernel_mapping(mmap);
        // A kernel address of 0 means that it was hidden from the recorder.
        if mapping.origin == 0 {
            return;
        }
        if common.sources.kind(&mapping) == ModuleKind::Kernel {
            common.unplaced_kernel = None;
            // Old versions start the kernel at 0 and give it no end, and write it after some of its modules.
            range = mapping.origin..if range.end > mapping.origin { range.end } else { u64::MAX };
            common.kernel.insert_beneath(range, mapping);
        } else {
            common.kernel.insert(range, mapping);
        }
        common.kernel_locations = Map::default();
    }

    fn map_user(&mut self, mmap: &Mmap<'_>, range: Range<u64>, header: &Header) {
        let Common { sources, side_files, .. } = &mut self.common;
        let process = self.processes.entry(mmap.pid).or_default();
        process.locations = Map::default();
        if JitSpace::is_dump(&mmap.path) {
            let is_monotonic =
                header.attributes.iter().any(|attribute| attribute.clock_id == Some(libc::CLOCK_MONOTONIC));
            return process.jit.add_dump(&mmap.path, is_monotonic, side_files, sources);
        }
        if !mmap.is_executable() {
            return;
        }
        let mapping = sources.user_mapping(mmap);
        let is_executable =
            |address: u64| process.mappings.get(address).is_some_and(|old| Some(old.source) == process.executable);
        match sources.kind(&mapping) {
            ModuleKind::File if stable_module_name(&mmap.path) == "[jit]" => return process.jit.add(range, mapping),
            // A program that moves its code to huge pages maps anonymous memory over itself. Keep the file's mapping.
            ModuleKind::Anonymous if is_executable(range.start) && is_executable(range.end.saturating_sub(1)) => return,
            ModuleKind::File => drop(process.executable.get_or_insert(mapping.source)),
            _ => {}
        }
        Rc::make_mut(&mut process.mappings).insert(range, mapping);
    }

    pub fn add_kernel_symbol(&mut self, start: RuntimeAddress, length: u64, name: &str) {
        self.common.generation += 1;
        let module = if name.starts_with("bpf_") { "[bpf]" } else { "[kernel]" };
        let mapping =
            self.common.sources.named_mapping(&ModuleRef::new(ModuleKind::Described, module), start, length, name);
        self.common.kernel.insert(start.0..start.0.saturating_add(length), mapping);
        self.common.kernel_locations = Map::default();
    }

    pub fn fork(&mut self, parent: i32, child: i32) {
        self.common.generation += 1;
        let inherited = self.processes.get(&parent).map(|parent| Process {
            mappings: parent.mappings.clone(),
            jit: parent.jit.inherited(),
            executable: parent.executable,
            locations: Map::default(),
        });
        self.processes.insert(child, inherited.unwrap_or_default());
    }

    pub fn clear(&mut self, pid: i32) {
        self.common.generation += 1;
        self.processes.remove(&pid);
    }

    #[inline]
    pub fn space<'s, 'b>(
        &'s mut self,
        sample: &SampleSummary,
        header: &'s Header,
        builder: &'s mut ProfileBuilder<'b>,
    ) -> Space<'s, 'a, 'b> {
        let pid = sample.thread.map_or(-1, |(pid, _)| pid);
        let process = self.processes.entry(pid).or_default();
        if process.jit.advance(sample.time.unwrap_or(u64::MAX)) {
            self.common.generation += 1;
            process.locations = Map::default();
        }
        Space { pid, process, common: &mut self.common, header, builder }
    }

    #[inline]
    pub fn note_sample(&self, stack: StackIndex, builder: &mut ProfileBuilder<'_>) {
        if !self.common.doubtful.is_empty() && self.common.doubtful.contains(&builder.stack_at(stack).leaf) {
            let message = "several functions had this address, and the last one is billed; a jitdump file and `-k mono` tell them apart";
            builder.diagnose(DiagnosticKind::JitOverlap, Some("[jit]"), 1, message);
        }
    }

    pub fn finish(&self, header: &Header, builder: &mut ProfileBuilder<'_>) {
        self.common.sources.finish(header, builder);
    }
}

impl Space<'_, '_, '_> {
    pub fn generation(&self) -> u64 {
        self.common.generation
    }

    /// Present in simpleperf's recordings.
    #[inline]
    pub fn device(&self) -> Option<&Device> {
        self.common.sources.device.as_ref()
    }

    /// `None` for an address in no mapping.
    #[inline]
    pub fn location(&mut self, mode: CpuMode, address: RuntimeAddress) -> Option<LocationIndex> {
        let known = match mode {
            CpuMode::User => self.process.locations.get(&address),
            CpuMode::Kernel => self.common.kernel_locations.get(&address),
            CpuMode::Other => return None,
        };
        known.copied().or_else(|| self.new_location(mode, address))
    }

    /// For a branch, which does not say which address space it is in.
    pub fn location_anywhere(&mut self, address: RuntimeAddress) -> Option<LocationIndex> {
        let may_be_kernel = address.0 >> 63 == 1 || self.common.unplaced_kernel.is_none();
        self.location(CpuMode::User, address)
            .or_else(|| may_be_kernel.then(|| self.location(CpuMode::Kernel, address))?)
    }

    /// The unwind tables for a user address, and its place in their file.
    pub fn frames(&mut self, address: RuntimeAddress) -> Option<(Rc<FrameTable>, FileOffset)> {
        let mapping = self.user_mapping(address)?;
        Some((self.common.sources.frames(&mapping, self.header, self.common.locator)?, mapping.offset(address)))
    }

    fn new_location(&mut self, mode: CpuMode, address: RuntimeAddress) -> Option<LocationIndex> {
        let mapping = match mode {
            CpuMode::User => self.user_mapping(address)?,
            _ => self.common.kernel.get(address.0).copied().or(self.common.unplaced_kernel)?,
        };
        if let Some(module) = self.common.sources.module_to_prefetch(&mapping, self.header) {
            self.common.locator.prefetch_symbols(module);
        }
        let location = self.common.sources.location(mapping, address, self.builder);
        if self.process.jit.is_overlapping(&mapping) {
            self.common.doubtful.insert(location);
        }
        let known = if mode == CpuMode::User { &mut self.process.locations } else { &mut self.common.kernel_locations };
        known.insert(address, location);
        Some(location)
    }

    fn user_mapping(&mut self, address: RuntimeAddress) -> Option<Mapping> {
        let Common { sources, side_files, .. } = &mut *self.common;
        let mapped = self.process.mappings.get(address.0).copied();
        let jit = &mut self.process.jit;
        match mapped.map(|mapping| sources.kind(&mapping)) {
            // This machine's perf maps say nothing of a device's processes.
            _ if sources.device.is_some() => mapped,
            None => jit.loaded(address),
            Some(ModuleKind::Anonymous | ModuleKind::Unknown) => jit
                .loaded(address)
                .or_else(|| jit.listed(self.pid, address, side_files, sources, self.builder))
                .or(mapped),
            Some(_) => mapped,
        }
    }
}
