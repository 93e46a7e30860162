//! Recordings whose right answers are known by construction.

use std::collections::HashMap;

use crate::support::perf_file::{CPU_CLOCK, PerfFile};
use crate::support::{Sandbox, Value};

pub const PERIOD: u64 = 1_000_000;
/// Where the linker puts a program that is not position-independent.
const IMAGE_START: u64 = 0x40_0000;

/// The machine's speed in five runs: 20% either way, with a mean of 1.
pub const UNSTEADY: [f64; 5] = [0.8, 1.2, 1.0, 0.9, 1.1];

pub struct Program {
    path: String,
    source: String,
    /// The instructions of each line, by objdump.
    addresses: HashMap<usize, Vec<u64>>,
}

impl Program {
    /// Compiles `source` as `path.c`.
    pub fn build(sandbox: &Sandbox, path: &str, source: &str, flags: &str) -> Self {
        sandbox.write(&format!("{path}.c"), source);
        let listing = sandbox.sh(&format!("gcc -g -no-pie {flags} {path}.c -o {path} && objdump -dlw {path}"));
        let (mut addresses, mut line) = (HashMap::<usize, Vec<u64>>::new(), None);
        for text in listing.lines() {
            if let Some((_, number)) = text.split_once(".c:") {
                line = number.split(' ').next().unwrap().parse().ok();
            } else if text.ends_with(">:") {
                line = None;
            } else if let Some(((address, _), line)) = text.trim().split_once(":\t").zip(line) {
                addresses.entry(line).or_default().push(u64::from_str_radix(address, 16).unwrap());
            }
        }
        Self { path: sandbox.path(path).display().to_string(), source: source.to_owned(), addresses }
    }

    /// The number of the first line that holds `text`.
    pub fn line(&self, text: &str) -> usize {
        self.source.lines().position(|line| line.contains(text)).unwrap_or_else(|| panic!("no line has {text}")) + 1
    }

    /// The last instruction of that line.
    pub fn address(&self, text: &str) -> u64 {
        *self.addresses.get(&self.line(text)).and_then(|all| all.last()).unwrap_or_else(|| panic!("{text} has no code"))
    }

    /// Ingests a run for each speed, as `side-0` and so on, with the label `side=`. A cost is a
    /// number of samples and the texts of a stack's lines, innermost first, joined by ` < `.
    pub fn ingest(&self, sandbox: &Sandbox, side: &str, speeds: &[f64], costs: &[(&str, u32)], flags: &str) {
        for (index, speed) in speeds.iter().enumerate() {
            let mut file = PerfFile::new(&[CPU_CLOCK]);
            file.comm("app").mmap(IMAGE_START, 0x10_0000, 0, &self.path);
            for (stack, samples) in costs {
                // A return address lies past its call.
                let frames =
                    stack.split(" < ").enumerate().map(|(depth, text)| self.address(text) + u64::from(depth > 0));
                let frames: Vec<u64> = frames.collect();
                for _ in 0..(f64::from(*samples) * speed).round() as u32 {
                    file.sample(&frames, PERIOD);
                }
            }
            sandbox.write("perf.data", file.bytes());
            sandbox.pipa(&format!("ingest --run {side}-{index} --label side={side} {flags}"));
        }
    }
}

/// Ingests folded stacks as a run.
pub fn folded(sandbox: &Sandbox, run: &str, costs: &[(&str, f64)], flags: &str) {
    let lines: String = costs.iter().map(|(stack, samples)| format!("{stack} {}\n", samples.round())).collect();
    sandbox.write("run.folded", lines);
    sandbox.pipa(&format!("ingest run.folded --run {run} {flags}"));
}

/// Ingests folded stacks once for each speed, with the label `side=`.
pub fn folded_repeats(sandbox: &Sandbox, side: &str, speeds: &[f64], costs: &[(&str, f64)]) {
    for (index, speed) in speeds.iter().enumerate() {
        let scaled: Vec<_> = costs.iter().map(|(stack, samples)| (*stack, samples * speed)).collect();
        folded(sandbox, &format!("{side}-{index}"), &scaled, &format!("--label side={side}"));
    }
}

/// Some columns of each row, joined by spaces.
pub fn columns(rows: &[Value], names: &str) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let cells =
        |row: &Value| names.split(' ').map(|name| cell(row.get(name).expect(name))).collect::<Vec<_>>().join(" ");
    rows.iter().map(cells).collect()
}

pub fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

/// Makes the sandbox a repository with empty commits, and returns them, oldest first.
pub fn repository(sandbox: &Sandbox, commits: usize) -> Vec<String> {
    let listed = sandbox.sh(&format!(
        "git init -q -b trunk . && git config user.name Test && git config user.email test@example.com
         for n in $(seq {commits}); do git commit -q --allow-empty -m $n; done
         git rev-list --reverse HEAD"
    ));
    listed.lines().map(str::to_owned).collect()
}
