//! A run's costs by function, module, call, line and address.

use std::sync::Arc;

use super::facts::{Facts, FunctionIndex, Line, Place, PlaceIndex};
use super::runtime::Tier;
use super::{Address, Cost, Ending, FileOffset, LocationIndex, Map, Profile, Stack, StackMethod, UNKNOWN};

/// A run's locations, resolved.
#[derive(Default)]
pub struct Resolved {
    /// One for each binary, which several of a profile's modules may turn out to be.
    pub binaries: Vec<Arc<Facts>>,
    /// For each of the profile's locations: its binary, and its place there.
    pub places: Vec<(usize, PlaceIndex)>,
}

impl Resolved {
    /// The ending of each stack.
    ///
    /// The kernel does not say why its walk along frame pointers stopped. It was cut short if that was not where a
    /// thread starts, but in the only frame outside the kernel, or in a function that the C library exports.
    pub fn endings(&self, profile: &Profile) -> Vec<Ending> {
        let is_perf = profile.meta.format == "perf.data";
        let modules = || self.binaries.iter().map(|facts| facts.module.name.as_str());
        let is_kernel: Vec<_> = modules().map(|module| module == "[kernel]" || module.ends_with(".ko")).collect();
        let is_library: Vec<_> = modules().map(|module| matches!(module, "libc.so" | "libstdc++.so")).collect();
        let mut starts_thread: Map<(usize, FunctionIndex), bool> = Map::default();
        let ending = |stack: &Stack| {
            let is_walked = is_perf && profile.events[stack.event.index()].stack_method == StackMethod::FramePointer;
            // Better names may undo what an earlier call found.
            if !matches!(stack.ending, Ending::Complete | Ending::NoFramePointer) || !is_walked {
                return stack.ending;
            }
            let mut inwards = profile.chains[stack.callers.index()].iter().rev().chain([&stack.leaf]);
            let (binary, outermost) = self.place(*inwards.next().unwrap_or(&stack.leaf));
            let name = || self.binaries[binary].functions[outermost.function().index()].name.as_str();
            let is_inside = inwards.next().is_none_or(|next| is_kernel[self.places[next.index()].0])
                || is_library[binary] && name() != UNKNOWN;
            let is_start = || {
                ["_start", "start_thread", "clone", "goexit", "mstart"].iter().any(|word| name().contains(word))
                    || name() == "main"
            };
            let is_cut = !is_kernel[binary]
                && is_inside
                && !*starts_thread.entry((binary, outermost.function())).or_insert_with(is_start);
            if is_cut { Ending::NoFramePointer } else { Ending::Complete }
        };
        profile.stacks.iter().map(ending).collect()
    }

    pub fn place(&self, location: LocationIndex) -> (usize, &Place) {
        let (binary, place) = self.places[location.index()];
        (binary, &self.binaries[binary].places[place.index()])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionKey {
    /// An index into `Resolved::binaries`.
    pub binary: usize,
    pub function: FunctionIndex,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeCost {
    pub own: Cost,
    /// Includes callees. A sample counts once, even in a recursive stack.
    pub total: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AddressKey {
    pub function: FunctionKey,
    pub address: Option<Address>,
    pub offset: Option<FileOffset>,
    pub line: Option<Line>,
    pub is_approximate: bool,
}

/// A range of `epm` rows: `first` has the cost, and the instructions after it up to `last` have none.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: AddressKey,
    pub last: Option<Address>,
    pub cost: Cost,
}

/// One event's sums. Each list is in order of its keys.
#[derive(Debug, Default)]
pub struct Sums {
    pub functions: Vec<(FunctionKey, NodeCost)>,
    pub inlined: Vec<(FunctionKey, NodeCost)>,
    pub modules: Vec<(String, NodeCost)>,
    /// Lines here have no column.
    pub lines: Vec<((FunctionKey, Option<Line>), NodeCost)>,
    /// Caller, then callee.
    pub edges: Vec<((FunctionKey, FunctionKey), Cost)>,
    pub addresses: Vec<Span>,
    pub tiers: Vec<((FunctionKey, Tier), Cost)>,
}

/// A part of the repository. `None` is all code that is in no folder of it, or has no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Area<'a> {
    Folder(Option<&'a str>),
    Owner(Option<&'a str>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AreaCost {
    /// In a folder's own files.
    pub own: Cost,
    /// In all files of the area.
    pub within: Cost,
    /// With all that they call.
    pub total: Cost,
}
