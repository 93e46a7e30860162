//! `top`, `callgraph`, `annotate`, `flamegraph` and `report`.

mod annotate;
mod callgraph;
mod demo;
mod filter_samples;
mod filter_stacks;
mod flamegraph;
mod oprofile;
mod other_runs;
mod report;
mod report_comparisons;
mod top;

use crate::support::{Sandbox, Value};

/// Markup, a terminal escape, a formula and a folded separator in one function name.
const HOSTILE: &str = "=</script><img src=x onerror=alert(1)>\u{1b}[31m&amp;]]>";

/// A sandbox with each folded profile ingested under its name.
fn folded(runs: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (run, stacks) in runs {
        sandbox.write(&format!("{run}.folded"), stacks);
        sandbox.pipa(&format!("ingest {run}.folded --run {run} --label all=yes"));
    }
    sandbox
}

/// The named columns of what a command prints.
fn columns(sandbox: &Sandbox, command: &str, names: &[&str]) -> Value {
    let pick = |row: &Value| {
        names.iter().map(|name| row.get(name).unwrap_or_else(|| panic!("{name}: {row}")).clone()).collect::<Value>()
    };
    sandbox.objects(command).iter().map(pick).collect()
}

/// The first line that holds `text`, with its spaces squeezed.
fn line_with(output: &str, text: &str) -> String {
    let line = output.lines().find(|line| line.contains(text)).unwrap_or_else(|| panic!("no {text} in\n{output}"));
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}
