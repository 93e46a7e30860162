//! Files that are damaged or do not belong together are refused by name, and nothing is stored.

use super::fixture::{ARCS, Gcda};
use super::*;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, words: &[&str]) {
    let before = sandbox.rows("SELECT run FROM runs");
    let message = sandbox.refusal(arguments);
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert_eq!(sandbox.rows("SELECT run FROM runs"), before);
}

#[test]
fn different_code_is_refused_with_file_and_function() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.write("sub/divide.c", DIVIDE.replace("x / d", "d ? x / d : 0"));
    build(&sandbox, "gcc --coverage");
    sandbox.pipa("ingest sub --run unrun");
    record(&sandbox, "b", "30 7");
    assert_refused(&sandbox, "merge a b --run m", &["sub/divide.gcda", "function divide", "checksums"]);

    sandbox.sh("$PIPA ingest a/sub --run old");
    assert_refused(&sandbox, "merge old unrun --run m", &["divide.gcda", "function divide", "checksums"]);

    sandbox.write("sub/divide.c", format!("{DIVIDE}void added(void) {{}}\n"));
    build(&sandbox, "gcc --coverage");
    record(&sandbox, "c", "30 7");
    assert_refused(&sandbox, "merge c a --run m", &["sub/divide.gcda", "function added is in c but not in a"]);
}

#[test]
fn different_versions_are_refused() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    build(&sandbox, "clang --coverage");
    record(&sandbox, "b", "30 7");
    assert_refused(&sandbox, "merge a b --run m", &["main.gcda", "version", "in a", "in b"]);
    sandbox.sh("cp a/main.gcno b");
    assert_refused(&sandbox, "ingest b", &["main.gcda", "version"]);
}

#[test]
fn a_gcno_of_another_build_is_refused() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.write("sub/divide.c", DIVIDE.replace("x / d", "d ? x / d : 0"));
    build(&sandbox, "gcc --coverage");
    sandbox.sh("cp sub/divide.gcno a/sub");
    assert_refused(&sandbox, "ingest a", &["sub/divide.gcda", "function divide", "checksums"]);
    sandbox.sh("cp main.gcno a");
    assert_refused(&sandbox, "ingest a", &["main.gcda", "stamp"]);
}

#[test]
fn files_that_are_cut_short_or_foreign_are_refused() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    for (damage, words) in [
        ("truncate -s -4 bad/main.gcda", ["main.gcda", "cut short"]),
        ("truncate -s 60 bad/main.gcda", ["main.gcda", "damaged"]),
        ("truncate -s 0 bad/main.gcda", ["main.gcda", "is empty"]),
        ("truncate -s -3 bad/sub/divide.gcno", ["sub/divide.gcno", "damaged"]),
        ("echo hello > bad/main.gcno", ["main.gcno", "not a gcno"]),
        ("echo lonely.c > bad/main.gcda.imports", ["main.gcda.imports", "no line for its gcda"]),
    ] {
        sandbox.sh(&format!("rm -rf bad; cp -r a bad; {damage}"));
        assert_refused(&sandbox, "ingest bad", &words);
    }
}

#[test]
fn overflow_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("a/x.gcda", Gcda::new().function(7).counters(ARCS, &[1 << 62]).little_endian());
    sandbox.sh("$PIPA ingest a --run a; $PIPA ingest a --run b");
    assert_refused(&sandbox, "merge a b --run m", &["x.gcda", "function 7", "overflows"]);
}

#[test]
fn archive_entries_and_exports_stay_in_their_folders() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.sh("cd a/sub; zip -q ../../climbing.zip ../main.gcda divide.gcda");
    assert_refused(&sandbox, "ingest climbing.zip", &["climbing.zip", "outside"]);
    sandbox.sh("sqlite3 pipa.db \"UPDATE _coverage_objects SET name = '../escaped' WHERE name = 'main'\"");
    assert_refused(&sandbox, "export a --format gcda -o out", &["../escaped", "outside"]);
    assert!(!sandbox.path("escaped.gcda").exists());
}

#[test]
fn check_finds_broken_totals_and_references() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.pipa("check");
    for (damage, fault) in [
        ("UPDATE _coverage_lines SET count = count + 1", "do not add up to its totals"),
        ("UPDATE _coverage_functions SET line_executions = 0", "executions of its functions"),
        ("DELETE FROM _coverage_arcs", "do not fit its graph"),
        ("DELETE FROM _coverage_graphs", "missing rows of _coverage_graphs"),
    ] {
        sandbox.sh(&format!("cp pipa.db bad.db; sqlite3 bad.db '{damage}'"));
        let ran = sandbox.try_pipa("--db bad.db check");
        assert_eq!(ran.status, Some(1));
        assert!((ran.stdout + &ran.stderr).contains(fault), "{damage}");
    }
}
