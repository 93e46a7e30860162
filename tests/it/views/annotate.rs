use super::demo::{self, Build};
use super::{columns, folded, line_with};
use crate::support::{Sandbox, Value, json};

fn costly(rows: Value) -> Value {
    rows.as_array().unwrap().iter().filter(|row| row[0].as_f64() != Some(0.0)).cloned().collect()
}

#[test]
fn instructions_are_those_of_objdump_and_outlive_the_binary() {
    let (sandbox, build) = demo::recorded();
    sandbox.sh("rm -r old");
    let rows = sandbox.objects("annotate leaf");
    let start = build.instructions.iter().position(|(address, ..)| rows[0]["address"] == *address).unwrap();
    for (row, (address, line, mnemonic)) in rows.iter().zip(&build.instructions[start..]) {
        assert_eq!(json!([row["address"], row["line"], row["mnemonic"]]), json!([address, line, mnemonic]));
    }
    assert_eq!([&rows[0]["mnemonic"], &rows[rows.len() - 1]["mnemonic"]], ["push", "ret"]);
    let hot =
        costly(columns(&sandbox, "annotate leaf", &["samples", "address", "inline_chain", "instructions_weight"]));
    assert_eq!(
        hot,
        json!([[60, build.first_address("MIX"), "mix", 30_000], [30, build.first_address("ADD"), null, 0]])
    );
}

#[test]
fn text_interleaves_source_marks_hot_lines_and_names_calls() {
    let (sandbox, build) = demo::recorded();
    let text = sandbox.pipa("annotate leaf").stdout;
    assert_eq!(line_with(&text, "/* MIX */"), "▶ 66.67% 100.00% 60 demo.c:2 return x * 31 + 7; /* MIX */");
    let lines: Vec<_> = text.lines().collect();
    let hot = lines.iter().position(|line| line.contains(&format!("{:x}", build.first_address("MIX")))).unwrap();
    assert!(lines[hot].starts_with('▶') && lines[hot - 1].contains("/* MIX */"), "{text}");
    assert_eq!(lines[hot - 2].trim(), "inlined: mix ← leaf");
    assert!(line_with(&sandbox.pipa("annotate middle").stdout, "call ").ends_with("<leaf>"));
}

#[test]
fn lines_show_what_their_calls_cost() {
    let (sandbox, build) = demo::recorded();
    let calls = costly(columns(&sandbox, "annotate main --by line", &["total_weight", "line"]));
    assert_eq!(calls, json!([[90_000, build.line("OUTER")], [10_000, build.line("DIRECT")]]));
    assert!(line_with(&sandbox.pipa("annotate main").stdout, "OUTER").starts_with("90.0 k 17 long first"));
}

#[test]
fn an_inlined_function_is_found_in_its_host() {
    let (sandbox, build) = demo::recorded();
    let rows = columns(&sandbox, "annotate mix", &["pct", "function", "line"]);
    assert_eq!(costly(rows), json!([[100.0, "leaf", build.line("MIX")]]));
}

#[test]
fn a_base_is_paired_across_moved_lines_and_a_rename() {
    let sandbox = demo::recorded_twice();
    let lines = columns(&sandbox, "annotate leaf after --base before --by line", &["delta", "base_line", "head_line"]);
    assert_eq!(costly(lines.clone()), json!([[200_000.0, 2, 4]]));
    assert!(lines.as_array().unwrap().contains(&json!([0.0, 8, 10])), "{lines}");
    let instructions = sandbox.objects("annotate leaf after --base before");
    assert_eq!(instructions.iter().map(|row| row["delta"].as_f64().unwrap()).sum::<f64>(), 200_000.0);
    assert!(instructions.iter().any(|row| row["base_mnemonic"].is_null() && row["head_mnemonic"] == "imul"));
    let first = line_with(&sandbox.pipa("annotate leaf after --base before").stdout, "MIX");
    assert!(first.starts_with("▶ +200 k 60.0 k demo.c:2 return x * 31 + 7; /* MIX */ ≠ 260 k demo.c:4"), "{first}");
    assert!(sandbox.pipa("annotate centre after --base before").stdout.contains("in the base it is middle"));
}

