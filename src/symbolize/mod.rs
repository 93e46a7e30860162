//! Resolves each distinct location once, to a function, an inline chain, a line and an instruction.

mod advice;
mod areas;
pub mod costs;
mod cycles;
mod diagnostics;
pub mod functions;
pub mod identify;
mod instructions;
mod places;
mod source_lines;
pub mod sums;
mod symbols;

use std::cell::OnceCell;

use anyhow::Result;

use crate::binary::debug::{DebugInfo, Scope, Storage};
use crate::binary::sources::SourceFinder;
use crate::binary::symbols::{ReadTable, find as find_symbol};
use crate::binary::{Binary, Code};
use crate::model::facts::{
    Changes, Counts, EpmScope, Evidence, Facts, FileIndex, FunctionIndex, InlineChain, InlineChainIndex, Module,
    PlaceIndex, SymbolIndex,
};
use crate::model::{
    Description, DiagnosticKind, EventIndex, Interner, Map, ModuleKind, ModuleRef, ModuleWarning, Position, Set,
    interrupt,
};
use crate::store::facts::NewText;
use functions::Functions;
use symbols::Symbols;
pub use symbols::hash_ahead;

/// What one run needs of one binary.
pub struct Request<'a> {
    pub reference: &'a ModuleRef,
    pub binary: &'a Binary,
    pub wants: Vec<WantedPosition<'a>>,
    /// The sampled weights, as an index into `wants`, an event and a weight.
    pub sampled: Vec<(usize, EventIndex, i64)>,
    pub event_weights: &'a [i64],
    pub scope: EpmScope,
    pub sources: &'a SourceFinder,
}

pub struct WantedPosition<'a> {
    pub position: &'a Position,
    pub description: Option<&'a Description>,
}

pub struct Update {
    pub facts: Facts,
    pub changes: Changes,
    /// In order of file.
    pub texts: Vec<NewText>,
    /// One for each of the request's wants.
    pub places: Vec<PlaceIndex>,
    pub warnings: Vec<ModuleWarning>,
}

/// The state of resolving one binary. Its methods are spread over this folder, one file for each step.
struct Resolver<'a> {
    request: &'a Request<'a>,
    facts: Facts,
    changes: Changes,
    symbols: Symbols,
    functions: Functions,
    files: Map<String, FileIndex>,
    inlined: Map<(SymbolIndex, Scope), FunctionIndex>,
    inline_chains: Interner<InlineChain>,
    chains_by_functions: Map<Vec<FunctionIndex>, InlineChainIndex>,
    lines: Set<(FileIndex, u32)>,
    warnings: Vec<ModuleWarning>,
}

/// A binary's DWARF, which is parsed only if something new must be looked up.
struct LazyDebug<'a> {
    binary: &'a Binary,
    storage: &'a Storage,
    loaded: OnceCell<Result<Option<DebugInfo<'a>>>>,
}

impl<'a> LazyDebug<'a> {
    fn get(&self) -> Option<&DebugInfo<'a>> {
        self.loaded.get_or_init(|| DebugInfo::load(self.binary, self.storage)).as_ref().ok()?.as_ref()
    }

    fn problem(&self) -> Option<String> {
        match self.loaded.get()? {
            Ok(debug) => debug.as_ref()?.first_error().map(|error| error.to_string()),
            Err(error) => Some(format!("{error:#}")),
        }
    }
}

/// Whether [`resolve`] may work all of a stored binary's facts out again. If not, it can do with outlines of their code.
pub fn may_start_afresh(stored: &Module, binary: &Binary) -> bool {
    let is_complete = stored.settled && (stored.has_inlines || !stored.has_lines);
    !is_complete
        || binary.evidence() > stored.evidence
        || binary.code.is_some() && !stored.has_code
        || binary.all_symbols
}

