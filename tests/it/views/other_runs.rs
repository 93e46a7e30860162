//! Runs that are not plain samples: execution counts, negative weights, time off the CPU.

use super::{columns, demo, line_with};
use crate::support::{Sandbox, json, shared};

#[test]
fn gcov_runs_show_their_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("demo.c", format!("{}int unused(void) {{\n  return 1;\n}}\n", demo::SOURCE));
    sandbox.sh("gcc --coverage demo.c -o demo; ./demo 2 3 4 5 || true; $PIPA ingest demo.gcda --run counts");
    let calls = columns(&sandbox, "top", &["function", "calls"]);
    assert_eq!([&calls[0], calls.as_array().unwrap().last().unwrap()], [&json!(["leaf", 2]), &json!(["unused", 0])]);
    let lines = columns(&sandbox, "annotate leaf", &["line", "executions"]);
    assert!(lines.as_array().unwrap().contains(&json!([8, 7])), "five turns and two: {lines}");
    assert!(line_with(&sandbox.pipa("annotate unused").stdout, "return 1").starts_with("0 21"));
    for command in ["callgraph", "flamegraph", "top --by thread", "top -e cycles"] {
        assert!(sandbox.refusal(command).contains("execution counts"), "{command}");
    }
    sandbox.pipa("report");
    super::report::drive(&sandbox, "coverage");
}

/// A protobuf field of bytes, under 128 of them.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

/// A pprof profile with no addresses. `grew` weighs 5 on line 7, and `[u8; 4] 2` weighs 3, and `shrank` -9.
fn difference_profile() -> Vec<u8> {
    let minus_nine = [0xf7, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
    let mut parts = vec![field(1, &[8, 1, 16, 2])];
    for (id, weight) in [(1, &[5][..]), (2, &minus_nine), (3, &[3])] {
        parts.push(field(2, &[&[8, id, 16], weight].concat()));
        parts.push(field(4, &[vec![8, id], field(4, &[8, id, 16, 7])].concat()));
        parts.push(field(5, &[8, id, 16, id + 3, 32, 3]));
    }
    parts.extend(["", "samples", "count", "a.go", "grew", "shrank", "[u8; 4] 2"].map(|text| field(6, text.as_bytes())));
    parts.concat()
}

#[test]
fn negative_weights_rank_by_size_and_are_not_drawn() {
    let sandbox = Sandbox::new();
    sandbox.write("difference.pb", difference_profile());
    sandbox.pipa("ingest difference.pb");
    assert_eq!(columns(&sandbox, "top -n 2", &["function", "self_weight"]), json!([["shrank", -9], ["grew", 5]]));
    assert_eq!(columns(&sandbox, "annotate grew", &["file", "line", "self_weight"]), json!([["a.go", 7, 5]]));
    let ran = sandbox.pipa("flamegraph");
    assert!(ran.stderr.contains("negative weight (-9)"), "{}", ran.stderr);
    assert!(ran.stdout.contains("grew (5 count, 62.50%)") && !ran.stdout.contains("shrank"));
    assert!(ran.stdout.contains("[u8\u{37e}\u{a0}4]\u{a0}2 (3 count, 37.50%)"), "a name is never read as syntax");
    sandbox.pipa("report");
    super::report::drive(&sandbox, "negative");
}

#[test]
fn time_on_and_off_the_cpu_is_shown_apart_or_mixed() {
    let Some(profile) = shared("corpus/simpleperf/perf_with_trace_offcpu_v2.data") else { return };
    let sandbox = Sandbox::new();
    sandbox.pipa(&format!("ingest {}", profile.display()));
    let shown = |flags: &str| {
        sandbox.objects(&format!("top {flags}")).iter().map(|row| row["self_weight"].as_f64().unwrap()).sum::<f64>()
    };
    let [on, off] = ["cpu-clock", "off-cpu"]
        .map(|event| sandbox.number(&format!("SELECT weight FROM events WHERE event = '{event}'")));
    assert!(on > 0.0 && off > 0.0);
    assert_eq!([shown(""), shown("-e off-cpu"), shown("--with-off-cpu")], [on, off, on + off]);
    assert!(sandbox.pipa("flamegraph --with-off-cpu").stdout.contains("cpu-clock+off-cpu"));
}
