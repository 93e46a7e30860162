//! Holds back the samples whose user stack comes in a later record (`--call-graph fp,defer`).

use crate::format::bytes::{Cursor, Endian};
use crate::format::perf::Record;
use crate::model::Map;

/// A copy of a record.
pub struct Held {
    kind: u32,
    misc: u16,
    body: Box<[u8]>,
}

impl Held {
    pub fn record(&self, endian: Endian) -> Record<'_> {
        Record { kind: self.kind, misc: self.misc, body: Cursor::new(&self.body, endian) }
    }
}

/// By thread: the cookie that it waits for, and its records since, in order. A thread gets a new cookie each time it
/// enters the kernel, so it waits for one at most.
#[derive(Default)]
pub struct Deferred(Map<i32, (u64, Vec<Held>)>);

impl Deferred {
    #[inline]
    pub fn cookie(&self, tid: i32) -> Option<u64> {
        (!self.0.is_empty()).then(|| self.0.get(&tid))?.map(|(cookie, _)| *cookie)
    }

    pub fn hold(&mut self, tid: i32, cookie: u64, record: &Record<'_>) {
        let held = Held { kind: record.kind, misc: record.misc, body: record.body.rest().into() };
        self.0.entry(tid).or_insert((cookie, Vec::new())).1.push(held);
    }

    pub fn take(&mut self, tid: i32) -> Vec<Held> {
        self.0.remove(&tid).map(|(_, held)| held).unwrap_or_default()
    }

    pub fn threads(&self) -> Vec<i32> {
        itertools::sorted(self.0.keys().copied()).collect()
    }
}
