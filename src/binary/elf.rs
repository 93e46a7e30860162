//! An opened ELF file, and the few facts that decide whether it is the one wanted.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, SectionFlags, SectionIndex, SymbolKind};

use super::go_table::GoTable;
use super::packed::Compression;
use super::{Arch, files};
use crate::model::facts::{NamesHash, Segment, Segments};
use crate::model::mapping::Mapping;
use crate::model::{Address, BuildId, FileOffset, Map, limits};

const PAGE: u64 = 4096;

const WORTH_RELEASING: usize = 32 << 20;

/// A mapped file, part of one, or unpacked bytes.
#[derive(Clone)]
pub struct Bytes {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    part: Range<usize>,
    is_mapped: bool,
}

impl Bytes {
    pub fn new(whole: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { part: 0..whole.as_ref().len(), whole: Arc::new(whole), is_mapped: false }
    }

    fn map(path: &Path) -> Result<Self> {
        Ok(Self { is_mapped: true, ..Self::new(Mapping::of_whole(&files::open_regular(path)?, path)?) })
    }

    /// Takes the pages of a mapped file out of this process's memory. They come back when they are read.
    pub fn release(&self) {
        let whole = (*self.whole).as_ref();
        if self.is_mapped && whole.len() > WORTH_RELEASING {
            // SAFETY: the range is a whole mapping of a file that is only read, so its bytes stay the same.
            unsafe { libc::madvise(whole.as_ptr().cast_mut().cast(), whole.len(), libc::MADV_DONTNEED) };
        }
    }

    pub fn part(&self, start: u64, size: u64) -> Option<Self> {
        let start = self.part.start.checked_add(usize::try_from(start).ok()?)?;
        let end = start.checked_add(usize::try_from(size).ok()?).filter(|&end| end <= self.part.end)?;
        Some(Self { whole: self.whole.clone(), part: start..end, ..*self })
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.part.clone()]
    }
}

/// A section of instructions. `bytes` is `None` in a file of debug information only.
pub struct CodeSection {
    pub start: Address,
    pub size: u64,
    pub bytes: Option<Bytes>,
}

pub struct Elf {
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    pub id: Option<BuildId>,
    pub arch: Arch,
    /// What to subtract from this file's addresses to get an [`Address`]: that of `_text` for the kernel, else 0.
    pub base: u64,
    /// Where `.text` is, in this file's addresses.
    pub text: Option<u64>,
    /// The address of its first byte in memory: 0 unless it is linked for a fixed place.
    pub image_start: Address,
    pub segments: Segments,
    pub code_sections: Map<SectionIndex, CodeSection>,
    /// A kernel module, whose sections have no addresses until it is loaded.
    pub is_relocatable: bool,
    pub has_code: bool,
    pub has_symbol_table: bool,
    pub has_lines: bool,
    pub has_mini_debug_info: bool,
    bytes: Bytes,
    names_hash: OnceLock<Option<NamesHash>>,
    has_go_table: OnceLock<bool>,
}

impl Elf {
    /// Opens a file that may be compressed, or an entry of a zip file named as `app.apk!/lib/x.so`.
    pub fn open(path: &Path) -> Result<Self> {
        let in_archive = path.to_str().and_then(|path| path.split_once("!/")).filter(|_| !path.exists());
        let (file, mut bytes) = match in_archive {
            Some((archive, entry)) => (Path::new(archive), archive_entry(Path::new(archive), entry)?),
            None => (path, Bytes::map(path)?),
        };
        if let Some(compression) = Compression::of(&bytes) {
            let unpacked = unpack_elf(compression, &bytes)?;
            bytes = Bytes::new(unpacked);
        }
        let modified = file.metadata().and_then(|metadata| metadata.modified()).ok();
        Ok(Self { modified, ..Self::parse(path, bytes)? })
    }

    pub fn has_section(&self, name: &str) -> bool {
        object::File::parse(&*self.bytes).is_ok_and(|file| file.section_by_name(name).is_some())
    }

    /// Call it after a pass over much of the file.
    pub fn release(&self) {
        self.bytes.release();
    }

