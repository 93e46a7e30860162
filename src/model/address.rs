//! The address spaces that a place in code passes through:
//!
//! `ReturnAddress` -> `RuntimeAddress` -(mapping)-> `FileOffset` -(segment)-> `Address`

/// A place in a running process or kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddress(pub u64);

/// Where a call will return to. It may belong to another line or function than the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReturnAddress(pub u64);

impl ReturnAddress {
    /// A place inside the call instruction.
    pub fn call_site(self) -> RuntimeAddress {
        RuntimeAddress(self.0.wrapping_sub(1))
    }
}

/// A place in a binary's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An ELF virtual address, as objdump prints it. The kernel's counts from `_text`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}
