//! perf.data and its binaries, against independent tools and against answers known by construction.

mod cases;
mod damage;
mod debug_files;
mod debuginfod;
mod file_forms;
mod instructions;
mod kernel;
mod large_binaries;
mod later;
mod layouts;
mod mappings;
mod names;
pub mod recording;
mod reference;
mod runs;
mod sources;
mod stacks;

use crate::support::{Sandbox, Value, json};
use recording::{Loaded, Recording};

/// `main` calls `work`, whose loop is `step`, inlined, on line 2.
const CHAIN: &str = include_str!("programs/chain.c");

/// Builds [`CHAIN`] as `app`, in a sandbox of its own.
fn chain_built_by(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("chain.c", CHAIN);
    sandbox.sh(script);
    sandbox
}

/// Writes `perf.data`, with one sample in `app`'s inlined loop, and returns its address.
fn sample_chain(sandbox: &Sandbox) -> u64 {
    let mut recording = Recording::new(sandbox);
    let app = recording.load("app");
    recording.file.sample(&app.chain_stack(), 1);
    recording.save("perf.data");
    app.chain_stack()[0] - app.bias
}

fn whole_chain() -> Value {
    json!([["step", 2], ["work", 5], ["main", 8]])
}

/// The functions and lines of a run's commonest stack, innermost first.
fn frames(sandbox: &Sandbox, run: &str) -> Value {
    let commonest = format!("SELECT stack_id FROM stacks WHERE run = '{run}' ORDER BY samples DESC LIMIT 1");
    sandbox
        .rows(&format!("SELECT function, line FROM stack_frames WHERE stack_id = ({commonest}) ORDER BY depth"))
        .into()
}

fn column(sandbox: &Sandbox, sql: &str) -> Value {
    sandbox.rows(sql).iter().map(|row| row[0].clone()).collect()
}

/// The function of each sample, in order of time.
fn sampled(sandbox: &Sandbox) -> Value {
    column(sandbox, "SELECT function FROM samples ORDER BY run, time_ns")
}

/// The samples that a run's diagnostics of one kind count; null if it has none.
fn diagnosed(sandbox: &Sandbox, run: &str, kind: &str) -> Value {
    sandbox.cell(&format!("SELECT sum(count) FROM diagnostics WHERE run = '{run}' AND kind = '{kind}'"))
}

fn assert_totals_reconcile(sandbox: &Sandbox) {
    let sums = [
        ("samples", "weight"),
        ("function_nodes", "self_weight"),
        ("inline_nodes", "self_weight"),
        ("line_costs", "self_weight"),
        ("module_costs", "self_weight"),
        ("epm", "weight"),
    ];
    let differs = sums.map(|(relation, weight)| {
        format!("e.weight <> (SELECT total(x.{weight}) FROM {relation} x WHERE x.run = e.run AND x.event = e.event)")
    });
    assert_eq!(column(sandbox, &format!("SELECT run FROM events e WHERE {}", differs.join(" OR "))), json!([]));
}

/// Every row of every public relation as stock `sqlite3` reads it, with no dates.
fn dump(sandbox: &Sandbox, database: &str) -> String {
    sandbox.sh(&format!(
        r#"for view in $(sqlite3 {database} "SELECT name FROM sqlite_master WHERE type = 'view' AND name <> 'runs' AND name NOT GLOB '_*'"); do
             echo "SELECT '$view', * FROM $view;"
           done | sqlite3 -bail {database} | sort"#
    ))
}

#[track_caller]
fn assert_same_rows(sandbox: &Sandbox, expected: &str, found: &str) {
    sandbox.write("expected.txt", dump(sandbox, expected));
    sandbox.write("found.txt", dump(sandbox, found));
    sandbox.sh("diff expected.txt found.txt | head -40");
}

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap_or_else(|_| panic!("{digits} is not hex"))
}
