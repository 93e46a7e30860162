//! A measure's distinct stacks, by function.

use anyhow::Result;

use super::cost::Cost;
use super::renames::Renames;
use super::scope::{Measure, Scope};
use crate::model::{Interner, Map, index_type};
use crate::store::Symbol;

index_type!(FrameId);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub symbol: Symbol,
    pub inlined: bool,
}

/// Numbers frames. Several runs' stacks share one, so that equal frames have equal ids.
#[derive(Default)]
pub struct Frames {
    frames: Interner<Frame>,
    /// By text that can be put together without allocating, as there is a row for every frame of every stack.
    ids: Map<Vec<u8>, FrameId>,
    key: Vec<u8>,
}

impl Frames {
    pub fn get(&self, id: FrameId) -> &Frame {
        &self.frames[id.index()]
    }

    /// The same function, inlined where this one is not or the other way round.
    pub fn twin(&self, id: FrameId) -> Option<FrameId> {
        let frame = self.get(id);
        self.frames.get_index_of(&Frame { inlined: !frame.inlined, ..frame.clone() }).map(FrameId::new)
    }

    /// Reads module, function and `inlined`.
    fn read(&mut self, row: &rusqlite::Row<'_>) -> Result<FrameId> {
        const NEVER_IN_UTF8: u8 = 0xff;
        let inlined: bool = row.get(2)?;
        self.key.clear();
        self.key.extend_from_slice(row.get_ref(0)?.as_bytes()?);
        self.key.extend_from_slice(&[NEVER_IN_UTF8, inlined.into()]);
        self.key.extend_from_slice(row.get_ref(1)?.as_bytes()?);
        if let Some(&id) = self.ids.get(&self.key) {
            return Ok(id);
        }
        let id = FrameId::new(self.frames.insert_full(Frame { symbol: Symbol::read(row, 0)?, inlined }).0);
        self.ids.insert(self.key.clone(), id);
        Ok(id)
    }
}

#[derive(Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<FrameId>,
    pub cost: Cost,
}

impl Stack {
    /// The symbols that ran, innermost first: the frames that were not inlined.
    pub fn symbols<'a>(&'a self, frames: &'a Frames) -> impl Iterator<Item = FrameId> + 'a {
        self.frames.iter().copied().filter(|&id| !frames.get(id).inlined)
    }
}

/// By `stack_id`.
pub type Stacks = Map<i64, Stack>;

/// The base's stacks, with each function under the name that it has in the head.
pub fn read_base(base: &Scope<'_>, head: &Scope<'_>, frames: &mut Frames) -> Result<Stacks> {
    let (mut stacks, renames) = (read(base, base.leading_measure(), frames)?, Renames::find(base, head)?);
    let renamed: Vec<_> =
        frames.frames.iter().map(|frame| Frame { symbol: renames.in_head(&frame.symbol), ..*frame }).collect();
    let ids: Vec<_> = renamed.into_iter().map(|frame| FrameId::new(frames.frames.insert_full(frame).0)).collect();
    stacks.values_mut().flat_map(|stack| &mut stack.frames).for_each(|id| *id = ids[id.index()]);
    Ok(stacks)
}

pub fn read(scope: &Scope<'_>, measure: &Measure, frames: &mut Frames) -> Result<Stacks> {
    scope.require_stacks()?;
    let mut stacks = Stacks::default();
    let sql = "SELECT stack_id, samples, weight FROM stacks WHERE run = ?1 AND event = ?2";
    scope.each_row(measure, sql, &[], |row| {
        stacks.entry(row.get(0)?).or_default().cost += Cost::read(row, 1)?;
        Ok(())
    })?;
    for (run, event) in scope.runs_and_events(measure)? {
        for (id, own) in scope.snapshot.stack_frames(run, &event, |row| frames.read(row))? {
            stacks.entry(id).or_default().frames = own;
        }
    }
    Ok(stacks)
}
