//! Damaged copies of each format are ingested or refused, and whatever is ingested adds up.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::Sandbox;

const COPIES: usize = 150;

/// Overwrites, inserts and removes a few pieces, favouring those that are extreme as lengths and numbers.
fn damaged(whole: &[u8], runner: &mut TestRunner) -> Vec<u8> {
    let extremes: [&[u8]; 9] =
        [&[0xff; 8], &[0; 4], b"\xff\xff\xff\x7f", b"18446744073709551615", b"\n", b"(", b";", b": ", "é".as_bytes()];
    let piece = prop_oneof![
        prop::sample::select(extremes.to_vec()).prop_map(<[u8]>::to_vec),
        prop::collection::vec(any::<u8>(), 0..3)
    ];
    let edits = prop::collection::vec((any::<Index>(), piece, 0..8), 1..4);
    let mut bytes = whole.to_vec();
    for (at, piece, manner) in edits.new_tree(runner).unwrap().current() {
        let at = at.index(bytes.len() + 1);
        let removed = match manner {
            0 => bytes.len(),
            1 => 0,
            _ => piece.len(),
        };
        bytes.splice(at..(at + removed).min(bytes.len()), piece);
    }
    bytes
}

/// `inside` is the file's path within a profile that is a folder.
fn survives(whole: &[u8], inside: &str) {
    survives_at_least(11, whole, inside);
}

fn survives_at_least(readable: u32, whole: &[u8], inside: &str) {
    let sandbox = Sandbox::new();
    // `scripts/mutate` starts its long run from these files too.
    if let Ok(seeds) = std::env::var("PIPA_MUTATION_SEEDS") {
        sandbox.write(&format!("seed{inside}"), whole);
        let keep = if inside.is_empty() { "cat seed" } else { "tar c seed" };
        sandbox.sh(&format!("{keep} >'{seeds}/test-{}'", whole.len()));
    }
    let mut runner = TestRunner::deterministic();
    (0..COPIES).for_each(|copy| sandbox.write(&format!("copies/{copy}{inside}"), damaged(whole, &mut runner)));
    let said = sandbox.sh("timeout 100 $PIPA ingest copies/* 2>&1 || [ $? = 2 ]");
    assert!(!said.contains("panicked"), "{said}");
    assert!(sandbox.number("SELECT count(*) FROM runs") >= readable.into());
    sandbox.pipa("check");
}

#[test]
fn perf_script() {
    survives(super::perf_script::TEXT.as_bytes(), "");
}

#[test]
fn folded() {
    survives(super::folded::FOLDED.as_bytes(), "");
}

#[test]
fn pprof() {
    survives(&super::pprof::profile().0, "");
}

#[test]
fn oprofile() {
    let counts: Vec<_> = (1..128).map(|n| (n << 32 | n, 1)).collect();
    let file = super::oprofile::sample_file(false, 72, &counts);
    survives(&file, "/{root}/p/{dep}/{root}/p/{cg}/{anon:anon}/7.0x1000.0x1fff/CYCLES.4000000000.0.all.all.all");
}

#[test]
fn simpleperf() {
    survives(&super::simpleperf::java_recording().bytes(), "");
}

#[test]
fn callgrind() {
    survives(crate::runtimes::callgrind::COMPRESSED.as_bytes(), "");
}

#[test]
fn json() {
    use crate::runtimes::json::{firefox, speedscope, v8};
    let library = serde_json::json!({"name": "app", "path": "/no/app", "codeId": "00112233"});
    for profile in [v8(), speedscope(), firefox(70, &library, [16, 32])] {
        survives_at_least(1, profile.to_string().as_bytes(), "");
    }
}

#[test]
fn jfr() {
    let Some(file) = crate::support::shared("corpus/jfr/wall.jfr.gz") else { return };
    let mut whole = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()), &mut whole).unwrap();
    survives(&whole, "");
}

#[test]
fn counters() {
    use crate::counters::{SAR, STAT_CSV, STAT_TEXT};
    [SAR, STAT_CSV, STAT_TEXT].into_iter().for_each(|text| survives(text.as_bytes(), ""));
}
