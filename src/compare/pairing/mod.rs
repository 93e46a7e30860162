//! Which item of one sequence is which of another.

mod instructions;
mod lines;

use std::hash::Hash;
use std::ops::Range;

use similar::{Algorithm, DiffOp};

pub use instructions::{Operation, instruction_partners, pair_instructions};
pub use lines::{body, line_partners, pair_lines};

use super::Side;

/// Positions in the base and the head that belong together, in the head's order.
pub type Pairs = Vec<(Option<usize>, Option<usize>)>;

/// For each side, the other side's position of each item.
pub struct Partners([Vec<Option<usize>>; 2]);

impl Partners {
    fn new(base_length: usize, head_length: usize) -> Self {
        Self([vec![None; base_length], vec![None; head_length]])
    }

    pub fn of(&self, side: Side, position: usize) -> Option<usize> {
        *self.0[side].get(position)?
    }

    fn join(&mut self, base: usize, head: usize) {
        self.0[Side::Base][base] = Some(head);
        self.0[Side::Head][head] = Some(base);
    }

    fn everything(&self) -> [Range<usize>; 2] {
        Side::BOTH.map(|side| 0..self.0[side].len())
    }

    fn unpaired(&self, side: Side, within: Range<usize>) -> Vec<usize> {
        within.filter(|&position| self.0[side][position].is_none()).collect()
    }

    /// Diffs what is still unpaired in two ranges, and pairs each stretch of equal keys that `accept`
    /// takes, given its base positions. Returns whether there was one.
    fn join_equal<K: Eq + Hash>(
        &mut self,
        within: &[Range<usize>; 2],
        key: impl Fn(Side, usize) -> K,
        accept: impl Fn(&[usize]) -> bool,
    ) -> bool {
        let open = Side::BOTH.map(|side| self.unpaired(side, within[side].clone()));
        let [base, head] = Side::BOTH.map(|side| open[side].iter().map(|&at| key(side, at)).collect::<Vec<_>>());
        let mut found = false;
        for operation in similar::capture_diff_slices(Algorithm::Patience, &base, &head) {
            if let DiffOp::Equal { old_index, new_index, len } = operation
                && accept(&open[Side::Base][old_index..old_index + len])
            {
                (0..len).for_each(|at| self.join(open[Side::Base][old_index + at], open[Side::Head][new_index + at]));
                found = true;
            }
        }
        found
    }

    /// Unpaired stretches of the two sides that follow the same pair, or else precede it.
    fn facing_gaps(&self, within: &[Range<usize>; 2]) -> Vec<[Range<usize>; 2]> {
        let [base, head] = within;
        let is_open = |side: Side, at: &usize| within[side].contains(at) && self.0[side][*at].is_none();
        let open_from = |side, start: usize| start..start + (start..).take_while(|at| is_open(side, at)).count();
        let open_until = |end: usize| end - (0..end).rev().take_while(|at| is_open(Side::Head, at)).count()..end;
        let starts = base.clone().filter(|at| is_open(Side::Base, at));
        let starts = starts.filter(|&at| at == base.start || !is_open(Side::Base, &(at - 1)));
        let facing = |start: usize| {
            let gap = open_from(Side::Base, start);
            let before = if start == base.start { Some(head.start) } else { Some(self.of(Side::Base, start - 1)? + 1) };
            let after = if gap.end == base.end { Some(head.end) } else { self.of(Side::Base, gap.end) };
            let following = before.map(|at| open_from(Side::Head, at)).filter(|range| !range.is_empty());
            Some([gap, following.or(after.map(open_until))?])
        };
        starts.filter_map(facing).filter(|[_, head]| !head.is_empty()).collect()
    }

    fn into_pairs(self) -> Pairs {
        let [base, head] = &self.0;
        let gone_from =
            |start: usize| (start..base.len()).take_while(|&at| base[at].is_none()).map(|at| (Some(at), None));
        let mut pairs: Pairs = gone_from(0).collect();
        for (position, &partner) in head.iter().enumerate() {
            pairs.push((partner, Some(position)));
            pairs.extend(partner.into_iter().flat_map(|at| gone_from(at + 1)));
        }
        pairs
    }
}
