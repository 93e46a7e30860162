//! Compresses a large symbol table into blocks, and reads it back. Names stay mangled.
//!
//! A block is a protocol buffer, compressed with zstd. Databases hold these, so the field numbers must not change.

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use prost::Message;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::symbols::SymbolTable;
use crate::model::facts::{Alias, Symbol, SymbolBlock};
use crate::model::{Address, chunking, limits};

/// The fewest and the most symbols of a block. Between those, one name in `RARITY` ends it.
const LENGTHS: [usize; 2] = [64, 2048];
const RARITY: u64 = 256;
const ZSTD_LEVEL: i32 = 1;
/// Follows each name. No symbol table can have it within one.
const END: char = '\0';
const DAMAGED: &str = "the database is damaged: a block of symbols cannot be read";

/// The first five fields have one entry for each symbol, and the last two one for each alias.
#[derive(Message)]
struct Columns {
    /// The distance from the start of the symbol before.
    #[prost(uint64, repeated, tag = 1)]
    steps: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    sizes: Vec<u64>,
    /// One more than the hash, or 0 for none.
    #[prost(int64, repeated, tag = 3)]
    code_hashes: Vec<i64>,
    #[prost(string, tag = 4)]
    names: String,
    /// Empty for none.
    #[prost(string, tag = 5)]
    origins: String,
    /// The distance from the start of the block's first symbol.
    #[prost(uint64, repeated, tag = 6)]
    alias_distances: Vec<u64>,
    #[prost(string, tag = 7)]
    alias_names: String,
}

pub fn pack(table: &SymbolTable) -> Result<Vec<SymbolBlock>> {
    let is_end = |symbol: &Symbol| xxh3_64(symbol.raw.as_bytes()).is_multiple_of(RARITY);
    let pieces = chunking::cut(&table.symbols, LENGTHS, is_end).collect_vec();
    pieces.into_par_iter().map(|symbols| pack_block(symbols, table)).collect()
}

fn pack_block(symbols: &[Symbol], table: &SymbolTable) -> Result<SymbolBlock> {
    let address = symbols[0].start().unwrap_or(Address(0));
    let (mut columns, mut last) = (Columns::default(), address);
    let add = |list: &mut String, name: &str| {
        list.push_str(name);
        list.push(END);
    };
    columns.names.reserve(symbols.iter().map(|symbol| symbol.raw.len() + 1).sum());
    for symbol in symbols {
        let (start, size) = symbol.extent.context("a symbol of a table has no address")?;
        columns.steps.push(start.0.wrapping_sub(std::mem::replace(&mut last, start).0));
        columns.sizes.push(size);
        columns.code_hashes.push(symbol.code_hash.map_or(0, |hash| hash + 1));
        add(&mut columns.names, &symbol.raw);
        add(&mut columns.origins, symbol.origin.as_deref().unwrap_or_default());
    }
    for alias in table.aliases_in(address..=last) {
        columns.alias_distances.push(alias.address.0 - address.0);
        add(&mut columns.alias_names, &alias.raw);
    }
    Ok(SymbolBlock { address, content: zstd::bulk::compress(&columns.encode_to_vec(), ZSTD_LEVEL)? })
}

pub fn unpack(blocks: &[SymbolBlock]) -> Result<SymbolTable> {
    let parts: Vec<_> =
        blocks.par_iter().map(|block| unpack_block(block.address, &block.content)).collect::<Result<_>>()?;
    let mut table = SymbolTable::default();
    table.symbols.reserve_exact(parts.iter().map(|part| part.symbols.len()).sum());
    for part in parts {
        table.symbols.extend(part.symbols);
        table.aliases.extend(part.aliases);
    }
    Ok(table)
}

/// `address` is that of the block's first symbol.
pub fn unpack_block(address: Address, content: &[u8]) -> Result<SymbolTable> {
    let size = zstd::zstd_safe::get_frame_content_size(content).ok().flatten();
    let size = size.filter(|&size| size <= limits::UNPACKED_BINARY).context(DAMAGED)?;
    let bytes = zstd::bulk::decompress(content, size as usize).context(DAMAGED)?;
    let columns = Columns::decode(bytes.as_slice()).context(DAMAGED)?;
    let (names, origins) = (columns.names.split_terminator(END), columns.origins.split_terminator(END));
    let mut start = address;
    let symbols = izip!(&columns.steps, &columns.sizes, &columns.code_hashes, names, origins).map(
        |(&step, &size, &hash, raw, origin)| {
            start = Address(start.0.wrapping_add(step));
            Symbol {
                extent: Some((start, size)),
                raw: raw.into(),
                origin: (!origin.is_empty()).then(|| origin.into()),
                code_hash: (hash > 0).then(|| hash - 1),
                ..Symbol::default()
            }
        },
    );
    let symbols = symbols.collect_vec();
    ensure!(symbols.len() == columns.steps.len(), DAMAGED);
    let aliases = columns.alias_distances.iter().zip(columns.alias_names.split_terminator(END));
    let alias =
        |(&distance, raw): (&u64, &str)| Alias { address: address.plus(distance), raw: raw.into(), name: "".into() };
    Ok(SymbolTable { symbols, aliases: aliases.map(alias).collect() })
}
