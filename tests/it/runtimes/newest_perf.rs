//! What perf has learnt since the version that the tests can run.

use crate::support::{Sandbox, json, shared};

#[test]
fn deferred_stacks_and_both_layouts_of_off_cpu_are_read() {
    let Some(folder) = shared("faults/new-perf") else { return };
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "mkdir -p fs/srv/cases; cp {0}/w fs/srv/cases
         for run in defer off-cpu off-cpu-raw; do $PIPA ingest -q {0}/$run.data --run $run --symfs fs; done",
        folder.display()
    ));
    assert_eq!(sandbox.cell("SELECT total_samples FROM function_nodes WHERE run = 'defer' AND function = 'run'"), 1132);
    let waits = sandbox.rows("SELECT self_weight FROM function_nodes WHERE event = 'off-cpu' AND function = 'nap'");
    assert_eq!(waits, [json!([900_000_000]), json!([900_000_000])]);
    assert!(sandbox.number("SELECT max(time_ns) FROM samples") < 3.6e12);
    sandbox.pipa("check");
}

#[test]
fn a_deferred_stack_in_text_joins_its_samples_and_the_kernel_needs_no_permissions() {
    let sandbox = Sandbox::new();
    let frame = |address: &str, name: &str| format!("\t{address:>16} {name}\n");
    let sample = |time: &str| {
        format!("app 7 {time}: 10 cycles:\n")
            + &frame("ffffffff81000010", "[unknown] ([kernel.kallsyms])")
            + &frame("b00000006", "(cookie) ([unknown])")
            + "\n"
    };
    let mapping = "swapper 0 0.000000: PERF_RECORD_MMAP2 -1/0: [0xffffffff81000000(0x100000) @ 0xffffffff81000000 <aabbccddeeff00112233445566778899aabbccdd>]: ---p [kernel.kallsyms]_text\n";
    let later = "app 7 1.000300: DEFERRED CALLCHAIN [cookie: b00000006]\n".to_owned()
        + &frame("1100", "write+0x5 (/app)")
        + &frame("1200", "main+0x9 (/app)");
    sandbox.write("profile", [mapping.to_owned(), sample("1.000100"), sample("1.000200"), later].concat());
    sandbox.pipa("ingest profile");
    assert_eq!(sandbox.rows("SELECT event, samples, weight FROM events"), [json!(["cycles", 2, 20])]);
    assert_eq!(sandbox.cell("SELECT total_weight FROM function_nodes WHERE function = 'main'"), 20);
    assert_eq!(sandbox.rows("SELECT DISTINCT module, address FROM samples"), [json!(["[kernel]", 16])]);
}

#[test]
fn switches_that_were_recorded_for_latency_are_no_event() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{} --switch-events -o waits.data sleep 0.05", crate::support::RECORD));
    let bytes = std::fs::read(sandbox.path("waits.data")).unwrap();
    let at = memchr::memmem::find(&bytes, b"--switch-events").unwrap();
    sandbox.write("latency.data", [&bytes[..at], b"--latency\0\0\0\0\0\0", &bytes[at + 15..]].concat());
    sandbox.sh("for run in waits latency; do $PIPA ingest -q $run.data --run $run; done");
    assert_eq!(sandbox.rows("SELECT run FROM events WHERE event = 'off-cpu'"), [json!(["waits"])]);
}

#[test]
fn the_vdso_is_named_and_no_advice_repeats_a_flag_that_was_given() {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", "#include <time.h>\nint main(void) { struct timespec t; for (int i = 0; i < 5000000; i++) clock_gettime(CLOCK_MONOTONIC, &t); }");
    sandbox.sh("gcc -O1 app.c -Wl,--build-id=none -o app && $PIPA record -q --call-graph dwarf -F 500 -- ./app");
    assert_eq!(sandbox.cell("SELECT has_code FROM modules WHERE module = '[vdso]'"), 1);
    let repeated = "SELECT message FROM diagnostics WHERE message LIKE '%--buildid-mmap%' OR message GLOB '*--call-graph dwarf[^,]*'";
    assert_eq!(sandbox.rows(repeated), Vec::<crate::support::Value>::new());
}
