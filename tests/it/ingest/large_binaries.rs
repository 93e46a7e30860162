//! Binaries with so many symbols that those which no run met are stored compressed.

use super::column;
use super::recording::Recording;
use crate::support::{Sandbox, Value, json};

const FILLERS: usize = 21_000;
const FUNCTIONS: &str = "SELECT * FROM functions ORDER BY address";
const ALIASES: &str = "SELECT * FROM function_aliases ORDER BY address, symbol";

/// Builds `app` in `folder`. It has the functions `ns::fNNNNN()`, `work` with a cold part, two static ones called
/// `helper`, and two pairs of aliases. `extra` is more assembly.
fn build(sandbox: &Sandbox, folder: &str, work: &str, extra: &str) {
    let fillers: String = (0..FILLERS).map(|n| function(&filler(n), &format!("mov ${n}, %eax"))).collect();
    let aliases = [("met_alias", 1), ("unmet_alias", 2)].map(|(name, n)| format!(".set {name}, {}\n", filler(n)));
    let own = [function("_start", "nop"), function("work", work), function("work.cold", "nop; nop")].concat();
    let left =
        format!(".file \"left.c\"\n.globl _start\n{own}{fillers}{}{}", aliases.concat(), function("helper", "nop"));
    sandbox.sh(&format!("mkdir {folder}"));
    sandbox.write(&format!("{folder}/left.s"), left + extra);
    sandbox.write(&format!("{folder}/right.s"), format!(".file \"right.c\"\n{}", function("helper", "cld")));
    sandbox.sh(&format!("cd {folder} && gcc -nostdlib -static -Wl,--build-id left.s right.s -o app"));
}

fn filler(number: usize) -> String {
    format!("_ZN2ns6f{number:05}Ev")
}

fn function(name: &str, code: &str) -> String {
    format!(".type {name}, @function\n{name}: {code}\nret\n.size {name}, . - {name}\n")
}

/// Writes a recording with `count` samples at the start of each of these symbols.
fn record(sandbox: &Sandbox, name: &str, binary: &str, symbols: &[&str], count: usize) {
    let mut recording = Recording::new(sandbox);
    let app = recording.load(binary);
    for symbol in symbols.iter().cycle().take(count * symbols.len()) {
        recording.file.sample(&[app.at(symbol)], 1);
    }
    recording.save(name);
}

fn rows_in(sandbox: &Sandbox, database: &str, sql: &str) -> Vec<Value> {
    sandbox.objects(&format!("--db {database} query \"{sql}\""))
}

fn stock_count(sandbox: &Sandbox, database: &str) -> usize {
    sandbox.sh(&format!("sqlite3 {database} 'SELECT count(*) FROM functions'")).trim().parse().unwrap()
}

#[test]
fn the_relations_are_the_same_whether_symbols_are_compressed_or_not() {
    let sandbox = Sandbox::new();
    build(&sandbox, "v1", &format!("call {}", filler(9)), "");
    record(&sandbox, "one.data", "v1/app", &["work", &filler(1)], 1);
    record(&sandbox, "two.data", "v1/app", &["work", "work.cold", "helper", &filler(20_000)], 1);
    sandbox.pipa("ingest one.data --run one");
    assert_eq!(stock_count(&sandbox, "pipa.db"), 3, "work, its cold part and one filler");
    sandbox.pipa("ingest two.data --run two");
    sandbox.sh("for run in one two; do $PIPA --db all.db ingest $run.data --run $run --all-symbols; done");
    assert_eq!([stock_count(&sandbox, "pipa.db"), stock_count(&sandbox, "all.db")], [6, FILLERS + 5]);

    let labels = "SELECT function FROM functions WHERE name IN ('helper', 'ns::f00777()') ORDER BY 1";
    assert_eq!(column(&sandbox, labels), json!(["helper [left.c]", "helper [right.c]", "ns::f00777()"]));
    assert_eq!(sandbox.cell("SELECT target_name FROM instructions WHERE mnemonic = 'call'"), "ns::f00009()");
    assert_eq!(sandbox.cell("SELECT count(*) FROM function_aliases"), 4);
    for sql in
        [FUNCTIONS, ALIASES, "SELECT * FROM epm ORDER BY run, address", "SELECT * FROM instructions ORDER BY address"]
    {
        assert!(rows_in(&sandbox, "pipa.db", sql) == rows_in(&sandbox, "all.db", sql), "{sql}");
    }
    #[cfg(feature = "datafusion")]
    assert_eq!(
        sandbox.objects("query --engine datafusion 'SELECT count(*) AS n FROM functions'"),
        [json!({"n": FILLERS + 5})]
    );
    sandbox.pipa("check");

    sandbox.pipa("symbolize --all-symbols");
    assert_eq!(stock_count(&sandbox, "pipa.db"), FILLERS + 5);
    assert!(rows_in(&sandbox, "pipa.db", FUNCTIONS) == rows_in(&sandbox, "all.db", FUNCTIONS));
    sandbox.pipa("check");
}

