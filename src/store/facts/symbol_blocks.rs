//! Reads and writes the compressed symbol tables of large binaries.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_128;

use crate::model::Address;
use crate::model::facts::{ModuleId, SymbolBlock};
use crate::store::bulk::{self, row};
use crate::store::facts::load::bits;
use crate::store::facts::row_id;

/// The binary must have no blocks yet.
pub fn save(connection: &Connection, module: ModuleId, blocks: &[SymbolBlock]) -> Result<()> {
    let mut placements = Vec::new();
    for (position, block) in blocks.iter().enumerate() {
        let hash = xxh3_128(&block.content).to_le_bytes();
        let mut select = connection.prepare_cached("SELECT id FROM _symbol_blocks WHERE hash = ?")?;
        let mut insert =
            connection.prepare_cached("INSERT OR FAIL INTO _symbol_blocks (hash, content) VALUES (?, ?)")?;
        let stored = select.query_row([hash], |row| row.get(0)).optional()?;
        let id: i64 = stored.map_or_else(|| insert.insert((hash, &block.content)), Ok)?;
        placements.push(row![module.0, position, block.address, id]);
    }
    bulk::insert(connection, "_block_placements", placements)
}

/// In order of address. None if the binary's whole table is stored as rows.
pub fn load(connection: &Connection, module: ModuleId) -> Result<Vec<SymbolBlock>> {
    let mut select = connection
        .prepare_cached("SELECT address, content FROM _module_blocks WHERE module_id = ? ORDER BY position")?;
    let blocks = select
        .query_map([module.0], |row| Ok(SymbolBlock { address: Address(bits(row, 0)?), content: row.get(1)? }))?;
    Ok(blocks.try_collect()?)
}

pub fn exist(connection: &Connection, module: ModuleId) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM _block_placements WHERE module_id = ?")?.exists([module.0])?)
}

/// The addresses of the symbols of a large binary that are stored as rows too.
pub fn met_addresses(connection: &Connection, module: ModuleId) -> Result<Vec<Address>> {
    let mut select = connection
        .prepare_cached("SELECT address FROM _symbol_placements WHERE id BETWEEN ? AND ? AND address NOTNULL")?;
    let ids = [row_id(module, 0), row_id(module, u32::MAX)];
    Ok(select.query_map(ids, |row| bits(row, 0).map(Address))?.try_collect()?)
}
