//! Weighted merges of real profiles.

use super::*;
use crate::support::{json, shared};

fn counters(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.sh(&format!("cd {folder}; gcov-dump -l main.gcda sub/divide.gcda | grep -v SUMMARY"))
}

#[test]
fn weighted_arcs_equal_gcov_tools() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    record(&sandbox, "b", "11 2");
    sandbox.sh("$PIPA merge a b --weights 2,3 --run m; $PIPA export m --format gcda -o ours; $PIPA check
        gcov-tool merge -w 2,3 -o theirs a b; cp --parents main.gcno sub/divide.gcno theirs");
    assert_eq!(counters(&sandbox, "ours"), counters(&sandbox, "theirs"));
    assert_same_lines(&stored_lines(&sandbox, "m"), &gcov_lines(&sandbox, "theirs"));
    let body = sandbox.rows("SELECT count, trim(source) FROM coverage_lines WHERE run = 'm' AND line = 7");
    assert_eq!(body, [json!([2 * 30 + 3 * 11, "sum += i % 3 ? divide(i, k) : 1;"])]);
    // gcov-tool reports three runs, and does not weight `sum_max`.
    let sum_max = |folder: &str| -> i64 {
        sandbox.sh(&format!("gcov-dump {folder}/main.gcda | sed -n 's/.*sum_max=//p'")).trim().parse().unwrap()
    };
    let summary = format!("runs=2, sum_max={}\n", 2 * sum_max("a") + 3 * sum_max("b"));
    assert!(sandbox.sh("gcov-dump ours/main.gcda").contains(&summary), "{summary}");
}

#[test]
fn value_counters_equal_gcov_tools_where_it_does_not_crash() {
    let sandbox = built("gcc -fprofile-generate -ftest-coverage");
    // Each run has twenty divisors of its own, and a list holds 32.
    for (name, first) in [("a", 1), ("b", 21)] {
        sandbox.sh(&format!("for k in $(seq {first} {}); do ./app $((3 * k)) $k; done", first + 19));
        record(&sandbox, name, "9 1");
    }
    sandbox.sh("$PIPA merge a b --run m; $PIPA export m --format gcda -o ours; gcov-tool merge -o theirs a b");
    assert_eq!(counters(&sandbox, "ours"), counters(&sandbox, "theirs"));
    let list = "SELECT count(*), max(total) < 0 FROM coverage_values WHERE run = 'm' AND function = 'divide' AND kind = 'topn'";
    assert_eq!(sandbox.rows(list), [json!([32, 1])]);
}

#[test]
fn weights_scale_counts_and_leave_values() {
    let sandbox = built("gcc -fprofile-generate -ftest-coverage");
    record(&sandbox, "a", "30 7");
    record(&sandbox, "b", "6 2");
    sandbox.pipa("merge a b --weights 2,3 --run m");
    let sql =
        "SELECT kind, value, count, total FROM coverage_values WHERE run = 'm' AND function = 'divide' ORDER BY 1, 2";
    let expected = [json!(["time", 2, null, null]), json!(["topn", 2, 12, 52]), json!(["topn", 7, 40, 52])];
    assert_eq!(sandbox.rows(sql), expected);
}

#[test]
fn every_compilers_profile_merges_with_itself() {
    let Some(corpus) = shared("corpus/gcov") else { return };
    for compiler in (7..=16).map(|major| format!("gcc-{major}")).chain(["clang-14".to_owned()]) {
        let sandbox = Sandbox::new();
        let folder = corpus.join(&compiler);
        sandbox.sh(&format!(
            "$PIPA ingest {0} --run a; $PIPA ingest {0} --run b; $PIPA merge a b --weights 2,3 --run m
             $PIPA export m --format gcda -o out; $PIPA ingest out --run again",
            folder.display()
        ));
        let mut expected = annotated_lines(&std::fs::read_to_string(folder.join("v.c.gcov")).unwrap());
        expected.values_mut().for_each(|count| *count *= 5);
        assert_same_lines(&stored_lines(&sandbox, "again"), &expected);
        // With the rebuilt histograms of GCC 7 and 8, a merge of one gives the compiler's own bytes.
        sandbox.sh(&format!(
            "$PIPA merge a --run same; $PIPA export same --format gcda -o same; cmp same/v.gcda {}/v.gcda",
            folder.display()
        ));
    }
}

#[test]
fn an_object_of_one_input_only_is_scaled_and_keeps_its_runs() {
    let sandbox = built("gcc --coverage");
    profile(&sandbox, "a", "30 7");
    sandbox.sh("rm -r a/sub; $PIPA ingest a --run a");
    record(&sandbox, "b", "6 2");
    sandbox.pipa("merge a b --weights 2,3 --run m");
    assert_eq!(stored_lines(&sandbox, "m")[&("divide.c".to_owned(), 2)], 3 * 4);
    let runs = sandbox.rows("SELECT object, program_runs FROM coverage_objects WHERE run = 'm' ORDER BY object");
    assert_eq!(runs, [json!(["main", 2]), json!(["sub/divide", 1])]);
}

#[test]
fn a_zip_of_a_folder_pairs_with_a_folder() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    profile(&sandbox, "b", "6 2");
    sandbox.sh("zip -qr b.zip b; $PIPA ingest b.zip --run b; $PIPA merge a b --run m");
    let runs = sandbox.rows("SELECT object, program_runs FROM coverage_objects WHERE run = 'm' ORDER BY object");
    assert_eq!(runs, [json!(["main", 2]), json!(["sub/divide", 2])]);
}

#[test]
fn a_gcda_alone_merges_and_says_that_it_has_no_lines() {
    let sandbox = built("gcc --coverage");
    profile(&sandbox, "a", "30 7");
    sandbox.sh("rm a/*.gcno a/sub/*.gcno");
    assert!(sandbox.pipa("ingest a --run a").stderr.contains("no lines"));
    assert_eq!(sandbox.rows("SELECT kind, count FROM diagnostics"), [json!(["no_graph", 2])]);
    assert_eq!(
        sandbox.cell("SELECT max(count) FROM coverage_values WHERE kind = 'arcs' AND object = 'sub/divide'"),
        20
    );
    assert!(sandbox.refusal("export a --format lcov").contains("no lines"));
    // Another build of the same code has another stamp, and lends its graphs.
    build(&sandbox, "gcc --coverage");
    record(&sandbox, "b", "6 2");
    sandbox.sh("$PIPA merge a b --run m; $PIPA export m --format gcda -o out");
    assert_eq!(stored_lines(&sandbox, "m")[&("main.c".to_owned(), 7)], 36);
    assert_same_lines(&stored_lines(&sandbox, "m"), &gcov_lines(&sandbox, "out"));
}
