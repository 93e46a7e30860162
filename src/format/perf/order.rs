//! Puts records in time order while holding few of them.
//!
//! perf drains each CPU's buffer in turn and then marks a round. No later record is older than the
//! newest one of the round before that.

use std::fs::File;

use anyhow::{Result, ensure};

use super::handover::{self, Handover, KeptRecord};
use super::stream::{Block, Damage, Stream, Visitor};
use super::{Header, Record, kind};
use crate::model::interrupt;

/// If this many bytes are waiting and no round has ended, the older half is passed on to bound memory.
const WINDOW: usize = 192 << 20;
const WAITING_SIZE: usize = size_of::<Waiting>();

/// The damage that was found while reading.
#[derive(Default)]
pub struct Outcome {
    pub cut_short: bool,
    pub garbled: bool,
    pub unflushed: bool,
    pub malformed_records: i64,
}

struct Waiting {
    time: u64,
    record: KeptRecord,
}

struct Queue<'h, Decoded> {
    handover: &'h mut Handover<Decoded>,
    /// Each file of a folder has rounds of its own, which say nothing of the others.
    has_rounds: bool,
    waiting: Vec<Waiting>,
    bytes: usize,
    newest: u64,
    newest_of_last_round: u64,
    /// The time that the file which is being read has reached.
    reached: u64,
    malformed_records: i64,
}

/// Passes on the records of `head` and of a folder's further files, in time order. Returns the header with all that the
/// records have added to it.
///
/// Another thread reads and orders the records, and does for each what `decode` can do without the earlier ones.
pub fn read<Decoded: Send>(
    header: Header,
    (head, further): (&File, &[File]),
    progress: &(dyn Fn(u64) + Sync),
    decode: fn(&Header, &Record<'_>) -> Decoded,
    consume: impl FnMut(&Header, &KeptRecord, &Decoded) -> Result<()>,
) -> Result<(Header, Outcome)> {
    handover::run(header, decode, |handover| order(handover, head, further, progress), consume)
}

fn order<Decoded>(
    handover: &mut Handover<Decoded>,
    head: &File,
    further: &[File],
    progress: &dyn Fn(u64),
) -> Result<Outcome> {
    let header = handover.header();
    let mut streams = vec![(0, Stream::new(header, head, header.data.clone()))];
    for file in further {
        streams.push((0, Stream::new(header, file, 0..file.metadata()?.len())));
    }
    let mut queue = Queue {
        handover,
        has_rounds: further.is_empty(),
        waiting: Vec::new(),
        bytes: 0,
        newest: 0,
        newest_of_last_round: 0,
        reached: 0,
        malformed_records: 0,
    };
    // The file that is furthest behind in time goes next.
    while let Some((reached, stream)) =
        streams.iter_mut().filter(|(_, stream)| !stream.is_done()).min_by_key(|(time, _)| *time)
    {
        interrupt::check()?;
        queue.reached = *reached;
        progress(stream.advance(&mut queue)?);
        *reached = queue.reached;
    }
    ensure!(!queue.handover.header().attributes.is_empty(), "describes no event: its start is missing or damaged");
    queue.release(<[Waiting]>::len)?;
    let damaged = |damage: Damage| streams.iter().any(|(_, stream)| stream.damage == Some(damage));
    Ok(Outcome {
        cut_short: damaged(Damage::CutShort),
        garbled: damaged(Damage::Garbled),
        unflushed: damaged(Damage::Unflushed),
        malformed_records: queue.malformed_records,
    })
}

impl<Decoded> Visitor for Queue<'_, Decoded> {
    #[inline]
    fn record(&mut self, record: &Record<'_>, block: &Block, at: usize) -> Result<()> {
        if record.kind == kind::FINISHED_ROUND && self.has_rounds {
            let complete = std::mem::replace(&mut self.newest_of_last_round, self.newest);
            return self.release(|waiting| waiting.partition_point(|next| next.time <= complete));
        }
        if Header::absorbs(record.kind) {
            match self.handover.header_to_change()?.absorb(record) {
                Ok(()) => return Ok(()),
                Err(_) => self.malformed_records += 1,
            }
        }
        let time = self.handover.header().time_of(record).filter(|&time| time != u64::MAX).unwrap_or(0);
        (self.reached, self.newest) = (self.reached.max(time), self.newest.max(time));
        let record = KeptRecord::new(record, block, at);
        self.bytes += record.size() + WAITING_SIZE;
        self.waiting.push(Waiting { time, record });
        if self.bytes > WINDOW { self.release(|waiting| waiting.len().div_ceil(2)) } else { Ok(()) }
    }

    fn tracing_data(&mut self, data: &[u8]) -> Result<()> {
        self.handover.header_to_change().map(|header| header.add_tracing_data(data))
    }
}

impl<Decoded> Queue<'_, Decoded> {
    /// Passes on the oldest `count` records. Those of equal time keep their order in the file.
    fn release(&mut self, count: impl Fn(&[Waiting]) -> usize) -> Result<()> {
        self.waiting.sort_by_key(|waiting| waiting.time);
        self.waiting.drain(..count(&self.waiting)).try_for_each(|Waiting { record, .. }| {
            self.bytes -= record.size() + WAITING_SIZE;
            self.handover.push(record)
        })
    }
}
