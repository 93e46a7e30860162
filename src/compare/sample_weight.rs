//! What one sample weighs, which is the step by which an event's weights differ by chance.

use anyhow::Result;
use itertools::Itertools;

use crate::model::{EvidenceKind, Unit};
use crate::snapshot::Snapshot;

/// A timed run varies about as much as a sampled one with this many samples, each of a millisecond at least.
const SAMPLES_OF_A_TIMED_RUN: f64 = 1000.0;
const MILLISECOND: f64 = 1e6;
/// Weights of which even the lighter ones are this large are periods, and not counts of samples.
const SHORTEST_PERIOD: i64 = 10_000;
/// The periods of clocks at 4,000 Hz and 99 Hz, in nanoseconds.
const USUAL_PERIODS: [i64; 2] = [250_000, 10_101_010];
/// Among this many stacks of a sampled profile, a quarter were hit only once or so.
const TELLING_RECORDS: usize = 20;
/// A common divisor is believed if counts would have it by chance less than once in this many profiles.
const ODDS_AGAINST_CHANCE: f64 = 1000.0;

/// A row of `events`.
pub struct StoredEvent<'a> {
    pub run: &'a str,
    pub name: &'a str,
    pub unit: &'a Unit,
    pub evidence: EvidenceKind,
    pub samples: f64,
    pub weight: f64,
}

/// In the event's stored unit; 0 for exact counts.
pub fn of(snapshot: &Snapshot<'_>, event: &StoredEvent<'_>) -> Result<f64> {
    let total = event.weight.abs().max(1.0);
    let millisecond = event.unit.nanoseconds().map(|length| MILLISECOND / length as f64);
    let of_timed_run = (total / SAMPLES_OF_A_TIMED_RUN).max(millisecond.unwrap_or(1.0));
    Ok(match event.evidence {
        EvidenceKind::Exact => 0.0,
        EvidenceKind::Measured => of_timed_run,
        EvidenceKind::Sampled => total / event.samples.max(1.0),
        EvidenceKind::Scaled { sample_weight: Some(weight) } => weight,
        EvidenceKind::Scaled { sample_weight: None } => match inferred(&record_weights(snapshot, event)?) {
            Some(weight) => weight as f64,
            None if millisecond.is_some() => of_timed_run,
            None => 1.0,
        },
    })
}

/// The sizes of the records that weigh anything, smallest first. Where records are not kept, functions stand in.
fn record_weights(snapshot: &Snapshot<'_>, event: &StoredEvent<'_>) -> Result<Vec<i64>> {
    let select = |weight: &str, relation: &str| {
        let sql =
            format!("SELECT abs({weight}) FROM {relation} WHERE run = ? AND event = ? AND {weight} <> 0 ORDER BY 1");
        snapshot.column::<i64>(&sql, [event.run, event.name])
    };
    let records = select("weight", "samples")?;
    if records.is_empty() { select("self_weight", "function_nodes") } else { Ok(records) }
}

/// The period that sorted weights are multiples of, or else that the lighter ones suggest.
fn inferred(weights: &[i64]) -> Option<i64> {
    let divisor = weights.iter().fold(0, |divisor, &weight| greatest_common_divisor(divisor, weight));
    let counts = weights.iter().dedup().map(|weight| weight / divisor).collect_vec();
    let is_no_chance = (divisor as f64).powf(counts.len() as f64 - 1.0) >= ODDS_AGAINST_CHANCE;
    // Round figures such as 5000 and 3000 have a common divisor whatever they count, and counts of samples are not round.
    let uneven_counts = counts.iter().filter(|&&count| count > 10 && count % 5 != 0).count();
    let is_like_a_period = match divisor {
        _ if divisor >= USUAL_PERIODS[0] => true,
        _ if divisor >= SHORTEST_PERIOD && divisor % 10 != 0 => true,
        _ => uneven_counts >= if divisor % 100 == 0 { 2 } else { 4 },
    };
    let is_repeated = counts.len() == 1 && weights.len() > 2;
    if is_repeated || is_no_chance && (is_like_a_period || weights.len() >= TELLING_RECORDS) {
        return Some(divisor);
    }
    let light = match weights {
        [.., only] if counts.len() == 1 => Some(*only).filter(|&weight| weight >= USUAL_PERIODS[0]),
        _ => weights.get(weights.len() / 4).copied().filter(|_| weights.len() >= TELLING_RECORDS),
    };
    light.filter(|&weight| weight >= SHORTEST_PERIOD).map(|weight| weight.min(USUAL_PERIODS[1]))
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::inferred;

    #[test]
    fn a_common_divisor_is_a_period_unless_chance_or_round_figures_explain_it() {
        assert_eq!(inferred(&[23_000, 97_000, 412_000]), Some(1000));
        assert_eq!(inferred(&[3 * 1_001_001, 8 * 1_001_001]), Some(1_001_001));
        assert_eq!(inferred(&[60_000_000, 140_000_000]), Some(20_000_000));
        assert_eq!(inferred(&[102, 414]), None);
        assert_eq!(inferred(&[30_000, 50_000]), None);
        assert_eq!(inferred(&[48_211]), None);
        assert_eq!(inferred(&[]), None);
    }
}
