//! Choosing runs and events.

use super::fixture::{columns, folded, repository};
use crate::support::Sandbox;
use crate::support::perf_file::{CPU_CLOCK, CYCLES, INSTRUCTIONS, PerfFile};

#[test]
fn selectors_choose_runs_by_revision_prefix_branch_and_label() {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 3);
    folded(&sandbox, "a", &[("a", 1.0)], &format!("--commit {} --branch trunk --label size=big", commits[1]));
    folded(&sandbox, "b", &[("b", 1.0)], &format!("--commit {} --branch trunk", &commits[1][..8]));
    folded(&sandbox, "c", &[("c", 1.0)], "--commit HEAD --label size=big");
    folded(&sandbox, "d", &[("d", 1.0)], "--commit release1");
    folded(&sandbox, "e", &[("e", 1.0)], "--commit release10");
    folded(&sandbox, "f", &[("f", 1.0)], "--commit release2 --label flags=-O2,-g --label series=nightly");
    let chosen =
        |selector: &str| columns(&sandbox.objects(&format!("set union {selector} {selector}")), "function").concat();
    assert_eq!(chosen("commit=HEAD~1"), "ab");
    assert_eq!(chosen("commit=trunk"), "c");
    assert_eq!(chosen(&format!("commit={}", commits[1][..7].to_uppercase())), "ab");
    assert_eq!(chosen("branch=trunk,size=big"), "a");
    assert_eq!(chosen("commit=release1"), "d");
    assert_eq!(chosen("a,c"), "ac");
    assert_eq!(chosen("flags=-O2,-g"), "f");
    assert!(sandbox.refusal("ingest run.folded --run nightly").contains("names a series"));
    assert!(sandbox.refusal("ingest run.folded --label k=1 --label k=2").contains("two values"));
    for (selector, cause) in [
        ("commit=HEAD~2", "which was not measured"),
        ("commit=release", "ambiguous"),
        ("commit=--all", "git knows no such revision"),
        ("commit=", "cannot be empty"),
        ("branch=trunc", "did you mean trunk?"),
        ("sise=big", "did you mean size?"),
        ("b,size=big", "no run matches all of"),
        ("z", "no run named z"),
        ("HEAD~1", "did you mean commit=HEAD~1?"),
        ("trunk", "did you mean branch=trunk?"),
        ("nighty", "did you mean nightly?"),
    ] {
        let refusal = sandbox.refusal(&format!("diff a {selector}"));
        assert!(refusal.contains(cause), "{selector}: {refusal}");
    }
}

#[test]
fn the_event_is_the_best_that_all_runs_have() {
    let sandbox = Sandbox::new();
    for (run, events) in [("both", &[CYCLES, INSTRUCTIONS][..]), ("counted", &[INSTRUCTIONS]), ("timed", &[CPU_CLOCK])]
    {
        let mut file = PerfFile::new(events);
        file.sample(&[0x1000], 700);
        file.event = events.len() as u64 - 1;
        file.sample(&[0x1000], 10).sample(&[0x1000], 10);
        sandbox.write("perf.data", file.bytes());
        sandbox.pipa(&format!("ingest --run {run}"));
    }
    assert_eq!(columns(&sandbox.objects("diff both both"), "base_weight"), ["700"]);
    assert_eq!(columns(&sandbox.objects("diff both counted"), "base_weight head_weight"), ["20 720"]);
    assert!(sandbox.pipa("diff both counted").stderr.contains("the sides differ in event"));
    for command in ["diff", "set union"] {
        assert!(sandbox.refusal(&format!("{command} both timed")).contains("no event in common"));
    }
}
