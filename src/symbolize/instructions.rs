//! Decodes hot functions whole, and the sampled instructions of the others.

use std::sync::Mutex;

use itertools::Itertools;
use rayon::prelude::*;

use super::{LazyDebug, Resolver};
use crate::binary::{Code, Mode};
use crate::disasm::{Cache, Disassembler};
use crate::model::facts::{
    EpmScope, Facts, Frame, FunctionIndex, InlineChain, InlineChainIndex, Instruction, PlaceIndex, SymbolIndex,
};
use crate::model::instruction::Decoded;
use crate::model::{Address, EventIndex, Map, Set, limits};

/// A function with more symbols than this, as a generic one may have, is listed only where it was sampled.
const MOST_PIECES: usize = 16;
/// Lone instructions are decoded in batches of this many.
const BATCH: usize = 2048;

enum Job {
    Whole(Address, u64),
    Lone(Vec<Address>),
}

impl Resolver<'_> {
    pub(super) fn add_instructions(&mut self, places: &[PlaceIndex], debug: &LazyDebug<'_>) {
        let request = self.request;
        let Some(code) = self.code().filter(|_| request.scope != EpmScope::None) else { return };
        let sampled = self.sampled_addresses(places);
        let whole = self.hot_symbols(places, &sampled);
        let mut jobs = Vec::new();
        for &index in &whole {
            let symbol = &mut self.facts.symbols[index.index()];
            symbol.is_decoded = true;
            jobs.extend(symbol.extent.map(|(start, size)| Job::Whole(start, size)));
            self.changes.symbols.push(index);
        }
        let lone = sampled.iter().filter(|(address, _, symbol)| {
            !symbol.is_some_and(|symbol| self.facts.symbols[symbol.index()].is_decoded)
                && !self.has_instruction(*address)
        });
        jobs.extend(
            lone.map(|(address, ..)| *address).chunks(BATCH).into_iter().map(|batch| Job::Lone(batch.collect())),
        );
        if jobs.is_empty() {
            return;
        }
        let file = request.binary.symbols.as_ref().or(request.binary.image.as_ref());
        let batches = decode(&jobs, code, &file.map(|file| Mode::changes(file)).unwrap_or_default());
        let mut new = Vec::with_capacity(batches.iter().map(Vec::len).sum::<usize>() + self.facts.instructions.len());
        let mut batches = batches.into_iter();
        for (symbol, batch) in whole.into_iter().zip(batches.by_ref()) {
            let function = self.function_of(symbol, debug);
            self.list_lines(symbol, debug);
            for decoded in batch {
                if !self.has_instruction(decoded.address) {
                    new.push(self.annotate(decoded, function, Some(symbol), debug));
                }
            }
        }
        let mut sampled = sampled.into_iter();
        for decoded in batches.flatten() {
            let found = sampled.find(|(address, ..)| *address == decoded.address);
            new.extend(found.map(|(_, function, symbol)| self.annotate(decoded, function, symbol, debug)));
        }
        new.append(&mut self.facts.instructions);
        // Instructions are large, so this sorts their keys and then moves each once.
        new.sort_by_cached_key(|instruction| instruction.decoded.address);
        new.dedup_by_key(|instruction| instruction.decoded.address);
        self.facts.instructions = new;
    }

    fn has_instruction(&self, address: Address) -> bool {
        self.facts.instructions.binary_search_by_key(&address, |known| known.decoded.address).is_ok()
            || self.facts.is_outlined(address)
    }

    /// In order of address.
    fn sampled_addresses(&mut self, places: &[PlaceIndex]) -> Vec<(Address, FunctionIndex, Option<SymbolIndex>)> {
        let sampled = self.request.sampled.iter().map(|&(want, ..)| (want, &self.facts.places[places[want].index()]));
        let sampled = sampled.filter_map(|(want, place)| Some((place.address?, place.function(), want)));
        let sampled: Vec<_> = sampled.sorted_unstable().dedup_by(|a, b| a.0 == b.0).collect();
        let with_symbol = |(address, function, want): (Address, FunctionIndex, usize)| {
            let described =
                self.request.wants[want].description.and_then(|said| Some((said.symbol?, &said.frames.last()?.name)));
            let symbol = self
                .symbol_at(address)
                .or_else(|| described.map(|(extent, name)| self.loose_symbol(Some(extent), name)));
            (address, function, symbol)
        };
        sampled.into_iter().map(with_symbol).collect()
    }

    /// The symbols that should be decoded in full, and have not been yet.
    fn hot_symbols(
        &mut self,
        places: &[PlaceIndex],
        sampled: &[(Address, FunctionIndex, Option<SymbolIndex>)],
    ) -> Vec<SymbolIndex> {
        let request = self.request;
        let mut weights: Map<(FunctionIndex, EventIndex), i64> = Map::default();
        for &(want, event, weight) in &request.sampled {
            *weights.entry((self.facts.places[places[want].index()].function(), event)).or_default() += weight;
        }
        let hot = weights
            .into_iter()
            .filter(|&((_, event), weight)| request.scope.lists_whole(weight, request.event_weights[event.index()]));
        let hot: Set<FunctionIndex> = hot.map(|((function, _), _)| function).collect();
        let mut symbols = Vec::new();
        for (function, symbol) in sampled.iter().filter_map(|&(_, function, symbol)| Some((function, symbol?))).dedup()
        {
            if hot.contains(&function) {
                let (pieces, _) = self.namesakes(symbol, MOST_PIECES);
                symbols.extend(
                    pieces
                        .into_iter()
                        .filter(|piece| self.facts.symbols[piece.index()].function.is_none_or(|own| own == function)),
                );
            }
        }
        let is_wanted = |index: &SymbolIndex| {
            let symbol = &self.facts.symbols[index.index()];
            !symbol.is_decoded && symbol.extent.is_some_and(|(_, size)| size <= limits::FUNCTION_BYTES)
        };
        symbols.into_iter().filter(is_wanted).sorted_unstable().dedup().collect()
    }

    fn annotate(
        &mut self,
        decoded: Decoded,
        function: FunctionIndex,
        symbol: Option<SymbolIndex>,
        debug: &LazyDebug<'_>,
    ) -> Instruction {
        let frames = if debug.get().is_some() { self.frames_at(decoded.address, symbol, debug) } else { Vec::new() };
        let is_inside =
            |target: Address| symbol.is_some_and(|symbol| self.facts.symbols[symbol.index()].covers(target));
        let target_name =
            decoded.target().filter(|&target| !is_inside(target)).and_then(|target| self.name_at(target, symbol));
        let line = frames.first().and_then(|frame| frame.line);
        self.lines.extend(line.map(|line| (line.file, line.number)));
        Instruction { decoded, function, target_name, line, inlined: self.inline_chain(&frames), is_stored: false }
    }

    fn inline_chain(&mut self, frames: &[Frame]) -> Option<InlineChainIndex> {
        let (_, inlined) = frames.split_last().filter(|(_, inlined)| !inlined.is_empty())?;
        let functions: Vec<_> = inlined.iter().map(|frame| frame.function).collect();
        Some(*self.chains_by_functions.entry(functions).or_insert_with_key(|functions| {
            let names = functions
                .iter()
                .map(|function| self.facts.functions[function.index()].name.replace('\n', " "))
                .join("\n");
            InlineChainIndex::new(self.inline_chains.insert_full(InlineChain(names)).0)
        }))
    }

    /// Gives the stored instructions their new names and lines. They are not decoded again, as the code may no longer
    /// be available.
    pub(super) fn restore_instructions(&mut self, old: Facts, debug: &LazyDebug<'_>) {
        for before in old.instructions {
            let symbol = self.symbol_at(before.decoded.address);
            let function = self.frames_at(before.decoded.address, symbol, debug).last().map(|frame| frame.function);
            let function =
                function.unwrap_or_else(|| self.function_named(&old.functions[before.function.index()].name));
            let mut instruction = self.annotate(before.decoded, function, symbol, debug);
            if instruction.line.is_none() {
                let chain = before
                    .inlined
                    .map(|chain| self.inline_chains.insert_full(old.inline_chains[chain.index()].clone()).0);
                (instruction.line, instruction.inlined) = (before.line, chain.map(InlineChainIndex::new));
            }
            self.facts.instructions.push(instruction);
        }
    }
}

/// Each job's instructions. The threads pass their caches on from job to job.
fn decode(jobs: &[Job], code: &Code, modes: &[(Address, Mode)]) -> Vec<Vec<Decoded>> {
    let caches: Mutex<Vec<Cache>> = Mutex::default();
    let run = |disassembler: &mut Option<Disassembler<'_>>, job: &Job| {
        let Some(disassembler) = disassembler else { return Vec::new() };
        let mut cache = caches.lock().ok().and_then(|mut caches| caches.pop()).unwrap_or_default();
        let decoded = match job {
            Job::Whole(start, size) => disassembler.all(*start, *size, &mut cache),
            Job::Lone(addresses) => {
                addresses.iter().filter_map(|&address| disassembler.one(address, &mut cache)).collect()
            }
        };
        if let Ok(mut caches) = caches.lock() {
            caches.push(cache);
        }
        decoded
    };
    jobs.par_iter().map_init(|| Disassembler::new(code, modes), run).collect()
}
