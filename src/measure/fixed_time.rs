//! Notices a command that fills a fixed time. It takes as long however slow its code is, so its time says nothing.

use std::io::Read;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::executor::Finished;
use crate::compare::judge::{Cores, Round, median};
use crate::model::Metric;

const ADVICE: &str = "so its time does not tell how fast the code is; run the harness directly or name it with --harness, \
    or pass --harness none if the command does a fixed amount of work";
/// Shorter commands are mostly their start, whose cost varies for other reasons.
const SHORTEST_NS: f64 = 50e6;
/// Beside the other side, a command that watches the clock gets half the CPU time that it gets alone.
const SHARE_WHEN_SHARING: f64 = 0.72;
/// The times that people choose, at every power of ten.
const ROUND_NUMBERS: [f64; 6] = [1.0, 2.0, 2.5, 3.0, 5.0, 10.0];
const SEARCHED_BYTES: u64 = 1 << 20;

/// What a command printed in its first run.
pub struct Output {
    /// The harness whose report is in it.
    harness: Option<&'static str>,
    /// The sides printed something else, as they do when they print a count of iterations.
    differs: bool,
}

impl Output {
    pub fn of(first_run: &[Finished; 2]) -> Self {
        static REPORTS: LazyLock<[(&str, Regex); 8]> = LazyLock::new(|| {
            [
                ("Go's benchmarks", r"(?m)^Benchmark\S*\s+[0-9]+\s+[0-9.]+ ns/op"),
                ("Google Benchmark", r#"(?m)^Benchmark +Time +CPU +Iterations|"per_family_instance_index""#),
                ("criterion", r"time: +\[[0-9.]+ \S?s [0-9.]+ \S?s [0-9.]+ \S?s\]"),
                ("divan", r"fastest +│ slowest"),
                ("pytest-benchmark", r"-- benchmark.*: [0-9]+ tests? --"),
                ("Rust's #[bench]", r"bench: +[0-9,.]+ ns/iter"),
                ("Benchmark.js", r"[0-9] ops/sec ±"),
                ("JMH", r"# JMH version"),
            ]
            .map(|(name, pattern)| (name, Regex::new(pattern).expect("the pattern is a constant")))
        });
        let [base, head] = first_run.each_ref().map(|side| {
            let mut start = Vec::new();
            for file in &side.printed {
                // Output that cannot be read is taken as none.
                let _ = std::fs::File::open(file).and_then(|it| it.take(SEARCHED_BYTES).read_to_end(&mut start));
            }
            String::from_utf8_lossy(&start).into_owned()
        });
        let harness = REPORTS.iter().find(|(_, pattern)| pattern.is_match(&head)).map(|(name, _)| *name);
        Self { harness, differs: base != head }
    }
}

/// Why the command seems to fill a fixed time, if it does.
pub fn doubt(output: &Output, rounds: &[Round], is_parallel: bool) -> Option<String> {
    let values = |cores: Cores, metric: Metric| {
        let pairs = rounds.iter().filter(|round| round.cores == cores).filter_map(|round| round.pair(&metric));
        pairs.flatten().sorted_by(f64::total_cmp).collect_vec()
    };
    let (shared, solo) = (values(Cores::Shared, Metric::CPU_TIME), values(Cores::All, Metric::CPU_TIME));
    let (elapsed, blocked) = (values(Cores::All, Metric::ELAPSED_TIME), values(Cores::All, Metric::BLOCKED_TIME));
    let usual = |values: &[f64]| median(values.iter().copied());
    // That of the middle half, as a share of the usual value.
    let spread = |sorted: &[f64]| (sorted[sorted.len() * 3 / 4] - sorted[sorted.len() / 4]) / usual(sorted);
    let is_busy = solo.len() >= 6 && usual(&solo) > SHORTEST_NS && usual(&blocked) < 0.2 * usual(&elapsed);
    let is_round = |ns: f64| {
        let power = 10_f64.powf(ns.log10().floor());
        ROUND_NUMBERS.iter().any(|number| (number * power * 0.98..number * power * 1.01 + 20e6).contains(&ns))
    };
    let sign = match output.harness {
        Some(harness) => format!("it prints the report of {harness}"),
        None if !is_busy => return None,
        // The machine's speed may differ as much between two moments, so most rounds of each kind must show it.
        None if !is_parallel
            && shared.len() >= 6
            && shared[shared.len() * 3 / 4] < SHARE_WHEN_SHARING * solo[solo.len() / 4] =>
        {
            "it does less work when it has to share its core".to_owned()
        }
        None if !is_parallel && spread(&solo) > 0.1 && spread(&elapsed) < spread(&solo) / 5.0 => {
            "it takes equally long however much of the machine it gets".to_owned()
        }
        None if output.differs && spread(&solo) < 0.005 && is_round(usual(&solo)) => {
            format!("it always uses {:.2} s of CPU time, and prints something else each time", usual(&solo) / 1e9)
        }
        None => return None,
    };
    Some(format!("the command seems to fill a fixed time, as {sign}, {ADVICE}"))
}
