//! A sample's frames, from its call chain, its branch records or its copy of the stack.

use anyhow::Result;

use super::memory::Space;
use crate::format::perf::{Attribute, ChainEntry, CpuMode, Sample, UserState};
use crate::model::{
    ArcCost, ArcKind, CodeArc, Ending, EventIndex, LocationIndex, ReturnAddress, RuntimeAddress, limits,
};
use crate::unwind::{Convention, Step, Unwinder};

/// The bits of an arm64 user address. A return address may have a signature above them.
const ARM64_ADDRESS_MASK: u64 = (1 << 48) - 1;

#[derive(Default)]
pub struct Walker {
    frames: Vec<LocationIndex>,
}

impl Walker {
    /// The frames, innermost first and never none, and why there are no more.
    #[inline]
    pub fn walk(
        &mut self,
        sample: &Sample<'_>,
        attribute: &Attribute,
        space: &mut Space<'_, '_, '_>,
    ) -> (&[LocationIndex], Ending) {
        self.frames.clear();
        let leaf = sample.ip.and_then(|ip| space.location(sample.mode, ip));
        self.frames.push(leaf.unwrap_or_else(|| space.builder.unknown_location()));
        let chain = self.follow_chain(sample, attribute, space);
        let ending = match &sample.user {
            _ if space.header.notes.is_some() && chain.ending == Ending::Complete => {
                Ending::ALL.into_iter().find(|&ending| ending as u8 == sample.ending_number).unwrap_or(Ending::Unknown)
            }
            _ if attribute.has_lbr_stack() => self.follow_branches(sample, space),
            Some(user) if chain.user_frames == 0 && !user.stack.is_empty() => self.unwind(sample, user, space),
            _ if attribute.has_callchain() || attribute.is_off_cpu() => chain.ending,
            _ => Ending::NotRecorded,
        };
        if let Some(device) = space.device() {
            device.rewrite(&mut self.frames);
        }
        (&self.frames, ending)
    }

    /// Code without frame pointers fills a chain with junk, so each address space's part ends at its first unmapped address.
    #[inline]
    fn follow_chain(&mut self, sample: &Sample<'_>, attribute: &Attribute, space: &mut Space<'_, '_, '_>) -> Chain {
        let mut chain = Chain { ending: Ending::Complete, user_frames: 0 };
        let (mut mode, mut is_interrupted, mut is_lost) = (sample.mode, true, false);
        let mut addresses = 0;
        let has_call_sites = space.device().is_some_and(|device| device.has_call_sites());
        for entry in sample.chain() {
            let word = match entry {
                ChainEntry::Address(word) => word,
                ChainEntry::Deferred => return Chain { ending: Ending::Unknown, ..chain },
                ChainEntry::Context(next) => {
                    (mode, is_interrupted, is_lost) = (next, true, false);
                    continue;
                }
            };
            addresses += 1;
            chain.user_frames += usize::from(mode == CpuMode::User);
            let was_interrupted = std::mem::replace(&mut is_interrupted, false);
            // The chain starts with the sample's own address, or with where a precise event skidded to.
            let is_leaf = addresses == 1 && mode == sample.mode;
            if is_leaf && sample.ip.is_none() {
                self.frames[0] = space.location(mode, RuntimeAddress(word)).unwrap_or(self.frames[0]);
            }
            // The outermost frame's return address is 0.
            is_lost |= word == 0 && !is_leaf;
            if is_leaf || is_lost {
                continue;
            }
            let address =
                if was_interrupted || has_call_sites { RuntimeAddress(word) } else { ReturnAddress(word).call_site() };
            match space.location(mode, address).or_else(|| without_signature(mode, address, space)) {
                Some(location) => self.frames.push(location),
                None => (chain.ending, is_lost) = (Ending::UnmappedAddress, true),
            }
        }
        if space.header.is_unwound && attribute.copies_stack() && !is_lost {
            // simpleperf has unwound the stack, and does not say why it stopped.
            chain.ending = Ending::Unknown;
        } else if addresses >= attribute.max_stack && !is_lost {
            chain.ending = Ending::FrameLimit;
        }
        chain
    }

    /// In call-stack mode the hardware keeps the calls that have not returned, each at its own instruction.
    fn follow_branches(&mut self, sample: &Sample<'_>, space: &mut Space<'_, '_, '_>) -> Ending {
        let user_entries =
            sample.chain().skip_while(|entry| !matches!(entry, ChainEntry::Context(CpuMode::User))).skip(2);
        // Some kernels walk the frame pointers as well.
        if user_entries.count() > 0 && sample.branches().next().is_some() {
            let in_kernel = sample.chain().take_while(|entry| !matches!(entry, ChainEntry::Context(CpuMode::User)));
            self.frames.truncate(1 + in_kernel.filter(|entry| matches!(entry, ChainEntry::Address(_))).count());
        }
        for branch in sample.branches() {
            match space.location(CpuMode::User, branch.from) {
                Some(location) => self.frames.push(location),
                None => return Ending::UnmappedAddress,
            }
        }
        Ending::Unknown
    }

    fn unwind(&mut self, sample: &Sample<'_>, user: &UserState<'_>, space: &mut Space<'_, '_, '_>) -> Ending {
        let convention = Convention::of_recording(space.header.arch.as_deref(), user.is_32_bit);
        let unwinder =
            convention.and_then(|convention| Unwinder::new(convention, |number| user.register(number), user.stack));
        let Some(mut unwinder) = unwinder else { return Ending::NoUnwindInfo };
        // In a user sample the registers are those of the leaf.
        let mut is_leaf = sample.mode == CpuMode::User;
        while self.frames.len() < limits::STACK_DEPTH {
            let address = unwinder.address();
            let Some(location) = space.location(CpuMode::User, address) else { return Ending::UnmappedAddress };
            if !std::mem::take(&mut is_leaf) {
                self.frames.push(location);
            }
            let table = space.frames(address);
            match unwinder.step(table.as_ref().map(|(table, offset)| (&**table, *offset))) {
                Step::Caller => {}
                Step::LeftTrampoline(address) => {
                    let last = self.frames.len() - 1;
                    self.frames[last] = space.location(CpuMode::User, address).unwrap_or(location);
                }
                Step::End(ending) => return ending,
            }
        }
        Ending::FrameLimit
    }
}

struct Chain {
    ending: Ending,
    user_frames: usize,
}

fn without_signature(mode: CpuMode, address: RuntimeAddress, space: &mut Space<'_, '_, '_>) -> Option<LocationIndex> {
    let is_arm64 = matches!(space.header.arch.as_deref(), Some("aarch64" | "arm64"));
    (is_arm64 && mode == CpuMode::User).then(|| space.location(mode, RuntimeAddress(address.0 & ARM64_ADDRESS_MASK)))?
}

#[inline]
pub fn count_branches(sample: &Sample<'_>, event: EventIndex, space: &mut Space<'_, '_, '_>) -> Result<()> {
    for branch in sample.branches() {
        let [from, to] = [branch.from, branch.to]
            .map(|address| space.location_anywhere(address).unwrap_or_else(|| space.builder.unknown_location()));
        let cost = ArcCost { count: 1, weight: 0, mispredicted: branch.mispredicted.into() };
        space.builder.arc(CodeArc { kind: ArcKind::Branch, event, from, to, task: None }, cost)?;
    }
    Ok(())
}