/// Adds to a binary's facts what a run needs and they lack. If the files at hand are better than
/// those that the facts came from, all of them are worked out again.
pub fn resolve(facts: Facts, request: &Request<'_>) -> Result<Update> {
    let storage = Storage::default();
    let debug = LazyDebug { binary: request.binary, storage: &storage, loaded: OnceCell::new() };
    let mut resolver = Resolver::new(facts, request)?;
    let evidence = resolver.upgrade(&debug)?;
    let known = resolver.facts.places.len();
    let places = resolver.add_places(&debug);
    if resolver.facts.places.len() > known && evidence < resolver.facts.module.evidence {
        resolver.facts.module.settled = false;
    }
    interrupt::check()?;
    resolver.add_instructions(&places, &debug);
    interrupt::check()?;
    let new_symbols = resolver.changes.stored.symbols.max(resolver.symbols.whole_count());
    symbols::add_code_hashes(resolver.code(), &mut resolver.facts.symbols[new_symbols..]);
    request.binary.release();
    let texts = resolver.add_source_lines();
    Ok(resolver.finish(places, texts, &debug))
}

impl<'a> Resolver<'a> {
    fn new(mut facts: Facts, request: &'a Request<'a>) -> Result<Self> {
        let stored = Counts {
            symbols: facts.symbols.len(),
            functions: facts.functions.len(),
            files: facts.files.len(),
            places: facts.places.len(),
        };
        Ok(Self {
            request,
            changes: Changes { stored, ..Changes::default() },
            symbols: Symbols::new(&facts)?,
            functions: Functions::new(&facts.functions),
            files: facts
                .files
                .iter()
                .enumerate()
                .map(|(index, file)| (file.path.clone(), FileIndex::new(index)))
                .collect(),
            inline_chains: std::mem::take(&mut facts.inline_chains).into_iter().collect(),
            inlined: Map::default(),
            chains_by_functions: Map::default(),
            lines: Set::default(),
            warnings: Vec::new(),
            facts,
        })
    }

