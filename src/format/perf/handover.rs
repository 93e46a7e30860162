//! Hands records from the thread that reads them to the one that follows their meaning.
//!
//! The second sees just what it would on one thread: the same records, each with the header as it was by then.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context, Result};

use super::stream::Block;
use super::{Header, Record};
use crate::format::bytes::{Cursor, Endian};

/// A batch ends with this many records, or with so many bytes of them.
const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;
const BATCHES_IN_FLIGHT: usize = 8;
const STOPPED: &str = "its records are no longer taken";

/// A record that keeps its block in memory.
pub struct KeptRecord {
    block: Block,
    body_at: u32,
    body_size: u32,
    kind: u32,
    misc: u16,
}

impl KeptRecord {
    /// The record starts `at` this place in `block`.
    #[inline]
    pub(super) fn new(record: &Record<'_>, block: &Block, at: usize) -> Self {
        let (body_at, body_size) = ((at + super::record::HEADER_SIZE) as u32, record.body.rest().len() as u32);
        Self { block: block.clone(), body_at, body_size, kind: record.kind, misc: record.misc }
    }

    #[inline]
    pub fn record(&self, endian: Endian) -> Record<'_> {
        let body = &self.block[self.body_at as usize..][..self.size()];
        Record { kind: self.kind, misc: self.misc, body: Cursor::new(body, endian) }
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.body_size as usize
    }
}

type Records<Decoded> = Vec<(KeptRecord, Decoded)>;
type Batch<Decoded> = (Arc<Header>, Records<Decoded>);

/// The reading thread's end. Batches come back to it once they are used, so that it alone counts the uses of a block.
pub struct Handover<Decoded> {
    header: Arc<Header>,
    decode: fn(&Header, &Record<'_>) -> Decoded,
    unsent: Records<Decoded>,
    unsent_bytes: usize,
    sender: Sender<Batch<Decoded>>,
    used: Receiver<Records<Decoded>>,
    in_flight: usize,
}

/// Runs `produce` on another thread, and gives `consume` each record that it pushes. Returns the final header, and what
/// `produce` returns.
pub fn run<Decoded: Send, T: Send>(
    header: Header,
    decode: fn(&Header, &Record<'_>) -> Decoded,
    produce: impl FnOnce(&mut Handover<Decoded>) -> Result<T> + Send,
    mut consume: impl FnMut(&Header, &KeptRecord, &Decoded) -> Result<()>,
) -> Result<(Header, T)> {
    std::thread::scope(|threads| {
        let ((sender, batches), (give_back, used)) = (mpsc::channel(), mpsc::channel());
        let producer = threads.spawn(move || {
            let (header, unsent) = (Arc::new(header), Vec::new());
            let mut handover = Handover { header, decode, unsent, unsent_bytes: 0, sender, used, in_flight: 0 };
            let produced = produce(&mut handover)?;
            handover.drain()?;
            Ok((Arc::into_inner(handover.header).expect("no batch is left to share it"), produced))
        });
        let consumed = batches.into_iter().try_for_each(move |(header, records): Batch<Decoded>| {
            records.iter().try_for_each(|(record, decoded)| consume(&header, record, decoded))?;
            // The producer may change the header as soon as it has the records back.
            drop(header);
            // If it has ended, it says why.
            _ = give_back.send(records);
            anyhow::Ok(())
        });
        let produced = producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        consumed.and(produced)
    })
}

impl<Decoded> Handover<Decoded> {
    #[inline]
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Waits until all records so far are used.
    pub fn header_to_change(&mut self) -> Result<&mut Header> {
        self.drain()?;
        Ok(Arc::get_mut(&mut self.header).expect("no batch is left to share it"))
    }

    #[inline]
    pub fn push(&mut self, record: KeptRecord) -> Result<()> {
        let decoded = (self.decode)(&self.header, &record.record(self.header.endian));
        self.unsent_bytes += record.size();
        self.unsent.push((record, decoded));
        if self.unsent.len() == BATCH_RECORDS || self.unsent_bytes >= BATCH_BYTES { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let records = std::mem::take(&mut self.unsent);
        self.sender.send((self.header.clone(), records)).ok().context(STOPPED)?;
        (self.in_flight, self.unsent_bytes) = (self.in_flight + 1, 0);
        if self.in_flight == BATCHES_IN_FLIGHT {
            self.take_back()?;
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.send()?;
        }
        (0..self.in_flight).try_for_each(|_| self.take_back())
    }

    /// Waits for the oldest batch, whose memory then holds the next.
    fn take_back(&mut self) -> Result<()> {
        self.unsent = self.used.recv().ok().context(STOPPED)?;
        self.unsent.clear();
        self.in_flight -= 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use anyhow::ensure;

    use super::super::stream::Bytes;
    use super::*;

    const RECORDS: u32 = 3 * (BATCH_RECORDS * BATCHES_IN_FLIGHT) as u32 + 1;
    const RECORDS_PER_CHANGE: u32 = 40_001;

    /// Each record's kind is its number, and the header counts its own changes as damaged sections.
    fn hand_over(mut consume: impl FnMut(i64, u32) -> Result<()>) -> Result<Header> {
        let mut pipe = tempfile::tempfile()?;
        pipe.write_all(b"PERFILE2\x10\0\0\0\0\0\0\0")?;
        let block = Arc::new(Bytes::Unpacked(vec![0; 8]));
        let produce = |handover: &mut Handover<u32>| {
            (1..=RECORDS).try_for_each(|kind| {
                if kind % RECORDS_PER_CHANGE == 0 {
                    handover.header_to_change()?.damaged_sections += 1;
                }
                let record = Record { kind, misc: 0, body: Cursor::new(&[], Endian::Little) };
                handover.push(KeptRecord::new(&record, &block, 0))
            })
        };
        let consume = |header: &Header, _: &KeptRecord, kind: &u32| consume(header.damaged_sections, *kind);
        run(Header::read(&pipe)?, |_, record| record.kind, produce, consume).map(|(header, ())| header)
    }

    #[test]
    fn each_record_arrives_in_order_with_the_header_of_its_time() {
        let mut seen = Vec::new();
        let header = hand_over(|changes, kind| {
            seen.push((changes, kind));
            Ok(())
        });
        assert!(seen.into_iter().eq((1..=RECORDS).map(|kind| (i64::from(kind / RECORDS_PER_CHANGE), kind))));
        assert_eq!(header.unwrap().damaged_sections, 2);
    }

    #[test]
    fn an_error_of_the_consumer_stops_the_producer_and_is_the_one_reported() {
        let refused = hand_over(|_, kind| {
            ensure!(kind < 5, "refused");
            Ok(())
        });
        assert_eq!(refused.err().unwrap().to_string(), "refused");
    }
}
