//! A run's costs by function, module, call, line and address.

use super::facts::{Facts, FunctionIndex, Line, Place, PlaceIndex};
use super::{Address, Cost, FileOffset, LocationIndex};

/// A run's locations, resolved.
#[derive(Default)]
pub struct Resolved {
    /// One for each binary, which several of a profile's modules may turn out to be.
    pub binaries: Vec<Facts>,
    /// For each of the profile's locations: its binary, and its place there.
    pub places: Vec<(usize, PlaceIndex)>,
}

impl Resolved {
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
    pub event: Cost,
    pub functions: Vec<(FunctionKey, NodeCost)>,
    pub inlined: Vec<(FunctionKey, NodeCost)>,
    pub modules: Vec<(String, NodeCost)>,
    /// Lines here have no column.
    pub lines: Vec<((FunctionKey, Option<Line>), NodeCost)>,
    /// Caller, then callee.
    pub edges: Vec<((FunctionKey, FunctionKey), Cost)>,
    pub addresses: Vec<Span>,
}