#[test]
fn repeats_of_different_builds_show_the_latest() {
    let sandbox = Sandbox::new();
    Build::new(&sandbox, "old", demo::SOURCE, "").ingest(&sandbox, 60, "--run a --branch b");
    Build::new(&sandbox, "new", &demo::edited(), "").ingest(&sandbox, 260, "--run b --branch b");
    assert!(sandbox.pipa("annotate leaf branch=b").stderr.contains("are of different builds"));
    assert_eq!(costly(columns(&sandbox, "annotate leaf branch=b", &["weight"])), json!([[260_000], [30_000]]));
}

#[test]
fn a_long_name_is_found_without_its_tag_and_as_a_table_shortens_it() {
    let pairs = "std::pair<int, long>, ".repeat(4);
    let (find, other) = (format!("ns::Map<{pairs}int>::find(int)"), format!("ns::Set<{pairs}int>::find(int)"));
    let sandbox = folded(&[("a", &format!("{find} 3\n{other} 2\ntext::title[abi:cxx11](int) 1\n"))]);
    assert!(sandbox.refusal("annotate find").contains("give one of: 'ns::Map::find', 'ns::Set::find'"));
    for (typed, found) in
        [("ns::Map::find", &*find), ("…ap<…>::find(…)", &find), ("title", "text::title[abi:cxx11](int)")]
    {
        assert!(sandbox.refusal(&format!("annotate '{typed}'")).contains(&format!("addresses for {found}")), "{typed}");
    }
    assert!(sandbox.pipa("history title").stdout.contains("text::title"));
    assert!(sandbox.pipa("history Set::find").stdout.contains("ns::Set<"));
}

#[test]
fn an_ambiguous_name_lists_the_candidates() {
    let sandbox = folded(&[("a", "main;geo::area(int) 3\nmain;geo::area(double) 2\nmain;parse_row 1\n")]);
    assert!(sandbox.refusal("annotate area").contains("ambiguous; give one of: 'geo::area(double)', 'geo::area(int)'"));
    assert!(sandbox.refusal("annotate parse").contains("did you mean 'parse_row'?"));
    assert!(sandbox.refusal("annotate parse_rwo").contains("did you mean parse_row?"));
    assert!(sandbox.refusal("annotate 'area(int)'").contains("neither lines nor sampled addresses for geo::area(int)"));
}

#[test]
fn says_what_is_missing_and_how_to_get_it() {
    let sandbox = Sandbox::new();
    Build::new(&sandbox, "a", demo::SOURCE, "rm demo.c").ingest(&sandbox, 60, "--run a");
    assert!(sandbox.pipa("annotate leaf@demo").stderr.contains("--source-dir"));
    Build::new(&sandbox, "b", &demo::edited(), "strip --strip-debug demo").ingest(&sandbox, 60, "--run b");
    let ran = sandbox.pipa("annotate leaf");
    assert!(ran.stderr.contains("build with -g") && ran.stdout.contains("imul"), "{}", ran.stderr);
    assert!(sandbox.refusal("annotate leaf --by line").contains("no line information"));
}

#[test]
fn an_inlined_function_has_its_cost_in_calls() {
    let sandbox = Sandbox::new();
    let source = demo::SOURCE.replace("long middle(", "static inline __attribute__((always_inline)) long middle(");
    Build::new(&sandbox, "old", &source, "").ingest_inlined_middle(&sandbox);
    let rows = sandbox.objects("annotate middle --by line");
    let inner = rows.iter().find(|row| row["line"] == 13).unwrap();
    assert_eq!((&inner["self_weight"], &inner["total_weight"]), (&10_000.into(), &90_000.into()));
    assert!(sandbox.pipa("annotate middle --by line").stdout.contains("in calls"));
}
