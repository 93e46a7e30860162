//! Writes the lines that are kept of a source file as shared lists.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64;

use super::{ListHash, cut, enlist};
use crate::store::bulk::{self, row};

/// The views rely on the upper bound.
const LENGTHS: [usize; 2] = [16, 128];
/// One line in this many ends a list.
const RARITY: u64 = 32;

/// The numbers of the lines that are kept of a file, whether or not its text was found.
pub fn numbers(connection: &Connection, file: i64) -> Result<Vec<u32>> {
    let mut select =
        connection.prepare_cached("SELECT first_line, last_line FROM _line_placements WHERE file_id = ?")?;
    let ranges = select.query_map([file], |row| Ok(row.get(0)?..=row.get::<_, u32>(1)?))?;
    Ok(ranges.map_ok(|range| range.take(LENGTHS[1])).flatten_ok().try_collect()?)
}

/// Replaces the lines that are kept of a file. `numbers` ascend.
pub fn save(connection: &Connection, file: i64, numbers: &[u32], text: Option<&str>) -> Result<()> {
    let lines = numbers.iter().copied().zip(chosen(text.unwrap_or_default(), numbers)).collect_vec();
    let is_end =
        |(_, source): &(u32, Option<&str>)| source.is_some_and(|it| xxh3_64(it.as_bytes()).is_multiple_of(RARITY));
    let stretches = lines.chunk_by(|a, b| a.0 + 1 == b.0);
    let lists = stretches.flat_map(|stretch| cut(stretch, LENGTHS, is_end)).collect_vec();
    let hash = |list: &&[(u32, Option<&str>)]| ListHash::new("lines", &list.iter().map(|line| line.1).collect_vec());
    let listings = enlist(connection, lists.iter().filter(|_| text.is_some()).map(hash))?;

    let new = lists.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
    let rows = new.flat_map(|(list, listing)| (listing.first_row..).zip(*list));
    bulk::insert(connection, "_listed_lines", rows.map(|(id, (_, source))| row![id, *source]))?;
    connection.prepare_cached("DELETE FROM _line_placements WHERE file_id = ?")?.execute([file])?;
    let placements = lists.iter().enumerate().map(|(index, list)| {
        row![file, list[0].0, list[list.len() - 1].0, listings.get(index).map(|listing| listing.first_row)]
    });
    bulk::insert(connection, "_line_placements", placements)
}

/// The text of each of these lines, or `None` where the file has no such line.
fn chosen<'a>(text: &'a str, numbers: &[u32]) -> impl Iterator<Item = Option<&'a str>> {
    let unended = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let mut ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain(unended);
    let (mut next, mut start) = (1, 0);
    numbers.iter().map(move |&number| {
        let skipped = number.checked_sub(std::mem::replace(&mut next, number.saturating_add(1)))?;
        start = ends.by_ref().take(skipped as usize).last().map_or(start, |end| end + 1);
        let line = ends.next().map(|end| &text[std::mem::replace(&mut start, end + 1)..end])?;
        Some(line.strip_suffix('\r').unwrap_or(line))
    })
}
