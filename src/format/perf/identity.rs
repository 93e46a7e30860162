//! Which event, thread and time a record belongs to.

use super::attribute::field;
use super::{Header, Record, kind};
use crate::format::bytes::Cursor;

pub struct Trailer {
    /// Process and thread id.
    pub thread: Option<(i32, i32)>,
    pub time: Option<u64>,
}

impl Header {
    /// The event that wrote a record. Events may differ in layout, but agree on where the id is.
    #[inline]
    pub fn attribute_for(&self, record: &Record<'_>) -> Option<usize> {
        let first = self.attributes.first()?;
        if self.attributes.len() == 1 || !first.has(field::ID | field::IDENTIFIER) {
            return Some(0);
        }
        let id_at = match (record.kind == kind::SAMPLE, first.has(field::IDENTIFIER)) {
            (true, true) => 0,
            (true, false) => first.size_of(field::IP | field::TID | field::TIME | field::ADDR),
            (false, true) => record.body.rest().len().checked_sub(8)?,
            (false, false) => {
                record.body.rest().len().checked_sub(first.size_of(field::ID | field::STREAM_ID | field::CPU))?
            }
        };
        // Records that perf synthesizes have the id 0.
        let id = record.word_at(id_at)?;
        self.attribute_of(id).or((id == 0 || record.kind != kind::SAMPLE).then_some(0))
    }

    /// The thread and time at the end of a record other than a sample.
    pub fn trailer(&self, record: &Record<'_>) -> Option<Trailer> {
        let attribute = self.attributes.get(self.attribute_for(record)?).filter(|attribute| attribute.sample_id_all)?;
        let size =
            attribute.size_of(field::TID | field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER);
        let body = record.body.rest();
        let mut trailer = Cursor::new(&body[body.len().checked_sub(size)?..], self.endian);
        let thread = if attribute.has(field::TID) { Some((trailer.i32().ok()?, trailer.i32().ok()?)) } else { None };
        Some(Trailer { thread, time: trailer.u64().ok().filter(|_| attribute.has(field::TIME)) })
    }

    /// The time to sort a record by. If mapping records have no times, samples get none either, so that both stay in
    /// file order.
    #[inline]
    pub(super) fn time_of(&self, record: &Record<'_>) -> Option<u64> {
        if record.kind != kind::SAMPLE {
            return self.trailer(record).filter(|_| record.kind < kind::HEADER_ATTR)?.time;
        }
        let attribute = &self.attributes[self.attribute_for(record)?];
        let is_timed = attribute.has(field::TIME) && attribute.sample_id_all;
        record.word_at(attribute.size_of(field::IDENTIFIER | field::IP | field::TID)).filter(|_| is_timed)
    }
}
