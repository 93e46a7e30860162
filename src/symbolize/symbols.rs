//! Finds the symbol for an address or a name, and the function that a symbol is part of.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;

use super::functions::Definition;
use super::{LazyDebug, Resolver};
use crate::binary::symbols::{Demangling, LARGE_TABLE, Namesakes, ReadTable, SymbolTable, find, name_of};
use crate::binary::{Code, names, symbol_blocks};
use crate::disasm;
use crate::model::facts::{Alias, Evidence, Facts, FunctionIndex, Symbol, SymbolIndex};
use crate::model::{Address, Map};

/// If a large binary's symbols cover more code than this, each is hashed only when a run meets it. Hashing them all
/// would take longer than the rest of an ingest.
const MOST_CODE_HASHED_AHEAD: u64 = 32 << 20;
/// If more symbols than this share a name, a symbol's source file is looked up only when a run uses that symbol.
const MOST_NAMESAKES_LOOKED_UP: usize = 64;

#[derive(Default)]
pub struct Symbols {
    /// How many leading entries of `Facts::symbols` come from a whole symbol table. The rest are loose.
    whole: usize,
    /// Those of the whole table, or the candidates in `lazy`.
    namesakes: Option<Namesakes>,
    /// The table of the kernel or of a large binary. A symbol is copied from it to the facts when a run meets it.
    lazy: Option<SymbolTable>,
    /// By position in `lazy`.
    met: Map<usize, SymbolIndex>,
    /// The names of call targets, by position in the table.
    target_names: Map<usize, Arc<str>>,
    last_found: usize,
    loose: Map<(Option<Address>, Box<str>), SymbolIndex>,
    /// The starts and sizes of the symbols that each spelling may mean.
    by_name: Option<Map<String, Vec<(Address, u64)>>>,
}

impl Symbols {
    pub fn new(facts: &Facts) -> Result<Self> {
        let whole = facts.symbols.iter().take_while(|symbol| !symbol.is_loose).count();
        let loose = facts.symbols.iter().enumerate().skip(whole);
        let loose =
            loose.map(|(index, symbol)| ((symbol.start(), symbol.raw.clone()), SymbolIndex::new(index))).collect();
        let lazy = (!facts.blocks.is_empty()).then(|| symbol_blocks::unpack(&facts.blocks)).transpose()?;
        Ok(Self { whole, loose, lazy, ..Self::default() })
    }

    pub fn whole_count(&self) -> usize {
        self.whole
    }
}

/// The bytes that symbols cover, counting overlaps twice.
fn total_size(symbols: &[Symbol]) -> u64 {
    symbols.iter().filter_map(|symbol| symbol.extent).fold(0, |sum, (_, size)| sum.saturating_add(size))
}

/// Hashes the symbols that have no hash yet.
pub fn add_code_hashes(code: Option<&Code>, symbols: &mut [Symbol]) {
    // Skip hashing if overlapping symbols add up to far more bytes than the code has.
    let is_sound = |code: &&Code| total_size(symbols) <= 4 * code.size().max(MOST_CODE_HASHED_AHEAD);
    let Some(code) = code.filter(is_sound) else { return };
    symbols.par_iter_mut().filter(|symbol| symbol.code_hash.is_none()).for_each(|symbol| {
        symbol.code_hash = symbol.extent.and_then(|(start, size)| disasm::fingerprint(code, start, size));
    });
}

/// Hashes the symbols of a table that are not left until a run meets them.
pub fn hash_ahead(code: Option<&Code>, table: &mut ReadTable) {
    match table {
        ReadTable::Demangled(table, _) => add_code_hashes(code, &mut table.symbols),
        ReadTable::Large(table, _) if total_size(&table.symbols) <= MOST_CODE_HASHED_AHEAD => {
            add_code_hashes(code, &mut table.symbols);
        }
        ReadTable::Large(..) | ReadTable::Kernel(_) => {}
    }
}

