//! The tables in which builds share what is equal. `schema/v2/shared` describes them.

pub mod code;
pub mod code_reader;
pub mod lines;
pub mod names;
pub mod plain;
mod strings;
pub mod symbols;

use std::hash::{Hash, Hasher};

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_128;

use super::bulk::{self, row};
use super::tables::SHARED_TABLES;
use crate::model::Map;
use strings::StringIds;

/// The ids that one list may use.
const ROWS_PER_LIST: i64 = 4096;
/// Each table of lists, and the table of their placements.
pub const LISTED: [(&str, &str); 4] = [
    ("_listed_symbols", "_symbol_placements"),
    ("_listed_instructions", "_code_placements"),
    ("_listed_lines", "_line_placements"),
    ("_listed_texts", "_text_placements"),
];

/// The key of a list. Should another version of Rust hash otherwise, old lists would only be stored once more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListHash([u8; 16]);

impl ListHash {
    pub fn new(table: &str, rows: &(impl Hash + ?Sized)) -> Self {
        let mut bytes = HashedBytes(Vec::with_capacity(1024));
        (table, rows).hash(&mut bytes);
        Self(xxh3_128(&bytes.0).to_le_bytes())
    }
}

/// Gathers what is hashed, as XXH3 is several times faster on one long piece than on many short ones.
struct HashedBytes(Vec<u8>);

impl Hasher for HashedBytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}

/// Where a list is stored.
pub struct Listing {
    pub first_row: i64,
    /// Whether the caller has to write its rows.
    pub is_new: bool,
}

/// The `first_row` of a list that is stored.
pub fn find(connection: &Connection, hash: ListHash) -> Result<Option<i64>> {
    let mut select = connection.prepare_cached("SELECT first_row FROM _lists WHERE hash = ?")?;
    Ok(select.query_row([&hash.0[..]], |row| row.get(0)).optional()?)
}

/// Finds each of these lists, or makes room for it.
pub fn enlist(connection: &Connection, hashes: impl IntoIterator<Item = ListHash>) -> Result<Vec<Listing>> {
    let ends = LISTED.map(|(table, _)| format!("(SELECT coalesce(max(id), 0) FROM {table})")).join(", ");
    let last_row: i64 = connection.prepare_cached(&format!("SELECT max({ends})"))?.query_row([], |row| row.get(0))?;
    let (mut known, mut new, mut listings) = (Map::default(), Vec::new(), Vec::new());
    for hash in hashes {
        let stored = match known.get(&hash) {
            Some(&first_row) => Some(first_row),
            None => find(connection, hash)?,
        };
        let first_row = stored.unwrap_or((last_row / ROWS_PER_LIST + 1 + new.len() as i64) * ROWS_PER_LIST);
        known.insert(hash, first_row);
        new.extend(stored.is_none().then_some((hash, first_row)));
        listings.push(Listing { first_row, is_new: stored.is_none() });
    }
    new.sort_unstable();
    bulk::insert(connection, "_lists", new.iter().map(|(hash, first_row)| row![&hash.0[..], *first_row]))?;
    Ok(listings)
}

/// Deletes the lists and strings that nothing uses. That takes a pass over all placements, so it waits for a removal.
pub fn sweep(connection: &Connection) -> Result<()> {
    let placed = |table: &str| format!("SELECT first_row FROM {table}");
    for (listed, placements) in LISTED {
        let sql = format!("DELETE FROM {listed} WHERE id - id % {ROWS_PER_LIST} NOT IN ({})", placed(placements));
        connection.execute(&sql, [])?;
    }
    let all_placed = LISTED.map(|(_, placements)| placed(placements)).join(" UNION ALL ");
    connection.execute(&format!("DELETE FROM _lists WHERE first_row NOT IN ({all_placed})"), [])?;
    connection.execute("DELETE FROM _symbol_blocks WHERE id NOT IN (SELECT block_id FROM _block_placements)", [])?;
    let mut used = SHARED_TABLES.iter().flat_map(|table| {
        let columns = table.references.iter().filter(|(_, target)| *target == "_strings");
        columns.map(|(column, _)| format!("SELECT {column} FROM {} WHERE {column} IS NOT NULL", table.name))
    });
    connection.execute(&format!("DELETE FROM _strings WHERE id NOT IN ({})", used.join(" UNION ALL ")), [])?;
    Ok(())
}
