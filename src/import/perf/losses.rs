//! Counts what a recording lost, and what of it could not be read.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::format::perf::{Header, Outcome};
use crate::model::{DiagnosticKind as Kind, ProfileBuilder};

#[derive(Default)]
pub struct Losses {
    pub has_samples: bool,
    pub lost_records: u64,
    pub lost_samples: u64,
    pub throttles: i64,
    pub traces: i64,
    pub malformed: i64,
    pub unreadable_samples: i64,
    pub unknown_kinds: BTreeMap<u32, i64>,
}

impl Losses {
    pub fn report(&self, header: &Header, outcome: &Outcome, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let damage = if outcome.garbled {
            Some("is damaged")
        } else {
            (outcome.cut_short || header.is_unfinished).then_some("is cut short")
        };
        if let Some(damage) = damage {
            ensure!(self.has_samples, "{damage} before its first sample");
            builder.meta().partial = true;
            let message = format!("the recording {damage}; the whole records before that point were kept");
            builder.diagnose(Kind::PartialRecording, None, 0, message);
        }
        ensure!(self.has_samples || self.unreadable_samples == 0, "is damaged: none of its samples can be read");
        // Lost-record and lost-sample counts describe the same loss, so take the larger and not the sum.
        let lost = i64::try_from(self.lost_records.max(self.lost_samples)).unwrap_or(i64::MAX);
        let unknown = format!("records of unknown type {} were skipped", self.unknown_kinds.keys().take(10).join(", "));
        let malformed = self.malformed + outcome.malformed_records + header.damaged_sections;
        let malformed_message = if outcome.unflushed && malformed == 0 {
            "perf left the last records unwritten, at most 128 KiB of them; record without -z to avoid that"
        } else {
            "records or header sections were damaged or missing, and were skipped"
        };
        for (kind, count, message) in [
            (
                Kind::LostSamples,
                lost,
                "the recorder fell behind, so shares may be skewed; record with a larger -m or a lower -F",
            ),
            (Kind::Throttled, self.throttles, "the kernel paused sampling this many times; record with a lower -F"),
            (
                Kind::UndecodedTrace,
                self.traces,
                "pieces of a hardware trace were skipped; `perf inject --itrace` turns them into samples",
            ),
            (
                Kind::DroppedSamples,
                self.unreadable_samples,
                "samples were too short for their layout, or of no listed event",
            ),
            (Kind::UnknownRecord, self.unknown_kinds.values().sum(), &unknown),
            (Kind::MalformedRecord, malformed + i64::from(outcome.unflushed), malformed_message),
        ] {
            if count > 0 {
                builder.diagnose(kind, None, count, message);
            }
        }
        Ok(())
    }
}
