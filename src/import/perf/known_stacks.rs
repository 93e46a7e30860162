//! Remembers the stack of each raw call chain. Most samples of a long recording repeat an earlier one.

use crate::format::perf::Sample;
use crate::model::{Ending, EventIndex, Map, Stack, StackIndex};

/// With these bounds the table stays within some tens of megabytes.
const MOST_CHAINS: usize = 1 << 16;
const LONGEST_CHAIN: usize = 128 * 8;

#[derive(Default)]
pub struct KnownStacks {
    stacks: Map<Box<[u8]>, (Stack, StackIndex)>,
    /// The generation of the mappings that `stacks` is valid for.
    generation: u64,
    /// The key of the sample last passed to [`Self::get`]. Empty if its stack is not to be cached.
    key: Vec<u8>,
}

impl KnownStacks {
    #[inline]
    pub fn get(&mut self, sample: &Sample<'_>, event: EventIndex, generation: u64) -> Option<(Stack, StackIndex)> {
        if generation != self.generation || self.stacks.len() == MOST_CHAINS {
            (self.stacks, self.generation) = (Map::default(), generation);
        }
        self.key.clear();
        let chain = sample.sole_chain().filter(|chain| chain.len() <= LONGEST_CHAIN)?;
        let (pid, _) = sample.thread?;
        let context = u64::from(pid.cast_unsigned()) << 32
            | u64::from(event.0) << 10
            | u64::from(sample.ending_number) << 2
            | sample.mode as u64;
        self.key.extend_from_slice([sample.ip?.0.to_ne_bytes(), context.to_ne_bytes()].as_flattened());
        self.key.extend_from_slice(chain);
        self.stacks.get(self.key.as_slice()).copied()
    }

    /// Caches the stack of the sample that [`Self::get`] just missed. A chain that ends at an unmapped address is not
    /// cached, as it seldom repeats.
    pub fn add(&mut self, stack: Stack, index: StackIndex) {
        if !self.key.is_empty() && stack.ending != Ending::UnmappedAddress {
            self.stacks.insert(self.key.as_slice().into(), (stack, index));
        }
    }
}
