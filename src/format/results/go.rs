//! The text that `go test -bench` prints: among other output, lines of a name, a count of iterations and values.

use std::io::Read;

use anyhow::Result;
use itertools::Itertools;

use super::{Results, Round, bytes_per_second, nanoseconds};
use crate::format::text::Lines;
use crate::model::Metric;

struct ResultLine {
    /// With its dot.
    package: String,
    name: String,
    round: Round,
}

pub fn recognises(lines: &[String]) -> bool {
    let has_time = |round: &Round| round.value(&Metric::WALL_TIME).is_some();
    lines.iter().any(|line| result(line).is_some_and(|(_, round)| has_time(&round)))
        || lines.iter().any(|line| line.starts_with("goarch: ")) && lines.iter().any(|line| name(line).is_some())
}

/// A benchmark is called `PACKAGE.NAME`, since packages may use the same names.
pub fn parse(text: impl Read) -> Result<Results> {
    let (mut results, found) = read(text)?;
    // Go appends the number of cores to every name, which differs between machines. Several numbers come from -cpu.
    let has_one_suffix = found.iter().map(|line| without_cores(&line.name).1).all_equal();
    for ResultLine { package, name, round } in found {
        results.add(&format!("{package}{}", if has_one_suffix { without_cores(&name).0 } else { &name }), round);
    }
    Ok(results)
}

/// The results of one package's test program, each under the name that it is printed with.
pub fn rounds(text: impl Read) -> Result<Vec<(String, Round)>> {
    Ok(read(text)?.1.into_iter().map(|line| (line.name, line.round)).collect())
}

/// All but the benchmarks, and then each line of results.
fn read(text: impl Read) -> Result<(Results, Vec<ResultLine>)> {
    let (mut results, mut lines) = (Results::new("go-benchmark"), Lines::new(text)?);
    let (mut package, mut found) = (String::new(), Vec::new());
    // A benchmark that prints something parts its name from its values.
    let mut announced: Option<(String, u64)> = None;
    while let Some(line) = lines.next()? {
        let text = String::from_utf8_lossy(line.bytes);
        let text = text.trim();
        let continued = || result(&format!("{} {text}", announced.as_ref()?.0));
        if let Some((name, round)) = result(text).or_else(continued) {
            found.push(ResultLine { package: package.clone(), name, round });
            announced = None;
        } else if let Some(name) = name(text) {
            // With -v, a name alone on its line only says that the benchmark starts.
            let is_bare = name == text;
            results.rejected_lines.extend(announced.take().map(|(_, number)| number));
            announced = (!is_bare).then(|| (name.to_owned(), line.number));
        } else if let Some((_, failed)) = text.split_once("--- FAIL: ") {
            results.failures.extend(name(failed).map(|name| (format!("{package}{name}"), "it failed".to_owned())));
        } else if let Some(path) = text.strip_prefix("pkg:") {
            package = format!("{}.", path.trim());
        } else if let Some(arch) = text.strip_prefix("goarch:") {
            results.arch = Some(kernels_name(arch.trim()).to_owned());
        }
    }
    results.rejected_lines.extend(announced.map(|(_, number)| number));
    Ok((results, found))
}

/// Parts a name from the `-8` that says how many cores Go used.
fn without_cores(name: &str) -> (&str, Option<u32>) {
    let parted = name.rsplit_once('-').and_then(|(rest, cores)| Some((rest, Some(cores.parse().ok()?))));
    parted.unwrap_or((name, None))
}

/// The benchmark's name that a line starts with.
pub fn name(line: &str) -> Option<&str> {
    let word = line.split_whitespace().next()?;
    let rest = word.strip_prefix("Benchmark")?;
    (!rest.starts_with(char::is_lowercase) && !word.ends_with(':')).then_some(word)
}

fn result(line: &str) -> Option<(String, Round)> {
    let (name, mut words) = (name(line)?, line.split_whitespace().skip(1));
    let (iterations, words) = (words.next()?.parse().ok()?, words.collect_vec());
    let value = |pair: &[&str]| match pair {
        [number, unit] => Some(value(number.parse().ok()?, unit)),
        _ => None,
    };
    let values: Vec<_> = words.chunks(2).map(value).collect::<Option<_>>()?;
    (!values.is_empty()).then(|| (name.to_owned(), Round { iterations: Some(iterations), values }))
}

fn value(number: f64, unit: &str) -> (Metric, f64) {
    if let Some(scale) = unit.strip_suffix("/op").filter(|time| time.ends_with(['s', 'c'])).and_then(nanoseconds) {
        return (Metric::WALL_TIME, number * scale);
    }
    match unit {
        "B/op" => (Metric::ALLOCATED_BYTES, number),
        "allocs/op" => (Metric::ALLOCATIONS, number),
        "MB/s" => (bytes_per_second(), number * 1e6),
        _ => (Metric::new(unit, unit), number),
    }
}

fn kernels_name(go_arch: &str) -> &str {
    match go_arch {
        "amd64" => "x86_64",
        "arm64" => "aarch64",
        other => other,
    }
}
