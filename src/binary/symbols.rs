//! A binary's symbol table: one symbol for each address range, chosen by a fixed rule.

use std::cmp::Reverse;

use anyhow::Result;
use object::{Object, ObjectSymbol, SymbolKind};
use rayon::prelude::*;

use super::go_table::GoTable;
use super::symbol_entry::{Binding, Entry};
use super::{Arch, Binary, Elf, names, plt};
use crate::model::facts::{Alias, Symbol};
use crate::model::{Address, Map, Set, text_of};

/// How far back a lookup goes for a symbol that encloses smaller ones.
const NESTING: usize = 8;

#[derive(Clone, Default)]
pub struct SymbolTable {
    /// In order of address.
    pub symbols: Vec<Symbol>,
    pub aliases: Vec<Alias>,
}

/// The index of the symbol that covers `address`, in a list that is in order of address.
pub fn find(symbols: &[Symbol], address: Address) -> Option<usize> {
    let after = symbols.partition_point(|symbol| symbol.start() <= Some(address));
    (0..after).rev().take(NESTING).find(|&index| symbols[index].covers(address))
}

impl SymbolTable {
    /// Reads the raw names only. [`Self::demangle`] is a separate step, as a kernel's table is large and little of it
    /// is used.
    pub fn read(binary: &Binary) -> Result<Self> {
        let mini = binary.image.as_ref().filter(|image| image.has_mini_debug_info && binary.symbols.is_none());
        let mini = mini.and_then(|image| image.mini_debug_info().ok());
        let mut entries = Vec::new();
        for file in binary.symbols.as_deref().into_iter().chain(&mini) {
            add_entries(file, file.object()?.symbols(), binary.bias(file), true, &mut entries);
        }
        if let Some(table) = binary.go_program().filter(|_| binary.symbols.is_none()).and_then(GoTable::of) {
            entries.extend(table.functions().filter_map(|function| {
                let (name, size) = (table.name(&function)?.into(), table.code_size(&function));
                Some(Entry { start: function.start, size, limit: None, name, binding: Binding::Global, file: None })
            }));
        }
        if let Some(image) = &binary.image {
            add_entries(image, image.object()?.dynamic_symbols(), image.base, false, &mut entries);
            let stubs = plt::stubs(image, &entries);
            entries.extend(stubs);
        }
        Ok(Self::choose(entries))
    }

    /// Picks one symbol for each address, by perf's order of preference and then alphabetically, so that every build
    /// picks the same name.
    pub(super) fn choose(mut entries: Vec<Entry<'_>>) -> Self {
        entries.par_sort_by_key(|entry| entry.start);
        let mut table = Self::default();
        let mut covered_to = Address(0);
        let mut bodies = entries.chunk_by_mut(|a, b| a.start == b.start).peekable();
        while let Some(names) = bodies.next() {
            names.sort_by(|a, b| standing(a).cmp(&standing(b)).then_with(|| looks(&a.name).cmp(&looks(&b.name))));
            let best = &names[0];
            if best.size == 0 && best.start < covered_to {
                continue;
            }
            let next = bodies.peek().map(|next| next[0].start);
            let stretched = best.limit.map(|limit| next.unwrap_or(limit).min(limit).0.saturating_sub(best.start.0));
            let size = if best.size > 0 { best.size } else { stretched.unwrap_or(1).max(1) };
            covered_to = covered_to.max(best.start.plus(best.size));
            if names.iter().any(|other| other.name != best.name) {
                let alias = |entry: &Entry<'_>| Alias {
                    address: entry.start,
                    raw: entry.name.as_ref().into(),
                    name: "".into(),
                };
                table.aliases.extend(names.iter().map(alias));
            }
            table.symbols.push(Symbol {
                extent: Some((best.start, size)),
                raw: best.name.as_ref().into(),
                origin: best.file.map(Into::into),
                ..Symbol::default()
            });
        }
        table
    }

    /// Gives each symbol its stable name. A symbol keeps its source file only if that tells it from another of the same
    /// name.
    pub fn demangle(&mut self) -> Namesakes {
        self.symbols.par_iter_mut().for_each(|symbol| symbol.name = names::stable_name(&symbol.raw).into());
        self.aliases.par_iter_mut().for_each(|alias| alias.name = names::stable_name(&alias.raw).into());
        let mut origins = vec![None; self.symbols.len()];
        let namesakes = Namesakes::new(&self.symbols);
        for group in namesakes.groups() {
            let member = |index: &usize| &self.symbols[*index];
            // The instances of a generic Rust function share a name, in whichever units they were compiled.
            if names::is_rust(&member(&group[0]).raw) {
                continue;
            }
            let whole = group.iter().map(member).filter(|symbol| !names::is_clone(&symbol.raw));
            let owners: Set<_> = whole.map(|symbol| symbol.origin.as_deref()).collect();
            // A clone of a global function, such as `f.cold`, is a local symbol with a source file. Ignore that file,
            // so that the clone stays part of the global function.
            let owner = |index: &usize| {
                let origin = member(index).origin.as_deref();
                origin.filter(|_| owners.contains(&origin) || !owners.contains(&None))
            };
            if group.iter().any(|index| owner(index) != owner(&group[0])) {
                group.iter().for_each(|index| origins[*index] = owner(index).map(Box::from));
            }
        }
        self.symbols.iter_mut().zip(origins).for_each(|(symbol, origin)| symbol.origin = origin);
        namesakes
    }
}

