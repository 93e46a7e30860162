//! Files that come after the ingest give the rows that they would have given at it.

use super::{Recording, assert_same_rows, chain_built_by, frames, whole_chain};
use crate::support::Sandbox;

/// Two recordings of one build, of different places in it.
fn recorded(build: &str, has_ids: bool) -> Sandbox {
    let sandbox = chain_built_by(&format!("mkdir kept; {build}"));
    for run in ["a", "b"] {
        let mut recording = Recording::new(&sandbox);
        let app = recording.load("app");
        recording.ids.truncate(has_ids.into());
        recording.file.sample(&app.chain_stack(), 5).sample(&app.chain_stack(), 5);
        recording.file.sample(&[app.at(if run == "a" { "main" } else { "_start" })], 1);
        recording.save(&format!("{run}.data"));
    }
    sandbox
}

/// `hide` takes files away, and `restore` offers them again with `flags`.
fn same_as_at_ingest(sandbox: &Sandbox, hide: &str, restore: &str, flags: &str) {
    sandbox.sh(&format!(
        "{hide}
         for run in a b; do $PIPA ingest $run.data --run $run; done; cp pipa.db before.db; cp pipa.db one.db
         {restore}
         for run in a b; do $PIPA --db direct.db ingest $run.data --run $run {flags}; done
         $PIPA symbolize {flags}; $PIPA --db one.db symbolize a {flags}"
    ));
    assert_ne!(super::dump(sandbox, "before.db"), super::dump(sandbox, "direct.db"));
    assert_eq!(frames(sandbox, "b"), whole_chain());
    assert_same_rows(sandbox, "direct.db", "pipa.db");
    sandbox.pipa("symbolize");
    assert_same_rows(sandbox, "direct.db", "pipa.db");
}

const BUILD: &str = "gcc -O1 -g -fuse-ld=lld chain.c -o app";

#[test]
fn a_missing_binary_also_serves_the_other_runs_of_its_build() {
    let sandbox = recorded(BUILD, true);
    same_as_at_ingest(&sandbox, "mv app kept", "", "--debug-dir kept");
    assert_same_rows(&sandbox, "direct.db", "one.db");
}

#[test]
fn the_debug_file_of_a_stripped_binary() {
    let sandbox = recorded(BUILD, true);
    same_as_at_ingest(&sandbox, "objcopy --only-keep-debug app kept/debug; strip app", "", "--debug-dir kept");
    assert_same_rows(&sandbox, "direct.db", "one.db");
}

#[test]
fn the_lines_of_a_binary_that_had_only_symbols() {
    same_as_at_ingest(&recorded(BUILD, true), "cp app kept; strip -g app", "", "--debug-dir kept");
}

#[test]
fn the_code_of_a_binary_that_had_only_its_debug_file() {
    same_as_at_ingest(&recorded(BUILD, true), "cp app kept; objcopy --only-keep-debug app", "", "--debug-dir kept");
}

#[test]
fn a_binary_that_was_rebuilt() {
    same_as_at_ingest(&recorded(BUILD, true), "mv app kept; gcc chain.c -o app", "", "--debug-dir kept");
}

#[test]
fn split_dwarf() {
    let sandbox = recorded("gcc -O1 -g -gsplit-dwarf -c chain.c; gcc chain.o -o app", true);
    same_as_at_ingest(&sandbox, "mv chain.dwo kept", "", "--debug-dir kept");
}

#[test]
fn sources() {
    let sandbox = recorded(BUILD, true);
    same_as_at_ingest(&sandbox, "mv chain.c kept", "", "--source-dir kept");
    assert_same_rows(&sandbox, "direct.db", "one.db");
}

#[test]
fn a_binary_for_recordings_without_ids() {
    same_as_at_ingest(&recorded(BUILD, false), "mv app kept", "mv kept/app .", "");
}

#[test]
fn a_debug_file_for_recordings_without_ids() {
    same_as_at_ingest(
        &recorded(BUILD, false),
        "objcopy --only-keep-debug app kept/debug; strip app",
        "",
        "--debug-dir kept",
    );
}

#[test]
fn a_binary_without_an_id() {
    let sandbox = recorded("gcc -O1 -g -Wl,--build-id=none chain.c -o app", false);
    same_as_at_ingest(&sandbox, "cp app kept; strip app", "cp kept/app .", "");
}

#[test]
fn a_binary_whose_id_was_padded() {
    let sandbox = recorded("gcc -O1 -g -Wl,--build-id=md5 chain.c -o app", true);
    same_as_at_ingest(&sandbox, "mv app kept", "", "--debug-dir kept");
}

#[test]
fn a_later_ingest_that_finds_the_binary_names_the_earlier_runs() {
    let sandbox = recorded(BUILD, true);
    sandbox.sh("mv app kept; $PIPA ingest a.data --run a; $PIPA ingest b.data --run b --debug-dir kept
        for run in a b; do $PIPA --db direct.db ingest $run.data --run $run --debug-dir kept; done");
    assert_same_rows(&sandbox, "direct.db", "pipa.db");
}

#[test]
fn a_rebuild_does_not_rename_a_run_that_had_no_ids() {
    let sandbox = recorded(BUILD, false);
    sandbox.sh(
        "$PIPA ingest a.data --run a; cp pipa.db before.db; gcc -O1 -g -Dwork=other chain.c -o app; $PIPA symbolize",
    );
    assert_same_rows(&sandbox, "before.db", "pipa.db");
}

#[test]
fn a_debug_file_serves_though_the_stripped_binary_is_gone() {
    let sandbox = recorded(BUILD, true);
    sandbox.sh("objcopy --only-keep-debug app kept/debug; strip app; $PIPA ingest a.data --run a; rm app");
    sandbox.pipa("symbolize --debug-dir kept");
    assert_eq!(frames(&sandbox, "a"), whole_chain());
    assert_eq!(sandbox.cell("SELECT mnemonic FROM epm WHERE weight = 10"), "nop");
}
