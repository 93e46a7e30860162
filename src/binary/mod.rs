//! From a build-id to a binary's code, symbols and lines.

mod code;
pub mod debug;
mod debuginfod;
mod elf;
pub mod files;
mod folders;
mod go_table;
mod itanium;
pub mod kallsyms;
pub mod kernel;
pub mod loaded;
mod locate;
pub mod names;
pub mod packed;
mod plt;
mod prefetch;
mod search;
pub mod sources;
pub mod symbol_blocks;
mod symbol_entry;
pub mod symbols;

use std::sync::Arc;

pub use code::{Arch, Code, Mode};
pub use elf::Elf;
pub use locate::Locator;
pub use search::SearchPaths;

use crate::model::facts::{Evidence, Module, NamesHash, Segment, Segments};
use crate::model::{Address, BuildId, FileOffset, ModuleWarning};

/// The best files that were found for a module. Code, symbols and lines may each be in a different one.
#[derive(Clone, Default)]
pub struct Binary {
    /// The build-id read from the files, which may differ from the recorded one.
    pub id: Option<BuildId>,
    /// The file that ran.
    pub image: Option<Arc<Elf>>,
    pub code: Option<Arc<Code>>,
    pub symbols: Option<Arc<Elf>>,
    pub dwarf: Option<Arc<Elf>>,
    /// The file that `dwz` moved shared debug information to.
    pub supplement: Option<Arc<Elf>>,
    /// Places where split DWARF may be, besides the recorded ones.
    pub split_dwarf: debug::SplitPaths,
    pub kallsyms: Option<kallsyms::Source>,
    pub warnings: Vec<ModuleWarning>,
    /// The symbol tables read ahead by the locator that found this binary.
    pub prefetch: Arc<prefetch::Prefetch>,
    /// See [`SearchPaths::all_symbols`].
    pub all_symbols: bool,
}

impl Binary {
    pub fn any_file(&self) -> Option<&Arc<Elf>> {
        self.image.as_ref().or(self.dwarf.as_ref()).or(self.symbols.as_ref())
    }

    pub fn is_found(&self) -> bool {
        self.any_file().is_some() || self.kallsyms.is_some() || self.code.is_some()
    }

    pub fn segments(&self) -> Segments {
        match self.any_file() {
            Some(file) => file.segments.clone(),
            // A kernel module's offsets and its kallsyms addresses both count from its load address, so they are equal.
            None if self.kallsyms.as_ref().is_some_and(|list| list.module.is_some()) => {
                Segments(vec![Segment { offset: FileOffset(0), address: Address(0), size: u32::MAX.into() }])
            }
            None => Segments::default(),
        }
    }

    pub fn names_hash(&self) -> Option<NamesHash> {
        self.symbols.as_ref()?.names_hash()
    }

    /// Whether this is a different binary than `stored`: its code differs, or it has as many functions under other
    /// names. A different number of functions proves nothing, as a symbol table may be partly stripped.
    pub fn differs_from(&self, stored: &Module) -> bool {
        let code = stored.code_hash.as_deref().zip(self.code.as_ref().map(|code| code.hash()));
        let names = stored.names_hash.zip(self.names_hash());
        code.is_some_and(|(a, b)| a != b) || names.is_some_and(|(a, b)| a.count == b.count && a.hash != b.hash)
    }

    /// The file that ran, if it has no DWARF but Go's own table of names and lines.
    fn go_program(&self) -> Option<&Elf> {
        self.image.as_deref().filter(|image| self.dwarf.is_none() && image.has_go_table())
    }

    pub fn evidence(&self) -> Evidence {
        if self.dwarf.is_some() || self.go_program().is_some() {
            Evidence::Lines
        } else if self.symbols.is_some() || self.kallsyms.is_some() {
            Evidence::SymbolTable
        } else if self.image.as_ref().is_some_and(|image| image.has_mini_debug_info) {
            Evidence::MiniDebugInfo
        } else if self.image.is_some() {
            Evidence::Exports
        } else {
            Evidence::None
        }
    }

    /// Keeps whatever a file adds to those found before it.
    fn offer(&mut self, file: Arc<Elf>) {
        self.id = self.id.take().or_else(|| file.id.clone());
        if file.has_code && self.image.is_none() {
            self.code = Some(Arc::new(Code::of_file(&file)));
            self.image = Some(file.clone());
        }
        // A file with lines has the fuller table, as `strip -x` and its like keep only part of one.
        if file.has_symbol_table && (self.symbols.is_none() || (file.has_lines && self.dwarf.is_none())) {
            self.symbols = Some(file.clone());
        }
        if file.has_lines && self.dwarf.is_none() {
            self.dwarf = Some(file);
        }
    }

    fn is_complete(&self) -> bool {
        self.image.is_some() && self.symbols.is_some() && self.dwarf.is_some()
    }

    /// What to add to an address to get the one that `file` uses. Prelinking moves a binary and not its debug file.
    pub fn bias(&self, file: &Elf) -> u64 {
        match (self.image.as_ref().and_then(|image| image.text), file.text) {
            (Some(ours), Some(theirs)) if file.base == 0 => theirs.wrapping_sub(ours),
            _ => file.base,
        }
    }
}
