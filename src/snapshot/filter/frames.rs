//! The filters on function names, which see inlined frames as any other.

use super::rules::Pattern;
use crate::model::facts::{Facts, Instruction, Place};
use crate::model::sums::Resolved;
use crate::model::{FileOffset, LocationIndex};

/// How many of a location's frames match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    None,
    Some,
    All,
}

/// For each of a run's locations.
pub fn matching(patterns: &[Pattern], resolved: &Resolved) -> Vec<Matching> {
    let functions: Vec<_> = resolved.binaries.iter().map(|facts| matching_functions(patterns, facts)).collect();
    let of_location = |index| {
        let (binary, place) = resolved.place(LocationIndex::new(index));
        match place.frames.iter().filter(|frame| functions[binary][frame.function.index()]).count() {
            0 => Matching::None,
            count if count < place.frames.len() => Matching::Some,
            _ => Matching::All,
        }
    };
    (0..resolved.places.len()).map(of_location).collect()
}

fn matching_functions(patterns: &[Pattern], facts: &Facts) -> Vec<bool> {
    let matches = |name: &str| patterns.iter().any(|pattern| pattern.is_in(name));
    // The shorter forms let `^std::` find `void std::sort<int>(…)`, and `^helper$` find `helper [left.c]`.
    facts.functions.iter().map(|it| matches(&it.label) || matches(&it.name) || matches(&it.base_name)).collect()
}

/// Drops the matching frames of each place that has others. The places that have none are in no stack any more.
pub fn remove_from_places(patterns: &[Pattern], resolved: &mut Resolved) {
    for facts in &mut resolved.binaries {
        let is_removed = matching_functions(patterns, facts);
        for place in &mut facts.places {
            if place.frames.iter().any(|frame| !is_removed[frame.function.index()]) {
                place.frames.retain(|frame| !is_removed[frame.function.index()]);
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
