//! Puts records in time order while holding few of them.
//!
//! perf drains each CPU's buffer in turn and then marks a round. No later record is older than the
//! newest one of the round before that.

use std::fs::File;

use anyhow::{Result, ensure};

use super::stream::{Block, Damage, Stream};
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
    block: Block,
    at: u32,
    size: u32,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Waiting>,
    bytes: usize,
    newest: u64,
    newest_of_last_round: u64,
}

type Consumer<'a> = dyn FnMut(&Header, &Record<'_>) -> Result<()> + 'a;

/// Passes on the records of `head` and of a folder's further files, in time order.
pub fn read(
    header: &mut Header,
    head: &File,
    further: &[File],
    progress: &dyn Fn(u64),
    consume: &mut Consumer<'_>,
) -> Result<Outcome> {
    let mut streams = vec![(0, Stream::new(head, header.data.clone()))];
    for file in further {
        streams.push((0, Stream::new(file, 0..file.metadata()?.len())));
    }
    let mut queue = Queue::default();
    let mut outcome = Outcome::default();
    // The file that is furthest behind in time goes next.
    while let Some((reached, stream)) =
        streams.iter_mut().filter(|(_, stream)| !stream.is_done()).min_by_key(|(time, _)| *time)
    {
        interrupt::check()?;
        let read = stream.advance(header, &mut |header, record, block, at| {
            if record.kind == kind::FINISHED_ROUND && further.is_empty() {
                let complete = std::mem::replace(&mut queue.newest_of_last_round, queue.newest);
                return queue.release(|waiting| waiting.partition_point(|next| next.time <= complete), header, consume);
            }
            if record.kind >= kind::HEADER_ATTR {
                match header.absorb(record) {
                    Ok(false) => {}
                    Ok(true) => return Ok(()),
                    Err(_) => outcome.malformed_records += 1,
                }
            }
            let time = header.time_of(record).filter(|&time| time != u64::MAX).unwrap_or(0);
            *reached = time.max(*reached);
            queue.push(time, record, block, at);
            if queue.bytes > WINDOW {
                queue.release(|waiting| waiting.len().div_ceil(2), header, consume)?;
            }
            Ok(())
        })?;
        progress(read);
    }
    ensure!(!header.attributes.is_empty(), "describes no event: its start is missing or damaged");
    queue.release(<[Waiting]>::len, header, consume)?;
    let damaged = |damage: Damage| streams.iter().any(|(_, stream)| stream.damage == Some(damage));
    Ok(Outcome {
        cut_short: damaged(Damage::CutShort),
        garbled: damaged(Damage::Garbled),
        unflushed: damaged(Damage::Unflushed),
        ..outcome
    })
}

impl Queue {
    #[inline]
    fn push(&mut self, time: u64, record: &Record<'_>, block: &Block, at: usize) {
        let size = record.body.rest().len() + WAITING_SIZE;
        self.waiting.push(Waiting { time, block: block.clone(), at: at as u32, size: size as u32 });
        self.bytes += size;
        self.newest = self.newest.max(time);
    }

    /// Passes on the oldest `count` records. Those of equal time keep their order in the file.
    fn release(
        &mut self,
        count: impl Fn(&[Waiting]) -> usize,
        header: &Header,
        consume: &mut Consumer<'_>,
    ) -> Result<()> {
        self.waiting.sort_by_key(|waiting| waiting.time);
        for waiting in self.waiting.drain(..count(&self.waiting)) {
            self.bytes -= waiting.size as usize;
            if let Ok(Some((record, _))) = Record::split(&waiting.block[waiting.at as usize..], header.endian) {
                consume(header, &record)?;
            }
        }
        Ok(())
    }
}
