//! Which mapping was in force at a sample.

use super::recording::USER;
use super::{Recording, chain_built_by, column, diagnosed, sampled};
use crate::support::perf_file::PerfFile;
use crate::support::{Sandbox, json};

const FORK: u32 = 7;
const FINISHED_ROUND: u32 = 68;

/// Two libraries with one layout, whose functions are `in_a` and `in_b`.
fn libraries() -> Sandbox {
    chain_built_by("for name in a b; do gcc -O1 -shared -fPIC -Dwork=in_$name chain.c -o $name.so; done")
}

/// Loads a library over whatever was loaded before, and returns the address of its function.
fn load_over(recording: &mut Recording<'_>, name: &str) -> u64 {
    recording.base = 0x5000_0000;
    recording.load(&format!("{name}.so")).at(&format!("in_{name}"))
}

fn fork(file: &mut PerfFile, parent: u32, child: u32, misc: u16) {
    let body = file.fields().u32(child).u32(parent).u32(child).u32(parent).words(&[file.time]);
    file.task(child, child).record(FORK, misc, body);
}

fn functions_of(sandbox: &Sandbox, mut recording: Recording<'_>) -> serde_json::Value {
    recording.save("perf.data");
    sandbox.pipa("ingest --run r --replace");
    sampled(sandbox)
}

#[test]
fn a_library_loaded_over_another_takes_its_addresses_from_then_on() {
    let sandbox = libraries();
    let mut recording = Recording::new(&sandbox);
    let address = load_over(&mut recording, "a");
    recording.file.sample(&[address], 1);
    assert_eq!(load_over(&mut recording, "b"), address);
    recording.file.sample(&[address], 1);
    // What is left of a partly covered mapping keeps its offsets.
    recording.file.mmap(address - 16, 16, 0, "//anon").sample(&[address], 1).sample(&[address - 1], 1);
    assert_eq!(functions_of(&sandbox, recording), json!(["in_a", "in_b", "in_b", "[unknown]"]));
}

#[test]
fn records_are_replayed_in_order_of_time_not_of_the_file() {
    let sandbox = libraries();
    for has_rounds in [true, false] {
        let mut recording = Recording::new(&sandbox);
        let address = load_over(&mut recording, "a");
        recording.file.time = 3_000_000_000;
        recording.file.sample(&[address], 1);
        if has_rounds {
            recording.file.bare_record(FINISHED_ROUND, 0, &[]);
        }
        (recording.file.cpu, recording.file.time) = (1, 2_000_000_000);
        recording.file.sample(&[address], 1);
        load_over(&mut recording, "b");
        assert_eq!(functions_of(&sandbox, recording), json!(["in_a", "in_b"]));
    }
}

#[test]
fn a_made_up_fork_keeps_the_childs_mappings_and_a_reused_pid_loses_them() {
    let sandbox = libraries();
    let mut recording = Recording::new(&sandbox);
    let address = load_over(&mut recording, "a");
    recording.file.comm("parent").task(200, 200).comm("child");
    load_over(&mut recording, "b");
    fork(&mut recording.file, 100, 200, 1 << 13);
    recording.file.sample(&[address], 1);
    fork(&mut recording.file, 100, 200, 0);
    recording.file.sample(&[address], 1);
    let exec = recording.file.fields().u32(200).u32(200).text("next");
    recording.file.record(3, 1 << 13, exec).sample(&[address], 1);
    assert_eq!(functions_of(&sandbox, recording), json!(["in_b", "in_a", "[unknown]"]));
    assert_eq!(column(&sandbox, "SELECT comm FROM samples ORDER BY time_ns"), json!(["child", "parent", "next"]));
    assert_eq!(diagnosed(&sandbox, "r", "unmapped_address"), 1);
}

#[test]
fn a_deleted_path_is_looked_for_without_its_mark() {
    let sandbox = libraries();
    let mut recording = Recording::new(&sandbox);
    let address = load_over(&mut recording, "a");
    let path = format!("{} (deleted)", sandbox.path("a.so").display());
    recording.file.mmap(address & !0xfff, 0x1000, address & 0xf000, &path).sample(&[address], 1);
    assert_eq!(functions_of(&sandbox, recording), json!(["in_a"]));
}

#[test]
fn code_moved_to_huge_pages_keeps_its_names() {
    let sandbox = libraries();
    let mut recording = Recording::new(&sandbox);
    let address = load_over(&mut recording, "a");
    recording.file.mmap(address & !0xfff, 0x1000, 0, "/anon_hugepage (deleted)").sample(&[address], 1);
    assert_eq!(functions_of(&sandbox, recording), json!(["in_a"]));
}

#[test]
fn a_perf_map_names_the_code_of_its_own_process_only() {
    let sandbox = Sandbox::new();
    // No process can have these ids, so no real map can be found for them.
    sandbox.write("perf-5000001.map", "7000 10 LazyCompile:*add a.js:1\r\nnonsense\r\n0x7010 0x10 second\r\n");
    let mut recording = Recording::new(&sandbox);
    for pid in [5_000_001, 5_000_002] {
        recording.file.task(pid, pid).mmap(0x7000, 0x1000, 0, "//anon").sample(&[0x700f], 1).sample(&[0x7010], 1);
    }
    assert_eq!(functions_of(&sandbox, recording), json!(["add", "second", "[unknown]", "[unknown]"]));
    assert_eq!(column(&sandbox, "SELECT DISTINCT module FROM samples ORDER BY 1"), json!(["[anon]", "[jit]"]));
    assert_eq!(diagnosed(&sandbox, "r", "rejected_line"), 1);
}

#[test]
fn another_kernels_vdso_is_not_named_from_this_one() {
    let sandbox = Sandbox::new();
    let mut recording = Recording::new(&sandbox);
    recording.ids.push((USER, "ab".repeat(20), "[vdso]".to_owned()));
    recording.file.mmap(0x7fff_0000_0000, 0x2000, 0, "[vdso]");
    (0..0x2000).step_by(64).for_each(|offset| _ = recording.file.sample(&[0x7fff_0000_0000 + offset], 1));
    functions_of(&sandbox, recording);
    assert_eq!(sandbox.rows("SELECT module, function FROM function_nodes"), [json!(["[vdso]", "[unknown]"])]);
    assert_eq!(diagnosed(&sandbox, "r", "binary_not_found"), 128);
}
