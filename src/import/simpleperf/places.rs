//! From an address in a mapping to a position, and to the stored symbol that covers it.

use super::{Device, is_bytecode, module_at};
use crate::format::perf::{CpuMode, Mmap};
use crate::format::simpleperf::{FileKind, KERNEL, Symbol};
use crate::model::{
    Address, Description, FileOffset, IdSource, LocationIndex, ModuleKind, ModuleRef, Position, ProfileBuilder,
    RecordedId, RuntimeAddress,
};

/// simpleperf's mark, among a mapping's protection bits, for code that a JIT compiler made.
const PROT_JIT: u32 = 0x4000;
/// Larger addresses are dropped, because JavaScript would round them.
const ADDRESS_LIMIT: u64 = 1 << 53;

/// A file on the device, and how it was mapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// The path on the device, by which the recording lists the file's symbols and build-id.
    path: String,
    kind: ImageKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ImageKind {
    /// Mapped from this offset on.
    File(u64),
    /// Its symbols have run-time addresses.
    Generated,
    /// With the address of `_stext`, unless that was hidden.
    Kernel(Option<u64>),
    KernelModule,
}

impl Image {
    pub fn of(mmap: &Mmap<'_>) -> Self {
        let kind = if mmap.protection & PROT_JIT != 0 {
            ImageKind::Generated
        } else if mmap.mode != CpuMode::Kernel {
            ImageKind::File(mmap.offset.0)
        } else if mmap.path.starts_with(KERNEL) {
            let is_text = mmap.path.ends_with("]_text");
            return Self::kernel(Some(mmap.start.0).filter(|&start| start != 0 && !is_text));
        } else {
            ImageKind::KernelModule
        };
        Self { path: mmap.path.to_string(), kind }
    }

    pub fn kernel(start: Option<u64>) -> Self {
        Self { path: KERNEL.to_owned(), kind: ImageKind::Kernel(start) }
    }

    pub fn is_kernel(&self) -> bool {
        matches!(self.kind, ImageKind::Kernel(_))
    }
}

impl Device {
    /// Whether samples may lie in a mapping. The interpreter runs dex files that are mapped as data.
    pub fn holds_code(&self, mmap: &Mmap<'_>) -> bool {
        mmap.is_executable() || self.extensions.files.contains_key(&*mmap.path)
    }

