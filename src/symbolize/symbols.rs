//! Finds the symbol for an address or a name, and the function that a symbol is part of.

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use super::functions::Definition;
use super::{LazyDebug, Resolver};
use crate::binary::symbols::{Namesakes, SymbolTable, find};
use crate::binary::{Binary, names};
use crate::disasm;
use crate::model::facts::{Evidence, FunctionIndex, Symbol, SymbolIndex};
use crate::model::{Address, Map};

/// Functions are not hashed in a binary with more code than this, as that would take longer than the rest of an ingest.
const MOST_CODE_HASHED: u64 = 32 << 20;
/// If more symbols than this share a name, a symbol's source file is looked up only when a run uses that symbol.
const MOST_NAMESAKES_LOOKED_UP: usize = 64;

pub enum Table {
    Whole(SymbolTable, Namesakes),
    /// The kernel's table. It stays in memory, and only the symbols that a run uses are stored.
    Apart(SymbolTable),
}

#[derive(Default)]
pub struct Symbols {
    /// How many leading entries of `Facts::symbols` come from a whole symbol table. The rest are loose.
    whole: usize,
    namesakes: Option<Namesakes>,
    apart: Option<Vec<Symbol>>,
    last_found: usize,
    anchors: Vec<(Box<str>, Address)>,
    loose: Map<(Option<Address>, Box<str>), SymbolIndex>,
    /// The starts and sizes of the symbols that each spelling may mean.
    by_name: Option<Map<String, Vec<(Address, u64)>>>,
}

impl Symbols {
    pub fn new(symbols: &[Symbol]) -> Self {
        let whole = symbols.iter().take_while(|symbol| !symbol.is_loose).count();
        let loose = symbols.iter().enumerate().skip(whole);
        let loose =
            loose.map(|(index, symbol)| ((symbol.start(), symbol.raw.clone()), SymbolIndex::new(index))).collect();
        Self { whole, loose, ..Self::default() }
    }
}

pub fn read_table(binary: &Binary, is_whole: bool) -> Result<Table> {
    let (mut table, namesakes) = binary.symbol_table(is_whole)?;
    let Some(namesakes) = namesakes else { return Ok(Table::Apart(table)) };
    add_code_hashes(binary, &mut table.symbols);
    Ok(Table::Whole(table, namesakes))
}

fn add_code_hashes(binary: &Binary, symbols: &mut [Symbol]) {
    let Some(code) = binary.code.as_deref().filter(|code| code.size() <= MOST_CODE_HASHED) else { return };
    // Skip hashing if overlapping symbols add up to far more bytes than the code has.
    let sizes = symbols.iter().filter_map(|symbol| symbol.extent).fold(0u64, |sum, (_, size)| sum.saturating_add(size));
    if sizes <= 4 * MOST_CODE_HASHED {
        let hash = |symbol: &Symbol| symbol.extent.and_then(|(start, size)| disasm::fingerprint(code, start, size));
        symbols.par_iter_mut().for_each(|symbol| symbol.code_hash = hash(symbol));
    }
}

