//! Writes the lines that are kept of a source file as shared lists.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64;

use super::{ListHash, enlist};
use crate::model::chunking::cut;
use crate::store::bulk::{self, row};

/// The lines of a list are less than this far apart, which the views rely on.
const REACH: u32 = 256;
/// A longer gap ends a list, so that what is kept of one function does not depend on its neighbours.
const LONGEST_GAP: u32 = 12;
const FEWEST: usize = 16;
/// One line in this many ends a list.
const RARITY: u64 = 32;

/// A line's number and text.
type Line<'a> = (u32, Option<&'a str>);

/// The numbers of the lines that are kept of a file, whether or not its text was found.
pub fn numbers(connection: &Connection, file: i64) -> Result<Vec<u32>> {
    let mut select = connection.prepare_cached("SELECT line FROM _source_lines WHERE file_id = ?")?;
    Ok(select.query_map([file], |row| row.get(0))?.process_results(|lines| lines.sorted().collect())?)
}

/// Replaces the lines that are kept of a file. `numbers` ascend.
pub fn save(connection: &Connection, file: i64, numbers: &[u32], text: Option<&str>) -> Result<()> {
    save_lines(connection, file, &numbers.iter().copied().zip(chosen(text.unwrap_or_default(), numbers)).collect_vec())
}

/// The same for lines that come without the rest of their file.
pub fn save_lines(connection: &Connection, file: i64, lines: &[Line<'_>]) -> Result<()> {
    let (mut lists, mut rest) = (Vec::new(), lines);
    let is_end = |(_, source): &Line<'_>| source.is_some_and(|it| xxh3_64(it.as_bytes()).is_multiple_of(RARITY));
    while let Some(&(first, _)) = rest.first() {
        let near = &rest[..rest.partition_point(|line| line.0 - first < REACH)];
        let near = near.chunk_by(|a, b| b.0 - a.0 <= LONGEST_GAP).next().unwrap_or(near);
        let length = cut(near, [FEWEST, near.len()], is_end).next().map_or(1, <[_]>::len);
        lists.extend(rest.split_off(..length));
    }
    let listings =
        enlist(connection, lists.iter().map(|list| ListHash::new("lines", &from_first(list).collect_vec())))?;

    let new = lists.iter().zip(&listings).filter(|(_, listing)| listing.is_new);
    let rows = new.flat_map(|(list, listing)| {
        from_first(list).map(|(at, source)| row![listing.first_row + i64::from(at), source])
    });
    bulk::insert(connection, "_listed_lines", rows)?;
    connection.prepare_cached("DELETE FROM _line_placements WHERE file_id = ?")?.execute([file])?;
    let placements =
        lists.iter().zip(&listings).map(|(list, listing)| row![file, list[0].0, listing.first_row, list.len()]);
    bulk::insert(connection, "_line_placements", placements)
}

fn from_first<'a>(list: &[Line<'a>]) -> impl Iterator<Item = Line<'a>> {
    list.iter().map(|&(number, source)| (number - list[0].0, source))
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
