//! Reads and writes what is known about one binary.

pub(super) mod load;
mod save;
pub mod symbol_blocks;

pub use super::shared::code::{NewCode, StoredLists};
pub use load::{Depth, files, functions, load};
pub use save::{NewText, replace_places, save};

use crate::model::facts::ModuleId;

/// The bits of `_symbols.flags`.
const IS_LOOSE: u8 = 1;
pub(super) const IS_DECODED: u8 = 2;
pub(super) const IS_LISTED: u8 = 4;

/// The values of `_locations.form`.
mod form {
    pub const OFFSET: u8 = 0;
    pub const ADDRESS: u8 = 1;
    pub const SYMBOL: u8 = 2;
    pub const DESCRIBED: u8 = 3;
    pub const UNKNOWN: u8 = 4;
}

/// The id of a module's symbol, function, file, location or inline chain.
pub fn row_id(module: ModuleId, index: u32) -> i64 {
    module.0 << 32 | i64::from(index)
}

pub fn split_row_id(id: i64) -> (ModuleId, u32) {
    (ModuleId(id >> 32), id as u32)
}
