//! A kill, a Ctrl-C or a full disk at any write leaves the database as it was before, or as it is after.

use std::process::Command;

use super::*;
use crate::support::{PIPA, Ran};

/// pipa-db, with `fault` at its `at`th change to a file. See `faults.c`.
pub fn with_fault(sandbox: &Sandbox, arguments: &str, fault: &str, at: usize) -> Command {
    if !sandbox.path("faults.so").exists() {
        sandbox.write("faults.c", include_str!("faults.c"));
        sandbox.sh("gcc -shared -fPIC faults.c -o faults.so");
    }
    let mut command = sandbox.command(PIPA);
    command.env("LD_PRELOAD", sandbox.path("faults.so")).env("FAULT", fault).env("FAULT_AT", at.to_string());
    command.args(arguments.split(' '));
    command
}

/// Repeats a command on the sandbox's database, with each fault at moments from its first write to its last.
fn assert_whole_or_absent(sandbox: &Sandbox, arguments: &str) {
    let (original, before) = (bytes(sandbox, "pipa.db"), dump(sandbox, "pipa.db"));
    let attempt = |fault: &str, at: usize| {
        _ = std::fs::remove_file(sandbox.path("pipa.db-journal"));
        sandbox.write("pipa.db", &original);
        Ran::from(with_fault(sandbox, arguments, fault, at).output().unwrap())
    };
    assert_eq!(attempt("none", 0).status, Some(0));
    let (calls, after): (usize, _) = (sandbox.read("calls").parse().unwrap(), dump(sandbox, "pipa.db"));
    assert_ne!(before, after);

    // Most calls write the journal. The last ones write the file, and commit.
    let mut half_written = 0;
    for at in (1..calls).step_by(calls / 4).chain([calls - 12, calls - 8]).chain(calls - 4..=calls) {
        assert_eq!(attempt("kill", at).status, None);
        half_written += usize::from(bytes(sandbox, "pipa.db") != original);
        sandbox.pipa("check");
        let found = dump(sandbox, "pipa.db");
        assert!(found == before || found == after, "killed at call {at} of {calls}");
    }
    assert!(half_written >= 3, "{half_written}");

    for (fault, message) in [("interrupt", "interrupted"), ("full", "pipa.db has no room to grow")] {
        let mut failures = 0;
        for at in [1, calls / 2, calls - 3] {
            let ran = attempt(fault, at);
            assert!(!sandbox.path("pipa.db-journal").exists());
            if ran.status != Some(0) {
                failures += 1;
                assert_eq!((ran.status, ran.stderr.lines().count()), (Some(2), 1), "{}", ran.stderr);
                assert!(ran.stderr.contains(message) && ran.stderr.contains("nothing was changed"), "{}", ran.stderr);
            }
            assert_same(&dump(sandbox, "pipa.db"), if ran.status == Some(0) { &after } else { &before });
        }
        assert!(failures > 0, "{fault}");
    }
}

#[test]
fn an_ingest_that_replaces_a_run() {
    let sandbox = recorded();
    ingest_folded(&sandbox, "a", "main;work 3\n");
    assert_whole_or_absent(&sandbox, "ingest a.data --run a --replace");
}

#[test]
fn an_ingest_of_another_database() {
    let sandbox = ingested();
    sandbox.sh("mv pipa.db other.db");
    ingest_folded(&sandbox, "f", "main;work 3\n");
    assert_whole_or_absent(&sandbox, "ingest other.db");
}

#[test]
fn a_merge() {
    assert_whole_or_absent(&ingested(), "merge a b --weights 2,3 --run m");
}

#[test]
fn a_symbolize() {
    let sandbox = recorded();
    sandbox.sh("mkdir kept; mv app kept; $PIPA ingest a.data b.data");
    assert_whole_or_absent(&sandbox, "symbolize --debug-dir kept");
}

#[test]
fn a_removal_that_shrinks_the_file() {
    let sandbox = ingested();
    ingest_folded(&sandbox, "large", &(0..300).map(|n| format!("main;{n:x<200} 1\n")).join(""));
    assert_whole_or_absent(&sandbox, "rm large a");
}

#[test]
fn a_killed_first_ingest_needs_no_repair() {
    let sandbox = Sandbox::new();
    sandbox.write("s.folded", "main;work 3\n");
    assert!(with_fault(&sandbox, "ingest s.folded", "none", 0).output().unwrap().status.success());
    let calls: usize = sandbox.read("calls").parse().unwrap();
    for at in (1..10).step_by(2).chain((10..calls).step_by(calls / 8)) {
        std::fs::remove_file(sandbox.path("pipa.db")).unwrap();
        assert_eq!(with_fault(&sandbox, "ingest s.folded", "kill", at).output().unwrap().status.code(), None);
        sandbox.sh("$PIPA ingest s.folded; $PIPA check");
        assert_eq!(sandbox.cell("SELECT weight FROM events"), 3);
    }
}

#[test]
fn a_file_size_limit_is_a_clear_error_and_leaves_no_first_database() {
    let sandbox = Sandbox::new();
    sandbox.write("large.folded", (0..4000).map(|n| format!("main;f{n} 1\n")).join(""));
    let ingest_within = |kib: usize| {
        let script = format!("ulimit -f {kib}; exec $PIPA ingest large.folded");
        let ran = Ran::from(sandbox.command("bash").args(["-c", &script]).output().unwrap());
        assert_eq!((ran.status, ran.stderr.lines().count()), (Some(2), 1), "{}", ran.stderr);
        assert!(ran.stderr.contains("pipa.db") && ran.stderr.contains("disk full"), "{}", ran.stderr);
    };
    ingest_folded(&sandbox, "small", "main 1\n");
    let before = bytes(&sandbox, "pipa.db");
    let room_for_one_run = before.len() / 1024 + 16;
    ingest_within(room_for_one_run);
    assert!(bytes(&sandbox, "pipa.db") == before);
    std::fs::remove_file(sandbox.path("pipa.db")).unwrap();
    for kib in [1, 100, room_for_one_run] {
        ingest_within(kib);
        assert_eq!(sandbox.sh("ls"), "large.folded\nstacks.folded\n", "{kib}");
    }
}