impl Resolver<'_> {
    /// A large table that is stored as rows stays so.
    pub(super) fn demangling(&self) -> Demangling {
        Demangling::of(self.request.reference.kind, self.request.binary.all_symbols || self.symbols.whole > LARGE_TABLE)
    }

    /// Takes a better table, or keeps the stored one. Returns the loose symbols that were dropped, in order.
    pub(super) fn replace_symbols(&mut self, table: Option<ReadTable>) -> Result<Vec<Symbol>> {
        let dropped =
            self.facts.symbols.drain(self.symbols.whole..).sorted_by_key(|symbol| symbol.extent).collect_vec();
        let stored = std::mem::take(&mut self.symbols).lazy.filter(|_| self.is_large());
        let table = table.or_else(|| Some(self.stored_large_table(stored?, &dropped)));
        let code = self.code();
        let facts = &mut self.facts;
        match table {
            Some(ReadTable::Demangled(table, namesakes)) => {
                (facts.symbols, facts.aliases, facts.blocks) = (table.symbols, table.aliases, Vec::new());
                self.symbols.namesakes = Some(namesakes);
            }
            Some(ReadTable::Large(table, candidates)) => {
                (facts.symbols, facts.aliases, facts.blocks) = (Vec::new(), Vec::new(), symbol_blocks::pack(&table)?);
                (self.symbols.lazy, self.symbols.namesakes) = (Some(table), Some(candidates));
            }
            Some(ReadTable::Kernel(table)) => self.symbols.lazy = Some(table),
            None => {
                facts.symbols.iter_mut().for_each(|symbol| (symbol.function, symbol.is_listed) = (None, false));
                add_code_hashes(code, &mut facts.symbols);
            }
        }
        self.symbols.whole = self.facts.symbols.len();
        Ok(dropped)
    }

    /// Makes the stored table as one that was just read. It keeps the hashes of the `met` symbols, as their code may no
    /// longer be at hand.
    fn stored_large_table(&self, mut table: SymbolTable, met: &[Symbol]) -> ReadTable {
        for symbol in met {
            let twin = symbol.start().and_then(|start| find(&table.symbols, start)).map(|at| &mut table.symbols[at]);
            if let Some(twin) = twin.filter(|twin| twin.extent == symbol.extent) {
                twin.code_hash = twin.code_hash.or(symbol.code_hash);
            }
        }
        let mut table = if self.demangling() == Demangling::All {
            table.add_names();
            let namesakes = Namesakes::new(&table.symbols);
            ReadTable::Demangled(table, namesakes)
        } else {
            let candidates = Namesakes::candidates(&table.symbols);
            ReadTable::Large(table, candidates)
        };
        hash_ahead(self.code(), &mut table);
        table
    }

    pub(super) fn is_large(&self) -> bool {
        !self.facts.blocks.is_empty()
    }

    /// The symbols to search, by address. If a kernel's table cannot be read, the symbols that earlier runs stored are
    /// used.
    fn table(&mut self) -> &mut [Symbol] {
        if self.is_kernel() && self.symbols.lazy.is_none() {
            let binary = self.request.binary;
            let read = binary.is_found().then(|| binary.symbol_table(Demangling::None));
            self.symbols.lazy = Some(match read.and_then(|table| self.keep_or_report(table)) {
                Some(ReadTable::Kernel(table)) => table,
                _ => {
                    let symbols = self.facts.symbols.iter().cloned().sorted_by_key(|symbol| symbol.extent).collect();
                    SymbolTable { symbols, aliases: Vec::new() }
                }
            });
        }
        self.symbols.lazy.as_mut().map_or(&mut self.facts.symbols[..self.symbols.whole], |lazy| &mut lazy.symbols)
    }

    pub(super) fn has_table(&self) -> bool {
        (self.symbols.whole > 0 || self.is_large()) && self.facts.module.evidence >= Evidence::SymbolTable
    }

    pub(super) fn symbol_at(&mut self, address: Address) -> Option<SymbolIndex> {
        // Addresses come in order, so most are in the symbol of the one before.
        let last = self.symbols.last_found;
        let table = self.table();
        let is_last = table.get(last).is_some_and(|symbol| symbol.covers(address))
            && table.get(last + 1).is_none_or(|next| next.start() > Some(address));
        let position = if is_last { last } else { find(table, address)? };
        self.symbols.last_found = position;
        Some(self.meet(position))
    }

    /// The facts' symbol for a position in the table.
    fn meet(&mut self, position: usize) -> SymbolIndex {
        let is_large = self.is_large();
        let Symbols { lazy: Some(table), met, loose, .. } = &mut self.symbols else {
            return SymbolIndex::new(position);
        };
        *met.entry(position).or_insert_with(|| {
            let key = (table.symbols[position].start(), table.symbols[position].raw.clone());
            *loose.entry(key).or_insert_with(|| {
                name_of(&mut table.symbols[position]);
                let Symbol { extent, raw, name, origin, code_hash, .. } = table.symbols[position].clone();
                let origin = origin.filter(|_| is_large);
                let symbol = Symbol { extent, raw, name, origin, code_hash, is_loose: true, ..Symbol::default() };
                let named = |alias: &Alias| Alias { name: names::stable_name(&alias.raw).into(), ..alias.clone() };
                self.facts.aliases.extend(table.aliases_of(&symbol).iter().filter(|_| is_large).map(named));
                self.facts.symbols.push(symbol);
                SymbolIndex::new(self.facts.symbols.len() - 1)
            })
        })
    }

    /// The name of the function at an address, which need not be in any stack. `None` for another piece of `from`.
    pub(super) fn name_at(&mut self, address: Address, from: Option<SymbolIndex>) -> Option<Arc<str>> {
        let position = find(self.table(), address)?;
        if !self.symbols.target_names.contains_key(&position) {
            let name = name_of(&mut self.table()[position]).into();
            self.symbols.target_names.insert(position, name);
        }
        let name = &self.symbols.target_names[&position];
        from.is_none_or(|from| *self.facts.symbols[from.index()].name != **name).then(|| name.clone())
    }

    pub(super) fn loose_symbol(&mut self, extent: Option<(Address, u64)>, raw: &str) -> SymbolIndex {
        *self.symbols.loose.entry((extent.map(|(start, _)| start), raw.into())).or_insert_with(|| {
            let name = names::stable_name(raw).into();
            self.facts.symbols.push(Symbol { extent, raw: raw.into(), name, is_loose: true, ..Symbol::default() });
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
        let is_large = self.is_large();
        self.symbols.lazy.iter_mut().filter(|_| is_large).for_each(SymbolTable::add_names);
        let (table, aliases) = match &self.symbols.lazy {
            Some(lazy) => (&lazy.symbols[..], &lazy.aliases),
            None => (&self.facts.symbols[..self.symbols.whole], &self.facts.aliases),
        };
        let extent_at = |address: Address| {
            table[find(table, address)?].extent.map(|(start, size)| (address, size - (address.0 - start.0)))
        };
        let own = table.iter().map(|symbol| (&symbol.raw, &*symbol.name, symbol.extent));
        let aliases = aliases.iter().map(|alias| (&alias.raw, &*alias.name, extent_at(alias.address)));
        let mut by_name: Map<String, Vec<(Address, u64)>> = Map::default();
        for (raw, name, extent) in own.chain(aliases) {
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

    /// `symbol`, then the other symbols with its name, unless there are more than `most` in all. Also returns whether a
    /// source file tells some of them apart.
    pub(super) fn namesakes(&mut self, symbol: SymbolIndex, most: usize) -> (Vec<SymbolIndex>, bool) {
        let is_large = self.is_large();
        let Symbols { lazy, namesakes, whole, .. } = &mut self.symbols;
        let own = &self.facts.symbols[symbol.index()];
        let (table, others): (&[Symbol], Vec<usize>) = match lazy.as_mut().filter(|_| is_large) {
            Some(SymbolTable { symbols: table, .. }) => {
                let candidates = namesakes.get_or_insert_with(|| Namesakes::candidates(table));
                let position = own.start().and_then(|start| find(table, start)).filter(|&at| table[at].raw == own.raw);
                let others = position.into_iter().flat_map(|position| candidates.of(position).skip(1));
                let others = others.filter(|&at| name_of(&mut table[at]) == &*own.name).take(most).collect();
                (table, others)
            }
            None => {
                let table = &self.facts.symbols[..*whole];
                let namesakes = namesakes.get_or_insert_with(|| Namesakes::new(table));
                (table, namesakes.of(symbol.index()).skip(1).take(most).collect())
            }
        };
        let has_origins = own.origin.is_some() || others.iter().any(|&at| table[at].origin.is_some());
        let mut group = vec![symbol];
        if others.len() < most {
            group.extend(others.into_iter().map(|at| if is_large { self.meet(at) } else { SymbolIndex::new(at) }));
        }
        (group, has_origins)
    }

    /// The function that a symbol belongs to. All symbols of that name are assigned together, so that whether a label
    /// includes a file does not depend on which of them were sampled.
    pub(super) fn function_of(&mut self, symbol: SymbolIndex, debug: &LazyDebug<'_>) -> FunctionIndex {
        if let Some(function) = self.facts.symbols[symbol.index()].function {
            return function;
        }
        let (group, has_namesakes) = if names::is_rust(&self.facts.symbols[symbol.index()].raw) {
            (vec![symbol], false)
        } else {
            self.namesakes(symbol, MOST_NAMESAKES_LOOKED_UP)
        };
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