    pub fn parse(path: &Path, bytes: Bytes) -> Result<Self> {
        ensure!(bytes.starts_with(b"\x7fELF"), "is no ELF file");
        let file = object::File::parse(&*bytes)?;
        let is_relocatable = file.kind() == ObjectKind::Relocatable;
        let has_data = |name: &str| {
            file.section_by_name(name).and_then(|section| section.file_range()).is_some_and(|(_, size)| size > 0)
        };
        let text = file.section_by_name(".text").map(|section| section.address());
        let base = kernel_base(&file).unwrap_or(0);
        let code_sections = code_sections(&file, &bytes, base, is_relocatable);
        let has_code = code_sections.values().any(|section| section.bytes.is_some());
        Ok(Self {
            path: path.to_owned(),
            modified: None,
            id: file.build_id().ok().flatten().and_then(BuildId::new),
            arch: Arch::of(&file),
            base,
            text,
            image_start: Address(
                file.segments().next().map_or(0, |first| first.address().wrapping_sub(first.file_range().0)),
            ),
            segments: segments(&file, base, has_code, &code_sections),
            code_sections,
            is_relocatable,
            has_code,
            has_symbol_table: has_data(".symtab"),
            has_lines: has_data(".debug_line") && has_data(".debug_info"),
            has_mini_debug_info: has_data(".gnu_debugdata"),
            bytes: bytes.clone(),
            names_hash: OnceLock::new(),
            has_go_table: OnceLock::new(),
        })
    }

    pub fn object(&self) -> Result<object::File<'_>> {
        Ok(object::File::parse(&*self.bytes)?)
    }

    pub fn has_go_table(&self) -> bool {
        *self.has_go_table.get_or_init(|| GoTable::of(self).is_some())
    }

    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.bytes)
    }

    pub fn names_hash(&self) -> Option<NamesHash> {
        let hash = || {
            let object = self.object().ok()?;
            let functions =
                object.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
            let hashes = functions.filter_map(|symbol| symbol.name_bytes().ok()).map(xxhash_rust::xxh3::xxh3_64);
            let (count, sum) =
                hashes.fold((0, 0), |(count, sum): (u64, u64), hash| (count + 1, sum.wrapping_add(hash)));
            Some(NamesHash { count, hash: sum })
        };
        *self.names_hash.get_or_init(hash)
    }

    /// A section's content, unpacked. Empty if there is no such section.
    pub fn section(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        let file = self.object()?;
        let Some(section) = file.section_by_name(name) else { return Ok(Cow::Borrowed(&[])) };
        let packed = section.compressed_data()?;
        let most = limits::unpacked(packed.data.len() as u64).min(limits::UNPACKED_BINARY);
        ensure!(packed.uncompressed_size <= most.max(packed.data.len() as u64), "{name} is {}", files::too_large(most));
        packed.decompress().with_context(|| name.to_owned())
    }

    /// The path and id of the file that `dwz` moved shared debug information to.
    pub fn supplement_link(&self) -> Option<(PathBuf, BuildId)> {
        let object = self.object().ok()?;
        let (name, id) = object.gnu_debugaltlink().ok()?.or_else(|| debug_sup(&object, false))?;
        Some((Path::new(OsStr::from_bytes(name)).to_owned(), BuildId::new(id)?))
    }

    /// The id by which other files link to this one as their supplement.
    pub fn supplement_id(&self) -> Option<BuildId> {
        self.id.clone().or_else(|| BuildId::new(debug_sup(&self.object().ok()?, true)?.1))
    }

    /// The symbols that a stripped file keeps in a packed ELF file of their own.
    pub fn mini_debug_info(&self) -> Result<Self> {
        Self::parse(&self.path, Bytes::new(unpack_elf(Compression::Xz, &self.section(".gnu_debugdata")?)?))
    }
}

/// DWARF 5's link to a supplement: a version, a flag set in the supplement itself, a path, and a counted checksum.
fn debug_sup<'a>(file: &object::File<'a>, is_supplement: bool) -> Option<(&'a [u8], &'a [u8])> {
    let [_, _, flag, rest @ ..] = file.section_by_name(".debug_sup")?.data().ok()? else { return None };
    let end = memchr::memchr(0, rest).filter(|_| *flag == u8::from(is_supplement))?;
    Some((&rest[..end], rest.get(end + 2..)?))
}

/// Unpacks an ELF file. The magic is checked first, so that a search does not unpack other files in full.
fn unpack_elf(compression: Compression, packed: &[u8]) -> Result<Vec<u8>> {
    use std::io::Read;
    let (mut stream, mut magic) = (compression.decoder(packed)?, [0; 4]);
    stream.read_exact(&mut magic)?;
    ensure!(&magic == b"\x7fELF", "is no ELF file");
    Ok(files::read_bounded(magic.chain(stream), limits::unpacked(packed.len() as u64).min(limits::UNPACKED_BINARY))?)
}

