//! Whole source files, each kept once however many builds share it.

use std::io::Read;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_64;

use super::bulk::{self, row};
use super::shared::{self, ListHash};
use crate::model::{chunking, limits};

const ZSTD_LEVEL: i32 = 1;
/// A file of more bytes than this, such as an amalgamation, is stored in parts.
const LARGE: usize = 256 << 10;
/// The fewest and the most lines of a part. One line in `RARITY` ends one.
const PART_LINES: [usize; 2] = [1024, 16384];
const RARITY: u64 = 2048;

/// Returns their ids in `_texts`. Only what is new is compressed.
pub fn store(connection: &Connection, texts: &[&str]) -> Result<Vec<i64>> {
    let mut select = connection.prepare_cached("SELECT id FROM _texts WHERE hash = ?")?;
    let mut insert = connection.prepare_cached("INSERT INTO _texts (hash, content) VALUES (?, ?)")?;
    let hashes: Vec<_> = texts.par_iter().map(|text| hash(text.as_bytes())).collect();
    let mut new = Vec::new();
    for (hash, text) in hashes.iter().zip(texts).unique_by(|(hash, _)| *hash) {
        new.extend((!select.exists([hash])?).then_some((hash, *text)));
    }
    let (large, small): (Vec<_>, Vec<_>) = new.into_iter().partition(|(_, text)| text.len() > LARGE);
    for ((hash, _), content) in small.iter().zip(pack_all(small.iter().map(|(_, text)| *text))?) {
        insert.execute((hash, content))?;
    }
    for (hash, text) in large {
        store_parts(connection, insert.insert((hash, [0_u8; 0]))?, text)?;
    }
    hashes.iter().map(|hash| Ok(select.query_row([hash], |row| row.get(0))?)).collect()
}

fn store_parts(connection: &Connection, id: i64, text: &str) -> Result<()> {
    let (lines, mut rest) = (text.split_inclusive('\n').collect_vec(), text);
    let parts =
        chunking::cut(&lines, PART_LINES, |line| xxh3_64(line.as_bytes()).is_multiple_of(RARITY)).map(|lines| {
            let part;
            (part, rest) = rest.split_at(lines.iter().map(|line| line.len()).sum());
            part
        });
    let parts = parts.collect_vec();
    let listings = shared::enlist(connection, parts.iter().map(|part| ListHash::new("text", part)))?;
    let new = || parts.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
    let contents = pack_all(new().map(|(part, _)| *part))?;
    let rows = new().zip(&contents).map(|((_, listing), content)| row![listing.first_row, content.as_slice()]);
    bulk::insert(connection, "_listed_texts", rows)?;
    let placements = listings.iter().enumerate().map(|(position, listing)| row![id, position, listing.first_row]);
    bulk::insert(connection, "_text_placements", placements)
}

fn pack_all<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<Vec<u8>>> {
    let packed = texts.collect_vec().into_par_iter().map(|text| zstd::bulk::compress(text.as_bytes(), ZSTD_LEVEL));
    Ok(packed.collect::<Result<_, _>>()?)
}

/// The key of a stored text or flow graph.
pub fn hash(content: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(content))
}

/// The content of a stored text or flow graph, in any number of frames.
pub fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    zstd::Decoder::with_buffer(packed)?.take(limits::WHOLE_PROFILE + 1).read_to_end(&mut content)?;
    ensure!(content.len() as u64 <= limits::WHOLE_PROFILE, "a stored file unpacks to more than can have been stored");
    Ok(content)
}

pub fn text(connection: &Connection, id: i64) -> Result<String> {
    Ok(String::from_utf8(unpack(&content(connection, id)?)?)?)
}

/// The text with this hash as it is stored, which [`unpack`] reads.
pub fn packed(connection: &Connection, hash: &str) -> Result<Option<Vec<u8>>> {
    let id = connection.query_row("SELECT id FROM _texts WHERE hash = ?", [hash], |row| row.get(0)).optional()?;
    id.map(|id| content(connection, id)).transpose()
}

fn content(connection: &Connection, id: i64) -> Result<Vec<u8>> {
    let whole: Vec<u8> = connection.query_row("SELECT content FROM _texts WHERE id = ?", [id], |row| row.get(0))?;
    if !whole.is_empty() {
        return Ok(whole);
    }
    let mut select = connection.prepare_cached(
        "SELECT content FROM _text_placements JOIN _listed_texts ON id = first_row WHERE text_id = ? ORDER BY position",
    )?;
    Ok(select.query_map([id], |row| row.get(0))?.collect::<Result<Vec<Vec<u8>>, _>>()?.concat())
}
