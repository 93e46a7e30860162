//! What mappings are backed by, and which binary each of those is.

use std::rc::Rc;
use std::sync::Arc;

use crate::binary::Locator;
use crate::format::perf::{CpuMode, Header, Mmap};
use crate::import::simpleperf::{Device, Image};
use crate::model::{
    Address, BuildId, DescribedFrame, Description, DiagnosticKind, FileOffset, IdSource, JitCode, LocationIndex, Map,
    ModuleIndex, ModuleKind, ModuleRef, ModuleWarning, Position, ProfileBuilder, RecordedId, RuntimeAddress,
    index_type,
};
use crate::unwind::FrameTable;

index_type!(SourceIndex);

/// Masks a kernel address to its low 32 bits, for a recording that hides where the kernel was loaded.
const KERNEL_REGION: u64 = 0xffff_ffff;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub source: SourceIndex,
    /// The run-time address of the source's offset 0.
    pub origin: u64,
}

impl Mapping {
    pub fn offset(&self, address: RuntimeAddress) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.origin) & (u64::MAX >> 1))
    }
}

/// What a source's offsets mean.
enum Layout {
    File,
    /// Offsets count from this kernel symbol.
    Kernel(Arc<str>),
    Jit(Arc<JitCode>),
    /// A name and a size are all that is known.
    Named(String, u64),
    /// Offsets are resolved with the symbols that simpleperf stored in the recording.
    Device(Image),
}

struct Source {
    reference: ModuleRef,
    layout: Layout,
    module: Option<ModuleIndex>,
    frames: Option<Option<Rc<FrameTable>>>,
}

pub struct Sources {
    recorded_before: Option<i64>,
    sources: Vec<Source>,
    by_path: Map<String, Vec<SourceIndex>>,
    pub device: Option<Device>,
    by_image: Map<Image, SourceIndex>,
    prefetched: usize,
}

impl Sources {
    pub fn new(written_at: Option<jiff::Timestamp>, device: Option<Device>) -> Self {
        Self {
            recorded_before: written_at.map(|time| time.as_second()),
            sources: Vec::new(),
            by_path: Map::default(),
            device,
            by_image: Map::default(),
            prefetched: 0,
        }
    }

    pub fn kind(&self, mapping: &Mapping) -> ModuleKind {
        self.sources[mapping.source.index()].reference.kind
    }

    fn add(&mut self, reference: ModuleRef, layout: Layout) -> SourceIndex {
        self.sources.push(Source { reference, layout, module: None, frames: None });
        SourceIndex::new(self.sources.len() - 1)
    }

    pub fn user_mapping(&mut self, mmap: &Mmap<'_>) -> Mapping {
        let mut reference = ModuleRef::from_path(&mmap.path);
        match reference.kind {
            ModuleKind::Kernel | ModuleKind::KernelModule => reference.kind = ModuleKind::File,
            ModuleKind::Vdso if mmap.start.0 >> 32 == 0 => reference.path = "[vdso32]".to_owned(),
            _ => {}
        }
        reference.id = mapped_id(mmap);
        // Memory without a file has no offsets of its own, so its addresses stand in for them.
        let origin = match reference.kind {
            ModuleKind::Anonymous | ModuleKind::Unknown => 0,
            ModuleKind::Vdso => mmap.start.0,
            _ => mmap.start.0.wrapping_sub(mmap.offset.0),
        };
        reference.inode = mmap.inode.filter(|_| reference.kind == ModuleKind::File);
        let same_path = self.by_path.get(&reference.path).into_iter().flatten().rev();
        let known = same_path.copied().find(|known| is_same_file(&self.sources[known.index()].reference, &reference));
        let source = known.unwrap_or_else(|| {
            let path = reference.path.clone();
            let source = self.add(reference, Layout::File);
            let in_turn = self.by_path.entry(path).or_default();
            // A deleted file is older than the one now at its path, so it goes first. A running process may still map
            // it.
            in_turn.insert(if mmap.path.ends_with(" (deleted)") { 0 } else { in_turn.len() }, source);
            source
        });
        Mapping { source, origin }
    }

    /// The kernel's own record names an anchor symbol, and gives that symbol's address as its offset.
    pub fn kernel_mapping(&mut self, mmap: &Mmap<'_>) -> Mapping {
        let mut reference = ModuleRef::from_path(&mmap.path);
        reference.id = mapped_id(mmap);
        let (layout, origin) = if reference.kind == ModuleKind::Kernel {
            let anchor = mmap.path.split_once(']').map(|(_, anchor)| anchor).filter(|anchor| !anchor.is_empty());
            reference.path = mmap.path.split_inclusive(']').next().unwrap_or_default().to_owned();
            (
                Layout::Kernel(anchor.unwrap_or("_text").into()),
                if mmap.offset.0 == 0 { mmap.start.0 } else { mmap.offset.0 },
            )
        } else {
            reference.kind = ModuleKind::KernelModule;
            // perf writes `[name]` for a module whose file it did not find.
            reference.name = mmap.path.strip_prefix('[').map(|name| format!("{}.ko", name.trim_end_matches(']')));
            (Layout::File, mmap.start.0)
        };
        reference.load_address = Some(origin).filter(|&origin| origin != 0);
        Mapping { source: self.add(reference, layout), origin }
    }

