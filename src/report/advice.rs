//! The diagnostics of a new run that are worth saying unasked.

use anyhow::Result;
use indicatif::HumanCount;

use crate::snapshot::Snapshot;

/// Doubts that are worth a warning however few samples they touch.
const ALWAYS_SAID: &str = "'no_samples', 'partial_recording', 'lost_samples', 'dropped_samples', 'rejected_line', 'malformed_record',
    'build_id_mismatch', 'build_id_clash', 'binary_replaced', 'bad_binary', 'bad_debug_info', 'split_dwarf_missing', 'mtime_mismatch',
    'jit_overlap', 'no_graph', 'no_off_cpu', 'dropped_counters', 'unaligned_counters', 'failed_benchmark'";

pub struct Advice {
    pub is_warning: bool,
    pub text: String,
}

/// The most serious first.
pub fn of_run(snapshot: &Snapshot<'_>, run: &str) -> Result<Vec<Advice>> {
    let (samples,): (i64,) = snapshot.one("SELECT coalesce(sum(samples), 0) FROM events WHERE run = ?", [run])?;
    let sql = format!(
        "SELECT kind, count, message, kind IN ({ALWAYS_SAID}) AS is_doubt FROM diagnostics
         WHERE run = ? AND ((is_doubt AND (count > 0 OR module IS NULL)) OR (count * 100 >= ? AND kind <> 'unnamed_caller')) ORDER BY is_doubt DESC, count DESC, kind, module"
    );
    let advice = |(kind, affected, message, is_doubt): (String, i64, String, bool)| {
        let amount = if affected > 0 { format!(" ({})", HumanCount(affected.unsigned_abs())) } else { String::new() };
        Advice { is_warning: is_doubt || kind == "build_id_unverified", text: format!("{kind}{amount}: {message}") }
    };
    Ok(snapshot.select(&sql, (run, samples))?.into_iter().map(advice).collect())
}