    pub fn module(&self, image: &Image) -> ModuleRef {
        let path = &image.path;
        let mut module = module_at(path);
        let is_renamed = self.java.renames(path);
        module.kind = match (image.kind, self.extensions.files.get(path).map(|file| file.kind)) {
            (ImageKind::Kernel(_), _) => ModuleKind::Kernel,
            (ImageKind::KernelModule, _) => ModuleKind::KernelModule,
            (ImageKind::Generated, _) | (_, Some(FileKind::SymbolMap)) => ModuleKind::Jit,
            (_, Some(FileKind::Dex)) => ModuleKind::Described,
            // Do not look for the file, as its obfuscated names would overrule the restored ones.
            _ if is_renamed => ModuleKind::Described,
            _ if matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule) => ModuleKind::File,
            _ => module.kind,
        };
        if module.kind == ModuleKind::KernelModule {
            module.name = path.strip_prefix('[').map(|name| format!("{}.ko", name.trim_end_matches(']')));
        }
        if matches!(module.kind, ModuleKind::Described | ModuleKind::Jit) {
            module.instance = self.java.naming();
        }
        let id = self.ids.get(path).filter(|_| !is_renamed);
        module.id = id.map(|id| RecordedId { id: id.clone(), source: IdSource::Header });
        ModuleRef { host: self.host.clone(), arch: self.arch.clone(), ..module }
    }

    /// `offset` counts from the file's start, or from a kernel module's.
    pub fn location(
        &mut self,
        image: &Image,
        address: RuntimeAddress,
        offset: FileOffset,
        builder: &mut ProfileBuilder<'_>,
    ) -> LocationIndex {
        let lookup = self.look_up(image, address.0, offset.0);
        let compiled = lookup.symbol.as_ref().filter(|_| image.kind == ImageKind::Generated);
        let Some((dex, start)) = compiled.and_then(|symbol| self.java.bytecode_of(symbol)) else {
            return self.add(image, lookup, false, builder);
        };
        let dex = Image { path: dex.to_owned(), kind: ImageKind::File(0) };
        let lookup = self.look_up(&dex, start, start);
        self.add(&dex, lookup, true, builder)
    }

    fn add(
        &mut self,
        image: &Image,
        lookup: SymbolLookup,
        is_twin: bool,
        builder: &mut ProfileBuilder<'_>,
    ) -> LocationIndex {
        let module = builder.module(self.module(image));
        let location = builder.location(module, lookup.position);
        let is_dex = self.extensions.files.get(&image.path).is_some_and(|file| file.kind == FileKind::Dex);
        let is_java = is_dex || is_bytecode(&image.path) || image.kind == ImageKind::Generated;
        let stored = lookup.symbol.as_ref().map(|symbol| symbol.name.clone());
        if is_java {
            self.java.note_method(location, stored.clone(), is_twin);
        } else {
            self.java.note_native(location, &image.path, stored.as_deref());
        }
        let original = stored.as_ref().filter(|_| is_java || self.java.renames(&image.path));
        let original = original.and_then(|name| self.java.original(name));
        let name = original.as_deref().or(stored.as_deref());
        let mut description = name.map(Description::of_symbol).unwrap_or_default();
        description.address = lookup.address.filter(|&address| address < ADDRESS_LIMIT).map(Address);
        let symbol_start = |symbol: &Symbol| description.address?.0.checked_sub(lookup.looked_up - symbol.start);
        description.symbol = lookup.symbol.and_then(|symbol| Some((Address(symbol_start(&symbol)?), symbol.size)));
        if description != Description::default() {
            builder.describe(location, || description);
        }
        location
    }

    fn look_up(&mut self, image: &Image, running: u64, offset: u64) -> SymbolLookup {
        if let ImageKind::Kernel(start) = image.kind {
            return self.look_up_in_kernel(running, start);
        }
        let file = self.extensions.files.get(&image.path);
        let in_file = |base: u64| {
            file.map(|file| offset.wrapping_sub(file.min_offset.unwrap_or(base)).wrapping_add(file.min_address))
        };
        let small = |number: u64, position: Position| if number < ADDRESS_LIMIT { position } else { Position::Unknown };
        let by_offset = small(offset, Position::Offset(FileOffset(offset)));
        let (position, address) = match (image.kind, file.map(|file| file.kind)) {
            (ImageKind::Generated, _) | (_, Some(FileKind::SymbolMap)) => {
                (small(running, Position::Address(Address(running))), Some(running))
            }
            (_, Some(FileKind::Dex)) => (by_offset, Some(offset)),
            (ImageKind::KernelModule, _) => (by_offset, in_file(0)),
            (ImageKind::File(mapped_from), Some(FileKind::Elf)) => (by_offset, in_file(mapped_from)),
            _ => (by_offset, None),
        };
        let symbol = file.zip(address).and_then(|(file, address)| file.symbols.at(address));
        if symbol.is_none() && image.kind == ImageKind::KernelModule {
            // Without the module's file, the device had only the kernel's list, at run-time addresses.
            let listed = file.and_then(|file| file.symbols.at(running)).or(self.kernel_symbol(running));
            return SymbolLookup { position, address: None, looked_up: running, symbol: listed.cloned() };
        }
        SymbolLookup { position, address, looked_up: address.unwrap_or(0), symbol: symbol.cloned() }
    }

    /// Looks up a kernel address. Its position must not depend on the boot, so it counts from `_text`, else from
    /// `_stext`, else from its own symbol.
    fn look_up_in_kernel(&mut self, running: u64, start: Option<u64>) -> SymbolLookup {
        let kernel = self.extensions.files.get(KERNEL);
        let find_text = || Some(kernel?.symbols.iter().find(|symbol| &*symbol.name == "_text")?.start);
        let past = |anchor: Option<u64>| running.checked_sub(anchor?).filter(|&offset| offset <= u32::MAX.into());
        let address = past(*self.kernel_text.get_or_insert_with(find_text));
        let symbol = self.kernel_symbol(running).cloned();
        let position = match (address, past(start), &symbol) {
            (Some(address), ..) => Position::Address(Address(address)),
            (_, Some(offset), _) => Position::Symbol { name: "_stext".into(), offset },
            (.., Some(symbol)) => Position::Symbol { name: symbol.name.clone(), offset: running - symbol.start },
            _ => Position::Unknown,
        };
        SymbolLookup { position, address, looked_up: running, symbol }
    }

    fn kernel_symbol(&self, running: u64) -> Option<&Symbol> {
        self.extensions.files.get(KERNEL)?.symbols.at(running)
    }
}

/// What the recording's own symbols say about one address.
struct SymbolLookup {
    position: Position,
    /// The address in the binary's own address space.
    address: Option<u64>,
    /// The address that was searched for among the recording's symbols.
    looked_up: u64,
    symbol: Option<Symbol>,
}