    /// `None` unless the recording is simpleperf's.
    pub fn device_mapping(&mut self, image: Image, origin: u64) -> Option<Mapping> {
        let source = match self.by_image.get(&image) {
            Some(&known) => known,
            None => self.add(self.device.as_ref()?.module(&image), Layout::Device(image.clone())),
        };
        self.by_image.insert(image, source);
        Some(Mapping { source, origin })
    }

    /// For kernel addresses that no record explains.
    pub fn unplaced_kernel(&mut self) -> Mapping {
        if let Some(mapping) = self.device_mapping(Image::kernel(None), 0) {
            return mapping;
        }
        let mut reference = ModuleRef::new(ModuleKind::Described, "[kernel]");
        let message = "the recording does not say where the kernel was; record as root, or with kernel.kptr_restrict=0";
        reference.warnings.push(ModuleWarning::new(DiagnosticKind::BinaryNotFound, message));
        Mapping { source: self.add(reference, Layout::File), origin: 0 }
    }

    pub fn jit_mapping(&mut self, start: RuntimeAddress, code: Arc<JitCode>) -> Mapping {
        let reference = ModuleRef { code: Some(code.clone()), ..ModuleRef::new(ModuleKind::Jit, "[jit]") };
        Mapping { source: self.add(reference, Layout::Jit(code)), origin: start.0 }
    }

    pub fn named_mapping(&mut self, reference: &ModuleRef, start: RuntimeAddress, size: u64, name: &str) -> Mapping {
        Mapping { source: self.add(reference.clone(), Layout::Named(name.to_owned(), size)), origin: start.0 }
    }

    pub fn location(
        &mut self,
        mapping: Mapping,
        address: RuntimeAddress,
        builder: &mut ProfileBuilder<'_>,
    ) -> LocationIndex {
        let source = &mut self.sources[mapping.source.index()];
        if let (Layout::Device(image), Some(device)) = (&source.layout, &mut self.device) {
            return device.location(image, address, mapping.offset(address), builder);
        }
        let module = *source.module.get_or_insert_with(|| builder.module(source.reference.clone()));
        let offset = mapping.offset(address);
        // JavaScript rounds numbers above 2^53, so such a kernel address keeps only its low bits.
        let small = |address: u64| if address >> 53 == 0 { address } else { address & KERNEL_REGION };
        let (position, description) = match &source.layout {
            Layout::File | Layout::Device(_) => (Position::Offset(FileOffset(small(offset.0))), None),
            Layout::Kernel(anchor) if &**anchor == "_text" => (Position::Address(Address(small(offset.0))), None),
            Layout::Kernel(anchor) => (Position::Symbol { name: anchor.clone(), offset: small(offset.0) }, None),
            Layout::Jit(code) => (Position::Address(Address(offset.0)), Some(describe_jit(code, offset.0))),
            Layout::Named(name, size) => {
                let symbol = Some((Address(small(mapping.origin)), *size));
                let description = Description { symbol, ..Description::of_symbol(name) };
                (Position::Address(Address(small(address.0))), Some(description))
            }
        };
        let location = builder.location(module, position);
        if let Some(description) = description {
            builder.describe(location, || description);
        }
        location
    }

    /// The unwind tables of a mapping's binary, which is looked for on first use.
    pub fn frames(&mut self, mapping: &Mapping, header: &Header, locator: &Locator) -> Option<Rc<FrameTable>> {
        let index = mapping.source;
        if self.sources[index.index()].frames.is_none() {
            let binary = locator.find(&self.identified(index, header, &listed_ids(header)));
            self.sources[index.index()].frames = Some(FrameTable::new(&binary).map(Rc::new));
        }
        self.sources[index.index()].frames.clone().flatten()
    }

    /// The module to read ahead, if this is the first location in a mapping's binary. Only the first few are returned,
    /// as those tend to be the large ones.
    pub fn module_to_prefetch(&mut self, mapping: &Mapping, header: &Header) -> Option<ModuleRef> {
        const MOST_PREFETCHED: usize = 64;
        let source = &self.sources[mapping.source.index()];
        let is_binary = matches!(source.reference.kind, ModuleKind::File | ModuleKind::Kernel);
        (source.module.is_none() && is_binary && self.device.is_none() && self.prefetched < MOST_PREFETCHED).then(
            || {
                self.prefetched += 1;
                self.identified(mapping.source, header, &listed_ids(header))
            },
        )
    }