#[test]
fn compressed_symbols_name_later_runs_after_the_binary_is_gone_and_survive_pooling() {
    let sandbox = Sandbox::new();
    build(&sandbox, "v1", "nop", "");
    record(&sandbox, "one.data", "v1/app", &["work"], 1);
    record(&sandbox, "two.data", "v1/app", &[&filler(1)], 1);
    record(&sandbox, "three.data", "v1/app", &[&filler(15_000)], 1);
    sandbox.sh("$PIPA ingest one.data --run one && $PIPA --db other.db ingest two.data --run two && rm v1/app");
    sandbox.pipa("ingest other.db");
    sandbox.pipa("ingest three.data --run three");
    let sampled = column(&sandbox, "SELECT function FROM samples ORDER BY run");
    assert_eq!([&sampled[0], &sampled[1]], ["work", "ns::f15000()"]);
    assert!(rows_in(&sandbox, "pipa.db", FUNCTIONS) == rows_in(&sandbox, "other.db", FUNCTIONS));
    assert!(rows_in(&sandbox, "pipa.db", ALIASES) == rows_in(&sandbox, "other.db", ALIASES));
    sandbox.pipa("check");
    sandbox.pipa("rm one two three");
    assert_eq!(sandbox.sh("sqlite3 pipa.db 'SELECT count(*) FROM _symbol_blocks'").trim(), "0");
}

#[test]
fn a_diff_knows_unsampled_functions_and_builds_share_their_blocks() {
    let sandbox = Sandbox::new();
    for (side, work, name, other) in [("v1", "add $1, %eax", "old_name", 5), ("v2", "sub $1, %eax", "new_name", 6)] {
        build(&sandbox, side, work, &function(name, "imul %eax, %eax"));
        record(&sandbox, "perf.data", &format!("{side}/app"), &["work", name, &filler(other)], 200);
        sandbox.pipa(&format!("ingest perf.data --run {side}"));
    }
    let rows = sandbox.objects("diff v1 v2");
    let status = |name: &str| &rows.iter().find(|row| row["function"] == name).unwrap()["status"];
    assert_eq!(
        ["work", "new_name", "ns::f00005()", "ns::f00006()"].map(status),
        ["changed", "renamed", "same", "same"]
    );
    let count = |table: &str| -> usize {
        sandbox.sh(&format!("sqlite3 pipa.db 'SELECT count(*) FROM {table}'")).trim().parse().unwrap()
    };
    assert!(count("_symbol_blocks") <= count("_block_placements") / 2 + 3);
}

#[test]
fn sampled_code_is_compared_however_much_code_there_is() {
    let sandbox = Sandbox::new();
    for (side, work, name) in [("v1", "add $1, %eax", "old_name"), ("v2", "sub $1, %eax", "new_name")] {
        let extra = function(name, "imul %eax, %eax");
        build(&sandbox, side, work, &extra);
        // The recording lists the code, which is quick only without the padding. That goes last, and moves nothing.
        let mut recording = Recording::new(&sandbox);
        sandbox.write("padding.s", function("padding", ".fill 33 << 20, 1, 0x90"));
        sandbox.sh(&format!("cd {side} && gcc -nostdlib -static -Wl,--build-id=none left.s right.s -o app"));
        let app = recording.load(&format!("{side}/app"));
        sandbox
            .sh(&format!("cd {side} && gcc -nostdlib -static -Wl,--build-id=none left.s right.s ../padding.s -o app"));
        for symbol in ["work", name].repeat(200) {
            recording.file.sample(&[app.at(symbol)], 1);
        }
        recording.save("perf.data");
        sandbox.pipa(&format!("ingest perf.data --run {side}"));
    }
    let rows = sandbox.objects("diff v1 v2");
    let status = |name: &str| &rows.iter().find(|row| row["function"] == name).unwrap()["status"];
    assert_eq!([status("work"), status("new_name")], ["changed", "renamed"]);
}
