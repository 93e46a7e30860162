//! Writes a binary's symbols as shared lists.

use anyhow::Result;
use rayon::prelude::*;
use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64;

use super::{ListHash, enlist};
use crate::model::Address;
use crate::model::chunking::cut;
use crate::model::facts::{Facts, Symbol};
use crate::store::bulk::{self, row};
use crate::store::facts::{IS_DECODED, IS_LISTED, row_id};

const LENGTHS: [usize; 2] = [8, 256];
/// One name in this many ends a list.
const RARITY: u64 = 32;

/// The columns of `_listed_symbols` after its id.
type Listed<'a> = (Option<u64>, Option<u64>, &'a str, Option<&'a str>, Option<&'a str>, Option<i64>, bool);

fn address_of(list: &[Symbol]) -> Option<Address> {
    list.iter().find_map(Symbol::start)
}

fn listed(list: &[Symbol]) -> impl Iterator<Item = Listed<'_>> {
    let base = address_of(list).map_or(0, |address| address.0);
    list.iter().map(move |symbol| {
        let (distance, size) = symbol.extent.map(|(start, size)| (start.0.wrapping_sub(base), size)).unzip();
        let name = Some(&*symbol.name).filter(|name| *name != &*symbol.raw);
        (distance, size, &*symbol.raw, name, symbol.origin.as_deref(), symbol.code_hash, symbol.is_loose)
    })
}

/// Writes the symbols that follow the `stored` ones, and what runs have made of those and of the `changed` ones.
pub fn save(connection: &Connection, facts: &Facts, stored: usize, changed: impl Iterator<Item = usize>) -> Result<()> {
    let id = |index: usize| row_id(facts.module.id, index as u32);
    // SQLite adds signed numbers, so a list must not reach across the middle of the address space.
    let is_high = |symbol: &Symbol| symbol.start().map(|start| start.0.cast_signed() < 0);
    let halves = facts.symbols[stored..].chunk_by(|a, b| is_high(a) == is_high(b));
    let is_end = |symbol: &Symbol| xxh3_64(symbol.raw.as_bytes()).is_multiple_of(RARITY);
    // Runs meet different symbols of a large binary, so builds can share them only one by one.
    let lengths = if facts.blocks.is_empty() { LENGTHS } else { [1, 1] };
    let lists: Vec<_> = halves.flat_map(|half| cut(half, lengths, is_end)).collect();
    let hash = |list: &&[Symbol]| ListHash::new("symbols", &listed(list).collect::<Vec<_>>());
    let listings = enlist(connection, lists.par_iter().map(hash).collect::<Vec<_>>())?;

    let new = lists.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
    let rows = new.flat_map(|(list, listing)| (listing.first_row..).zip(listed(list)));
    let rows = rows.map(|(id, (distance, size, raw, name, origin, code_hash, is_loose))| {
        row![id, distance, size, raw, name, origin, code_hash, is_loose]
    });
    bulk::insert(connection, "_listed_symbols", rows)?;
    let placements = lists.iter().zip(&listings).scan(stored, |next, (list, listing)| {
        Some(row![id(std::mem::replace(next, *next + list.len())), listing.first_row, address_of(list)])
    });
    bulk::insert(connection, "_symbol_placements", placements)?;

    let uses = changed.filter(|&index| index < stored).chain(stored..facts.symbols.len()).filter_map(|index| {
        let Symbol { function, is_decoded, is_listed, .. } = facts.symbols[index];
        let flags = u8::from(is_decoded) * IS_DECODED + u8::from(is_listed) * IS_LISTED;
        (function.is_some() || flags > 0).then(|| row![id(index), function.map(|it| id(it.index())), flags])
    });
    bulk::replace(connection, "_symbol_uses", uses)
}