    /// Updates each used module with what is known only once the whole recording is read.
    pub fn finish(&self, header: &Header, builder: &mut ProfileBuilder<'_>) {
        self.device.iter().for_each(|device| device.finish(builder));
        let listed = listed_ids(header);
        for (index, source) in self.sources.iter().enumerate() {
            if let Some(module) = source.module {
                builder.revise_module(module, self.identified(SourceIndex::new(index), header, &listed));
            }
        }
    }

    fn identified(&self, index: SourceIndex, header: &Header, listed: &Map<&str, &BuildId>) -> ModuleRef {
        let mut reference = self.sources[index.index()].reference.clone();
        reference.host.clone_from(&header.host);
        reference.arch.clone_from(&header.arch);
        if matches!(reference.kind, ModuleKind::Kernel | ModuleKind::KernelModule | ModuleKind::Vdso) {
            reference.kernel_release.clone_from(&header.os_release);
        }
        if matches!(reference.kind, ModuleKind::KernelModule | ModuleKind::Vdso) {
            let kernel = self.sources.iter().find(|source| source.reference.kind == ModuleKind::Kernel);
            let mapped = kernel.and_then(|kernel| kernel.reference.id.as_ref()).map(|recorded| &recorded.id);
            reference.kernel_id = mapped.or(listed.get("[kernel.kallsyms]").copied()).cloned();
        }
        reference.recorded_before = self.recorded_before.filter(|_| reference.inode.is_some());
        if reference.id.is_some() {
            return reference;
        }
        // perf reads the header's ids when the recording ends, so they describe the last file at each path.
        let same_path = self.by_path.get(&reference.path).map_or(&[][..], Vec::as_slice);
        let is_last = same_path.last().is_none_or(|&last| last == index);
        if same_path.len() > 1 && reference.inode.is_some() {
            let (kind, fate) = (DiagnosticKind::BinaryReplaced, if is_last { "the last" } else { "an earlier one" });
            let (count, path) = (same_path.len(), &reference.path);
            let message = format!(
                "{count} different files were at {path} during the recording, and this is {fate}; record with --buildid-mmap to tell them apart"
            );
            reference.warnings.push(ModuleWarning::new(kind, message));
            reference.is_superseded = !is_last;
        }
        let path = match (reference.kind, reference.path.as_str()) {
            (ModuleKind::Kernel, _) => "[kernel.kallsyms]",
            (ModuleKind::Vdso, "[vdso32]") if !listed.contains_key("[vdso32]") && !is_64_bit(header) => "[vdso]",
            (_, path) => path,
        };
        let id = listed.get(path).filter(|_| !reference.is_superseded);
        reference.id = id.map(|&id| RecordedId { id: id.clone(), source: IdSource::Header });
        reference
    }
}

fn is_64_bit(header: &Header) -> bool {
    header.arch.as_ref().is_none_or(|arch| arch.contains("64"))
}

/// The header's ids by path. It lists the kernel under the path of its image, where perf found one.
fn listed_ids(header: &Header) -> Map<&str, &BuildId> {
    let listed = header.build_ids.iter().map(|listed| {
        let path = listed.path.strip_suffix(" (deleted)").unwrap_or(&listed.path);
        let is_kernel = listed.mode == CpuMode::Kernel && ModuleRef::from_path(path).kind == ModuleKind::Kernel;
        (if is_kernel { "[kernel.kallsyms]" } else { path }, &listed.id)
    });
    listed.collect()
}

fn mapped_id(mmap: &Mmap<'_>) -> Option<RecordedId> {
    mmap.id.clone().map(|id| RecordedId { id, source: IdSource::Mapping })
}

/// Compares build-ids and inodes. Generation 0 matches any, because a mapping that perf read from /proc has none.
fn is_same_file(a: &ModuleRef, b: &ModuleRef) -> bool {
    let same_inode = match (a.inode, b.inode) {
        (Some((a, a_generation)), Some((b, b_generation))) => {
            a == b && (a_generation == b_generation || a_generation == 0 || b_generation == 0)
        }
        _ => true,
    };
    a.id == b.id && same_inode
}

fn describe_jit(code: &JitCode, offset: u64) -> Description {
    let line = code.lines[..code.lines.partition_point(|line| line.offset <= offset)].last();
    let frame = DescribedFrame {
        name: code.name.clone(),
        file: line.map(|line| line.file.clone()),
        line: line.map(|line| line.line),
        ..DescribedFrame::default()
    };
    Description { frames: vec![frame], address: None, symbol: Some((Address(0), code.bytes.len() as u64)) }
}
