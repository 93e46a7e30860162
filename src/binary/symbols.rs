//! A binary's symbol table: one symbol for each address range, chosen by a fixed rule.

use std::cmp::{Ordering, Reverse};
use std::hash::Hash;
use std::ops::RangeInclusive;

use anyhow::Result;
use itertools::Itertools;
use object::{Object, ObjectSymbol, SymbolKind};
use rayon::prelude::*;

use super::go_table::GoTable;
use super::symbol_entry::{Binding, Entry};
use super::{Arch, Binary, Elf, names, plt};
use crate::model::facts::{Alias, Symbol};
use crate::model::{Address, Map, ModuleKind, Set, text_of};

/// How far back a lookup goes for a symbol that encloses smaller ones.
const NESTING: usize = 8;
/// A binary with more symbols than this is large: only those that a run meets are demangled and stored as rows.
pub const LARGE_TABLE: usize = 20_000;

#[derive(Clone, Default)]
pub struct SymbolTable {
    /// In order of address.
    pub symbols: Vec<Symbol>,
    /// In order of address.
    pub aliases: Vec<Alias>,
}

/// Which names of a table are demangled as soon as it is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Demangling {
    None,
    UnlessLarge,
    All,
}

impl Demangling {
    pub fn of(module: ModuleKind, wants_all: bool) -> Self {
        match module {
            ModuleKind::Kernel | ModuleKind::KernelModule => Self::None,
            _ if wants_all => Self::All,
            _ => Self::UnlessLarge,
        }
    }
}

pub enum ReadTable {
    Demangled(SymbolTable, Namesakes),
    /// Its names are still mangled. It comes with [`Namesakes::candidates`].
    Large(SymbolTable, Namesakes),
    Kernel(SymbolTable),
}

/// The index of the symbol that covers `address`, in a list that is in order of address.
pub fn find(symbols: &[Symbol], address: Address) -> Option<usize> {
    let after = symbols.partition_point(|symbol| symbol.start() <= Some(address));
    (0..after).rev().take(NESTING).find(|&index| symbols[index].covers(address))
}

impl SymbolTable {
    /// Reads the raw names only. Demangling is a separate step, as little of a large table is used.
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
        if !entries.is_sorted_by_key(|entry| entry.start) {
            entries.par_sort_by_cached_key(|entry| entry.start);
        }
        let mut table = Self { symbols: Vec::with_capacity(entries.len()), aliases: Vec::new() };
        let mut covered_to = Address(0);
        let mut bodies = entries.chunk_by_mut(|a, b| a.start == b.start).peekable();
        while let Some(names) = bodies.next() {
            let by_name = |a: &str, b: &str| if a == b { Ordering::Equal } else { name_rank(a).cmp(&name_rank(b)) };
            names.sort_by(|a, b| kind_rank(a).cmp(&kind_rank(b)).then_with(|| by_name(&a.name, &b.name)));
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
                table.aliases.extend(names.iter().unique_by(|entry| &entry.name).map(alias));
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

    pub fn prepare(mut self, demangling: Demangling) -> ReadTable {
        match demangling {
            Demangling::None => ReadTable::Kernel(self),
            Demangling::UnlessLarge if self.symbols.len() > LARGE_TABLE => {
                let candidates = Namesakes::candidates(&self.symbols);
                self.keep_telling_origins(&candidates);
                ReadTable::Large(self, candidates)
            }
            _ => {
                self.add_names();
                let namesakes = Namesakes::new(&self.symbols);
                self.keep_telling_origins(&namesakes);
                ReadTable::Demangled(self, namesakes)
            }
        }
    }

    /// Gives each symbol and alias its stable name.
    pub fn add_names(&mut self) {
        self.symbols.par_iter_mut().for_each(|symbol| _ = name_of(symbol));
        self.aliases.par_iter_mut().for_each(|alias| alias.name = names::stable_name(&alias.raw).into());
    }

    pub fn aliases_in(&self, range: RangeInclusive<Address>) -> &[Alias] {
        let rest = &self.aliases[self.aliases.partition_point(|alias| alias.address < *range.start())..];
        &rest[..rest.iter().take_while(|alias| alias.address <= *range.end()).count()]
    }

    pub fn aliases_of(&self, symbol: &Symbol) -> &[Alias] {
        symbol.start().map_or(&[], |start| self.aliases_in(start..=start))
    }

    /// A symbol keeps its source file only if that tells it from another of the same name.
    fn keep_telling_origins(&mut self, candidates: &Namesakes) {
        let mut kept = Vec::new();
        for candidates in candidates.groups() {
            // The instances of a generic Rust function share a name, in whichever units they were compiled.
            if candidates.iter().map(|&index| &self.symbols[index].origin).all_equal()
                || names::is_rust(&self.symbols[candidates[0]].raw)
            {
                continue;
            }
            candidates.iter().for_each(|&index| _ = name_of(&mut self.symbols[index]));
            for group in candidates.into_iter().into_group_map_by(|&index| &self.symbols[index].name).values() {
                let member = |index: &usize| &self.symbols[*index];
                let whole = group.iter().map(member).filter(|symbol| !names::is_clone(&symbol.raw));
                let owners: Set<_> = whole.map(|symbol| symbol.origin.as_deref()).collect();
                // A clone of a global function, such as `f.cold`, is a local symbol with a source file. Ignore that
                // file, so that the clone stays part of the global function.
                let owner = |index: &usize| {
                    let origin = member(index).origin.as_deref();
                    origin.filter(|_| owners.contains(&origin) || !owners.contains(&None))
                };
                if !group.iter().map(owner).all_equal() {
                    kept.extend(group.iter().map(|index| (*index, owner(index).map(Box::from))));
                }
            }
        }
        self.symbols.iter_mut().for_each(|symbol| symbol.origin = None);
        kept.into_iter().for_each(|(index, origin)| self.symbols[index].origin = origin);
    }
}

/// A symbol's stable name, which is worked out on first use.
pub fn name_of(symbol: &mut Symbol) -> &str {
    if symbol.name.is_empty() {
        symbol.name = names::stable_name(&symbol.raw).into();
    }
    &symbol.name
}

/// Which symbols share a name: each points to the next, and the last to the first.
#[derive(Default)]
pub struct Namesakes(Vec<u32>);

impl Namesakes {
    pub fn new(symbols: &[Symbol]) -> Self {
        Self::by_key(symbols.iter().map(|symbol| &symbol.name))
    }

    /// The symbols that may share a name, as far as that shows without demangling them.
    pub fn candidates(symbols: &[Symbol]) -> Self {
        Self::by_key(symbols.par_iter().map(|symbol| names::rough_hash(&symbol.raw)).collect::<Vec<_>>().into_iter())
    }

    fn by_key<K: Eq + Hash>(keys: impl ExactSizeIterator<Item = K>) -> Self {
        let mut next: Vec<u32> = (0..keys.len() as u32).collect();
        let mut last: Map<K, usize> = Map::with_capacity_and_hasher(keys.len(), Default::default());
        for (index, key) in keys.enumerate() {
            if let Some(before) = last.insert(key, index) {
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

/// Lower is preferred: a symbol with a size, then one that may be stretched, then by binding.
fn kind_rank(entry: &Entry<'_>) -> impl Ord + use<> {
    (entry.size == 0, entry.limit.is_none(), entry.binding)
}

/// Lower is preferred: no clone, then the fewest leading underscores, then the longest name.
fn name_rank(name: &str) -> impl Ord {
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
