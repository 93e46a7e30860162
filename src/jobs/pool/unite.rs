//! The union of what two databases know about one binary.
//!
//! "Ours" is the database being written, and "theirs" the one being read. The side with the better debug information
//! supplies the symbols and functions. Our places and files keep their indexes, as stored runs refer to them.

use anyhow::Result;
use itertools::Itertools;

use super::rename::Renaming;
use crate::model::facts::*;
use crate::model::{Interner, Map, ModuleRef, Position};
use crate::symbolize::functions::{self, Definition, Functions};

const OURS: usize = 0;
const THEIRS: usize = 1;

pub struct United {
    pub facts: Facts,
    /// The number that each of their files now has.
    pub their_files: Vec<FileIndex>,
    /// The files whose text must be copied from their database.
    pub their_texts: Vec<FileIndex>,
    pub adds_anything: bool,
    /// Whether a side's runs now have other sums or diagnostics.
    pub alters_ours: bool,
    pub alters_theirs: bool,
}

/// `reference` is the binary as some recording described it.
pub fn unite(mut ours: Facts, mut theirs: Facts, reference: &ModuleRef) -> Result<United> {
    let (before, stored_files) = ((ours.module.clone(), sizes(&ours)), ours.files.len());
    let places_ours = take_repo_files(&mut ours, &theirs);
    let (their_files, their_texts, lacks_texts) = share_files(&mut ours, &mut theirs);
    let sides = [ours, theirs];
    let rank = |side: usize| (quality(&sides[side]), sides[side].module.has_code);
    let better = if rank(THEIRS) > rank(OURS) || sides[OURS].places.is_empty() && rank(THEIRS) == rank(OURS) {
        THEIRS
    } else {
        OURS
    };
    let mut alters = [better == THEIRS || their_texts.iter().any(|file| file.index() < stored_files), lacks_texts];
    alters[OURS] |= places_ours;
    alters[1 - better] |= quality(&sides[OURS]) != quality(&sides[THEIRS]);

    let (base, other) = (&sides[better], &sides[1 - better]);
    let mut facts = Facts { module: module(&sides, better), places: Vec::new(), ..base.clone() };
    if facts.segments.0.is_empty() || other.module.has_code && !base.module.has_code {
        facts.segments = other.segments.clone();
    }
    // Keep the other side's functions only if its evidence is equal. Otherwise its places are resolved again below.
    let functions = (other.module.evidence == base.module.evidence).then(|| add_functions(&mut facts, other));
    add_symbols(&mut facts, other, functions.as_deref());
    let function = |side: usize, own: FunctionIndex| match &functions {
        _ if side == better => Some(own),
        functions => Some(functions.as_ref()?[own.index()]),
    };

    let mut renaming = Renaming::default();
    let mut places = Vec::new();
    let mut is_settled = true;
    for (side, place) in best_places(&sides, &mut alters) {
        is_settled &= sides[side].module.settled && quality(&sides[side]) == quality(base);
        let gains_address =
            place.address.is_none() && place.offset.is_some_and(|offset| facts.segments.address(offset).is_some());
        let frame = |frame: &Frame| Some(Frame { function: function(side, frame.function)?, line: frame.line });
        let frames = place.frames.iter().map(frame).collect::<Option<_>>().filter(|_| !gains_address);
        if frames.is_none() {
            renaming.add_place(places.len(), place, &sides[side], &facts);
            alters = [alters[OURS] || places.len() < sides[OURS].places.len(), true];
        }
        places.push(Place { frames: frames.unwrap_or_default(), ..place.clone() });
    }
    for (index, own) in add_instructions(&mut facts, other) {
        match function(1 - better, own) {
            Some(function) => facts.instructions[index].function = function,
            None => renaming.add_instruction(index, &facts.instructions[index], &other.functions[own.index()]),
        }
    }
    let mut facts = renaming.apply(facts, places, reference)?;
    facts.module.settled = is_settled;
    facts.instructions.sort_by_key(|instruction| instruction.decoded.address);
    facts.instructions.iter_mut().for_each(|instruction| instruction.is_stored = false);
    let adds_anything = alters[OURS] || before != (facts.module.clone(), sizes(&facts));
    let [alters_ours, alters_theirs] = alters;
    Ok(United { facts, their_files, their_texts, adds_anything, alters_ours, alters_theirs })
}

