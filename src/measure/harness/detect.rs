//! Tells which harness a command uses.

use std::ffi::OsString;
use std::path::Path;

use itertools::Itertools;

use super::Harness;
use super::cargo::CargoBench;
use super::criterion::Criterion;
use super::divan::Divan;
use super::go::GoTest;
use super::google::GoogleBenchmark;
use super::pytest::Pytest;
use crate::measure::executor::Invocation;

/// The benchmark harness that a command uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum HarnessChoice {
    /// Tell it by the command and its program
    #[default]
    Auto,
    /// The command does a fixed amount of work, and is measured as a whole
    None,
    /// Google Benchmark
    #[value(alias = "google")]
    GoogleBenchmark,
    /// go test -bench
    Go,
    /// criterion, by `cargo bench` or as a built program
    Criterion,
    /// divan, by `cargo bench` or as a built program
    Divan,
    /// pytest-benchmark
    #[value(alias = "pytest")]
    PytestBenchmark,
}

/// The harness, as far as it is known before anything is built.
pub fn by_command(choice: HarnessChoice, words: &[OsString]) -> Option<Box<dyn Harness>> {
    use HarnessChoice as Choice;
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let cargo = || CargoBench::of(&words).map(|it| Box::new(it) as _);
    let go = || GoTest::of(&words, choice == Choice::Go).map(|it| Box::new(it) as _);
    let is_pytest = |word: &String| ["pytest", "py.test"].iter().any(|name| Path::new(word).ends_with(name));
    match choice {
        Choice::Auto => cargo().or_else(go).or_else(|| words.iter().any(is_pytest).then(|| Box::new(Pytest) as _)),
        Choice::None => None,
        Choice::GoogleBenchmark => Some(Box::new(GoogleBenchmark)),
        Choice::Go => go(),
        Choice::Criterion => cargo().or(Some(Box::new(Criterion))),
        Choice::Divan => cargo().or(Some(Box::new(Divan))),
        Choice::PytestBenchmark => Some(Box::new(Pytest)),
    }
}

/// Whether the command's program is there, as far as the command gives its path.
pub fn has_program(command: &Invocation) -> bool {
    command.program().is_none_or(|path| path.exists())
}

/// The harness that is linked into the command's program.
pub fn by_program(command: &Invocation) -> Option<Box<dyn Harness>> {
    let bytes = std::fs::read(command.program()?).ok().filter(|bytes| bytes.starts_with(b"\x7fELF"))?;
    let has = |mark: &str| memchr::memmem::find(&bytes, mark.as_bytes()).is_some();
    let found: [(bool, Box<dyn Harness>); 3] = [
        (has("CARGO_CRITERION_PORT"), Box::new(Criterion)),
        (has("DIVAN_SAMPLE_COUNT"), Box::new(Divan)),
        // The first is in a program that holds the library, and the second in one that loads it.
        (has("[--benchmark_list_tests") || has("libbenchmark.so"), Box::new(GoogleBenchmark)),
    ];
    // A program with the marks of all is no benchmark, but a tool for them such as this one.
    found.into_iter().filter(|(is_there, _)| *is_there).map(|(_, harness)| harness).exactly_one().ok()
}
