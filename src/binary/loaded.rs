//! Tells whether two builds of a file would run alike.

use std::path::Path;

use itertools::Itertools;
use object::{Object, ObjectSection, SectionFlags};

/// Larger files are taken to differ.
const LARGEST_COMPARED_FILE: u64 = 1 << 30;

/// Whether a file is a program or a shared library.
pub fn is_program(path: &Path) -> bool {
    // The type follows the 16 bytes that identify an ELF file: 2 is an executable, and 3 a shared object.
    super::packed::head(path, 18).is_ok_and(|head| head.starts_with(b"\x7fELF") && matches!(head.get(16), Some(2 | 3)))
}

/// Whether two files or folders hold the same, apart from debug information and the paths of the `roots` that they
/// were built in.
pub fn are_alike(roots: [&Path; 2], paths: [&Path; 2]) -> bool {
    let content = |side: usize| -> Option<Vec<u8>> {
        let (path, found) = (paths[side], paths[side].metadata().ok()?);
        if found.is_dir() {
            let names = path.read_dir().ok()?.flatten().map(|entry| entry.file_name().into_encoded_bytes());
            return Some(names.sorted().collect_vec().join(&0));
        }
        let whole = (found.is_file() && found.len() <= LARGEST_COMPARED_FILE).then(|| std::fs::read(path).ok())??;
        let mut bytes = loaded_sections(&whole).map(|sections| sections.concat()).unwrap_or(whole);
        let root = roots[side].as_os_str().as_encoded_bytes();
        for start in memchr::memmem::find_iter(&bytes, root).collect_vec() {
            bytes[start..start + root.len()].fill(0);
        }
        Some(bytes)
    };
    content(0).is_some_and(|base| Some(base) == content(1))
}

pub fn have_same_sections(one: &[u8], other: &[u8]) -> bool {
    loaded_sections(one).is_some_and(|sections| Some(sections) == loaded_sections(other))
}

/// What the loader maps of an ELF program, without its build-id.
fn loaded_sections(file: &[u8]) -> Option<Vec<&[u8]>> {
    let is_loaded = |section: &object::Section<'_, '_>| {
        matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_ALLOC))
            && !section.name().is_ok_and(|name| name.starts_with(".note."))
    };
    let elf = object::File::parse(file).ok()?;
    let sections: Vec<&[u8]> = elf.sections().filter(is_loaded).map(|it| it.data().ok()).collect::<Option<_>>()?;
    (!sections.is_empty()).then_some(sections)
}

/// The parts of a program's debug information that hold the names of its source files. `None` if it has none.
pub fn source_names(program: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(program).ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let section = |name: &str| elf.section_by_name(name)?.uncompressed_data().ok();
    Some([section(".debug_line")?, section(".debug_line_str").unwrap_or_default()].concat())
}
