//! A symbol before the rule has chosen among those of its address.

use std::borrow::Cow;

use crate::model::Address;

/// A name for an address, as some table has it.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub start: Address,
    pub size: u64,
    /// Where a symbol without a size ends at the latest. `None` if it must not be stretched.
    pub limit: Option<Address>,
    pub name: Cow<'a, str>,
    pub binding: Binding,
    /// The source file of a local symbol.
    pub file: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    Global,
    Local,
    Weak,
    /// A label in assembly, which may lie inside a function.
    Label,
}
