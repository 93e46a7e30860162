//! `record`, and what it does around any recorder.

use super::fixture::repository;
use crate::support::{PIPA, Ran, Sandbox, json};

const SPIN: &str = "#include <time.h>
int main(void) { while (clock() < CLOCKS_PER_SEC / 20) for (volatile int i = 0; i < 100000; i++); }";

fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("spin.c", SPIN);
    sandbox.sh("gcc -g spin.c -o spin");
    sandbox
}

#[test]
fn repeats_are_stored_under_the_commit_with_stacks_and_build_ids() {
    let sandbox = with_program();
    let commits = repository(&sandbox, 1);
    sandbox.pipa("record --repeat 2 --run first -- ./spin");
    let expected = ["first-1", "first-2"].map(|run| json!([run, commits[0], "trunk", "dwarf"]));
    assert_eq!(
        sandbox.rows("SELECT run, commit_sha, branch, stack_method FROM runs JOIN events USING (run) ORDER BY run"),
        expected
    );
    assert_eq!(sandbox.cell("SELECT build_id_source FROM modules WHERE module = 'spin'"), "mapping");
    assert_eq!(sandbox.cell("SELECT count(cpu) = count(*) FROM samples"), 1);
    assert!(sandbox.pipa("diff first commit=HEAD").stdout.contains("in first (2 runs)"));
    assert!(sandbox.refusal("record --run first -- ./spin").contains("add --replace"));

    sandbox.sh("git add spin.c");
    sandbox.pipa("record -c 2000000 --run first --replace -e cpu-clock:u --label k=v -o kept.data -- ./spin --run x");
    assert_eq!(
        sandbox.rows("SELECT run, raw_event, weight / samples FROM events"),
        [json!(["first", "cpu-clock:u", 2_000_000])]
    );
    assert_eq!(
        sandbox.rows("SELECT key, value FROM run_labels ORDER BY key"),
        [json!(["dirty", "yes"]), json!(["k", "v"])]
    );
    assert!(sandbox.path("kept.data").exists());
}

#[test]
fn a_failure_says_what_to_do_and_stores_nothing() {
    let sandbox = Sandbox::new();
    let failed = sandbox.try_pipa("record -- false");
    assert_eq!(failed.status, Some(2));
    assert!(failed.stderr.contains("this run is not stored"), "{}", failed.stderr);
    assert!(sandbox.refusal("record --no-such-flag -- true").contains("perf cannot record"));

    let with_path = |folder: &str| -> Ran {
        let arguments = ["record", "--recorder", "perf", "--", "true"];
        sandbox.command(PIPA).args(arguments).env("PATH", sandbox.path(folder)).output().unwrap().into()
    };
    assert!(with_path("empty").stderr.contains("perf is not installed"));
    sandbox
        .write("bin/perf", "#!/bin/sh\necho 'Consider adjusting /proc/sys/kernel/perf_event_paranoid' >&2\nexit 255\n");
    sandbox.sh("chmod +x bin/perf");
    assert!(with_path("bin").stderr.contains("sysctl kernel.perf_event_paranoid"));
    assert!(!sandbox.path("pipa.db").exists());
}

#[test]
fn a_recording_that_cannot_be_stored_is_kept() {
    let sandbox = with_program();
    assert!(sandbox.refusal("record --symfs nowhere -- touch ran").contains("nowhere"));
    assert!(!sandbox.path("ran").exists());
    sandbox.sh("mkdir tmp; TMPDIR=tmp $PIPA record --db no/folder.db -- ./spin 2> said || true");
    let said = sandbox.read("said");
    let kept = said.split("is kept in ").nth(1).and_then(|rest| rest.split(',').next()).expect(&said);
    sandbox.pipa(&format!("ingest {kept}"));
    assert!(sandbox.number("SELECT samples FROM events") > 0.0);
}

#[test]
fn the_ingest_of_one_repeat_does_not_take_huge_pages_from_the_next() {
    let sandbox = Sandbox::new();
    let setting = "grep THP_enabled /proc/self/status";
    sandbox.pipa(&format!("record --repeat 2 -- sh -c '{setting} >>seen'"));
    assert_eq!(sandbox.read("seen"), sandbox.sh(setting).repeat(2));
}

#[test]
fn a_series_that_fails_while_it_replaces_another_is_not_mixed_with_it() {
    let sandbox = Sandbox::new();
    sandbox.pipa("record --repeat 3 --run series --label age=old -- true");
    assert_eq!(
        sandbox.try_pipa("record --repeat 3 --run series --replace --label age=new -- mkdir once").status,
        Some(2)
    );
    assert_eq!(sandbox.rows("SELECT run, value FROM run_labels WHERE key = 'age'"), [json!(["series-1", "new"])]);
}
