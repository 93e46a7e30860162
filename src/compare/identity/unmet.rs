//! The symbols of large binaries that no run met, as far as a comparison needs them.
//!
//! Most are alike in every build that is compared. Those cannot be the counterpart of a sampled function, and are left
//! out before they are demangled, which is the slow step.

use std::hash::BuildHasher;

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::build::BuildKey;
use crate::binary::symbol_blocks;
use crate::binary::symbols::SymbolTable;
use crate::model::Set;
use crate::model::facts::Symbol;
use crate::store::{facts, modules};

/// The hashes of the unmet symbols that all builds of a module have.
#[derive(Default)]
pub struct CommonSymbols(Set<u64>);

impl CommonSymbols {
    pub fn of<'k>(connection: &Connection, builds: impl Iterator<Item = &'k BuildKey>) -> Result<Self> {
        let mut common: Option<Set<u64>> = None;
        for key in builds {
            let Some(table) = unmet(connection, key)? else { return Ok(Self(Set::default())) };
            let hashes = table.symbols.iter().map(|symbol| hash(symbol, &table));
            common = Some(hashes.filter(|hash| common.as_ref().is_none_or(|common| common.contains(hash))).collect());
        }
        Ok(Self(common.unwrap_or_default()))
    }

    /// A build's other unmet symbols, demangled. `None` if all its symbols are stored as rows.
    pub fn others(&self, connection: &Connection, key: &BuildKey) -> Result<Option<SymbolTable>> {
        let Some(table) = unmet(connection, key)? else { return Ok(None) };
        let symbols: Vec<_> =
            table.symbols.par_iter().filter(|symbol| !self.0.contains(&hash(symbol, &table))).cloned().collect();
        let aliases = symbols.iter().flat_map(|symbol| table.aliases_of(symbol)).cloned().collect_vec();
        let mut others = SymbolTable { symbols, aliases };
        others.add_names();
        Ok(Some(others))
    }
}

fn unmet(connection: &Connection, key: &BuildKey) -> Result<Option<SymbolTable>> {
    let BuildKey::Binary(key) = key else { return Ok(None) };
    let Some(module) = modules::by_key(connection, key)? else { return Ok(None) };
    let blocks = facts::symbol_blocks::load(connection, module.id)?;
    if blocks.is_empty() {
        return Ok(None);
    }
    let met: Set<_> = facts::symbol_blocks::met_addresses(connection, module.id)?.into_iter().map(Some).collect();
    let mut table = symbol_blocks::unpack(&blocks)?;
    table.symbols.retain(|symbol| !met.contains(&symbol.start()));
    Ok(Some(table))
}

/// All that is known of a symbol but its address.
fn hash(symbol: &Symbol, table: &SymbolTable) -> u64 {
    let aliases = table.aliases_of(symbol).iter().map(|alias| &alias.raw).collect_vec();
    let size = symbol.extent.map(|(_, size)| size);
    foldhash::quality::FixedState::default().hash_one((&symbol.raw, &symbol.origin, size, symbol.code_hash, aliases))
}
