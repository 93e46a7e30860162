//! V8's, speedscope's and the Firefox Profiler's files, constructed.

use crate::support::{Sandbox, Value, json};

fn ingested(profile: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("profile", profile.to_string());
    sandbox.pipa("ingest profile --run r");
    sandbox.pipa("check");
    sandbox
}

pub fn v8() -> Value {
    let frame = |name: &str, line: i64| json!({"functionName": name, "url": "file:///srv/a%20b.js", "lineNumber": line, "columnNumber": 0});
    json!({"startTime": 0.5, "endTime": 900, "samples": [3, 3, 3, 3, 4, 4], "timeDeltas": [100, 100, 100, 100, 100, 100], "nodes": [
        {"id": 1, "callFrame": {"functionName": "(root)", "url": "", "lineNumber": -1}, "children": [2]},
        {"id": 2, "callFrame": frame("", 0), "children": [3]},
        {"id": 3, "callFrame": frame("work", 4), "hitCount": 9, "positionTicks": [{"line": 6, "ticks": 3}, {"line": 7, "ticks": 1}]},
        {"id": 4, "callFrame": frame("", 9), "parent": 2},
    ]})
}

#[test]
fn v8_has_lines_and_time_that_is_charged_once() {
    let sandbox = ingested(&v8());
    let rows = sandbox.rows("SELECT function, file, line, self_weight, total_weight FROM line_costs ORDER BY line");
    let file = "/srv/a b.js";
    let expected = [
        json!(["(anonymous) [a b.js#1]", file, 1, 0, 600_000]),
        json!(["work", file, 6, 300_000, 300_000]),
        json!(["work", file, 7, 100_000, 100_000]),
        json!(["(anonymous) [a b.js#2]", file, 10, 200_000, 200_000]),
    ];
    assert_eq!(rows, expected);
    let pretty = format!("\u{feff}{:#}", v8()).replace('\n', "\r\n");
    sandbox.write("resaved", pretty.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.pipa("ingest resaved --run resaved");
    assert_eq!(sandbox.number("SELECT sum(abs(delta)) FROM diff('r', 'resaved')"), 0.0);
}

pub fn speedscope() -> Value {
    let step = |kind: &str, at: f64, frame: u32| json!({"type": kind, "at": at, "frame": frame});
    json!({"profiles": [
        {"type": "sampled", "name": "Thread 41 \"main\"", "unit": "milliseconds", "samples": [[0, 1], [0], []], "weights": [0.4, 0.4, 1]},
        {"type": "evented", "name": "io", "unit": "seconds", "events": [step("O", 1.0, 0), step("O", 1.5, 1), step("C", 3.5, 1), step("C", 4.0, 0)]},
    ], "shared": {"frames": [{"name": "outer", "file": "a.py", "line": 3, "col": null}, {"name": "inner"}]}})
}

#[test]
fn speedscope_keeps_fractions_and_bills_the_open_frame() {
    let rows = ingested(&speedscope()).rows("SELECT comm, tid, function, sum(weight) FROM samples GROUP BY 1, 2, 3");
    let expected = [
        json!(["io", null, "inner", 2_000_000_000]),
        json!(["io", null, "outer", 1_000_000_000]),
        json!(["main", 41, "[unknown]", 1_000_000]),
        json!(["main", 41, "inner", 400_000]),
        json!(["main", 41, "outer", 400_000]),
    ];
    assert_eq!(rows, expected);
}

/// Two frames of one library, as samply saves them: with addresses and no names.
pub fn firefox(version: i64, library: &Value, addresses: [u64; 2]) -> Value {
    let mut tables = json!({
        "stackTable": if version < 66 { json!({"frame": [0, 1], "prefix": [null, 0]}) } else { json!({"frame": [0, 1], "prefixOffset": [0, 1]}) },
        "frameTable": {"func": [0, 1], "address": addresses, "lib": if version < 70 { json!(null) } else { json!([0, 0]) }},
        "funcTable": {"name": [0, 0], "resource": if version < 70 { [0, 0] } else { [-1, -1] }},
        "resourceTable": {"lib": [0]},
    });
    let samples =
        json!({"stack": [1, 1, null], "timeDeltas": [5, 1, 1], "weight": [1, 9, 1], "threadCPUDelta": [700, 0, 0]});
    let (mut thread, mut shared) = (json!({"name": "app", "pid": "7.1", "tid": 8, "samples": samples}), json!({}));
    (if version < 56 { &mut thread } else { &mut shared })["stringArray"] = json!(["0x1"]);
    (if version < 60 { &mut thread } else { &mut shared })
        .as_object_mut()
        .unwrap()
        .append(tables.as_object_mut().unwrap());
    json!({"meta": {"version": 24, "preprocessedProfileVersion": version}, "libs": [library], "threads": [thread], "shared": shared})
}

#[test]
fn samplys_addresses_are_named_from_the_binary_in_every_layout() {
    for (version, flags) in
        [(50, "-pie"), (56, "-no-pie"), (60, "-pie -fuse-ld=lld"), (66, "-no-pie -fuse-ld=lld"), (70, "-pie")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("app.c", "void work(void) {}\nint main(void) { work(); }\n");
        let facts = sandbox.sh(&format!(
            "gcc -g {flags} app.c -o app; llvm-readelf -n app | sed -n 's/.*Build ID: //p'
             llvm-readelf -lW app | awk '$1 == \"LOAD\" && !seen++ {{ print substr($3, 3) }}'; llvm-nm app | awk '/ (main|work)$/ {{ print $1 }}'"
        ));
        let facts: Vec<_> = facts.lines().collect();
        let [start, main, work] = [1, 2, 3].map(|line| u64::from_str_radix(facts[line], 16).unwrap());
        let library = json!({"name": "app", "path": sandbox.path("app"), "codeId": facts[0]});
        sandbox.write("profile", firefox(version, &library, [main - start + 5, work - start]).to_string());
        sandbox.pipa("ingest profile");
        let rows = sandbox.rows("SELECT event, caller, callee, weight FROM call_edges ORDER BY 1");
        assert_eq!(
            rows,
            [json!(["cpu", "main", "work", 700_000]), json!(["samples", "main", "work", 10])],
            "{version}"
        );
        assert_eq!(sandbox.objects("top")[0]["self_weight"], 700_000);
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let sandbox = Sandbox::new();
    for (text, cause) in [
        (firefox(999, &json!({}), [0, 0]).to_string(), "version 999"),
        (json!({"meta": {"version": 99}, "threads": []}).to_string(), "version 99"),
        (json!({"traceEvents": [{"ph": "P"}]}).to_string(), "Chrome trace"),
        (v8().to_string()[..200].to_owned(), "damaged or incomplete"),
        (v8().to_string().replace("[100,", "["), "6 samples and 5 times"),
    ] {
        sandbox.write("profile", text);
        assert!(sandbox.refusal("ingest profile").contains(cause), "{cause}");
    }
}
