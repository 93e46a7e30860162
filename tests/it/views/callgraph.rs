use super::{columns, demo, folded, line_with};
use crate::support::perf_file::{CYCLES, PerfFile};
use crate::support::{Sandbox, json};

const ROW: [&str; 4] = ["role", "function", "weight", "pct"];

#[test]
fn a_block_has_callers_above_and_callees_below() {
    let sandbox = folded(&[("a", "main;a;f 10\nmain;b;f 10\nmain;b;f;g 60\nmain 20\n")]);
    let expected = json!([
        ["caller", "a", 10, 12.5],
        ["caller", "b", 70, 87.5],
        ["function", "f", 20, 100.0],
        ["callee", "g", 60, 75.0],
        ["self", "f", 20, 25.0],
    ]);
    assert_eq!(columns(&sandbox, "callgraph --symbols f", &ROW), expected);
    let functions = |flags: &str| {
        let rows = sandbox.objects(&format!("callgraph {flags}"));
        rows.iter()
            .filter(|row| row["role"] == "function")
            .map(|row| row["function"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(functions(""), "g f main a b");
    assert_eq!(functions("--threshold 20"), "g f main", "a share equal to the threshold stays");
    assert_eq!(functions("--symbols 'm*,?' --exclude-symbols g,a"), "f main b");
    assert!(line_with(&sandbox.pipa("callgraph").stdout, "f [self]").contains("25.00%"));
    assert!(sandbox.pipa("callgraph -i nothing").stderr.contains("no function passes"));
    assert_eq!(sandbox.try_pipa("callgraph -t 101").status, Some(2));
}

#[test]
fn recursion_counts_a_sample_once() {
    let sandbox = folded(&[("a", "main;f;f;f;f 10\n")]);
    let rows = columns(&sandbox, "callgraph -i f --global-percent", &["weight", "pct"]);
    assert_eq!(rows, json!(vec![json!([10, 100.0]); 5]));
}

#[test]
fn a_library_is_merged_across_programs_unless_kept_apart() {
    let sandbox = Sandbox::new();
    let build = demo::Build::new(&sandbox, "lib", demo::SOURCE, "");
    let mut file = PerfFile::new(&[CYCLES]);
    for (pid, program, period) in [(1, "first", 30), (2, "second", 10)] {
        file.task(pid, pid).comm(program).mmap(0x40_0000, 0x4000, 0, sandbox.path("lib/demo").to_str().unwrap());
        file.sample(&[build.first_address("ADD"), build.first_address("INNER") + 1], period);
    }
    sandbox.write("perf.data", file.bytes());
    sandbox.pipa("ingest");
    let merged = json!([["caller", "middle", 40, 100.0], ["function", "leaf", 40, 100.0], ["self", "leaf", 40, 100.0]]);
    assert_eq!(columns(&sandbox, "callgraph -i leaf", &ROW), merged);
    let apart = columns(&sandbox, "callgraph -i leaf --per-program", &["program", "role", "weight", "pct"]);
    assert_eq!(apart[0], json!(["first", "caller", 30, 100.0]));
    assert_eq!(
        [&apart[1], &apart[4]],
        [&json!(["first", "function", 30, 75.0]), &json!(["second", "function", 10, 25.0])]
    );
}