    fn code(&self) -> Option<&'a Code> {
        self.request.binary.code.as_deref()
    }

    fn is_kernel(&self) -> bool {
        matches!(self.request.reference.kind, ModuleKind::Kernel | ModuleKind::KernelModule)
    }

    /// Resolves the stored facts again if the files found now improve on them. Returns the evidence of those files.
    fn upgrade(&mut self, debug: &LazyDebug<'_>) -> Result<Evidence> {
        let stored = self.facts.module.clone();
        let mut evidence = self.request.binary.evidence();
        let mut table = None;
        let gains_code = self.code().is_some() && !stored.has_code;
        // Read the symbol table if the evidence is better, or if the code is new, as PLT stubs are named from the code.
        if evidence > stored.evidence || (gains_code && evidence == stored.evidence && evidence > Evidence::None) {
            // Read the symbol table and parse the DWARF in parallel: they are the two slowest steps, and independent.
            let mut outcome = None;
            let (binary, demangling) = (self.request.binary, self.demangling());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| {
                    let mut table = binary.symbol_table(demangling);
                    table.iter_mut().for_each(|table| symbols::hash_ahead(binary.code.as_deref(), table));
                    outcome = Some(table);
                });
                if evidence == Evidence::Lines && debug.get().is_none() {
                    evidence = Evidence::SymbolTable;
                }
            });
            table = outcome.and_then(|outcome| self.keep_or_report(outcome));
            evidence = if table.is_some() { evidence } else { Evidence::None };
        }
        let gains_inlines = || stored.has_lines && !stored.has_inlines && self.finds_split_dwarf(debug);
        let settles = evidence == stored.evidence && evidence > Evidence::None && (!stored.settled || gains_inlines());
        let unpacks = self.is_large() && self.request.binary.all_symbols && evidence >= stored.evidence;
        if evidence > stored.evidence || gains_code || settles || unpacks {
            let module = &mut self.facts.module;
            module.settled = evidence >= stored.evidence;
            module.evidence = evidence.max(stored.evidence);
            module.has_code |= gains_code;
            module.has_inlines |= evidence == Evidence::Lines;
            self.start_afresh(table.filter(|_| evidence >= stored.evidence), debug)?;
        }
        Ok(evidence)
    }

    fn keep_or_report<T>(&mut self, table: Result<T>) -> Option<T> {
        let file = self
            .request
            .binary
            .kallsyms
            .as_ref()
            .map_or(self.request.reference.path.clone(), |list| list.path.display().to_string());
        let report = |error: anyhow::Error| {
            self.warnings.push(ModuleWarning::new(DiagnosticKind::BadBinary, format!("{file}: {error:#}")))
        };
        table.map_err(report).ok()
    }

    fn finds_split_dwarf(&self, debug: &LazyDebug<'_>) -> bool {
        debug.get().is_some_and(|debug| {
            let mut calls = Vec::new();
            self.facts
                .places
                .iter()
                .filter_map(|place| place.address)
                .for_each(|address| debug.calls(address, &mut calls));
            !debug.lacks_split_dwarf()
        })
    }

    /// Resolves the stored places and instructions again. An old name is kept if the new files give less detail.
    fn start_afresh(&mut self, table: Option<ReadTable>, debug: &LazyDebug<'_>) -> Result<()> {
        debug_assert!(self.facts.outlines.is_empty(), "`may_start_afresh` asks for all instructions");
        let old = Facts {
            places: std::mem::take(&mut self.facts.places),
            functions: std::mem::take(&mut self.facts.functions),
            instructions: std::mem::take(&mut self.facts.instructions),
            inline_chains: std::mem::take(&mut self.inline_chains).into_iter().collect(),
            files: self.facts.files.clone(),
            ..Facts::new(self.facts.module.clone())
        };
        self.changes = Changes {
            is_reset: true,
            affects_stored_runs: !old.places.is_empty(),
            stored: Counts { files: self.changes.stored.files, ..Counts::default() },
            ..Changes::default()
        };
        self.functions = Functions::default();
        if self.code().is_some() || self.facts.segments.0.is_empty() {
            self.facts.segments = self.request.binary.segments();
        }
        let old_symbols = self.replace_symbols(table)?;
        for place in &old.places {
            let covering = place.address.and_then(|address| find_symbol(&old_symbols, address));
            let description =
                Description { symbol: covering.and_then(|index| old_symbols[index].extent), ..old.describe(place) };
            self.add_place(&place.position, Some(&description), true, debug);
        }
        self.restore_instructions(old, debug);
        Ok(())
    }

    fn finish(mut self, places: Vec<PlaceIndex>, texts: Vec<NewText>, debug: &LazyDebug<'_>) -> Update {
        self.changes.functions.extend(self.functions.label(&mut self.facts.functions));
        if let Some(problem) = debug.problem() {
            let path =
                self.request.binary.dwarf.as_ref().map(|file| file.path.display().to_string()).unwrap_or_default();
            self.warnings.push(ModuleWarning::new(
                DiagnosticKind::BadDebugInfo,
                format!("the debug information in {path} is damaged: {problem}"),
            ));
        }
        let Self { mut facts, mut changes, inline_chains, warnings, .. } = self;
        let lacks_split_dwarf = debug.loaded.get().is_some() && debug.get().is_some_and(DebugInfo::lacks_split_dwarf);
        let module = &mut facts.module;
        module.has_symbols = !facts.symbols.is_empty() || !facts.blocks.is_empty();
        module.has_lines = module.evidence == Evidence::Lines || !facts.files.is_empty();
        module.has_inlines = if module.evidence == Evidence::Lines {
            module.has_inlines && !lacks_split_dwarf
        } else {
            module.has_lines
        };
        facts.inline_chains = inline_chains.into_iter().collect();
        changes.compilers = debug.loaded.get().and_then(|_| debug.get()).map(DebugInfo::compilers).unwrap_or_default();
        changes.symbols.sort_unstable();
        changes.symbols.dedup();
        Update { facts, changes, texts, places, warnings }
    }
}
