//! The lines and inlined calls at an address, and where a function was defined.

mod cpp_names;
mod dwarf;
mod entries;
mod sections;

use std::rc::Rc;

use anyhow::Result;
use itertools::Either;

use super::go_table::GoTable;
use super::{Binary, names};
use crate::model::Address;
use dwarf::Dwarf;
pub use sections::{SplitPaths, Storage};
pub(super) use sections::{UnpackedSections, unpack_sections};

/// One level of the inline chain at an address.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The function that this level runs. `None` where only the line table covers the address.
    pub scope: Option<Scope>,
    pub line: Option<SourceLine<'a>>,
}

/// A function or one inlined instance of it. DWARF's offset is relative to a unit, so reading the entry also needs an
/// address that it covers, to find that unit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scope(usize);

#[derive(Clone, Copy)]
pub struct SourceLine<'a> {
    pub file: &'a str,
    pub number: u32,
    pub column: Option<u32>,
}

#[derive(Default)]
pub struct Declaration {
    /// The function's name, as [`super::names::stable_name`] gives it.
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub enum DebugInfo<'a> {
    Dwarf(Box<Dwarf<'a>>),
    Go(GoTable<'a>),
}

impl<'a> DebugInfo<'a> {
    pub fn load(binary: &'a Binary, storage: &'a Storage) -> Result<Option<Self>> {
        let dwarf = Dwarf::load(binary, storage)?.map(|dwarf| Self::Dwarf(Box::new(dwarf)));
        Ok(dwarf.or_else(|| GoTable::of(binary.go_program()?).map(Self::Go)))
    }

    fn dwarf(&self) -> Option<&Dwarf<'a>> {
        if let Self::Dwarf(dwarf) = self { Some(dwarf) } else { None }
    }

    /// The inline chain at an address, innermost first. Empty if nothing covers it.
    pub fn calls<'s>(&'s self, address: Address, calls: &mut Vec<Call<'s>>) {
        match self {
            Self::Dwarf(dwarf) => dwarf.calls(address, calls),
            Self::Go(table) => {
                calls.clear();
                calls.extend(table.levels(address).into_iter().map(|level| Call {
                    scope: Some(Scope(level.id as usize)),
                    line: level.file.zip(level.line).map(whole_line),
                }));
            }
        }
    }

    /// The lines that a function's code came from.
    pub fn lines(&self, start: Address, size: u64) -> impl Iterator<Item = SourceLine<'_>> {
        match self {
            Self::Dwarf(dwarf) => Either::Left(dwarf.lines(start, size)),
            Self::Go(table) => Either::Right(table.lines(start).into_iter().map(whole_line)),
        }
    }

    pub fn declaration(&self, address: Address, scope: Scope) -> Rc<Declaration> {
        let level = match self {
            Self::Dwarf(dwarf) => return dwarf.declaration(address, scope),
            Self::Go(table) => table.levels(address).into_iter().find(|level| level.id as usize == scope.0),
        };
        Rc::new(level.map_or_else(Declaration::default, |level| Declaration {
            name: Some(names::stable_name(level.name)),
            file: level.file.map(tidy_path),
            line: level.start_line,
        }))
    }

    pub fn compilers(&self) -> Vec<String> {
        self.dwarf().map(Dwarf::compilers).unwrap_or_default()
    }

    /// Whether some lookup needed a `.dwo` or `.dwp` file, or a supplement, that is not there.
    pub fn lacks_split_dwarf(&self) -> bool {
        self.dwarf().is_some_and(Dwarf::lacks_split_dwarf)
    }

    pub fn first_error(&self) -> Option<gimli::Error> {
        self.dwarf()?.first_error()
    }
}

fn whole_line((file, number): (&str, u32)) -> SourceLine<'_> {
    SourceLine { file, number, column: None }
}

/// A path without the `.` parts that vary with how the compiler was called. `..` stays, as it may follow a link.
pub fn tidy_path(path: &str) -> String {
    let parts = path.split('/').enumerate().filter(|&(index, part)| part != "." && (index == 0 || !part.is_empty()));
    itertools::join(parts.map(|(_, part)| part), "/")
}
