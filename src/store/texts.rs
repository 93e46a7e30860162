//! Whole source files, each kept once however many builds share it.

use std::io::Read;
use std::ops::Range;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_64;

use super::bulk::{self, row};
use super::shared::{self, ListHash};
use crate::model::{Map, chunking, limits};

const ZSTD_LEVEL: i32 = 1;
/// A file of more bytes than this, such as an amalgamation, is stored in parts.
const LARGE: usize = 256 << 10;
/// The fewest and the most lines of a part. One line in `RARITY` ends one.
const PART_LINES: [usize; 2] = [1024, 16384];
const RARITY: u64 = 2048;

/// A source file that is ready to be stored. Making it needs no database, so any thread can.
pub struct Text {
    text: String,
    hash: String,
    /// Where a large file is cut. A small one has no parts.
    parts: Vec<(Range<usize>, ListHash)>,
}

/// What is compressed on its own: a small file, by its hash, or a part of a large one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PieceKey<'a> {
    Whole(&'a str),
    Part(ListHash),
}

impl Text {
    pub fn new(text: String) -> Self {
        let parts = if text.len() > LARGE { cut_into_parts(&text) } else { Vec::new() };
        Self { hash: hash(text.as_bytes()), parts, text }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

fn cut_into_parts(text: &str) -> Vec<(Range<usize>, ListHash)> {
    let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]);
    let lines =
        std::iter::once(0).chain(line_ends).dedup().tuple_windows().map(|(start, end)| start..end).collect_vec();
    let is_end = |line: &Range<usize>| xxh3_64(&text.as_bytes()[line.clone()]).is_multiple_of(RARITY);
    let parts = chunking::cut(&lines, PART_LINES, is_end).map(|lines| lines[0].start..lines[lines.len() - 1].end);
    parts.map(|part| (part.clone(), ListHash::new("text", &text[part]))).collect()
}

/// Returns their ids in `_texts`. Other threads compress what is new, while this one does `other_work`.
pub fn store(connection: &Connection, texts: &[&Text], other_work: impl FnOnce() -> Result<()>) -> Result<Vec<i64>> {
    let mut select = connection.prepare_cached("SELECT id FROM _texts WHERE hash = ?")?;
    let (mut new, mut pieces) = (Vec::new(), Map::default());
    for &text in texts.iter().unique_by(|text| &text.hash) {
        if select.exists([&text.hash])? {
            continue;
        }
        new.push(text);
        pieces.extend(text.parts.is_empty().then_some((PieceKey::Whole(&text.hash), text.as_str())));
        for (part, hash) in &text.parts {
            pieces.extend(
                shared::find(connection, *hash)?.is_none().then(|| (PieceKey::Part(*hash), &text.text[part.clone()])),
            );
        }
    }
    let mut packed: std::io::Result<Map<PieceKey<'_>, Vec<u8>>> = Ok(Map::default());
    rayon::in_place_scope(|threads| {
        if !pieces.is_empty() {
            let pack =
                |(key, text): (_, &str)| zstd::bulk::compress(text.as_bytes(), ZSTD_LEVEL).map(|bytes| (key, bytes));
            let packed = &mut packed;
            threads.spawn(move |_| *packed = pieces.into_par_iter().map(pack).collect());
        }
        other_work()
    })?;
    let packed = packed?;
    let content = |key| packed.get(&key).map_or(&[][..], Vec::as_slice);
    let mut insert = connection.prepare_cached("INSERT INTO _texts (hash, content) VALUES (?, ?)")?;
    for text in new {
        let id = insert.insert((&text.hash, content(PieceKey::Whole(&text.hash))))?;
        let listings = shared::enlist(connection, text.parts.iter().map(|(_, hash)| *hash))?;
        let new_parts = text.parts.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
        let rows = new_parts.map(|((_, hash), listing)| row![listing.first_row, content(PieceKey::Part(*hash))]);
        bulk::insert(connection, "_listed_texts", rows)?;
        let placements = listings.iter().enumerate().map(|(position, listing)| row![id, position, listing.first_row]);
        bulk::insert(connection, "_text_placements", placements)?;
    }
    texts.iter().map(|text| Ok(select.query_row([&text.hash], |row| row.get(0))?)).collect()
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
