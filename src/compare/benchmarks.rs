//! Which runs of one side measure the same as which of the other.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{OrderedMap, Side};
use crate::model::benchmark_of;
use crate::snapshot::Snapshot;

/// People keep two builds side by side as `app-old` and `app-new`. These words, and numbers, do not change what a program is.
const VERSION_WORDS: &str = "old new base head baseline before after orig main patched slow fast a b v";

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

/// The base's and the head's runs of each benchmark and testbed; never none.
pub fn pair(
    snapshot: &Snapshot<'_>,
    runs: [&[String]; 2],
    selectors: &[String; 2],
    warnings: &mut Vec<String>,
) -> Result<Vec<[Vec<String>; 2]>> {
    let mut pairs = Vec::new();
    for sides in pair_benchmarks(snapshot, runs, selectors, warnings)? {
        pairs.extend(pair_testbeds(snapshot, sides, warnings)?);
    }
    ensure!(!pairs.is_empty(), "the sides have no testbed in common; choose one on each side with host=NAME");
    Ok(pairs)
}

fn pair_benchmarks(
    snapshot: &Snapshot<'_>,
    runs: [&[String]; 2],
    selectors: &[String; 2],
    warnings: &mut Vec<String>,
) -> Result<Vec<[Vec<String>; 2]>> {
    let mut open = [by_benchmark(snapshot, runs[Side::Base])?, by_benchmark(snapshot, runs[Side::Head])?];
    let (all, is_single) = (vec![runs.map(<[String]>::to_vec)], open.iter().all(|side| side.len() == 1));
    // Whoever names one thing on each side means those to be compared. A commit or a branch names no thing.
    let is_of_revision =
        |selector: &String| selector.split(',').all(|it| it.starts_with("commit=") || it.starts_with("branch="));
    if is_single && !selectors.iter().all(is_of_revision) {
        return Ok(all);
    }
    // The program and the arguments of each benchmark that is named after its recorded command.
    let mut commands = OrderedMap::default();
    for (name, runs) in open.iter().flatten() {
        let recorded = snapshot.recorder_command(&runs[0])?.as_deref().and_then(benchmark_of);
        commands.extend(recorded.filter(|it| Some(it) == name.as_ref()).map(|it| (name.clone(), without_version(&it))));
    }
    let mut pairs = take_alike(&mut open, |name| Some(name.clone()));
    pairs.extend(take_alike(&mut open, |name| commands.get(name)));
    if pairs.is_empty() {
        // One program may get other arguments in each run, such as the name of a temporary file.
        let named = open.iter().flat_map(ByBenchmark::keys).filter(|name| name.is_some());
        let programs = named.map(|name| commands.get(name).map_or(title(name), |(program, _)| program));
        if !programs.clone().all_equal() {
            let [base, head] = open.each_ref().map(|side| side.keys().take(3).map(title).join(", "));
            bail!(
                "the sides have no benchmark in common: the base has {base}, and the head {head}; to compare two of them, add benchmark=NAME to each side"
            );
        }
        warnings.extend((!is_single).then(|| {
            "the sides have no benchmark in common, so each side's runs are taken as repeats; name what they measure with --benchmark".into()
        }));
        return Ok(all);
    }
    for side in Side::BOTH {
        let left_out = |name| format!("only the {} has the benchmark {}, so it is left out", side.name(), title(name));
        warnings.extend(open[side].keys().map(left_out));
    }
    Ok(pairs)
}

/// A command's program without what tells its builds apart, and its arguments.
fn without_version(command: &str) -> (String, String) {
    let (program, arguments) = command.split_once(' ').unwrap_or((command, ""));
    let words = program.split(['-', '_', '.']).map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    (words.filter(|word| !word.is_empty() && !VERSION_WORDS.split(' ').contains(word)).join("-"), arguments.to_owned())
}

/// Runs of several testbeds are never taken as repeats of each other.
fn pair_testbeds(
    snapshot: &Snapshot<'_>,
    sides: [Vec<String>; 2],
    warnings: &mut Vec<String>,
) -> Result<Vec<[Vec<String>; 2]>> {
    let mut open: [ByBenchmark; 2] = Default::default();
    for side in Side::BOTH {
        for run in &sides[side] {
            let (testbed,) = snapshot.one("SELECT testbed FROM runs WHERE run = ?", [run])?;
            open[side].entry(testbed).or_default().push(run.clone());
        }
    }
    if open.iter().all(|side| side.len() == 1) {
        return Ok(vec![sides]);
    }
    let pairs = take_alike(&mut open, |name| Some(name.clone()));
    for side in Side::BOTH {
        let left_out = |name: &Option<String>| {
            let testbed = name.as_ref().map_or("an unknown testbed".to_owned(), |name| format!("the testbed {name}"));
            format!("only the {} has runs on {testbed}, so those are left out", side.name())
        };
        warnings.extend(open[side].keys().map(left_out).filter(|warning| !warnings.contains(warning)).collect_vec());
    }
    Ok(pairs)
}

/// Takes out the groups whose key is that of exactly one on each side.
fn take_alike<K: std::hash::Hash + Eq>(
    open: &mut [ByBenchmark; 2],
    key: impl Fn(&Option<String>) -> Option<K>,
) -> Vec<[Vec<String>; 2]> {
    let [base, head] =
        open.each_ref().map(|side| side.keys().filter_map(|name| Some((key(name)?, name.clone()))).into_group_map());
    let alike =
        open[Side::Head].keys().filter_map(&key).filter_map(|key| match (&base.get(&key)?[..], &head[&key][..]) {
            ([old], [new]) => Some([old, new]),
            _ => None,
        });
    alike
        .collect_vec()
        .into_iter()
        .map(|names| Side::BOTH.map(|side| open[side].shift_remove(names[side]).unwrap_or_default()))
        .collect()
}
