//! Figures as people read them.

use itertools::Itertools;

use crate::model::{EvidenceKind, Unit};
use crate::report::cost::Cost;
use crate::report::scope::{Measure, Scope};
use crate::snapshot::Kind;

/// A weight to three digits, such as `1.25 s` or `340 M`.
pub fn amount(weight: f64, unit: &str) -> String {
    let (unit, scale) = Unit::named(unit).canonical();
    let (step, suffixes): (f64, &[&str]) = match unit {
        Unit::Nanoseconds => (1000.0, &[" ns", " µs", " ms", " s"]),
        Unit::Bytes => (1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"]),
        _ => (1000.0, &["", " k", " M", " G", " T", " P"]),
    };
    let (mut value, mut scale) = (weight * scale, 0);
    while value.abs() >= step - 0.5 && scale + 1 < suffixes.len() {
        (value, scale) = (value / step, scale + 1);
    }
    let decimals = match value.abs() {
        _ if scale == 0 && value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}{}", suffixes[scale])
}

/// At most `length` bars, each the mean of some values. They start from zero, so that noise looks as small as it is.
pub fn sparkline(values: &[f64], length: usize) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let chunks = values.chunks(values.len().div_ceil(length).max(1));
    let levels = chunks.map(|chunk| chunk.iter().sum::<f64>() / chunk.len() as f64).collect_vec();
    let largest = levels.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    levels.iter().map(|level| BARS[(level / largest * (BARS.len() - 1) as f64).round() as usize]).collect()
}

/// A whole number with its thousands set apart.
pub fn count(number: i64) -> String {
    let digits = number.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    if number < 0 { format!("-{groups}") } else { groups }
}

/// Blank for no cost, so that the eye finds the rest.
pub fn percent(cost: Cost, whole: Cost) -> String {
    cost.percent_of(whole).filter(|_| !cost.is_zero()).map(|share| format!("{share:.2}%")).unwrap_or_default()
}

/// The mean weight of the repeats. Execution counts are exact, and are not rounded.
pub fn weight(scope: &Scope<'_>, measure: &Measure, cost: Cost) -> String {
    let mean = scope.mean(cost.weight);
    if scope.kind == Kind::Coverage { count(mean.round() as i64) } else { amount(mean, &measure.unit) }
}

/// What a cost's `samples` are.
pub fn counted(scope: &Scope<'_>) -> &'static str {
    if scope.kind == Kind::Coverage { "calls" } else { "samples" }
}

/// Such as `cpu-clock: 1.25 s in 1,250 samples`.
pub fn summary(scope: &Scope<'_>, measure: &Measure) -> String {
    let weight = weight(scope, measure, measure.total);
    let samples = format!("{} {}", count(measure.total.samples), counted(scope));
    let how = if measure.evidence == EvidenceKind::Exact { "counted exactly" } else { "timed call by call" };
    let is_unsampled = !measure.evidence.has_samples() && scope.kind != Kind::Coverage;
    match scope.runs.len() {
        _ if measure.is_difference => format!("{}: a difference, in shares of the base's {weight}", measure.name),
        1 if is_unsampled => format!("{}: {weight}, {how}", measure.name),
        runs if is_unsampled => format!("{}: {weight}, the mean of {runs} runs, {how}", measure.name),
        1 => format!("{}: {weight} in {samples}", measure.name),
        runs => format!("{}: {weight}, the mean of {runs} runs with {samples} in all", measure.name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::scope::NANOSECONDS;

    #[test]
    fn amounts_keep_three_digits_in_the_unit_that_suits() {
        assert_eq!(amount(1_250_000_000.0, NANOSECONDS), "1.25 s");
        assert_eq!(amount(999_600.0, NANOSECONDS), "1.00 ms");
        assert_eq!(amount(-34_000_000.0, "cycles"), "-34.0 M");
        assert_eq!(amount(2048.0, "bytes"), "2.00 KiB");
        assert_eq!(amount(7.0, "count"), "7");
        assert_eq!(count(-1_234_567), "-1,234,567");
    }
}
