//! The filters on frames, which see inlined ones as any other.

use super::rules::{Filter, Pattern};
use crate::model::facts::{Facts, Frame, Instruction, Line, Place, SourceFile};
use crate::model::origin::{is_foreign_binary, is_foreign_source};
use crate::model::sums::Resolved;
use crate::model::{FileOffset, LocationIndex};

/// How many of a location's frames match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    None,
    Some,
    All,
}

/// Some of the frames of one binary.
pub struct Frames {
    /// By function.
    named: Vec<bool>,
    /// By source file, and for the frames that have none.
    in_file: Vec<bool>,
    without_file: bool,
}

impl Frames {
    fn has(&self, frame: &Frame) -> bool {
        let is_in_file = |line: Line| self.in_file.get(line.file.index()) == Some(&true);
        self.named[frame.function.index()] || frame.line.map_or(self.without_file, is_in_file)
    }
}

/// For each binary, the frames of the functions that match a pattern.
pub fn named(patterns: &[Pattern], resolved: &Resolved) -> Vec<Frames> {
    let matches = |name: &str| patterns.iter().any(|pattern| pattern.is_in(name));
    // The shorter forms let `^std::` find `void std::sort<int>(…)`, and `^helper$` find `helper [left.c]`.
    let of = |facts: &Facts| {
        facts.functions.iter().map(|it| matches(&it.label) || matches(&it.name) || matches(&it.base_name)).collect()
    };
    resolved
        .binaries
        .iter()
        .map(|facts| Frames { named: of(facts), in_file: Vec::new(), without_file: false })
        .collect()
}

/// For each binary, the frames that a filter drops.
pub fn removed(filter: &Filter, resolved: &Resolved) -> Vec<Frames> {
    let mut removed = named(&filter.removed, resolved);
    // Where the repository is known, it says what is the project's own. Otherwise the paths do.
    let knows_repository =
        resolved.binaries.iter().flat_map(|facts| &facts.files).any(|file| file.in_repository.is_some());
    for (frames, facts) in removed.iter_mut().zip(&resolved.binaries).filter(|_| filter.only_own_frames) {
        let is_system = facts.module.path.as_deref().is_some_and(is_foreign_binary);
        let is_foreign = |file: &SourceFile| match knows_repository {
            true => file.in_repository.is_none(),
            false => is_system || is_foreign_source(&file.path),
        };
        frames.in_file = facts.files.iter().map(is_foreign).collect();
        // A program that has lines lacks them only in what was linked into it.
        frames.without_file = is_system || facts.module.name.starts_with('[') || !facts.files.is_empty();
    }
    removed
}

/// For each of a run's locations.
pub fn matching(frames: &[Frames], resolved: &Resolved) -> Vec<Matching> {
    let of_location = |index| {
        let (binary, place) = resolved.place(LocationIndex::new(index));
        match place.frames.iter().filter(|frame| frames[binary].has(frame)).count() {
            0 => Matching::None,
            count if count < place.frames.len() => Matching::Some,
            _ => Matching::All,
        }
    };
    (0..resolved.places.len()).map(of_location).collect()
}

/// Drops the removed frames of each place that has others.
pub fn remove_from_places(filter: &Filter, resolved: &mut Resolved) {
    let removed = removed(filter, resolved);
    for (facts, removed) in resolved.binaries.iter_mut().map(std::sync::Arc::make_mut).zip(removed) {
        for place in &mut facts.places {
            if !place.frames.iter().all(|frame| removed.has(frame)) {
                place.frames.retain(|frame| !removed.has(frame));
            }
            move_to_instruction_start(place, &facts.instructions);
        }
    }
}

/// A caller's address lies inside its call, which now has self cost and so must be found among the instructions.
fn move_to_instruction_start(place: &mut Place, instructions: &[Instruction]) {
    let Some(address) = place.address else { return };
    let before = &instructions[..instructions.partition_point(|instruction| instruction.decoded.address <= address)];
    let Some(decoded) = before.last().map(|instruction| &instruction.decoded) else { return };
    let inside = address.0 - decoded.address.0;
    if inside < u64::from(decoded.size) {
        place.address = Some(decoded.address);
        place.offset = place.offset.map(|offset| FileOffset(offset.0.saturating_sub(inside)));
    }
}
