//! The parts of the `stack_frames` view, for readers that put it together in memory. Many stacks share each chain and
//! each place, which the view reads again for every one of them.

use std::collections::hash_map::Entry;
use std::ops::Range;

use anyhow::Result;
use rusqlite::Connection;

use crate::model::{Interner, Map};

/// The frames of the place with a given id, innermost first.
pub const FRAMES: &str =
    "SELECT m.build_id AS build_id, m.name AS module, n.function AS function, l.address AS address,
    l.file_offset AS file_offset, p.path AS file, f.line AS line, f.inlined AS inlined, f.level AS level
  FROM _locations l JOIN _frames f ON f.location_id = l.id JOIN _functions n ON n.id = f.function_id
  JOIN _modules m ON m.id = l.module_id LEFT JOIN _files p ON p.id = f.file_id
  WHERE l.id = ? ORDER BY f.level";
const CHAIN: &str = "SELECT location_id, depth FROM _links WHERE chain_id = ? AND depth >= 0 ORDER BY depth";

/// One place of a stack.
#[derive(Clone, Copy)]
pub struct Link {
    /// Its position in [`Stacks::places`].
    pub place: u32,
    /// How many frames the database says come before it, inlined ones too.
    pub depth: u32,
}

struct Stack {
    id: i64,
    leaf: u32,
    leaf_frames: u32,
    /// In `links`, whose depths count from the first caller.
    callers: Range<usize>,
}

/// Stacks, with each place as its position in `places`.
#[derive(Default)]
pub struct Stacks {
    /// Their ids.
    pub places: Interner<i64>,
    links: Vec<Link>,
    stacks: Vec<Stack>,
}

impl Stacks {
    /// The first `limit` of the stacks with these ids that meet an SQL `condition`.
    pub fn load(connection: &Connection, ids: Range<i64>, condition: &str, limit: i64) -> Result<Self> {
        let mut select = connection.prepare_cached(&format!(
            "SELECT id AS stack_id, location_id, leaf_frames, chain_id FROM _stacks WHERE id >= ? AND id < ? AND {condition} LIMIT ?"
        ))?;
        let mut select_chain = connection.prepare_cached(CHAIN)?;
        let (mut all, mut chains) = (Self::default(), Map::<i64, Range<usize>>::default());
        for stack in select.query_map([ids.start, ids.end, limit], |row| row.try_into())? {
            let (id, leaf, leaf_frames, chain): (i64, i64, u32, i64) = stack?;
            if let Entry::Vacant(new) = chains.entry(chain) {
                let start = all.links.len();
                for link in select_chain.query_map([chain], |row| row.try_into())? {
                    let (place, depth): (i64, u32) = link?;
                    all.links.push(Link { place: all.places.insert_full(place).0 as u32, depth });
                }
                new.insert(start..all.links.len());
            }
            let leaf = all.places.insert_full(leaf).0 as u32;
            all.stacks.push(Stack { id, leaf, leaf_frames, callers: chains[&chain].clone() });
        }
        Ok(all)
    }

    /// Each stack's id and its places, innermost first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (i64, impl Iterator<Item = Link>)> {
        self.stacks.iter().map(|stack| {
            let callers = self.links[stack.callers.clone()].iter();
            let callers = callers.map(|link| Link { depth: link.depth.saturating_add(stack.leaf_frames), ..*link });
            (stack.id, [Link { place: stack.leaf, depth: 0 }].into_iter().chain(callers))
        })
    }
}
