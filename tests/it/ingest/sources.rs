//! Where source text comes from.

use super::{CHAIN, chain_built_by, diagnosed, sample_chain};
use crate::support::{Sandbox, Value, json};

/// The binary names `/ci/job/src/chain.c`.
fn built_elsewhere() -> Sandbox {
    let sandbox = chain_built_by(
        "mkdir src; mv chain.c src; gcc -O1 -g -ffile-prefix-map=$PWD=/ci/job src/chain.c -o app; rm -r src",
    );
    sample_chain(&sandbox);
    sandbox
}

/// The text of the line of the inlined call.
fn stored_with(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.sh("rm -f pipa.db");
    sandbox.pipa(&format!("ingest --run r {flags}"));
    sandbox.cell("SELECT max(source) FROM source_lines WHERE line = 5")
}

const AS_WRITTEN: &str = "\tstep(counter);";

#[test]
fn each_flag_finds_sources_that_moved() {
    let sandbox = built_elsewhere();
    sandbox.write("tree/ci/job/src/chain.c", CHAIN);
    sandbox.write("tree/a/chain.c", CHAIN.replace("step", "decoy"));
    assert_eq!(stored_with(&sandbox, ""), json!(null));
    assert_eq!(diagnosed(&sandbox, "r", "no_source"), 1);
    for flags in
        ["--source-prefix tree", "--source-prefix tree/ci/job", "--source-map /ci/job=tree/ci/job", "--source-dir tree"]
    {
        assert_eq!(stored_with(&sandbox, flags), AS_WRITTEN, "{flags}");
        assert_eq!(sandbox.cell("SELECT DISTINCT file FROM source_lines"), "/ci/job/src/chain.c");
    }
    assert!(sandbox.refusal("ingest --source-dir nowhere").contains("nowhere"));
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_are_not_kept() {
    let sandbox = built_elsewhere();
    sandbox.write("copy/chain.c", format!("\u{feff}{}", CHAIN.replace('\n', "\r\n")));
    assert_eq!(stored_with(&sandbox, "--source-dir copy"), AS_WRITTEN);
}

#[test]
fn no_source_keeps_lines_but_no_text() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    assert_eq!(stored_with(&sandbox, ""), AS_WRITTEN);
    assert_eq!(stored_with(&sandbox, "--no-source"), json!(null));
    assert_eq!(sandbox.rows("SELECT line, source FROM epm WHERE samples > 0"), [json!([2, null])]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM _texts"), 0);
}

#[test]
fn a_source_edited_after_the_build_is_doubted_until_the_built_one_is_offered() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app; mkdir built; cp chain.c built");
    sample_chain(&sandbox);
    sandbox.sh("sed -i '1i // new' chain.c; touch -d '1 hour' chain.c");
    stored_with(&sandbox, "");
    assert_eq!(diagnosed(&sandbox, "r", "source_newer"), 1);
    sandbox.pipa("symbolize --source-dir built");
    assert_eq!(sandbox.cell("SELECT source FROM source_lines WHERE line = 5"), AS_WRITTEN);
    assert_eq!(diagnosed(&sandbox, "r", "source_newer"), json!(null));
}

#[test]
fn pipes_devices_and_files_that_are_not_source_are_not_read() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app; seq 20 > notes.txt");
    sample_chain(&sandbox);
    for make in
        ["mkfifo chain.c", "ln -s /dev/zero chain.c", "ln -s notes.txt chain.c", "cp app chain.c", "mkdir chain.c"]
    {
        sandbox.sh(&format!("rm -r chain.c; {make}"));
        assert_eq!(stored_with(&sandbox, ""), json!(null), "{make}");
        assert_eq!(diagnosed(&sandbox, "r", "no_source"), 1, "{make}");
    }
}

#[test]
fn replacing_a_run_with_no_source_takes_its_text_away_and_keeps_its_names() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    assert_eq!(stored_with(&sandbox, ""), AS_WRITTEN);
    sandbox.pipa("ingest --run r --replace --no-source");
    assert_eq!(sandbox.rows("SELECT line, source FROM epm WHERE samples > 0"), [json!([2, null])]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM _texts"), 0);
    sandbox.pipa("check");
}
