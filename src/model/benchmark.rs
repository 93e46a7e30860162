//! The name of what a recorder's command line measured.

use itertools::Itertools;

use super::ModuleRef;

/// The letters of the flags of `perf record` that take a value.
const PERF_LETTERS: &str = "cCDeFGjkmoprtu";
/// The same for `simpleperf record`.
const SIMPLEPERF_LETTERS: &str = "cefjmopt";
/// The long flags of both that take a value in the next word.
const LONG_FLAGS: &str = "add-counter add-meta-info addr-filter affinity app binary branch-filter call-graph \
    callchain-joiner-min-matching-nodes cgroup clang-opt clang-path clockid control count cpu cpu-percent delay \
    duration event filter freq group max-size mmap-flush mmap-pages num-thread-synthesize off-cpu-thresh output pid \
    proc-map-timeout realtime size-limit start_profiling_fd stop-signal-fd switch-max-files switch-output-event symfs \
    synth tid tp-filter tracepoint-events uid user-buffer-size vmlinux";

/// The program that the recorder ran, by its module's name, and its arguments. `None` if it ran none.
pub fn benchmark_of(recorder_command: &str) -> Option<String> {
    let (program, arguments) = workload_of(recorder_command)?;
    Some(benchmark_named(program, arguments))
}

/// The program that the recorder ran, as it was typed, and its arguments.
pub fn workload_of(recorder_command: &str) -> Option<(&str, impl Iterator<Item = &str>)> {
    let mut words = recorder_command.split(' ').filter(|word| !word.is_empty());
    let letters = if words.next()?.contains("simpleperf") { SIMPLEPERF_LETTERS } else { PERF_LETTERS };
    words.find(|word| *word == "record")?;
    let program = loop {
        let word = words.next()?;
        let takes_next_word = match word.strip_prefix("--") {
            Some("") => break words.next()?,
            Some(name) => LONG_FLAGS.split_whitespace().contains(name),
            // Letters may be joined, as in `-gF 99`, and a value may be attached, as in `-F99`.
            None if word.starts_with('-') => word.find(|letter| letters.contains(letter)) == Some(word.len() - 1),
            None => break word,
        };
        if takes_next_word {
            words.next();
        }
    };
    Some((program, words))
}

/// The benchmark of a program that is run with these arguments.
pub fn benchmark_named<'a>(program: &str, arguments: impl Iterator<Item = &'a str>) -> String {
    std::iter::once(ModuleRef::from_path(program).stable_name()).chain(arguments.map(str::to_owned)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recorders_own_flags_are_left_out() {
        for (command, benchmark) in [
            ("/usr/bin/perf record -g -o a.data -- ./build/app --size 9", Some("app --size 9")),
            ("perf record -gF 999 -e cpu-clock --call-graph dwarf /opt/app -e x", Some("app -e x")),
            ("perf record -F99 --output=a.data -a sleep 5", Some("sleep 5")),
            ("perf record -g target/release/deps/parse-0123456789abcdef --bench", Some("parse --bench")),
            ("perf record -g cargo bench -- small", Some("cargo bench -- small")),
            ("perf record -g -p 4242", None),
            ("simpleperf record --app org.example --duration 10 -f 1000 -g", None),
            ("", None),
        ] {
            assert_eq!(benchmark_of(command).as_deref(), benchmark, "{command}");
        }
    }
}