fn quality(facts: &Facts) -> (Evidence, bool) {
    (facts.module.evidence, facts.module.has_inlines && facts.module.evidence == Evidence::Lines)
}

fn sizes(facts: &Facts) -> [usize; 6] {
    let with_line = facts.instructions.iter().filter(|instruction| instruction.line.is_some()).count();
    [
        facts.symbols.len(),
        facts.functions.len(),
        facts.files.len(),
        facts.places.len(),
        facts.instructions.len(),
        with_line,
    ]
}

fn module(sides: &[Facts; 2], better: usize) -> Module {
    let [ours, theirs] = [&sides[OURS].module, &sides[THEIRS].module];
    Module {
        arch: sides[better].module.arch.clone().or_else(|| sides[1 - better].module.arch.clone()),
        id_source: ours.id_source.min(theirs.id_source),
        code_hash: ours.code_hash.clone().or_else(|| theirs.code_hash.clone()),
        evidence: sides[better].module.evidence,
        has_inlines: sides[better].module.has_inlines,
        has_code: ours.has_code || theirs.has_code,
        ..ours.clone()
    }
}

/// Gives our files the places in the repository that only they know. Returns whether there were any.
fn take_repo_files(ours: &mut Facts, theirs: &Facts) -> bool {
    let known: Map<&str, _> = theirs.files.iter().map(|file| (file.path.as_str(), &file.in_repository)).collect();
    let unplaced = ours.files.iter_mut().filter(|file| file.in_repository.is_none());
    unplaced.fold(false, |any, file| file.place(known.get(file.path.as_str()).and_then(|&it| it.clone())) | any)
}

/// Gives both sides one list of source files. Returns the new index of each of their files, the files for which they
/// have the better text, and whether we have the better text for any.
fn share_files(ours: &mut Facts, theirs: &mut Facts) -> (Vec<FileIndex>, Vec<FileIndex>, bool) {
    let mut paths: Interner<String> = ours.files.iter().map(|file| file.path.clone()).collect();
    let worth = |file: &SourceFile| (file.has_text, file.has_text && !file.is_doubtful);
    let (mut numbers, mut texts, mut lacks_texts) = (Vec::new(), Vec::new(), false);
    for file in &theirs.files {
        let (index, is_new) = paths.insert_full(file.path.clone());
        if is_new {
            ours.files.push(SourceFile { has_text: false, is_doubtful: false, ..file.clone() });
        }
        lacks_texts |= worth(&ours.files[index]) > worth(file);
        if worth(file) > worth(&ours.files[index]) {
            (ours.files[index].has_text, ours.files[index].is_doubtful) = (file.has_text, file.is_doubtful);
            texts.push(FileIndex::new(index));
        }
        numbers.push(FileIndex::new(index));
    }
    let of_frames = theirs.places.iter_mut().flat_map(|place| &mut place.frames).map(|frame| &mut frame.line);
    let lines = of_frames.chain(theirs.instructions.iter_mut().map(|instruction| &mut instruction.line));
    lines.flatten().for_each(|line| line.file = numbers[line.file.index()]);
    theirs.files.clone_from(&ours.files);
    (numbers, texts, lacks_texts)
}

/// Returns the number that each of `other`'s functions now has.
fn add_functions(facts: &mut Facts, other: &Facts) -> Vec<FunctionIndex> {
    let mut table = Functions::new(&facts.functions);
    let namesakes = other.functions.iter().counts_by(|function| &function.name);
    let add = |function: &Function| {
        let Function { name, origin, decl_file, decl_line, .. } = function;
        let is_set_apart = namesakes[name] > 1 || origin.is_some() && decl_file.is_none();
        let listed_in = is_set_apart.then_some(origin.as_deref());
        let (decl_file, decl_column) = (decl_file.as_deref(), functions::column_in(origin.as_deref()));
        let definition = Definition { name, decl_file, decl_line: *decl_line, decl_column, listed_in };
        table.intern(&definition, &mut facts.functions)
    };
    let numbers = other.functions.iter().map(add).collect();
    table.label(&mut facts.functions);
    numbers
}

