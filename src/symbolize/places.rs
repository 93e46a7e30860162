//! From a position to an address and its frames, by the binary or by what the profile says.

use itertools::Itertools;
use rayon::prelude::*;

use super::functions::Definition;
use super::{LazyDebug, Resolver};
use crate::binary::debug::{Call, DebugInfo, SourceLine, tidy_path};
use crate::binary::{Arch, names};
use crate::model::facts::{FileIndex, Frame, FunctionIndex, Line, Place, PlaceIndex, SourceFile, SymbolIndex};
use crate::model::{
    Address, DescribedFrame, Description, DiagnosticKind, FileOffset, Map, Position, UNKNOWN, limits, runtime,
};

/// How many instructions back the nearest line is looked for.
const NEAREST_LINE_STEPS: u64 = 128;

/// How much is known about a place, least first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Nothing,
    Name,
    Line,
}

impl Resolver<'_> {
    /// The place of each of the request's wants.
    pub(super) fn add_places(&mut self, debug: &LazyDebug<'_>) -> Vec<PlaceIndex> {
        let request = self.request;
        let stored = self.facts.places.iter().enumerate();
        let stored = stored.map(|(index, place)| (place.position.clone(), PlaceIndex::new(index)));
        let stored: Map<Position, PlaceIndex> = stored.collect();
        self.facts.places.reserve(request.wants.len().saturating_sub(stored.len()));
        let is_verified =
            !request.binary.warnings.iter().any(|warning| warning.kind == DiagnosticKind::BuildIdUnverified);
        let mut places = vec![PlaceIndex(0); request.wants.len()];
        // In order of position, so that the rows of a function lie together.
        let mut order: Vec<_> =
            request.wants.iter().enumerate().map(|(index, want)| (want.position.clone(), index)).collect();
        order.par_sort_unstable();
        for alike in order.chunk_by(|a, b| a.0 == b.0) {
            let mut known = stored.get(&alike[0].0).copied();
            for (position, index) in alike {
                let description = request.wants[*index].description;
                places[*index] = match known {
                    Some(place) => self.improve(place, description, debug),
                    None => *known.insert(self.add_place(position, description, is_verified, debug)),
                };
            }
        }
        places
    }

    /// Replaces a stored place if this profile describes it in more detail.
    fn improve(&mut self, index: PlaceIndex, description: Option<&Description>, debug: &LazyDebug<'_>) -> PlaceIndex {
        let old = &self.facts.places[index.index()];
        if description.map_or(Detail::Nothing, described_detail) > self.detail(&old.frames) {
            self.add_place(&old.position.clone(), description, true, debug);
            self.facts.places.swap_remove(index.index());
            self.changes.places.push(index);
            self.changes.affects_stored_runs = true;
        }
        index
    }

    pub(super) fn add_place(
        &mut self,
        position: &Position,
        description: Option<&Description>,
        is_verified: bool,
        debug: &LazyDebug<'_>,
    ) -> PlaceIndex {
        let described_address = description.and_then(|description| description.address);
        let mut address = match position {
            Position::Offset(offset) => self.facts.segments.address(*offset),
            Position::Address(address) => Some(*address),
            Position::Symbol { name, offset } if &**name == Position::IMAGE_START => {
                self.request.binary.any_file().map(|file| file.image_start.plus(*offset))
            }
            Position::Symbol { name, offset } => self.address_past(name, *offset),
            Position::Described(_) | Position::Unknown => None,
        };
        address = address.or(described_address);
        let mut symbol = address.and_then(|address| self.symbol_at(address));
        let description = description.filter(|description| described_detail(description) > Detail::Nothing);
        let (mut frames, mut is_approximate) = (Vec::new(), false);
        // If the file was matched by path alone and its symbol disagrees with the profile's name, it was rebuilt. Trust
        // the profile.
        if !is_verified
            && matches!(position, Position::Offset(_) | Position::Address(_))
            && symbol.zip(description).is_some_and(|(symbol, said)| self.disagrees(symbol, said))
        {
            (address, symbol) = (described_address, None);
        } else if let Some(address) = address {
            (frames, is_approximate) = self.frames_near(address, symbol, debug);
        }
        if let Some(description) =
            description.filter(|description| described_detail(description) > self.detail(&frames))
        {
            (frames, is_approximate) = (self.described_frames(description, symbol, debug), false);
        }
        if frames.is_empty() {
            frames.push(Frame { function: self.function_named(UNKNOWN), line: None });
        }
        self.lines.extend(frames.iter().filter_map(|frame| frame.line).map(|line| (line.file, line.number)));
        symbol.into_iter().for_each(|symbol| self.list_lines(symbol, debug));
        let offset = match position {
            Position::Offset(offset) => Some(*offset),
            Position::Symbol { offset, .. } if address.is_none() && description.is_none() => Some(FileOffset(*offset)),
            _ => address.and_then(|address| self.facts.segments.offset(address)),
        };
        let tier = description.and_then(|description| runtime::Frame::parse(&description.frames.last()?.name).tier);
        self.facts.places.push(Place { position: position.clone(), address, offset, frames, is_approximate, tier });
        PlaceIndex::new(self.facts.places.len() - 1)
    }

    fn disagrees(&self, symbol: SymbolIndex, description: &Description) -> bool {
        let symbol = &self.facts.symbols[symbol.index()];
        let said = description.frames.last().map(|frame| names::base_name(&names::stable_name(&frame.name)));
        let aliases =
            self.facts.aliases.iter().filter(|alias| Some(alias.address) == symbol.start()).map(|alias| &alias.name);
        !std::iter::once(&symbol.name).chain(aliases).any(|name| Some(names::base_name(name)) == said)
    }

    fn detail(&self, frames: &[Frame]) -> Detail {
        match frames {
            [] => Detail::Nothing,
            [.., outer] if self.facts.functions[outer.function.index()].name == UNKNOWN => Detail::Nothing,
            [inner, ..] if inner.line.is_none() => Detail::Name,
            _ => Detail::Line,
        }
    }

    /// The frames at an address, and whether they are those of an earlier one.
    fn frames_near(
        &mut self,
        address: Address,
        symbol: Option<SymbolIndex>,
        debug: &LazyDebug<'_>,
    ) -> (Vec<Frame>, bool) {
        let frames = self.frames_at(address, symbol, debug);
        let lacks_line = frames.first().is_none_or(|frame| frame.line.is_none());
        let start = symbol.and_then(|symbol| self.facts.symbols[symbol.index()].start());
        let Some(start) = start.filter(|_| lacks_line && self.request.reference.nearest_line && debug.get().is_some())
        else {
            return (frames, false);
        };
        let step = match self.request.binary.any_file().map(|file| file.arch) {
            Some(Arch::Arm64) => 4,
            Some(Arch::Arm) => 2,
            _ => 1,
        };
        let earlier =
            (1..=NEAREST_LINE_STEPS).map(|steps| Address(address.0.saturating_sub(steps * step)).max(start)).dedup();
        let nearest =
            earlier.map(|earlier| self.frames_at(earlier, symbol, debug)).find(|frames| frames[0].line.is_some());
        nearest.map_or((frames, false), |frames| (frames, true))
    }

    /// The symbol names the outermost frame. DWARF names those inlined into it, and stands in for a missing symbol.
    pub(super) fn frames_at(
        &mut self,
        address: Address,
        symbol: Option<SymbolIndex>,
        debug: &LazyDebug<'_>,
    ) -> Vec<Frame> {
        let outer = symbol.map(|symbol| self.function_of(symbol, debug));
        let mut calls = Vec::new();
        let Some(debug) = debug.get().inspect(|debug| debug.calls(address, &mut calls)).filter(|_| !calls.is_empty())
        else {
            return Vec::from_iter(outer.map(|function| Frame { function, line: None }));
        };
        let frame = |(level, call): (usize, &Call<'_>)| {
            let function = outer
                .filter(|_| level + 1 == calls.len())
                .unwrap_or_else(|| self.function_of_call(address, symbol, call, debug));
            Frame { function, line: call.line.map(|line| self.line(line)) }
        };
        let mut frames: Vec<Frame> = calls.iter().enumerate().map(frame).collect();
        // Without the split DWARF an inlined function may have no name, so merge its frame into its caller's.
        if debug.lacks_split_dwarf() {
            frames.dedup_by(|outer, inner| {
                let is_nameless = self.facts.functions[inner.function.index()].name == UNKNOWN;
                inner.function = if is_nameless { outer.function } else { inner.function };
                is_nameless
            });
        }
        frames
    }

    fn function_of_call(
        &mut self,
        address: Address,
        symbol: Option<SymbolIndex>,
        call: &Call<'_>,
        debug: &DebugInfo<'_>,
    ) -> FunctionIndex {
        let key = symbol.zip(call.scope);
        if let Some(&function) = key.and_then(|key| self.inlined.get(&key)) {
            return function;
        }
        let declared = call.scope.map(|scope| debug.declaration(address, scope)).unwrap_or_default();
        let function = match &declared.name {
            Some(name) => {
                let definition = Definition {
                    name,
                    decl_file: declared.file.as_deref(),
                    decl_line: declared.line,
                    ..Definition::default()
                };
                self.functions.intern(&definition, &mut self.facts.functions)
            }
            None => self.function_named(UNKNOWN),
        };
        self.inlined.extend(key.map(|key| (key, function)));
        function
    }

    fn described_frames(
        &mut self,
        description: &Description,
        symbol: Option<SymbolIndex>,
        debug: &LazyDebug<'_>,
    ) -> Vec<Frame> {
        let Some((outer, inlined)) = description.frames.split_last() else { return Vec::new() };
        let mut frames: Vec<_> =
            inlined.iter().take(limits::INLINE_DEPTH).chain([outer]).map(|frame| self.described_frame(frame)).collect();
        let last = frames.len() - 1;
        match symbol {
            Some(symbol) => frames[last].function = self.function_of(symbol, debug),
            // Add no loose symbol: the whole table has this one already, though the profile's name was too ambiguous to
            // find it.
            None if self.has_table() && description.symbol.is_none() => {}
            None => {
                let symbol = self.loose_symbol(description.symbol, &outer.name);
                if self.facts.symbols[symbol.index()].function.is_none() {
                    self.set_function(symbol, frames[last].function);
                }
            }
        }
        frames
    }

    fn described_frame(&mut self, frame: &DescribedFrame) -> Frame {
        let name = names::stable_name(&frame.name);
        let frame = frame.with_position_in_name();
        let definition = Definition {
            name: &name,
            decl_file: frame.decl_file.as_deref(),
            decl_line: frame.decl_line,
            decl_column: frame.decl_column,
            listed_in: None,
        };
        let line = frame.file.as_deref().zip(frame.line.filter(|&line| line > 0));
        Frame {
            function: self.functions.intern(&definition, &mut self.facts.functions),
            line: line.map(|(file, number)| self.line(SourceLine { file, number, column: frame.column })),
        }
    }

    pub(super) fn function_named(&mut self, name: &str) -> FunctionIndex {
        self.functions.intern(&Definition { name, ..Definition::default() }, &mut self.facts.functions)
    }

    pub(super) fn line(&mut self, line: SourceLine<'_>) -> Line {
        Line { file: self.file(line.file), number: line.number, column: line.column }
    }

    pub(super) fn file(&mut self, spelling: &str) -> FileIndex {
        if let Some(&index) = self.files.get(spelling) {
            return index;
        }
        let index = *self.files.entry(tidy_path(spelling)).or_insert_with_key(|path| {
            self.facts.files.push(SourceFile {
                path: path.clone(),
                has_text: false,
                is_doubtful: false,
                in_repository: None,
            });
            FileIndex::new(self.facts.files.len() - 1)
        });
        self.files.insert(spelling.to_owned(), index);
        index
    }
}

fn described_detail(description: &Description) -> Detail {
    match description.frames.as_slice() {
        [] => Detail::Nothing,
        [.., outer] if outer.name == UNKNOWN || outer.name.is_empty() => Detail::Nothing,
        [inner, ..] => match &*inner.with_position_in_name() {
            DescribedFrame { file: Some(_), line: Some(1..), .. } => Detail::Line,
            _ => Detail::Name,
        },
    }
}
