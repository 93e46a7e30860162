//! Loads the DWARF sections of a binary, of its supplement, and of its split files.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};
use rayon::prelude::*;
use typed_arena::Arena;

use crate::binary::{Binary, Elf, files, symbols};
use crate::model::Map;

/// The sections that lines and inline chains need. Location lists, which are larger than any of these, are not loaded.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugRngLists,
    SectionId::DebugRanges,
    SectionId::DebugAranges,
    SectionId::DebugLineStr,
    SectionId::DebugAddr,
    SectionId::DebugStrOffsets,
];
static ALWAYS: AtomicBool = AtomicBool::new(true);
static NEVER: AtomicBool = AtomicBool::new(false);

pub type Reader<'a> = gimli::RelocateReader<EndianSlice<'a, RunTimeEndian>, ZeroIsDiscarded<'a>>;

pub type UnpackedSections = Map<SectionId, Vec<u8>>;

/// A linker gives the functions that it discarded the address 0, so a large one seems to overlap live code. While the
/// flag is set, 0 is read as `u64::MAX`, which DWARF readers skip.
#[derive(Clone, Copy, Debug)]
pub struct ZeroIsDiscarded<'a>(&'a AtomicBool);

impl gimli::Relocate for ZeroIsDiscarded<'_> {
    #[inline]
    fn relocate_address(&self, _offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(if value == 0 && self.0.load(Ordering::Relaxed) { u64::MAX } else { value })
    }

    #[inline]
    fn relocate_offset(&self, _offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(value)
    }
}

/// Holds what the readers borrow.
#[derive(Default)]
pub struct Storage {
    files: Arena<Elf>,
    unpacked: Arena<Vec<u8>>,
    units_are_read: AtomicBool,
}

impl Storage {
    /// Starts treating address 0 in `.debug_info` as discarded. This must wait until the units are parsed, because 0 is
    /// a valid base address for a unit's ranges.
    pub(super) fn units_are_read(&self) {
        self.units_are_read.store(true, Ordering::Relaxed);
    }

    fn keep<'a>(&'a self, bytes: Cow<'a, [u8]>) -> &'a [u8] {
        match bytes {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.unpacked.alloc(bytes),
        }
    }
}

#[derive(Clone, Default)]
pub struct SplitPaths {
    /// The binary's recorded and found paths. A `.dwp` file is named after the binary, and `.dwo` files may be in its
    /// folder.
    pub binaries: Vec<PathBuf>,
    pub trees: Vec<PathBuf>,
    /// The `.dwo` and `.dwp` files in the user's folders.
    pub offered: Vec<PathBuf>,
}

pub struct Loader<'a> {
    storage: &'a Storage,
    paths: &'a SplitPaths,
    endian: RunTimeEndian,
    has_code_at_zero: bool,
    packages: OnceCell<Vec<DwarfPackage<Reader<'a>>>>,
}

impl<'a> Loader<'a> {
    pub fn new(binary: &'a Binary, file: &Elf, storage: &'a Storage) -> Self {
        let is_little = file.object().is_ok_and(|object| object.is_little_endian());
        Self {
            storage,
            paths: &binary.split_dwarf,
            endian: if is_little { RunTimeEndian::Little } else { RunTimeEndian::Big },
            has_code_at_zero: file.base == 0 && file.code_sections.values().any(|section| section.start.0 == 0),
            packages: OnceCell::new(),
        }
    }