/// Merges in `other`'s symbols. `functions` maps its function indexes to the new ones, and is `None` if its evidence is
/// worse, in which case no symbol is added.
fn add_symbols(facts: &mut Facts, other: &Facts, functions: Option<&[FunctionIndex]>) {
    let known: Map<_, _> =
        facts.symbols.iter().enumerate().map(|(at, symbol)| ((symbol.start(), &*symbol.raw), at)).collect();
    let twins = other.symbols.iter().map(|symbol| known.get(&(symbol.start(), &*symbol.raw)).copied()).collect_vec();
    for (symbol, twin) in other.symbols.iter().zip(twins) {
        let function = symbol.function.zip(functions).map(|(own, numbers)| numbers[own.index()]);
        match twin.map(|twin| &mut facts.symbols[twin]) {
            Some(twin) => {
                (twin.function, twin.code_hash) = (twin.function.or(function), twin.code_hash.or(symbol.code_hash));
                twin.is_decoded |= symbol.is_decoded && symbol.extent == twin.extent;
                twin.is_listed |= symbol.is_listed;
            }
            None if functions.is_some() => facts.symbols.push(Symbol { function, is_loose: true, ..symbol.clone() }),
            None => {}
        }
    }
    // A large binary has rows only for the aliases of the symbols that were met.
    if functions.is_some() && !facts.blocks.is_empty() {
        facts.aliases.extend(other.aliases.iter().cloned());
    }
}

/// For each position, the more detailed of the two sides' places, with its side. Our positions come first, in their
/// stored order.
fn best_places<'a>(sides: &'a [Facts; 2], alters: &mut [bool; 2]) -> Vec<(usize, &'a Place)> {
    let worth = |side: usize, place: &Place| {
        let facts = &sides[side];
        (facts.is_named(place), place.line().is_some(), quality(facts), facts.module.settled, place.address.is_some())
    };
    let mut best = sides[OURS].places.iter().map(|place| (OURS, place)).collect_vec();
    let ours: Map<&Position, usize> = best.iter().enumerate().map(|(at, (_, place))| (&place.position, at)).collect();
    for place in &sides[THEIRS].places {
        let Some(&at) = ours.get(&place.position) else {
            best.push((THEIRS, place));
            continue;
        };
        let order = worth(THEIRS, place).cmp(&worth(OURS, &sides[OURS].places[at]));
        alters[OURS] |= order.is_gt();
        alters[THEIRS] |= order.is_lt();
        if order.is_gt() {
            best[at] = (THEIRS, place);
        }
    }
    best
}

/// Adds the instructions that only `other` has, or has a line for. Returns where each went, and its function in `other`.
fn add_instructions(facts: &mut Facts, other: &Facts) -> Vec<(usize, FunctionIndex)> {
    let mut chains: Interner<InlineChain> = std::mem::take(&mut facts.inline_chains).into_iter().collect();
    let (sorted, mut added) = (facts.instructions.len(), Vec::new());
    for instruction in &other.instructions {
        let twin = facts.instructions[..sorted]
            .binary_search_by_key(&instruction.decoded.address, |known| known.decoded.address);
        if twin.is_ok_and(|at| facts.instructions[at].line.is_some() || instruction.line.is_none()) {
            continue;
        }
        let chain = instruction.inlined.map(|chain| chains.insert_full(other.inline_chains[chain.index()].clone()).0);
        let copy = Instruction { inlined: chain.map(InlineChainIndex::new), ..instruction.clone() };
        added.push((twin.unwrap_or(facts.instructions.len()), instruction.function));
        match twin {
            Ok(at) => facts.instructions[at] = copy,
            Err(_) => facts.instructions.push(copy),
        }
    }
    facts.inline_chains = chains.into_iter().collect();
    added
}
