//! Whole source files, each kept once however many builds share it.

use std::io::Read;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use crate::model::limits;

const ZSTD_LEVEL: i32 = 3;
/// A large file, such as an amalgamation, is packed in parallel as frames of this size.
const FRAME: usize = 2 << 20;

/// A file's text, ready to store. Packing is the slow part, and needs no connection.
pub struct PackedText {
    hash: String,
    content: Vec<u8>,
}

impl PackedText {
    pub fn new(text: &str) -> Result<Self> {
        let frames = text.as_bytes().par_chunks(FRAME).map(|frame| zstd::bulk::compress(frame, ZSTD_LEVEL));
        let frames: Vec<_> = frames.collect::<Result<_, _>>()?;
        let content = if text.is_empty() { zstd::bulk::compress(&[], ZSTD_LEVEL)? } else { frames.concat() };
        Ok(Self { hash: hash(text.as_bytes()), content })
    }

    /// Returns its id in `_texts`.
    pub fn store(&self, connection: &Connection) -> Result<i64> {
        let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO _texts (hash, content) VALUES (?, ?)")?;
        insert.execute((&self.hash, &self.content))?;
        let mut select = connection.prepare_cached("SELECT id FROM _texts WHERE hash = ?")?;
        Ok(select.query_row([&self.hash], |row| row.get(0))?)
    }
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
    let content: Vec<u8> = connection.query_row("SELECT content FROM _texts WHERE id = ?", [id], |row| row.get(0))?;
    Ok(String::from_utf8(unpack(&content)?)?)
}

/// The text with this hash as it is stored, which [`unpack`] reads.
pub fn packed(connection: &Connection, hash: &str) -> Result<Option<Vec<u8>>> {
    Ok(connection.query_row("SELECT content FROM _texts WHERE hash = ?", [hash], |row| row.get(0)).optional()?)
}
