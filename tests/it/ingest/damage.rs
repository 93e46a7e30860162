//! A bad binary costs its own names, and nothing else.

use object::{Object, ObjectSection};

use super::{Recording, assert_totals_reconcile, chain_built_by, diagnosed, sampled};
use crate::support::{Sandbox, json};

/// One sample in `app`, then one in `sound`.
fn recorded(flags: &str) -> Sandbox {
    let sandbox = chain_built_by(&format!("gcc -O1 -g {flags} chain.c -o app; gcc -O0 -g chain.c -o sound"));
    let mut recording = Recording::new(&sandbox);
    for name in ["app", "sound"] {
        let stack = recording.load(name).chain_stack();
        recording.file.sample(&stack, 1);
    }
    recording.save("perf.data");
    sandbox
}

fn ingest_afresh(sandbox: &Sandbox) {
    sandbox.sh("rm -f pipa.db; $PIPA ingest --run r");
    assert_eq!(sandbox.cell("SELECT line FROM epm WHERE module = 'sound' AND samples > 0"), 2);
}

#[test]
fn what_is_no_whole_binary_leaves_its_samples_unnamed() {
    let sandbox = recorded("");
    sandbox.sh("cp app whole");
    for make in
        ["head -c 5000 whole > app", "cp chain.c app", ": > app", "mkfifo app", "ln -s /dev/zero app", "mkdir app"]
    {
        sandbox.sh(&format!("rm -r app; {make}"));
        ingest_afresh(&sandbox);
        assert_eq!(sampled(&sandbox), json!(["[unknown]", "work"]), "{make}");
        assert_eq!(diagnosed(&sandbox, "r", "bad_binary"), 1, "{make}");
    }
    assert_totals_reconcile(&sandbox);
}

#[test]
fn a_damaged_debug_section_costs_lines_and_is_reported() {
    for (flags, section) in [("", ".debug_info"), ("", ".debug_abbrev"), ("", ".debug_line"), ("-gz", ".debug_info")] {
        let sandbox = recorded(flags);
        let mut bytes = std::fs::read(sandbox.path("app")).unwrap();
        let (start, size) =
            object::File::parse(&*bytes).unwrap().section_by_name(section).unwrap().file_range().unwrap();
        let kept = if flags.is_empty() { 0 } else { 30 };
        bytes[start as usize..][kept..size as usize].fill(0xf7);
        sandbox.write("app", bytes);
        ingest_afresh(&sandbox);
        assert_eq!(sampled(&sandbox), json!(["work", "work"]), "{section}");
        assert_eq!(diagnosed(&sandbox, "r", "bad_debug_info"), 1, "{flags} {section}");
    }
}

#[test]
fn bytes_changed_at_random_never_cost_the_run() {
    let sandbox = recorded("-Wl,-z,noseparate-code,-z,norelro");
    let whole = std::fs::read(sandbox.path("app")).unwrap();
    let mut state = 1_u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize
    };
    for _ in 0..40 {
        let mut bytes = whole.clone();
        for _ in 0..12 {
            let at = random() % (bytes.len() - 8);
            bytes[at..][..1 << (random() % 4)].fill([0, 0x7f, 0x80, 0xff][random() % 4]);
        }
        sandbox.write("app", bytes);
        ingest_afresh(&sandbox);
    }
}
