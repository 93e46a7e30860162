//! What tells an exported run from an earlier state of itself.

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::engine::member::Member;
use crate::export::rows::ExportedRun;
use crate::model::{RowSink, Value};
use crate::snapshot::Snapshot;

/// These follow from the recording, the binaries and the other relations, and are too large to read just to compare.
const BULK: [&str; 6] = ["counters", "samples", "stacks", "stack_frames", "epm", "call_edges"];
/// These say how one database keeps a run, and not what was measured.
const LOCAL_COLUMNS: [&str; 2] = ["ingested_at", "thinned"];

const EVIDENCE: &str =
    "SELECT coalesce(sum(m.evidence), 0) FROM run_modules u JOIN _modules m ON m.build_id = u.build_id WHERE u.run = ?";
/// What `epm` depends on besides the rows that are compared.
const DECODED: &str =
    "SELECT build_id, has_code, epm_scope FROM run_modules JOIN modules USING (build_id) JOIN _runs ON name = run
    WHERE run = ?";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub filters: Option<String>,
    /// How good the debug information of its binaries is.
    pub evidence: i64,
    /// A hash of the rows.
    content: String,
}

impl Fingerprint {
    pub fn of(snapshot: &Snapshot<'_>, exported: &ExportedRun, filters: Option<&str>) -> Result<Self> {
        let event = exported.event.as_ref().map(|event| format!("event {event}"));
        Ok(Self {
            filters: Some(event.as_deref().into_iter().chain(filters).join(", ")).filter(|words| !words.is_empty()),
            evidence: snapshot.one::<(_,)>(EVIDENCE, [&exported.run])?.0,
            content: content_hash(snapshot, exported)?,
        })
    }

    pub fn has_rows_of(&self, other: &Self) -> bool {
        (&self.content, &self.filters) == (&other.content, &other.filters)
    }
}

fn content_hash(snapshot: &Snapshot<'_>, exported: &ExportedRun) -> Result<String> {
    let mut hash = RowHash::default();
    for relation in Member::Run(exported.run.clone()).relations().filter(|relation| !BULK.contains(&relation.name)) {
        exported.stream(snapshot, relation, &mut hash)?;
    }
    snapshot.stream(DECODED, [&exported.run], &mut hash)?;
    Ok(hash.text())
}

/// Takes no account of the rows' order.
#[derive(Default)]
pub struct RowHash {
    ignored: Vec<usize>,
    sum: u128,
}

impl RowHash {
    pub fn text(&self) -> String {
        format!("{:032x}", self.sum)
    }
}

impl RowSink for RowHash {
    fn columns(&mut self, names: &[String]) -> Result<()> {
        self.ignored = names.iter().positions(|name| LOCAL_COLUMNS.contains(&name.as_str())).collect();
        Ok(())
    }

    fn row(&mut self, values: Vec<Value>) -> Result<()> {
        let mut hash = Xxh3::new();
        for (_, value) in values.iter().enumerate().filter(|(index, _)| !self.ignored.contains(index)) {
            match value {
                Value::Null => {}
                Value::Integer(number) => hash.update(&number.to_le_bytes()),
                Value::Real(number) => hash.update(&number.to_le_bytes()),
                Value::Text(text) => hash.update(text.as_bytes()),
            }
            hash.update(&[0xff]);
        }
        self.sum = self.sum.wrapping_add(hash.digest128());
        Ok(())
    }
}
