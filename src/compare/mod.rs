//! What changed between runs, and when.
//!
//! `identity` says which code of one build is which of another, `rows` sums the cost of each piece
//! of code, and `statistics` tells change from noise. `whole` and `wall` estimate the change of the program as a
//! whole for runs that were recorded apart. `judge` decides the outcome and the gate, and `cause` names the edit.

mod benchmarks;
mod cause;
mod comparison;
pub mod counters;
mod diff;
mod estimating;
pub mod history;
mod identity;
pub mod judge;
mod measured;
mod pairing;
pub mod relations;
mod results;
pub mod rounds;
mod row;
mod rows;
mod sample_weight;
mod statistics;
pub mod suite;
pub mod table;
mod wall;
mod warnings;
mod whole;

pub use cause::{Blame, CHECKOUT, Cause, EditedFile, Hunk, Proof, cause, lies_in_moved_code};
pub use comparison::{Comparison, Part, Question, compare};
pub use diff::{By, Diff, DiffRequest, diff};
use judge::Change;
pub use measured::{Cost, Measure, Scale, UnitsDiffer};
pub use pairing::{Operation, pair_instructions, pair_lines};
pub use row::{DiffRow, Status, Verdict};

/// A hash map that keeps the order of arrival, so that results do not depend on its seed.
type OrderedMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// One of the two things that are compared. It indexes pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Side {
    Base,
    Head,
}

impl Side {
    const BOTH: [Self; 2] = [Self::Base, Self::Head];

    fn other(self) -> Self {
        match self {
            Self::Base => Self::Head,
            Self::Head => Self::Base,
        }
    }

    fn name(self) -> &'static str {
        ["base", "head"][self]
    }

    /// A pair with `own` on this side.
    fn pair<T>(self, own: T, other: T) -> [T; 2] {
        match self {
            Self::Base => [own, other],
            Self::Head => [other, own],
        }
    }
}

impl<T> std::ops::Index<Side> for [T; 2] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> std::ops::IndexMut<Side> for [T; 2] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}