/// Which symbols share a name: each points to the next, and the last to the first.
#[derive(Default)]
pub struct Namesakes(Vec<u32>);

impl Namesakes {
    pub fn new(symbols: &[Symbol]) -> Self {
        let mut next: Vec<u32> = (0..symbols.len() as u32).collect();
        let mut last: Map<&str, usize> = Map::with_capacity_and_hasher(symbols.len(), Default::default());
        for (index, symbol) in symbols.iter().enumerate() {
            if let Some(before) = last.insert(&symbol.name, index) {
                next.swap(before, index);
            }
        }
        Self(next)
    }

    /// The index `first`, then those of the other symbols with its name.
    pub fn of(&self, first: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(first), move |&index| {
            self.0.get(index).map(|&next| next as usize).filter(|&next| next != first)
        })
    }

    /// The symbol indexes for each name that several symbols share.
    fn groups(&self) -> impl Iterator<Item = Vec<usize>> {
        let firsts = self.0.iter().enumerate().filter(|&(last, &first)| (first as usize) < last);
        firsts.map(|(_, &first)| self.of(first as usize).collect())
    }
}

fn standing(entry: &Entry<'_>) -> impl Ord + use<> {
    (entry.size == 0, entry.limit.is_none(), entry.binding)
}

fn looks(name: &str) -> impl Ord {
    let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
    (names::is_clone(name), underscores, Reverse(name.len()), name)
}

/// The address of a symbol that lies in code.
pub(super) fn address_of(file: &Elf, symbol: &object::Symbol<'_, '_>, bias: u64) -> Option<Address> {
    let section = file.code_sections.get(&symbol.section_index()?)?;
    Some(if file.is_relocatable {
        section.start.plus(symbol.address())
    } else {
        Address(symbol.address().wrapping_sub(bias))
    })
}

fn add_entries<'a>(
    file: &Elf,
    symbols: object::SymbolIterator<'a, '_>,
    bias: u64,
    may_stretch: bool,
    entries: &mut Vec<Entry<'a>>,
) {
    let mut source_file = None;
    for symbol in symbols {
        let Ok(name) = symbol.name_bytes() else { continue };
        let binding = match symbol.kind() {
            SymbolKind::File => {
                source_file =
                    str::from_utf8(name).ok().and_then(|path| path.rsplit('/').next()).filter(|name| !name.is_empty());
                continue;
            }
            SymbolKind::Text if symbol.is_weak() => Binding::Weak,
            SymbolKind::Text if symbol.is_local() => Binding::Local,
            SymbolKind::Text => Binding::Global,
            SymbolKind::Unknown if !name.starts_with(b"$") && !name.starts_with(b".L") => Binding::Label,
            _ => continue,
        };
        let section = symbol.section_index().and_then(|index| file.code_sections.get(&index));
        let (Some(section), Some(address), false) = (section, address_of(file, &symbol, bias), name.is_empty()) else {
            continue;
        };
        // An odd address marks a Thumb function.
        let start = if file.arch == Arch::Arm { Address(address.0 & !1) } else { address };
        let end = Address(section.start.plus(section.size).0.wrapping_add(file.base).wrapping_sub(bias));
        if start < end {
            entries.push(Entry {
                start,
                size: symbol.size().min(end.0 - start.0),
                limit: may_stretch.then_some(end),
                name: text_of(name),
                binding,
                file: source_file.filter(|_| symbol.is_local()),
            });
        }
    }
}
