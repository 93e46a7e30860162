//! What goes on around a command: files that change under it, a stalled reader, a full disk, a killed forerunner.

use std::io::Read;
use std::process::Stdio;

use super::crashes::with_fault;
use super::recorded;
use crate::support::{PIPA, Ran, Sandbox};

#[test]
fn a_file_that_changes_while_it_is_read_stores_nothing() {
    let sandbox = recorded();
    sandbox.sh("gcc -g -O2 left.c right.c -o other; mkdir kept; cp app a.data kept");
    let cases = [
        ("app", 1, ": > app"),
        ("app", 1, "cp other app"),
        ("a.data", 1, ": > a.data"),
        ("a.data", 2, "truncate -s 100 a.data"),
        ("a.data", 2, "cp b.data a.data"),
    ];
    for (file, at, change) in cases {
        sandbox.sh("cp kept/* .");
        let mut command = with_fault(&sandbox, "ingest a.data --db new.db", "none", 0);
        let ran = Ran::from(
            command.env("MEDDLE", change).env("MEDDLE_WITH", file).env("MEDDLE_AT", at.to_string()).output().unwrap(),
        );
        assert_eq!(ran.status, Some(2), "{change}: {}", ran.stderr);
        assert!(
            ran.stderr.contains("changed while it was read") && ran.stderr.contains(file),
            "{change}: {}",
            ran.stderr
        );
        assert!(!sandbox.path("new.db").exists(), "{change}");
    }
}

#[test]
fn nobody_waits_for_a_pager() {
    let sandbox = Sandbox::new();
    sandbox.sh("seq -f 'main;function%g 1' 20000 | $PIPA ingest - --run many");
    let arguments = ["query", "select function from samples", "--format", "csv"];
    let mut query = sandbox.command(PIPA).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    let (mut pager, mut first) = (query.stdout.take().unwrap(), [0; 9]);
    pager.read_exact(&mut first).unwrap();
    sandbox.sh("echo 'main 1' | timeout 120 $PIPA ingest - --run later");
    let rest = std::io::read_to_string(pager).unwrap();
    assert!(query.wait().unwrap().success());
    let names = (1..=20_000).map(|number| format!("function{number}"));
    assert!(rest.lines().map(str::to_owned).eq(names));
}

#[test]
fn rm_frees_a_nearly_full_disk_in_steps() {
    let sandbox = Sandbox::new();
    sandbox.sh("for run in {1..8}; do seq -f \"main;f$run-%g 1\" 3000 | $PIPA ingest - --run r$run --label odd=$((run % 2)); done");
    let size = || sandbox.path("pipa.db").metadata().unwrap().len();
    let before = size();
    let rm = |free: u64| {
        Ran::from(
            with_fault(&sandbox, "rm odd=1", "none", 0)
                .env("DISK_BYTES", (before + free).to_string())
                .output()
                .unwrap(),
        )
    };
    assert!(rm(1000).stderr.contains("no room to grow"));
    assert_eq!(sandbox.cell("SELECT count(*) FROM runs"), 8);
    let ran = rm(before * 45 / 100);
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_eq!(sandbox.cell("SELECT group_concat(run, ' ') FROM (SELECT run FROM runs ORDER BY 1)"), "r2 r4 r6 r8");
    assert!(size() < before * 3 / 4);
    sandbox.pipa("check");
}

#[test]
fn a_huge_depth_is_damage() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --run damaged --db kept.db");
    for damage in [
        "_stacks SET leaf_frames = 2e9",
        "_links SET depth = depth + 2e9 WHERE depth >= 0",
        "_frames SET level = level + 2e9",
    ] {
        sandbox.sh(&format!("cp kept.db pipa.db; sqlite3 pipa.db 'UPDATE {damage}'"));
        for command in ["report", "flamegraph", "export --format folded"] {
            assert!(sandbox.refusal(command).contains("damaged"), "{damage}: {command}");
        }
    }
}

#[test]
fn the_next_export_removes_what_a_killed_one_staged_and_not_what_a_living_one_did() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'main 1' | $PIPA ingest -");
    let left = sandbox.sh("$PIPA export --format csv -o out; touch out/.pipa-staged-{killed,living}
         flock out/.pipa-staged-living $PIPA export --format csv -o out; ls -A out | grep staged");
    assert_eq!(left, ".pipa-staged-living\n");
    // A dataset's writers take turns under one lock, so whatever the next one finds was left by one that was killed.
    if cfg!(feature = "datafusion") {
        let left = sandbox.sh("$PIPA export --format parquet -o set; touch set/_pipa/staging/.pipa-staged-killed
             $PIPA export --format parquet -o set; ls -A set/_pipa/staging");
        assert_eq!(left, "");
    }
}

#[test]
fn a_commit_is_synced_with_the_removal_of_its_journal() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'main 1' | $PIPA ingest -");
    const EXTRA: i64 = 3;
    assert_eq!(sandbox.cell("SELECT * FROM pragma_synchronous"), EXTRA);
}
