//! Optimised programs, really recorded, against perf, objdump and llvm-symbolizer.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::recording::listing;
use super::{assert_totals_reconcile, hex};
use crate::support::{RECORD, Sandbox, Value, json, project};

fn agrees_with_the_tools(build: &str, recursive: &str) {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp '{}'/* .; {build} -o app; {RECORD} -o perf.data -g ./app",
        project("tests/it/ingest/programs").display()
    ));
    sandbox.pipa("ingest --epm all");
    let stacks = stacks_by_perf(&sandbox);
    assert!(stacks.len() > 20);
    addresses_are_perfs(&sandbox, &stacks);
    boundaries_are_objdumps(&sandbox);
    lines_are_llvms(&sandbox);
    recursion_counts_once(&sandbox, recursive);
    assert_totals_reconcile(&sandbox);
}

/// Each sample's frames: the offset into `app`, or none for a frame elsewhere.
fn stacks_by_perf(sandbox: &Sandbox) -> Vec<Vec<Option<u64>>> {
    let text = sandbox.sh("perf script --no-inline -F ip,dso");
    let frame = |line: &str| line.ends_with("/app)").then(|| hex(line.split_whitespace().next().unwrap()));
    let stacks = text.split("\n\n").map(|stack| stack.trim().lines().map(frame).collect_vec());
    stacks.filter(|stack| !stack.is_empty()).collect()
}

fn addresses_are_perfs(sandbox: &Sandbox, stacks: &[Vec<Option<u64>>]) {
    assert_eq!(sandbox.cell("SELECT samples FROM events"), stacks.len());
    let expected = stacks.iter().filter_map(|stack| stack[0]).counts().into_iter().sorted();
    let expected = expected.map(|(offset, samples)| json!([offset, samples, samples * 1_000_000])).collect_vec();
    let sql = "SELECT file_offset, samples, weight FROM epm WHERE module = 'app' AND samples > 0 ORDER BY 1";
    assert_eq!(sandbox.rows(sql), expected);

    let in_app = stacks.iter().filter(|stack| stack[0].is_some());
    let returns: BTreeSet<_> = in_app.flat_map(|stack| stack[1..].iter().map_while(|frame| *frame)).collect();
    let calls = sandbox.rows("SELECT DISTINCT file_offset + 1 FROM stack_frames WHERE module = 'app' AND depth > 0");
    assert!(!returns.is_empty() && returns.iter().all(|offset| calls.contains(&json!([offset]))));
}

fn boundaries_are_objdumps(sandbox: &Sandbox) {
    let listed: BTreeSet<u64> = listing(sandbox, "objdump", "app").iter().map(|listed| listed.address).collect();
    let bodies = sandbox.rows(
        "SELECT f.address, f.address + f.size FROM functions f WHERE f.module = 'app' AND EXISTS (SELECT 1 FROM samples s
         WHERE s.build_id = f.build_id AND s.address >= f.address AND s.address < f.address + f.size)",
    );
    let in_epm = sandbox.rows("SELECT address FROM epm WHERE module = 'app' AND mnemonic IS NOT NULL");
    let in_epm: BTreeSet<u64> = in_epm.iter().map(|row| row[0].as_u64().unwrap()).collect();
    assert!(!bodies.is_empty() && in_epm.is_subset(&listed));
    for body in bodies.iter().map(|row| row[0].as_u64().unwrap()..row[1].as_u64().unwrap()) {
        assert_eq!(in_epm.range(body.clone()).collect_vec(), listed.range(body).collect_vec());
    }
}

/// The inline chain at each address, innermost first.
fn chains_by_llvm(sandbox: &Sandbox, rows: &[Value]) -> BTreeMap<u64, Vec<Value>> {
    sandbox.write("addresses", rows.iter().map(|row| format!("{:#x}\n", row[0].as_u64().unwrap())).join(""));
    let answers = sandbox.sh("llvm-symbolizer --output-style=JSON --functions=short -e app < addresses");
    let answers = answers.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    answers.map(|at| (hex(at["Address"].as_str().unwrap()), at["Symbol"].as_array().unwrap().clone())).collect()
}

fn lines_are_llvms(sandbox: &Sandbox) {
    let place = |frame: &Value| match frame["Line"].as_u64().unwrap() {
        0 => json!([null, null]),
        line => json!([frame["FileName"].as_str().unwrap().replace("/./", "/"), line]),
    };
    let instructions = sandbox.rows(
        "SELECT address, file, line, coalesce(col, 0), coalesce(inline_chain, '') FROM instructions
         JOIN modules USING (build_id) WHERE module = 'app'",
    );
    let chains = chains_by_llvm(sandbox, &instructions);
    assert!(chains.values().any(|chain| chain.len() > 1));
    for row in &instructions {
        let chain = &chains[&row[0].as_u64().unwrap()];
        assert_eq!(json!([row[1], row[2]]), place(&chain[0]), "{row}");
        assert!(row[2].is_null() || row[3] == chain[0]["Column"], "{row}");
        let inlined = row[4].as_str().unwrap().lines().collect_vec();
        assert_eq!(inlined.len(), chain.len() - 1, "{row}");
        for (ours, theirs) in inlined.iter().zip(chain) {
            let word = theirs["FunctionName"].as_str().unwrap().split(['<', '#', ' ']).next().unwrap();
            assert!(ours.contains(word.trim_start_matches('{')), "{ours} is not {theirs}");
        }
    }
    let frames = sandbox
        .rows("SELECT address, file, line, inlined FROM stack_frames WHERE module = 'app' ORDER BY stack_id, depth");
    let chains = chains_by_llvm(sandbox, &frames);
    for ours in frames.split_inclusive(|frame| frame[3] == 0) {
        let theirs = chains[&ours[0][0].as_u64().unwrap()].iter().map(place).collect_vec();
        assert_eq!(ours.iter().map(|frame| json!([frame[1], frame[2]])).collect_vec(), theirs);
    }
}

fn recursion_counts_once(sandbox: &Sandbox, function: &str) {
    let with_frames = |least: u32| {
        sandbox.cell(&format!(
            "SELECT count(*) FROM samples WHERE stack_id IN (SELECT stack_id FROM stack_frames
             WHERE function = '{function}' AND NOT inlined GROUP BY stack_id HAVING count(*) >= {least})"
        ))
    };
    assert!(with_frames(5).as_f64().unwrap() > 0.5 * sandbox.number("SELECT samples FROM events"));
    let total = sandbox.cell(&format!("SELECT total_samples FROM function_nodes WHERE function = '{function}'"));
    assert_eq!(total, with_frames(1));
    let edge = sandbox.cell(&format!("SELECT samples FROM call_edges WHERE caller = '{function}' AND callee = caller"));
    assert_eq!(edge, with_frames(2));
    assert!(sandbox.number("SELECT max(total_weight) FROM line_costs") <= sandbox.number("SELECT weight FROM events"));
}

const DESCEND: &str = "sorting::descend(int, sorting::Random&)";

#[test]
fn cpp_by_gcc() {
    agrees_with_the_tools("g++ -O2 -g -fno-omit-frame-pointer sorting.cpp", DESCEND);
}

#[test]
fn cpp_by_clang_and_lld() {
    agrees_with_the_tools("clang++ -O2 -g -fno-omit-frame-pointer -fuse-ld=lld sorting.cpp", DESCEND);
}

#[test]
fn c_at_a_fixed_address() {
    agrees_with_the_tools("gcc -O2 -gdwarf-4 -fno-omit-frame-pointer -fno-shrink-wrap -no-pie hashing.c", "descend");
}

#[test]
fn rust() {
    agrees_with_the_tools("rustc -O -g -C force-frame-pointers=yes primes.rs", "primes::descend");
}
