//! perf.data: a header, then records that each CPU wrote to a buffer of its own.

mod attribute;
mod event_names;
mod handover;
mod header;
mod identity;
mod order;
mod record;
mod sample;
mod stream;

pub use attribute::{Attribute, field};
pub use event_names::generic_event;
pub use handover::KeptRecord;
pub use header::{Header, RecorderNotes};
pub use order::{Outcome, read};
pub use record::{CpuMode, Mmap, Record, RecordKind, TaskChange, kind};
pub use sample::{ChainEntry, NO_TIME, Sample, UserState};