impl Resolver<'_> {
    /// Takes a better table, or keeps the stored one. Returns the loose symbols that were dropped, in order.
    pub(super) fn replace_symbols(&mut self, table: Option<Table>) -> Vec<Symbol> {
        let facts = &mut self.facts;
        let dropped = facts.symbols.drain(self.symbols.whole..).sorted_by_key(|symbol| symbol.extent).collect();
        self.symbols = Symbols::default();
        match table {
            Some(Table::Whole(table, namesakes)) => {
                (facts.symbols, facts.aliases, self.symbols.namesakes) =
                    (table.symbols, table.aliases, Some(namesakes));
            }
            Some(Table::Apart(table)) => self.set_apart(table),
            None => {
                facts.symbols.iter_mut().for_each(|symbol| (symbol.function, symbol.is_listed) = (None, false));
                add_code_hashes(self.request.binary, &mut facts.symbols);
            }
        }
        self.symbols.whole = self.facts.symbols.len();
        dropped
    }

    fn set_apart(&mut self, table: SymbolTable) {
        self.symbols.anchors = table.aliases.into_iter().map(|alias| (alias.raw, alias.address)).collect();
        self.symbols.apart = Some(table.symbols);
    }

    /// The symbols to search, by address. If a kernel's table cannot be read, the symbols that earlier runs stored are
    /// used.
    fn table(&mut self) -> &[Symbol] {
        if self.is_kernel() && self.symbols.apart.is_none() {
            let read = self.request.binary.is_found().then(|| read_table(self.request.binary, false));
            match read.and_then(|table| self.keep_or_report(table)) {
                Some(Table::Apart(table)) => self.set_apart(table),
                _ => {
                    self.symbols.apart =
                        Some(self.facts.symbols.iter().cloned().sorted_by_key(|symbol| symbol.extent).collect())
                }
            }
        }
        self.symbols.apart.as_deref().unwrap_or(&self.facts.symbols[..self.symbols.whole])
    }

    pub(super) fn has_table(&self) -> bool {
        self.symbols.whole > 0 && self.facts.module.evidence >= Evidence::SymbolTable
    }

    pub(super) fn symbol_at(&mut self, address: Address) -> Option<SymbolIndex> {
        // Addresses come in order, so most are in the symbol of the one before.
        let last = self.symbols.last_found;
        let table = self.table();
        let is_last = table.get(last).is_some_and(|symbol| symbol.covers(address))
            && table.get(last + 1).is_none_or(|next| next.start() > Some(address));
        let index = if is_last { last } else { find(table, address)? };
        self.symbols.last_found = index;
        let Some(symbol) = self.symbols.apart.as_ref().map(|apart| &apart[index]) else {
            return Some(SymbolIndex::new(index));
        };
        let (extent, raw) = (symbol.extent, symbol.raw.clone());
        Some(self.loose_symbol(extent, &raw))
    }

    /// The name of the function at an address, which need not be in any stack. `None` for another piece of `from`.
    pub(super) fn name_at(&mut self, address: Address, from: Option<SymbolIndex>) -> Option<Box<str>> {
        self.table();
        let table = self.symbols.apart.as_deref().unwrap_or(&self.facts.symbols[..self.symbols.whole]);
        let symbol = &table[find(table, address)?];
        let name = if symbol.name.is_empty() { names::stable_name(&symbol.raw).into() } else { symbol.name.clone() };
        Some(name).filter(|name| from.is_none_or(|from| self.facts.symbols[from.index()].name != *name))
    }

    pub(super) fn loose_symbol(&mut self, extent: Option<(Address, u64)>, raw: &str) -> SymbolIndex {
        let code = self.code();
        *self.symbols.loose.entry((extent.map(|(start, _)| start), raw.into())).or_insert_with(|| {
            let code_hash = code.zip(extent).and_then(|(code, (start, size))| disasm::fingerprint(code, start, size));
            let name = names::stable_name(raw).into();
            self.facts.symbols.push(Symbol {
                extent,
                raw: raw.into(),
                name,
                code_hash,
                is_loose: true,
                ..Symbol::default()
            });
            SymbolIndex::new(self.facts.symbols.len() - 1)
        })
    }

    /// The address `offset` bytes into the symbol that perf printed as `name`. `None` unless exactly one symbol fits.
    pub(super) fn address_past(&mut self, name: &str, offset: u64) -> Option<Address> {
        let (name, is_meant) = crate::model::Position::split_name(name);
        if self.symbols.by_name.is_none() {
            self.symbols.by_name = Some(self.spellings());
        }
        let by_name = self.symbols.by_name.as_ref()?;
        let candidates = by_name
            .get(name)
            .or_else(|| by_name.get(&names::stable_name(name)))
            .or_else(|| by_name.get(&names::base_name(name)))?;
        let is_anchor = self.is_kernel() && matches!(name, "_text" | "_stext");
        let fitting = candidates.iter().filter(|&&(_, size)| is_anchor || offset <= size).map(|&(start, _)| start);
        let fitting = fitting.unique().collect_vec();
        let is_alone = fitting.len() == 1;
        fitting
            .into_iter()
            .filter(|&start| is_alone || is_meant(start))
            .exactly_one()
            .ok()
            .map(|start| start.plus(offset))
    }

    fn spellings(&mut self) -> Map<String, Vec<(Address, u64)>> {
        self.table();
        let table = self.symbols.apart.as_deref().unwrap_or(&self.facts.symbols[..self.symbols.whole]);
        let extent_at = |address: Address| {
            table[find(table, address)?].extent.map(|(start, size)| (address, size - (address.0 - start.0)))
        };
        let own = table.iter().map(|symbol| (&symbol.raw, &*symbol.name, symbol.extent));
        let aliases = self.facts.aliases.iter().map(|alias| (&alias.raw, &*alias.name, extent_at(alias.address)));
        let anchors = self.symbols.anchors.iter().map(|(raw, address)| (raw, "", extent_at(*address)));
        let mut by_name: Map<String, Vec<(Address, u64)>> = Map::default();
        for (raw, name, extent) in own.chain(aliases).chain(anchors) {
            // Only mangled symbols are also listed under their demangled names. perf prints a C clone with its suffix,
            // so a bare name never means the clone.
            let is_mangled = raw.starts_with("_Z") || raw.starts_with("_R");
            let demangled = is_mangled.then(|| [name.to_owned(), names::base_name(name)]);
            for spelling in demangled.into_iter().flatten().chain([raw.to_string()]) {
                by_name.entry(spelling).or_default().extend(extent);
            }
        }
        by_name
    }

    /// `symbol`, then the other symbols with its name.
    pub(super) fn namesakes(&mut self, symbol: SymbolIndex) -> impl Iterator<Item = SymbolIndex> + Clone {
        let table = &self.facts.symbols[..self.symbols.whole];
        self.symbols.namesakes.get_or_insert_with(|| Namesakes::new(table)).of(symbol.index()).map(SymbolIndex::new)
    }

    /// The function that a symbol belongs to. All symbols of that name are assigned together, so that whether a label
    /// includes a file does not depend on which of them were sampled.
    pub(super) fn function_of(&mut self, symbol: SymbolIndex, debug: &LazyDebug<'_>) -> FunctionIndex {
        if let Some(function) = self.facts.symbols[symbol.index()].function {
            return function;
        }
        let mut group: Vec<_> = self.namesakes(symbol).take(MOST_NAMESAKES_LOOKED_UP + 1).collect();
        let has_namesakes = group.iter().any(|member| self.facts.symbols[member.index()].origin.is_some());
        if group.len() > MOST_NAMESAKES_LOOKED_UP || names::is_rust(&self.facts.symbols[symbol.index()].raw) {
            group.truncate(1);
        }
        let functions: Vec<_> = group.into_iter().map(|member| self.link(member, has_namesakes, debug)).collect();
        functions[0]
    }

    fn link(&mut self, index: SymbolIndex, has_namesakes: bool, debug: &LazyDebug<'_>) -> FunctionIndex {
        let symbol = &self.facts.symbols[index.index()];
        let declaration = debug.get().zip(symbol.start()).and_then(|(debug, start)| {
            let mut calls = Vec::new();
            debug.calls(start, &mut calls);
            Some(debug.declaration(start, calls.last()?.scope?))
        });
        let declaration = declaration.unwrap_or_default();
        let definition = Definition {
            name: &symbol.name,
            decl_file: declaration.file.as_deref(),
            decl_line: declaration.line,
            decl_column: None,
            listed_in: has_namesakes.then_some(symbol.origin.as_deref()),
        };
        let function = self.functions.intern(&definition, &mut self.facts.functions);
        self.set_function(index, function);
        function
    }

    pub(super) fn set_function(&mut self, symbol: SymbolIndex, function: FunctionIndex) {
        if self.facts.symbols[symbol.index()].function.replace(function) != Some(function) {
            self.changes.symbols.push(symbol);
        }
    }
}
