//! Address ranges where a later one covers what was there, as mappings do.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct RangeMap<T> {
    /// By start: the end, and the value.
    pieces: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { pieces: BTreeMap::new() }
    }
}

impl<T: Clone> RangeMap<T> {
    pub fn get(&self, address: u64) -> Option<&T> {
        let (_, (end, value)) = self.pieces.range(..=address).next_back()?;
        (address < *end).then_some(value)
    }

    /// Returns the values that lost some of their range.
    pub fn insert(&mut self, range: Range<u64>, value: T) -> Vec<T> {
        let covered = self.remove(range.clone());
        if !range.is_empty() {
            self.pieces.insert(range.start, (range.end, value));
        }
        covered
    }

    /// Inserts a range under those that are there.
    pub fn insert_beneath(&mut self, range: Range<u64>, value: T) {
        let above = std::mem::take(&mut self.pieces);
        self.insert(range, value);
        for (start, (end, value)) in above {
            self.insert(start..end, value);
        }
    }

    fn remove(&mut self, range: Range<u64>) -> Vec<T> {
        let mut covered = Vec::new();
        while let Some((&start, (end, _))) = self.pieces.range(..range.end).next_back() {
            if *end <= range.start || range.is_empty() {
                break;
            }
            let Some((end, value)) = self.pieces.remove(&start) else { break };
            if end > range.end {
                self.pieces.insert(range.end, (end, value.clone()));
            }
            if start < range.start {
                self.pieces.insert(start, (range.start, value.clone()));
            }
            covered.push(value);
        }
        covered
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_last_range_over_an_address_wins(ranges in prop::collection::vec((0..40u64, 0..12u64), 0..12)) {
            let mut map = RangeMap::default();
            for (index, &(start, length)) in ranges.iter().enumerate() {
                map.insert(start..start + length, index);
            }
            for address in 0..55 {
                let last = ranges.iter().rposition(|&(start, length)| (start..start + length).contains(&address));
                prop_assert_eq!(map.get(address).copied(), last);
            }
        }
    }
}
