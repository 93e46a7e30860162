//! Tells whether a change edited a benchmark's own code, and not only the code that it measures.

use std::path::Path;

use itertools::Itertools;

use crate::compare::EditedFile;
use crate::measure::harness::Benchmark;

pub fn is_edited(benchmarks: &[Box<dyn Benchmark>; 2], files: &[EditedFile]) -> bool {
    let [base, head] = [0, 1].map(|side| {
        let own = |file| own_lines(benchmarks[side].as_ref(), file, side);
        // A benchmark that only moved, even to another file, is not edited.
        files.iter().flat_map(own).sorted().collect_vec()
    });
    base != head
}

/// Each piece of the benchmark's code in one side's version of a file, without its spacing.
fn own_lines(benchmark: &dyn Benchmark, file: &EditedFile, side: usize) -> Vec<String> {
    let (path, text) = (Path::new(&file.paths[side]), &file.texts[side]);
    let lines = text.lines().filter(|line| !line.trim().is_empty()).collect_vec();
    let starts = lines.iter().positions(|line| benchmark.is_defined_at(path, text, line));
    starts.map(|start| block(&lines[start..]).flat_map(str::split_whitespace).collect()).collect()
}

/// The first line, and those after it that are indented further or that only go on with its brackets.
fn block<'a>(lines: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let own = indentation(lines[0]);
    let belongs = move |line: &&&str| {
        indentation(line) > own || indentation(line) == own && line.trim_start().starts_with(['{', '}', ')'])
    };
    lines[..1].iter().chain(lines[1..].iter().take_while(belongs)).copied()
}