/// Reads an entry of a zip file. An uncompressed one, which is what Android loads from an APK, is not copied.
fn archive_entry(archive: &Path, name: &str) -> Result<Bytes> {
    let bytes = Bytes::map(archive)?;
    let mut zip = zip::ZipArchive::new(std::io::Cursor::new(&*bytes))?;
    let entry = zip.by_name(name)?;
    let is_stored = entry.compression() == zip::CompressionMethod::Stored;
    match entry.data_start().filter(|_| is_stored).and_then(|start| bytes.part(start, entry.size())) {
        Some(stored) => Ok(stored),
        None => Ok(Bytes::new(files::read_bounded(entry, limits::UNPACKED_FREELY)?)),
    }
}

/// `_text`, if this is a kernel image.
fn kernel_base(file: &object::File<'_>) -> Option<u64> {
    let text = file.section_by_name(".text")?;
    // A 32-bit user program may have high addresses too, so a 32-bit kernel must also have `.init.text`.
    let is_high = match file.is_64() {
        true => text.address() >> 63 == 1,
        false => text.address() >> 31 == 1 && file.section_by_name(".init.text").is_some(),
    };
    let is_kernel = is_high || (file.section_by_name("__ksymtab").is_some() && file.kind() != ObjectKind::Relocatable);
    is_kernel.then(|| file.symbol_by_name("_text").map_or(text.address(), |symbol| symbol.address()))
}

fn code_sections(
    file: &object::File<'_>,
    bytes: &Bytes,
    base: u64,
    is_relocatable: bool,
) -> Map<SectionIndex, CodeSection> {
    let mut sections = Map::default();
    let mut loaded_end = 0u64;
    for section in file.sections() {
        let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
        // The kernel lays a module's code out in order, and frees its `.init` part.
        let is_freed = is_relocatable && section.name().is_ok_and(|name| name.starts_with(".init"));
        if !sh_flags.contains(object::elf::SHF_EXECINSTR) || is_freed {
            continue;
        }
        let loaded_at = loaded_end.checked_next_multiple_of(section.align().max(1)).filter(|_| is_relocatable);
        let start = loaded_at.unwrap_or(section.address().wrapping_sub(base));
        loaded_end = start.saturating_add(section.size());
        let bytes = section.file_range().and_then(|(offset, size)| bytes.part(offset, size));
        sections.insert(section.index(), CodeSection { start: Address(start), size: section.size(), bytes });
    }
    // `sstrip` removes all section headers, so fall back to the executable segments.
    if file.sections().next().is_none() {
        for (index, segment) in file.segments().filter(|segment| segment.permissions().executable()).enumerate() {
            let (offset, size) = segment.file_range();
            sections.insert(
                SectionIndex(index),
                CodeSection { start: Address(segment.address()), size, bytes: bytes.part(offset, size) },
            );
        }
    }
    sections
}

fn segments(file: &object::File<'_>, base: u64, has_code: bool, sections: &Map<SectionIndex, CodeSection>) -> Segments {
    if base != 0 {
        return Segments::default();
    }
    if file.kind() == ObjectKind::Relocatable {
        let size = sections.values().map(|section| section.start.plus(section.size).0).max().unwrap_or(0);
        return Segments(vec![Segment { offset: FileOffset(0), address: Address(0), size }]);
    }
    let mut found = Vec::new();
    let mut file_end = 0u64;
    for segment in file.segments() {
        // A debug-only file lacks the original file offsets, so they are reconstructed: linkers put a segment at the
        // first offset that equals its address modulo the alignment.
        let padding = segment.address().wrapping_sub(file_end) % segment.align().max(PAGE);
        let (offset, size) =
            if has_code { segment.file_range() } else { (file_end.wrapping_add(padding), segment.size()) };
        file_end = offset.wrapping_add(size);
        if segment.permissions().executable() {
            found.push(Segment { offset: FileOffset(offset), address: Address(segment.address()), size });
        }
    }
    // The files of `perf inject --jit` have no program headers.
    if found.is_empty() {
        found.extend(file.sections().filter(|section| sections.contains_key(&section.index())).filter_map(|section| {
            let (offset, size) = section.file_range()?;
            Some(Segment { offset: FileOffset(offset), address: Address(section.address()), size })
        }));
    }
    Segments(found)
}
