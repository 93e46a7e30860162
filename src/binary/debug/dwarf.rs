//! Lines, inlined calls and declarations from DWARF.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult};
use anyhow::Result;

use super::entries::{self, Entry, Units};
use super::sections::{Loader, Reader, Storage};
use super::{Call, Declaration, Scope, SourceLine, cpp_names};
use crate::binary::{Binary, names};
use crate::model::{Address, Map, Set, limits};

pub struct Dwarf<'a> {
    context: addr2line::Context<Reader<'a>>,
    loader: Loader<'a>,
    units: Units<'a>,
    bias: u64,
    /// A cache, keyed by the abstract entry that all instances of a function share.
    declarations: RefCell<Map<entries::Key, Rc<Declaration>>>,
    /// The producer of each unit that a declaration was looked up in.
    compilers: RefCell<Set<String>>,
    lacks_split_dwarf: Cell<bool>,
    first_error: Cell<Option<gimli::Error>>,
}

impl<'a> Dwarf<'a> {
    pub fn load(binary: &'a Binary, storage: &'a Storage) -> Result<Option<Self>> {
        let Some(file) = &binary.dwarf else { return Ok(None) };
        let loader = Loader::new(binary, file, storage);
        let dwarf = Arc::new(loader.main(file, binary.unpacked_ahead(file), binary.supplement.as_deref())?);
        let context = addr2line::Context::from_arc_dwarf(dwarf.clone())?;
        storage.units_are_read();
        // addr2line silently skips a unit that does not parse, so parse the first one here to notice damage.
        let first_error = dwarf.units().next()?.and_then(|header| dwarf.unit(header).err());
        Ok(Some(Self {
            context,
            loader,
            units: Units::new(dwarf),
            bias: binary.bias(file),
            declarations: RefCell::default(),
            compilers: RefCell::default(),
            lacks_split_dwarf: Cell::new(binary.supplement.is_none() && file.supplement_link().is_some()),
            first_error: Cell::new(first_error),
        }))
    }

    pub fn calls<'s>(&'s self, address: Address, calls: &mut Vec<Call<'s>>) {
        calls.clear();
        let mut read = || -> gimli::Result<()> {
            let mut frames = self.finish(self.context.find_frames(self.probe(address)))?;
            while let Some(frame) = frames.next()? {
                // At the depth limit, drop inlined levels but keep the last one, which is the function that ran.
                calls.truncate(limits::INLINE_DEPTH);
                calls.push(Call {
                    scope: frame.dw_die_offset.map(|offset| Scope(offset.0)),
                    line: frame.location.and_then(source_line),
                });
            }
            Ok(())
        };
        if let Err(error) = read() {
            self.first_error.set(self.first_error.get().or(Some(error)));
            let line = self.context.find_location(self.probe(address)).ok().flatten().and_then(source_line);
            *calls = Vec::from_iter(line.map(|line| Call { scope: None, line: Some(line) }));
        }
    }

    /// The lines that the code in a range came from.
    pub fn lines(&self, start: Address, size: u64) -> impl Iterator<Item = SourceLine<'_>> {
        let rows = self.context.find_location_range(self.probe(start), self.probe(start).saturating_add(size));
        rows.into_iter().flatten().filter_map(|(_, _, location)| source_line(location))
    }

    pub fn declaration(&self, address: Address, scope: Scope) -> Rc<Declaration> {
        let unit = self.finish(self.context.find_dwarf_and_unit(self.probe(address)));
        let Some(entry) = unit
            .and_then(|unit| Entry::at(&self.units, unit, gimli::UnitOffset(scope.0)))
            .map(Entry::abstract_instance)
        else {
            return Rc::default();
        };
        let declare = || {
            self.compilers.borrow_mut().extend(unit.and_then(producer));
            Rc::new(declaration_of(&entry))
        };
        self.declarations.borrow_mut().entry(entry.key()).or_insert_with(declare).clone()
    }

    pub fn compilers(&self) -> Vec<String> {
        self.compilers.borrow().iter().cloned().collect()
    }

    pub fn lacks_split_dwarf(&self) -> bool {
        self.lacks_split_dwarf.get()
    }

    pub fn first_error(&self) -> Option<gimli::Error> {
        self.first_error.get()
    }

    /// The address to look up in the DWARF. It stays below `u64::MAX` because addr2line adds one to it.
    fn probe(&self, address: Address) -> u64 {
        address.0.wrapping_add(self.bias).min(u64::MAX - 1)
    }

    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let split = self.loader.split(&load);
                    self.lacks_split_dwarf.set(self.lacks_split_dwarf.get() || split.is_none());
                    lookup = continuation.resume(split.map(Arc::new));
                }
            }
        }
    }
}

fn producer(unit: gimli::UnitRef<'_, Reader<'_>>) -> Option<String> {
    let value = unit.entries().next_dfs().ok()??.attr_value(gimli::DW_AT_producer)?;
    Some(gimli::Reader::to_string_lossy(&unit.attr_string(value).ok()?).ok()?.into_owned())
}

fn source_line(location: addr2line::Location<'_>) -> Option<SourceLine<'_>> {
    let number = location.line.filter(|&line| line > 0)?;
    Some(SourceLine { file: location.file?, number, column: location.column.filter(|&column| column > 0) })
}

fn declaration_of(entry: &Entry<'_, '_>) -> Declaration {
    let chain = entry.chain();
    let text = |attribute: gimli::DwAt| chain.iter().find_map(|entry| entry.text(attribute));
    let mangled = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
    let spelt_out = || chain.iter().any(Entry::is_cpp).then(|| cpp_names::function(&chain))?;
    let name = mangled.or_else(spelt_out).or_else(|| text(gimli::DW_AT_name));
    Declaration {
        name: name.map(|name| names::stable_name(&name)),
        file: chain.iter().find(|entry| entry.has(gimli::DW_AT_decl_file)).and_then(Entry::decl_file),
        line: chain.iter().find_map(Entry::decl_line),
    }
}
