use super::{HOSTILE, columns, demo, folded, line_with};
use crate::support::{PIPA, json};

#[test]
fn functions_have_self_and_total_with_events_side_by_side() {
    let (sandbox, _) = demo::recorded();
    let names = ["function", "self_weight", "self_pct", "total_pct", "instructions_self_weight", "cpi"];
    let expected = json!([
        ["leaf", 90_000, 90.0, 90.0, 30_000, 3.0],
        ["middle", 10_000, 10.0, 90.0, 0, null],
        ["main", 0, 0.0, 100.0, 0, null],
    ]);
    assert_eq!(columns(&sandbox, "top", &names), expected);
    assert_eq!(line_with(&sandbox.pipa("top").stdout, "leaf"), "90.00% 90.00% 90.0 k 90 100.00% 3.00 demo leaf");
    let alone = sandbox.objects("top -e instructions -n 1");
    assert_eq!((alone.len(), &alone[0]["self_weight"], alone[0].get("cpi")), (1, &json!(30_000), None));
}

#[test]
fn groups_by_inlined_function_line_module_and_thread() {
    let (sandbox, build) = demo::recorded();
    let inlined = columns(&sandbox, "top --by inline -n 2", &["function", "self_samples"]);
    assert_eq!(inlined, json!([["mix", 60], ["leaf", 30]]));
    let lines = columns(&sandbox, "top --by line -n 2", &["line", "self_samples", "total_samples"]);
    assert_eq!(lines, json!([[build.line("MIX"), 60, 60], [build.line("ADD"), 30, 90]]));
    assert_eq!(columns(&sandbox, "top --by module", &["module", "self_pct"]), json!([["demo", 100.0]]));
    let threads = columns(&sandbox, "top --by thread", &["tid", "comm", "self_samples"]);
    assert_eq!(threads, json!([[100, "demo", 90], [101, "worker", 10]]));
    assert!(line_with(&sandbox.pipa("top --by line").stdout, "demo.c:2").ends_with("return x * 31 + 7; /* MIX */"));
}

#[test]
fn several_runs_are_averaged_and_it_says_so() {
    let sandbox = folded(&[("a", "main;f 10\nmain;g 30\n"), ("b", "main;f 25\n")]);
    let rows = columns(&sandbox, "top all=yes -n 2", &["function", "self_weight"]);
    assert_eq!(rows, json!([["f", 17.5], ["g", 15.0]]));
    assert!(sandbox.pipa("top all=yes").stdout.contains("the mean of 2 runs"));
    assert!(sandbox.pipa("top all=yes --format csv").stderr.contains("repeats"));
    assert_eq!(columns(&sandbox, "top -n 1", &["self_weight"]), json!([[25]]), "the latest run is the default");
}

#[test]
fn only_the_table_abridges() {
    let long = format!("ns::Map<{}>::find(int)", "std::pair<int, long>, ".repeat(20));
    let many: String = (0..40).map(|index| format!("f{index} 1\n")).collect();
    let sandbox = folded(&[("a", &format!("{long} 50\n{many}"))]);
    let table = sandbox.sh("COLUMNS=70 $PIPA top");
    assert!(table.lines().all(|line| line.chars().count() <= 70), "{table}");
    assert!(table.contains("find(") && table.contains("16 more functions"), "{table}");
    let rows = sandbox.objects("top");
    assert_eq!((rows.len(), rows[0]["function"].as_str()), (41, Some(long.as_str())));
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let sandbox = folded(&[("a", "main;f 10\n")]);
    let on_terminal = |settings: &str| {
        sandbox.sh(&format!("env -u NO_COLOR TERM=xterm {settings} script -qec '{PIPA} top' /dev/null"))
    };
    assert!(on_terminal("").contains("\u{1b}["));
    assert!(!on_terminal("NO_COLOR=1").contains('\u{1b}'));
    assert!(!sandbox.pipa("top").stdout.contains('\u{1b}'));
}

#[test]
fn names_stay_text() {
    let sandbox = folded(&[("a", &format!("main;{} 10\n", HOSTILE.replace(';', "")))]);
    for command in ["top", "top --by line", "callgraph", "annotate script"] {
        let ran = sandbox.try_pipa(command);
        let all = ran.stdout + &ran.stderr;
        assert!(all.contains("</script>") && !all.contains('\u{1b}'), "{command}: {all}");
    }
    assert!(sandbox.pipa("top --format csv").stdout.contains("'=</script>"));
}

#[test]
fn says_what_a_profile_lacks() {
    let sandbox = folded(&[("a", "main;f 10\n")]);
    assert!(sandbox.pipa("top --by line").stderr.contains("no line information"));
    assert!(sandbox.pipa("top --by thread").stderr.contains("which thread"));
    assert!(sandbox.refusal("top --with-off-cpu").contains("--switch-events"));
    assert!(sandbox.refusal("top -e cycles").contains("no event cycles"));
    assert!(sandbox.refusal("top b").contains("no run named b"));
}

#[test]
fn a_name_that_two_binaries_of_a_module_have_in_one_stack_is_not_counted_twice() {
    let Some(file) = crate::support::shared("corpus/simpleperf/perf_need_proguard_mapping.data") else { return };
    let sandbox = crate::support::Sandbox::new();
    sandbox.pipa(&format!("ingest {}", file.display()));
    // The file's one sample has two loads of JIT code in its stack.
    assert_eq!(sandbox.cell("SELECT count(*) FROM function_nodes WHERE module = '[jit]'"), 2);
    for command in ["top", "query hot-functions"] {
        assert!(sandbox.objects(command).iter().all(|row| row["total_pct"] == 100.0), "{command}");
    }
    assert!(!sandbox.pipa("export --format dot").stdout.contains("total 200"));
}
