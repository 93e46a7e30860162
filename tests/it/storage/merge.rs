//! `merge` of sampled runs and histograms. `coverage` has that of gcov runs.

use super::*;
use crate::support::perf_file::{CYCLES, INSTRUCTIONS, PerfFile};
use crate::support::shared;

/// Each relation's weight in the run `m` is that in `inputs`, weighted.
fn assert_weighted_sum(sandbox: &Sandbox, inputs: [(&str, i64); 2]) {
    let factor =
        format!("CASE run {} END", inputs.map(|(run, factor)| format!("WHEN '{run}' THEN {factor}")).join(" "));
    for (relation, keys, weight) in [
        ("events", "event", "weight"),
        ("function_nodes", "event, build_id, function", "self_weight"),
        ("inline_nodes", "event, build_id, function", "total_weight"),
        ("call_edges", "event, caller, callee", "weight"),
        ("line_costs", "event, function, file, line, source", "self_weight"),
        ("epm", "event, function, address, file_offset, mnemonic", "weight"),
        ("thread_costs", "event, tid, cpu", "weight"),
    ] {
        let sums = |factor: &str, runs: &str| {
            sandbox.rows(&format!(
                "SELECT {keys}, sum({factor} * {weight}) AS w FROM {relation} WHERE run {runs} 'm'
                 GROUP BY {keys} HAVING w IS NOT 0 ORDER BY {keys}"
            ))
        };
        let expected = sums(&factor, "<>");
        assert!(!expected.is_empty(), "{relation}");
        assert_eq!(sums("1", "="), expected, "{relation}");
    }
    sandbox.pipa("check");
}

#[test]
fn the_sum_is_an_ordinary_run_and_needs_no_binary() {
    let sandbox = ingested();
    sandbox.sh("rm app *.c *.data; $PIPA merge a b --weights 2,3 --run m --commit cccc --branch main --label kind=sum");
    assert_weighted_sum(&sandbox, [("a", 2), ("b", 3)]);
    let origins =
        "SELECT origin, factor FROM run_origins o JOIN runs r ON r.run = origin AND digest = origin_digest ORDER BY 1";
    assert_eq!(sandbox.rows(origins), [json!(["a", 2]), json!(["b", 3])]);
    assert_eq!(sandbox.objects("runs commit=cccc,branch=main,kind=sum")[0]["run"], "m");
    sandbox.sh("$PIPA rm a b; $PIPA symbolize; $PIPA check");
    let functions =
        sandbox.rows("SELECT function, self_samples, self_weight, total_weight FROM function_nodes ORDER BY 1");
    assert_eq!(functions, [json!(["left", 2, 60, 60]), json!(["main", 2, 31, 391]), json!(["right", 1, 300, 300])]);
    // Both inputs have the stack of `main` alone.
    assert_eq!(sandbox.cell("SELECT count(*) FROM stacks"), 3);
    assert!(sandbox.pipa("annotate right m").stdout.contains("only on the right"));
}

#[test]
fn histograms_add_up_and_do_not_mix_with_samples() {
    let Some(corpus) = shared("corpus/oprofile") else { return };
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "tar xf '{0}/session-user.tar.gz'; for run in a b; do $PIPA ingest session-user --symfs '{0}/root' --run $run; done
         $PIPA merge a b --weights 2,3 --run m",
        corpus.display()
    ));
    assert_weighted_sum(&sandbox, [("a", 2), ("b", 3)]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM samples"), 0);
    ingest_folded(&sandbox, "s", "main 1\n");
    assert_refused(&sandbox, "merge a s --run n", &["a has a histogram", "s has samples"]);
}

#[test]
fn integers_stay_exact_up_to_the_last_that_fits() {
    let sandbox = Sandbox::new();
    ingest_folded(&sandbox, "big", &format!("main;work {}\n", i64::MAX / 3));
    ingest_folded(&sandbox, "one", "main;work 1\n");
    sandbox.sh("$PIPA merge big one --weights 3,1 --run m; $PIPA check");
    assert_eq!(sandbox.cell("SELECT weight FROM events WHERE run = 'm'"), i64::MAX);
    assert_refused(&sandbox, "merge big one --weights 3,2 --run n", &["overflow"]);
    assert_refused(&sandbox, "merge big --weights 4 --run n", &["big", "overflow"]);
}

#[test]
fn a_weight_goes_to_a_selector_or_to_each_of_its_runs() {
    let sandbox = Sandbox::new();
    for (naming, weight) in [("x1 --branch x", 1), ("x2 --branch x", 10), ("y", 100)] {
        ingest_folded(&sandbox, naming, &format!("main {weight}\n"));
    }
    for (arguments, sum) in [
        ("branch=x y", 111),
        ("branch=x y --weights 2,3", 322),
        ("branch=x y --weights 2,3,4", 432),
        ("x1 y --weights 5,0", 5),
        ("m y", 105),
    ] {
        sandbox.pipa(&format!("merge {arguments} --run m --replace"));
        assert_eq!(sandbox.cell("SELECT weight FROM events WHERE run = 'm'"), sum, "{arguments}");
    }
    assert_eq!(run_names(&sandbox), "m x1 x2 y");
    sandbox.sh("$PIPA merge x1 y; $PIPA check");
    assert!(sandbox.pipa("merge x1 y").stderr.contains("already there"));
}

#[test]
fn events_that_some_lack_are_left_out_and_counted() {
    let sandbox = ingested();
    let mut file = PerfFile::new(&[CYCLES, INSTRUCTIONS]);
    file.sample(&[0x1000], 1000).event = 1;
    sandbox.write("c.data", file.sample(&[0x1000], 1).sample(&[0x1000], 1).bytes());
    sandbox.pipa("ingest c.data --run c");
    assert!(sandbox.pipa("merge a c --run m").stderr.contains("warning: dropped_samples (2)"));
    assert_eq!(sandbox.rows("SELECT event, weight FROM events WHERE run = 'm'"), [json!(["cycles", 1035])]);
    sandbox.pipa("check");
}

#[test]
fn what_cannot_be_added_is_refused_and_nothing_is_stored() {
    let sandbox = ingested();
    ingest_folded(&sandbox, "f", "main 1\n");
    sandbox.sh(
        "gcc --coverage left.c right.c -o counted; ./counted || true; mkdir g; mv *.gc?? g; $PIPA ingest g --run g",
    );
    for (arguments, words) in [
        ("a nope --run m", &["no run named nope"][..]),
        ("a b --weights 1,2,3 --run m", &["2 runs", "has 3"]),
        ("a b --weights 1.5,2 --run m", &["1.5", "whole number"]),
        ("a b --weights -1,2 --run m", &["-1", "whole number"]),
        ("a b --weights 0,0 --run m", &["above 0"]),
        ("a f --run m", &["no event in common", "a has cycles"]),
        ("a g --run m", &["a has samples", "g has gcov"]),
        ("a b --run f", &["f is there already"]),
        ("a g --run a --replace", &["cannot be added"]),
    ] {
        assert_refused(&sandbox, &format!("merge {arguments}"), words);
    }
    sandbox.sh("sqlite3 pipa.db \"UPDATE _events SET unit = 'bytes' WHERE weight = 107\"");
    assert_refused(&sandbox, "merge a b --run m", &["cycles is in cycles in a, but in bytes in b"]);
}