    /// `unpacked` has those of the file's sections that are at hand already.
    pub fn main(
        &self,
        file: &'a Elf,
        unpacked: UnpackedSections,
        supplement: Option<&'a Elf>,
    ) -> Result<Dwarf<Reader<'a>>> {
        let mut dwarf = self.sections(file, |id| Some(id.name()), unpacked)?;
        if let Some(supplement) = supplement {
            dwarf.set_sup(self.sections(supplement, |id| Some(id.name()), Map::default())?);
        }
        Ok(dwarf)
    }

    fn sections(
        &self,
        file: &'a Elf,
        name_of: fn(SectionId) -> Option<&'static str>,
        unpacked: UnpackedSections,
    ) -> Result<Dwarf<Reader<'a>>> {
        let read =
            |&id: &SectionId| Ok((id, name_of(id).map(|name| relocated(file, name)).transpose()?.unwrap_or_default()));
        let lacking = NEEDED.par_iter().filter(|id| !unpacked.contains_key(id));
        let mut contents: Map<SectionId, Cow<'a, [u8]>> = lacking.map(read).collect::<Result<_>>()?;
        contents.extend(unpacked.into_iter().map(|(id, bytes)| (id, Cow::Owned(bytes))));
        Dwarf::load(|id| Ok(self.reader(id, contents.remove(&id).unwrap_or_default())))
    }

    fn reader(&self, id: SectionId, bytes: Cow<'a, [u8]>) -> Reader<'a> {
        let flag = match id {
            _ if self.has_code_at_zero => &NEVER,
            SectionId::DebugInfo => &self.storage.units_are_read,
            SectionId::DebugLine | SectionId::DebugAddr | SectionId::DebugRngLists => &ALWAYS,
            _ => &NEVER,
        };
        Reader::new(EndianSlice::new(self.storage.keep(bytes), self.endian), ZeroIsDiscarded(flag))
    }

    /// Loads the split DWARF of a skeleton unit, from a `.dwp` package or from its own `.dwo` file.
    pub fn split(&self, load: &addr2line::SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let packages = self.packages.get_or_init(|| {
            let beside = self.paths.binaries.iter().map(|binary| binary.with_added_extension("dwp"));
            let offered =
                self.paths.offered.iter().filter(|path| path.extension().is_some_and(|end| end == "dwp")).cloned();
            beside.chain(offered).filter_map(|path| self.package(&path).ok()).collect()
        });
        if let Some(unit) = packages.iter().find_map(|package| package.find_cu(load.dwo_id, &load.parent).ok()?) {
            return Some(unit);
        }
        let path = |text: &Reader<'a>| Path::new(std::ffi::OsStr::from_bytes(text.inner().slice()));
        let name = path(load.path.as_ref()?);
        let recorded = load.comp_dir.as_ref().map_or(name.to_owned(), |folder| path(folder).join(name));
        let in_trees = self.paths.trees.iter().map(|tree| files::under(tree, &recorded));
        let folders = self.paths.binaries.iter().filter_map(|binary| binary.parent());
        let beside = folders.flat_map(|folder| [folder.join(name), folder.join(name.file_name().unwrap_or_default())]);
        let offered = self.paths.offered.iter().filter(|path| path.file_name() == name.file_name()).cloned();
        in_trees.chain([recorded.clone()]).chain(beside).chain(offered).find_map(|path| {
            let mut dwarf = self
                .sections(self.storage.files.alloc(Elf::open(&path).ok()?), SectionId::dwo_name, Map::default())
                .ok()?;
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            dwarf.make_dwo(&load.parent);
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        })
    }

    fn package(&self, path: &Path) -> Result<DwarfPackage<Reader<'a>>> {
        let file: &'a Elf = self.storage.files.alloc(Elf::open(path)?);
        let section = |id: SectionId| -> Result<_> {
            Ok(self.reader(id, id.dwo_name().map(|name| file.section(name)).transpose()?.unwrap_or_default()))
        };
        DwarfPackage::load(section, self.reader(SectionId::DebugStr, Cow::Borrowed(&[])))
    }
}

/// Those needed sections that cannot be read in place. A damaged one is left out, for the [`Loader`] to report.
pub fn unpack_sections(file: &Elf) -> UnpackedSections {
    let unpack = |&id: &SectionId| match relocated(file, id.name()).ok()? {
        Cow::Owned(bytes) => Some((id, bytes)),
        Cow::Borrowed(_) => None,
    };
    NEEDED.par_iter().filter_map(unpack).collect()
}

/// A debug section with its relocations applied. A kernel module is not linked yet, so its DWARF lacks the addresses of
/// its code.
fn relocated<'a>(file: &'a Elf, name: &str) -> Result<Cow<'a, [u8]>> {
    let mut bytes = file.section(name)?;
    let object = file.object()?;
    let section = object.section_by_name(name).filter(|_| file.is_relocatable && object.is_little_endian());
    for (offset, relocation) in section.iter().flat_map(|section| section.relocations()) {
        let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) = (relocation.kind(), relocation.target())
        else {
            continue;
        };
        let symbol = object.symbol_by_index(index)?;
        let is_offset = symbol
            .section_index()
            .and_then(|index| object.section_by_index(index).ok())
            .is_some_and(|target| target.name().is_ok_and(|name| name.starts_with(".debug")));
        // Data and the freed `.init` code get an address far past the module, so that no sample matches them.
        let elsewhere = if is_offset { symbol.address() } else { 1 << 30 };
        let base = symbols::address_of(file, &symbol, 0).map_or(elsewhere, |address| address.0);
        let size = usize::from(relocation.size() / 8).min(8);
        let Some(field) = bytes.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size)) else {
            continue;
        };
        let mut stored = [0; 8];
        stored[..size].copy_from_slice(field);
        let implicit = if relocation.has_implicit_addend() { u64::from_le_bytes(stored) } else { 0 };
        field.copy_from_slice(
            &base.wrapping_add(implicit).wrapping_add_signed(relocation.addend()).to_le_bytes()[..size],
        );
    }
    Ok(bytes)
}
