//! gcov runs, against gcov, llvm-cov, gcov-tool and lcov.

mod bad_input;
mod counts;
mod exports;
mod fixture;
mod merging;
mod old_layouts;

use std::collections::BTreeMap;

use crate::support::{Sandbox, Value};

/// Counts by a file's base name and line.
type Lines = BTreeMap<(String, i64), i64>;

/// Runs its loop N times, and divides by K. Line 7 is the loop's body.
const PROGRAM: &str = "#include <stdlib.h>
unsigned divide(unsigned x, unsigned d);
int main(int argc, char **argv) {
  int n = atoi(argv[1]), k = atoi(argv[2]);
  volatile unsigned sum = 0;
  for (int i = 0; i < n; i++)
    sum += i % 3 ? divide(i, k) : 1;
  return 0;
}
";
const DIVIDE: &str = "unsigned divide(unsigned x, unsigned d) {
  return x / d;
}
int never(void) {
  return 4;
}
";

/// A sandbox with the program built as `app`, by a compiler and its flags.
fn built(compile: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", PROGRAM);
    sandbox.write("sub/divide.c", DIVIDE);
    build(&sandbox, compile);
    sandbox
}

fn build(sandbox: &Sandbox, compile: &str) {
    sandbox.sh(&format!(
        "{compile} -c main.c; {compile} -c sub/divide.c -o sub/divide.o; {compile} main.o sub/divide.o -o app"
    ));
}

/// Runs `app`, and moves its profile into `folder`.
fn profile(sandbox: &Sandbox, folder: &str, arguments: &str) {
    sandbox.sh(&format!(
        "./app {arguments}; mkdir {folder}; cp --parents main.gc?? sub/divide.gc?? {folder}; rm main.gcda sub/divide.gcda"
    ));
}

/// Runs `app`, and ingests its profile as the run `name`, from the folder `name`.
fn record(sandbox: &Sandbox, name: &str, arguments: &str) {
    profile(sandbox, name, arguments);
    sandbox.pipa(&format!("ingest {name} --run {name}"));
}

fn key(file: &Value, line: &Value) -> (String, i64) {
    (file.as_str().unwrap().rsplit('/').next().unwrap().to_owned(), line.as_i64().unwrap())
}

fn stored_lines(sandbox: &Sandbox, run: &str) -> Lines {
    let rows = sandbox.rows(&format!("SELECT file, line, count FROM coverage_lines WHERE run = '{run}'"));
    let lines: Lines = rows.iter().map(|row| (key(&row[0], &row[1]), row[2].as_i64().unwrap())).collect();
    assert_eq!(lines.len(), rows.len(), "a line is listed twice");
    lines
}

/// gcov's report on each source file of each object in `folder`.
fn gcov_files(sandbox: &Sandbox, folder: &str) -> Vec<Value> {
    let reports = sandbox
        .sh(&format!("find {folder} -name '*.gcno' | xargs -n 1 gcov --json-format --branch-probabilities --stdout"));
    let reports = reports.lines().map(|report| serde_json::from_str::<Value>(report).unwrap());
    reports.flat_map(|report| report["files"].as_array().unwrap().clone()).collect()
}

fn gcov_lines(sandbox: &Sandbox, folder: &str) -> Lines {
    let mut lines = Lines::new();
    for file in gcov_files(sandbox, folder) {
        for line in file["lines"].as_array().unwrap() {
            *lines.entry(key(&file["file"], &line["line_number"])).or_default() += line["count"].as_i64().unwrap();
        }
    }
    lines
}

/// Reads gcov's annotated source.
fn annotated_lines(text: &str) -> Lines {
    let (mut lines, mut file) = (Lines::new(), String::new());
    for row in text.lines() {
        let [count, line, source] = row.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else { continue };
        if let ("0", Some(path)) = (line, source.strip_prefix("Source:")) {
            file = path.rsplit('/').next().unwrap().to_owned();
        } else if count != "-" {
            let count = if count.starts_with(['#', '=']) { 0 } else { count.trim_end_matches('*').parse().unwrap() };
            *lines.entry((file.clone(), line.parse().unwrap())).or_default() += count;
        }
    }
    lines
}

#[track_caller]
fn assert_same_lines(found: &Lines, expected: &Lines) {
    assert!(expected.values().any(|&count| count > 0));
    let keys = found.keys().chain(expected.keys()).filter(|key| found.get(key) != expected.get(key));
    let differences: Vec<_> = keys.map(|key| (key, found.get(key), expected.get(key))).take(20).collect();
    assert!(differences.is_empty(), "line, found, expected: {differences:?}");
}
