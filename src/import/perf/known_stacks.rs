//! Remembers the stack of each raw call chain. Most samples of a long recording repeat an earlier one.
//!
//! A chain is known by a 128-bit hash. The table then fits in the processor's cache, which the chains would not.

use xxhash_rust::xxh3::xxh3_128;

use crate::format::perf::Sample;
use crate::model::{Ending, EventIndex, Map, Stack, StackIndex};

/// With this bound the table stays within some megabytes.
const MOST_CHAINS: usize = 100_000;

/// The two halves of the chain's hash, the sampled address, and what else the stack depends on.
type Key = [u64; 4];

#[derive(Default)]
pub struct KnownStacks {
    stacks: Map<Key, (Stack, StackIndex)>,
    /// The generation of the mappings that `stacks` is valid for.
    generation: u64,
    /// The key of the sample last passed to [`Self::get`]. `None` if its stack is not to be cached.
    key: Option<Key>,
}

impl KnownStacks {
    #[inline]
    pub fn get(&mut self, sample: &Sample<'_>, event: EventIndex, generation: u64) -> Option<(Stack, StackIndex)> {
        if generation != self.generation || self.stacks.len() == MOST_CHAINS {
            (self.stacks, self.generation) = (Map::default(), generation);
        }
        self.key = None;
        let ((pid, _), chain) = (sample.thread?, xxh3_128(sample.sole_chain()?));
        let context = u64::from(pid.cast_unsigned()) << 32
            | u64::from(event.0) << 10
            | u64::from(sample.ending_number) << 2
            | sample.mode as u64;
        let key = self.key.insert([chain as u64, (chain >> 64) as u64, sample.ip?.0, context]);
        self.stacks.get(key).copied()
    }

    /// Caches the stack of the sample that [`Self::get`] just missed. A chain that ends at an unmapped address is not
    /// cached, as it seldom repeats.
    pub fn add(&mut self, stack: Stack, index: StackIndex) {
        if let Some(key) = self.key.filter(|_| stack.ending != Ending::UnmappedAddress) {
            self.stacks.insert(key, (stack, index));
        }
    }
}
