//! Gives texts their ids in `_strings`.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension};

use crate::model::{Interner, Map};
use crate::store::bulk::{self, row};

/// The ids of some texts.
///
/// A million instructions share a few thousand texts. So a text is known by where it lies in memory, which is quicker
/// to hash than what it says.
pub struct StringIds<'a> {
    /// The position of each text among the distinct ones.
    positions: Map<Span, usize>,
    distinct: Interner<&'a str>,
    ids: Vec<i64>,
}

/// The address and length of a text.
type Span = (usize, usize);

fn span(text: &str) -> Span {
    (text.as_ptr().addr(), text.len())
}

impl<'a> StringIds<'a> {
    /// Stores those of `texts` that are new.
    pub fn store(connection: &Connection, texts: impl Iterator<Item = &'a str>) -> Result<Self> {
        let (mut positions, mut distinct) = (Map::default(), Interner::default());
        texts.for_each(|text| _ = positions.entry(span(text)).or_insert_with(|| distinct.insert_full(text).0));
        let mut select = connection.prepare_cached("SELECT id FROM _strings WHERE text = ?")?;
        let mut stored = vec![None; distinct.len()];
        // In the order of the index, each search finds its pages still in the processor's cache.
        for (position, text) in distinct.iter().enumerate().sorted_unstable_by_key(|(_, text)| **text) {
            stored[position] = select.query_row([text], |row| row.get(0)).optional()?;
        }
        let last =
            connection.prepare_cached("SELECT coalesce(max(id), 0) FROM _strings")?.query_row([], |row| row.get(0));
        let last: i64 = last?;
        let mut free = last + 1..;
        let ids = stored.into_iter().filter_map(|id| id.or_else(|| free.next())).collect_vec();
        let new = ids.iter().zip(&distinct).filter(|(id, _)| **id > last);
        bulk::insert(connection, "_strings", new.map(|(id, text)| row![*id, *text]))?;
        Ok(Self { positions, distinct, ids })
    }

    /// `text` must be equal to one that was stored.
    pub fn of(&self, text: &str) -> i64 {
        let position = self.positions.get(&span(text)).copied().or_else(|| self.distinct.get_index_of(text));
        self.ids[position.expect("the text was stored")]
    }

    pub fn of_optional(&self, text: Option<&str>) -> Option<i64> {
        text.map(|text| self.of(text))
    }
}
