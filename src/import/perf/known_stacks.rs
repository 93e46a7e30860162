//! Remembers the stack of each raw call chain. Most samples of a long recording repeat an earlier one.
//!
//! A chain is known by a 128-bit hash. The table then fits in the processor's cache, which the chains would not.

use xxhash_rust::xxh3::xxh3_128;

use crate::format::perf::Sample;
use crate::model::{Ending, EventIndex, Map, StackIndex};

/// With this bound the table stays within some megabytes.
const MOST_CHAINS: usize = 100_000;

/// The two halves of a chain's hash, mixed with what else in its sample the stack depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChainKey(u64, u64);

impl ChainKey {
    /// `None` if the sample's stack is not to be cached.
    #[inline]
    pub fn of(sample: &Sample<'_>) -> Option<Self> {
        let ((pid, _), chain) = (sample.thread?, xxh3_128(sample.sole_chain()?));
        let context = u64::from(pid.cast_unsigned()) << 32 | u64::from(sample.ending_number) << 2 | sample.mode as u64;
        Some(Self(chain as u64 ^ sample.ip?.0, (chain >> 64) as u64 ^ context))
    }

    /// The event takes bits that the rest of the context leaves free.
    #[inline]
    fn for_event(self, event: EventIndex) -> Self {
        Self(self.0, self.1 ^ u64::from(event.0) << 10)
    }
}

#[derive(Default)]
pub struct KnownStacks {
    stacks: Map<ChainKey, StackIndex>,
    /// The generation of the mappings that `stacks` is valid for.
    generation: u64,
    /// The key of the sample last passed to [`Self::get`]. `None` if its stack is not to be cached.
    key: Option<ChainKey>,
}

impl KnownStacks {
    #[inline]
    pub fn get(&mut self, chain: Option<ChainKey>, event: EventIndex, generation: u64) -> Option<StackIndex> {
        if generation != self.generation || self.stacks.len() == MOST_CHAINS {
            (self.stacks, self.generation) = (Map::default(), generation);
        }
        self.key = chain.map(|chain| chain.for_event(event));
        self.stacks.get(&self.key?).copied()
    }

    /// Caches the stack of the sample that [`Self::get`] just missed. A chain that ends at an unmapped address is not
    /// cached, as it seldom repeats.
    pub fn add(&mut self, stack: StackIndex, ending: Ending) {
        if let Some(key) = self.key.filter(|_| ending != Ending::UnmappedAddress) {
            self.stacks.insert(key, stack);
        }
    }
}
