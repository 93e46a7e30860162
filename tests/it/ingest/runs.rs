//! What becomes a run, under which name, and what runs share.

use super::{Recording, assert_same_rows, chain_built_by, column, dump, frames, sample_chain, whole_chain};
use crate::support::perf_file::{CYCLES, PerfFile};
use crate::support::{RECORD, Sandbox, json, project};

fn recorded() -> Sandbox {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    sandbox
}

#[test]
fn an_unnamed_run_is_named_by_its_digest_and_stored_once() {
    let sandbox = recorded();
    let summary = sandbox.pipa("ingest").stderr;
    assert!(summary.contains("100.0% have a function, 100.0% a line"), "{summary}");
    assert!(sandbox.pipa("ingest perf.data").stderr.contains("already there"));
    assert_eq!(sandbox.cell("SELECT run = 'perf-' || substr(digest, 1, 12) FROM runs"), 1);
}

#[test]
fn a_taken_name_needs_replace() {
    let sandbox = recorded();
    sandbox.pipa("ingest --run r --commit abc --branch main --label os=linux");
    assert!(sandbox.refusal("ingest --run r --commit def").contains("--replace"));
    let named = "SELECT run, commit_sha, branch, key, value FROM runs LEFT JOIN run_labels USING (run)";
    assert_eq!(sandbox.rows(named), [json!(["r", "abc", "main", "os", "linux"])]);

    sandbox.sh("gcc -O0 -g chain.c -o app");
    sample_chain(&sandbox);
    sandbox.pipa("ingest --run r --commit def --replace");
    assert_eq!(sandbox.rows(named), [json!(["r", "def", null, null, null])]);
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(sandbox.cell("SELECT count(*) FROM modules"), 1);
}

#[test]
fn a_binary_is_stored_once_and_outlives_its_files() {
    let sandbox = recorded();
    sandbox.pipa("ingest --run first");
    let stored = "SELECT (SELECT count(*) FROM modules), (SELECT count(*) FROM functions),
        (SELECT count(*) FROM instructions), (SELECT count(*) FROM source_lines)";
    let (before, rows) = (sandbox.rows(stored), dump(&sandbox, "pipa.db"));
    sandbox.sh("rm app chain.c");
    assert_eq!(dump(&sandbox, "pipa.db"), rows);

    sandbox.pipa("ingest --run second");
    assert_eq!(sandbox.rows(stored), before);
    assert_eq!(frames(&sandbox, "second"), whole_chain());
    let epm =
        |run: &str| sandbox.rows(&format!("SELECT address, mnemonic, source, weight FROM epm WHERE run = '{run}'"));
    assert_eq!(epm("second"), epm("first"));
    let line = super::CHAIN.lines().nth(1).unwrap();
    assert!(epm("second").iter().any(|row| row[1] == "nop" && row[2] == line && row[3] == 1));
    assert_eq!(column(&sandbox, "SELECT kind FROM diagnostics"), json!([]));
}

#[test]
fn epm_lists_hot_functions_whole_or_all_or_none() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    recording.file.sample(&[app.at("work")], 10_000).sample(&[app.at("main")], 1);
    recording.save("perf.data");
    let length = |function: &str| app.listing().iter().filter(|listed| listed.function == function).count();
    for (scope, in_main, in_work, decoded) in
        [("none", 1, 1, 0), ("hot", 1, length("work"), 1), ("all", length("main"), length("work"), 1)]
    {
        sandbox.pipa(&format!("ingest --run {scope} --epm {scope}"));
        let sql = format!(
            "SELECT count(*), min(mnemonic IS NOT NULL), min(line IS NOT NULL) FROM epm WHERE run = '{scope}' GROUP BY function ORDER BY function"
        );
        assert_eq!(json!(sandbox.rows(&sql)), json!([[in_main, decoded, 1], [in_work, decoded, 1]]), "{scope}");
    }
}

#[test]
fn bad_input_gets_one_line_and_changes_nothing() {
    let sandbox = recorded();
    sandbox.pipa("ingest");
    let before = std::fs::read(sandbox.path("pipa.db")).unwrap();
    sandbox.sh(": > empty; head -c 60 perf.data > header; head -c 270 perf.data > start; mkdir folder");
    for name in ["missing", "empty", "app", "chain.c", "header", "start", "folder"] {
        assert!(sandbox.refusal(&format!("ingest {name}")).contains(name));
    }
    assert!(std::fs::read(sandbox.path("pipa.db")).unwrap() == before);
}

#[test]
fn one_bad_profile_does_not_stop_the_others() {
    let sandbox = recorded();
    sandbox.sh("cp perf.data last.data; head -c 60 perf.data > bad.data");
    let ran = sandbox.try_pipa("ingest perf.data bad.data last.data");
    assert!(ran.status == Some(2) && ran.stderr.contains("bad.data"), "{}", ran.stderr);
    assert_eq!(column(&sandbox, "SELECT substr(run, 1, 4) FROM runs ORDER BY 1"), json!(["last", "perf"]));
}

#[test]
fn a_profile_without_samples_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", PerfFile::new(&[CYCLES]).comm("idle").bytes());
    assert!(sandbox.pipa("ingest").stderr.contains("warning: no_samples"));
}

#[test]
fn repeated_stacks_are_resolved_and_stored_once_with_no_other_program() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    let stack = recording.load("app").chain_stack();
    for child in 101..1101 {
        let fork = recording.file.fields().u32(child).u32(100).u32(child).u32(100).words(&[0]);
        recording.file.task(child, child).record(7, 0, fork).sample(&stack, 1).sample(&stack, 1);
    }
    recording.save("perf.data");
    sandbox.sh("PATH=/nowhere $PIPA ingest");
    assert_eq!(column(&sandbox, "SELECT samples FROM stacks"), json!([2000]));
    assert_eq!(sandbox.cell("SELECT count(*) FROM stack_frames"), 3);
    assert_eq!(column(&sandbox, "SELECT DISTINCT function FROM instructions"), json!(["work"]));
}

#[test]
fn the_rows_are_the_same_for_any_number_of_threads() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "cp '{}'/* .; g++ -O2 -g -fno-omit-frame-pointer sorting.cpp -o app; gcc -O2 -g hashing.c -o other
         {RECORD} -o chains.data -g sh -c './app & ./other; wait'
         {RECORD} -o copies.data --call-graph dwarf,2048 sh -c './app & ./other; wait'
         for threads in 1 2 7; do RAYON_NUM_THREADS=$threads $PIPA --db $threads.db ingest chains.data copies.data; done",
        project("tests/it/ingest/programs").display()
    ));
    let rows = dump(&sandbox, "1.db");
    assert!(rows.contains("sorting::descend") && rows.contains("hashing.c"));
    assert_same_rows(&sandbox, "1.db", "2.db");
    assert_same_rows(&sandbox, "1.db", "7.db");
}

#[test]
fn the_manual_lists_every_kind_of_diagnostic() {
    let read = |path: &str| std::fs::read_to_string(project(path)).unwrap();
    let (source, manual) = (read("src/model/diagnostic.rs"), read("docs/diagnostics.md"));
    let variants = source.split_once("enum DiagnosticKind {").unwrap().1.split_once('}').unwrap().0;
    let variants = variants.lines().filter_map(|line| line.trim().strip_suffix(',')).map(str::to_lowercase);
    let listed = manual.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.replace('_', "")));
    assert_eq!(listed.collect::<std::collections::BTreeSet<_>>(), variants.collect());
}
