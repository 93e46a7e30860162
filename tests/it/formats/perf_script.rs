//! Text written by hand, for what the perf at hand does not print.

use super::{diagnosed, ingested, resaved, stacks, weights};
use crate::support::{Sandbox, json};

pub const TEXT: &str = "\
# hostname : box
# arch : x86_64
# captured on    : Thu Jul  7 20:48:39 2016
#hash 7/8 [001]  10.000001:       1000 cycles:u:
\t            1169 f(int (*)(char))+0x10 (/opt/my app (x86)/prog)
\t            11a8 main+0x18 (/opt/my app (x86)/prog)

a 1.5: b: 7/9 [000]  10.000003:        500 cycles:u:
\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
\t            11b0 step+0x20 (inlined)
\t            11b0 main+0x20 (/opt/my app (x86)/prog)

     7/7 [000]  10.000004:        250 cycles:u:
\t            11b0 step+0x20 (inlined)
\t            11b0 main+0x20 (/opt/my app (x86)/prog)
\t 606258d4c544155 [unknown] ([unknown])
";

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let untabbed = [TEXT.replace('\t', "        "), TEXT.replace('\t', "")].map(String::into_bytes);
    for content in resaved(TEXT).into_iter().chain(untabbed).chain([TEXT.into()]) {
        let (sandbox, shown) = (ingested(&content), String::from_utf8_lossy(&content));
        let expected = [
            json!(["#hash", 7, 8, 1, 0, 1000, "prog", "f(int (*)(char))"]),
            json!(["a 1.5: b:", 7, 9, 0, 2000, 500, "[kernel]", "vfs_read"]),
            json!(["", 7, 7, 0, 3000, 250, "prog", "main"]),
        ];
        let sql = "SELECT comm, pid, tid, cpu, time_ns, weight, module, function FROM samples ORDER BY time_ns";
        assert_eq!(sandbox.rows(sql), expected, "{shown}");
        let expected = weights([("main;f(int (*)(char))", 1000), ("main;step;vfs_read", 500), ("main;step", 250)]);
        assert_eq!(stacks(&sandbox, "1", "function"), expected, "{shown}");
        assert_eq!(diagnosed(&sandbox, "rejected_line"), json!(null), "{shown}");
    }
}

#[test]
fn the_header_describes_the_run_and_junk_ends_a_stack() {
    let sandbox = ingested(TEXT);
    let expected = json!(["box", "x86_64", "2016-07-07T20:48:39.000Z", 0]);
    assert_eq!(sandbox.rows("SELECT host, arch, recorded_at, partial FROM runs"), [expected]);
    assert_eq!(sandbox.rows("SELECT event, raw_event, unit FROM events"), [json!(["cycles", "cycles:u", "cycles"])]);
    assert_eq!(sandbox.cell("SELECT weight FROM stacks WHERE ending = 'unmapped_address'"), 250);
}

#[test]
fn warnings_and_losses_are_counted_and_odd_bytes_kept() {
    let more = b"Warning:\nProcessed 9 events and lost 1 chunks!\nx 7/7 [000] 10.5: PERF_RECORD_LOST lost 12\n\
        caf\xe9 7/7 [000] 11.0: 1 cycles:u:\n\t            1000 \xff+0x1 (/x)\n";
    let sandbox = ingested([TEXT.as_bytes(), more].concat());
    assert_eq!([diagnosed(&sandbox, "rejected_line"), diagnosed(&sandbox, "lost_samples")], [2, 12]);
    assert_eq!(
        sandbox.rows("SELECT comm, function FROM samples WHERE weight = 1"),
        [json!(["caf\u{fffd}", "\u{fffd}"])]
    );
}

#[test]
fn text_that_stops_inside_a_line_is_partial() {
    let sandbox = ingested(&TEXT[..TEXT.find("ain+0x20").unwrap()]);
    assert_eq!(sandbox.cell("SELECT partial FROM runs"), 1);
    assert_eq!(sandbox.cell("SELECT count(*) FROM function_nodes WHERE function = 'm'"), 0);
}

#[test]
fn a_symbol_may_look_like_an_event() {
    let sandbox = ingested("node 123 cycles:\n3d6b4c Builtin: Sort (/tmp/perf-123.map)\n4005b1 main (/bin/node)\n");
    assert_eq!(stacks(&sandbox, "1", "module || '!' || function"), weights([("node!main;[jit]!Builtin: Sort", 1)]));
    assert_eq!(sandbox.rows("SELECT event, unit FROM events"), [json!(["cycles", "count"])]);
}

#[test]
fn a_header_alone_has_no_samples() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.txt", "# ========\n# event : name = cycles, type = 0\n# ========\n#\n");
    assert!(sandbox.pipa("ingest empty.txt").stderr.contains("no samples"));
}

#[test]
fn payloads_and_data_addresses_are_not_frames() {
    let sandbox = ingested(
        "               a 26048 [000]  1532.394224: sched:sched_switch: prev_comm=a 5 1.000000: b: ==> next_prio=120
               a 26048 [000]  1532.402564: sched:sched_switch: prev_comm=a prev_prio=120 ffffffff823e9b3e __schedule ([kernel.kallsyms])
               a 26097  1533.628863:          3 page-faults:     556f15200028 table+0x0 (/a) ffffffff8187cfb8 elf_load+0x228 ([kernel.kallsyms])
a 26120  1534.774542:          4 page-faults:     56238f146028 table+0x0 (/a)
\tffffffff8187cfb8 clear_user+0x228 ([kernel.kallsyms])
",
    );
    let expected = [
        json!(["sched:sched_switch", "[unknown]", 1]),
        json!(["sched:sched_switch", "__schedule", 1]),
        json!(["page-faults", "elf_load", 3]),
        json!(["page-faults", "clear_user", 4]),
    ];
    assert_eq!(sandbox.rows("SELECT event, function, weight FROM samples ORDER BY time_ns"), expected);
}

#[test]
fn only_return_addresses_are_moved_into_their_calls() {
    let sandbox = ingested(
        "a 1 1.0: cycles:\n\tffffffff81000010 fault ([kernel.kallsyms])\n\t110 handler (/gone)\n\t220 work (/gone)\n\
         \t330 __restore_rt (/gone)\n\t440 interrupted (/gone)\n\t550 main (/gone)\n",
    );
    let found = stacks(&sandbox, "1", "printf('%x', file_offset)");
    assert_eq!(found, weights([("54f;440;32f;21f;110;0", 1)]));
}

#[test]
fn a_long_header_and_anonymous_code_do_not_mislead() {
    let header = "# event : name = cycles, type = 0\n".to_owned() + &"# CPU 1: Core ID 1, Socket ID 0\n".repeat(20_000);
    let sandbox = ingested(
        header + "a 1 1.0: 5 cycles:\n\t    7f0000001000 [unknown] (//anon)\n\t            1101 [unknown] (/gone)\n",
    );
    assert_eq!(sandbox.cell("SELECT weight FROM samples"), 5);
    assert_eq!(sandbox.rows("SELECT file_offset, address FROM stack_frames WHERE depth = 1"), [json!([0x1100, null])]);
}
