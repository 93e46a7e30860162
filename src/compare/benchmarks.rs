//! Which runs of one side measure the same as which of the other.

use anyhow::Result;
use itertools::Itertools;

use super::{OrderedMap, Side};
use crate::snapshot::Snapshot;

pub type ByBenchmark = OrderedMap<Option<String>, Vec<String>>;

pub fn by_benchmark(snapshot: &Snapshot<'_>, runs: &[String]) -> Result<ByBenchmark> {
    snapshot.choose(runs);
    let mut groups = ByBenchmark::default();
    for run in runs {
        groups.entry(snapshot.benchmark(run)?).or_default().push(run.clone());
    }
    Ok(groups)
}

pub fn title(benchmark: &Option<String>) -> &str {
    benchmark.as_deref().unwrap_or("(no benchmark)")
}

/// The base's and the head's runs of each benchmark; never none.
pub fn pair(
    snapshot: &Snapshot<'_>,
    runs: [&[String]; 2],
    warnings: &mut Vec<String>,
) -> Result<Vec<[Vec<String>; 2]>> {
    let mut open = [by_benchmark(snapshot, runs[Side::Base])?, by_benchmark(snapshot, runs[Side::Head])?];
    // Whoever names one thing on each side means those to be compared.
    if open.iter().all(|side| side.len() == 1) {
        return Ok(vec![runs.map(<[String]>::to_vec)]);
    }
    let arguments =
        |name: &Option<String>| name.as_ref().map(|name| name.split_once(' ').map_or("", |(_, rest)| rest).to_owned());
    let mut pairs = take_alike(&mut open, Option::clone);
    // People keep two builds side by side as `app-old` and `app-new`.
    pairs.extend(take_alike(&mut open, arguments));
    if pairs.is_empty() {
        warnings.push("the sides have no benchmark in common, so each side's runs are taken as repeats; name what they measure with --benchmark".into());
        return Ok(vec![runs.map(<[String]>::to_vec)]);
    }
    for side in Side::BOTH {
        warnings.extend(
            open[side]
                .keys()
                .map(|name| format!("only the {} has the benchmark {}, so it is left out", side.name(), title(name))),
        );
    }
    Ok(pairs)
}

/// Takes out the benchmarks whose key is that of exactly one on each side.
fn take_alike(open: &mut [ByBenchmark; 2], key: impl Fn(&Option<String>) -> Option<String>) -> Vec<[Vec<String>; 2]> {
    let [base, head] = open.each_ref().map(|side| side.keys().cloned().into_group_map_by(&key));
    let alike = open[Side::Head].keys().filter_map(|name| match (&base.get(&key(name))?[..], &head[&key(name)][..]) {
        ([old], [new]) => Some([old, new]),
        _ => None,
    });
    alike
        .collect_vec()
        .into_iter()
        .map(|names| Side::BOTH.map(|side| open[side].shift_remove(names[side]).unwrap_or_default()))
        .collect()
}
