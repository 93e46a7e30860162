//! Runs are compared benchmark by benchmark, and commits along their own branch.

use super::fixture::{columns, folded, repository};
use crate::support::{Sandbox, json};

#[test]
fn a_slowdown_in_one_of_two_benchmarks_shuts_the_gate() {
    let sandbox = Sandbox::new();
    for (commit, parse) in [("aaa", 5000.0), ("bbb", 6000.0)] {
        for repeat in 0..3 {
            let costs = [("main;parse", parse + f64::from(repeat)), ("main;lex", 3000.0), ("main;emit", 2000.0)];
            folded(
                &sandbox,
                &format!("{commit}-small-{repeat}"),
                &costs,
                &format!("--commit {commit} --benchmark small"),
            );
            let costs = [("main;parse", 90_000.0), ("main;lex", 70_000.0 + f64::from(repeat))];
            folded(
                &sandbox,
                &format!("{commit}-large-{repeat}"),
                &costs,
                &format!("--commit {commit} --benchmark 'large 1,2' --host ci"),
            );
        }
    }
    let ran = sandbox.try_pipa("diff commit=aaa commit=bbb --fail-above 5 --save both");
    assert!(ran.status == Some(1) && ran.stdout.starts_with("Slower in small: samples +10.0%"), "{}", ran.stdout);
    assert_eq!(
        sandbox.rows("SELECT benchmark, verdict FROM comparisons ORDER BY 1"),
        [json!(["large 1,2", "noise"]), json!(["small", "slower"])]
    );
    sandbox.pipa("diff 'commit=aaa,benchmark=large 1,2' commit=bbb,host=ci --fail-above 5");
    let delta = sandbox.objects("query function-delta -p base=commit=aaa -p head=commit=bbb");
    assert_eq!(columns(&delta[..1], "function base_weight head_weight delta"), ["parse 95001.0 96001.0 1000.0"]);
    assert_eq!(
        columns(&sandbox.objects("history parse"), "benchmark weight"),
        ["small 5001", "small 6001", "large 1,2 90000", "large 1,2 90000"]
    );
    assert!(sandbox.pipa("top commit=aaa").stderr.contains("measure different things"));
}

#[test]
fn going_from_one_release_branch_to_another_is_no_step_even_without_the_checkout() {
    let sandbox = Sandbox::new();
    let trunk = repository(&sandbox, 4);
    let release = sandbox.sh(&format!(
        "git checkout -qb release {}; for n in 1 2 3; do git commit -q --allow-empty -m r$n; git rev-parse HEAD; done",
        trunk[0]
    ));
    // The trunk got slower at its second commit. The branches are measured in turns.
    for (index, commit) in trunk
        .iter()
        .map(String::as_str)
        .zip(release.lines().map(Some).chain([None]))
        .flat_map(|(a, b)| [Some(a), b])
        .flatten()
        .enumerate()
    {
        let cost = if trunk[1..].iter().any(|slow| slow == commit) { 9000.0 } else { 3000.0 };
        folded(
            &sandbox,
            &format!("run{index}"),
            &[("work", cost), ("a", 5000.0), ("b", 4000.0)],
            &format!("--commit {commit}"),
        );
    }
    sandbox.sh("rm -rf .git");
    assert_eq!(columns(&sandbox.objects("history"), "function step commit_sha"), [format!("work slower {}", trunk[1])]);
    assert!(sandbox.pipa("history").stderr.contains("2 branches"));
}

#[test]
fn an_order_by_recording_time_is_said_to_be_one() {
    let sandbox = Sandbox::new();
    ["aaa", "bbb"]
        .iter()
        .for_each(|commit| folded(&sandbox, commit, &[("work", 100.0)], &format!("--commit {commit}")));
    assert!(sandbox.pipa("history work").stderr.contains("by recording time"));
    assert_eq!(
        sandbox.rows("SELECT commit_sha, position, committed_at FROM commits ORDER BY 2"),
        [json!(["aaa", 1, null]), json!(["bbb", 2, null])]
    );
}

#[test]
fn the_reports_history_has_only_clean_runs_of_the_same_thing() {
    let sandbox = Sandbox::new();
    folded(&sandbox, "first", &[("work", 100.0)], "--commit aaa");
    folded(&sandbox, "edited", &[("work", 900.0)], "--commit bbb --label dirty=yes");
    folded(&sandbox, "unrelated", &[("other", 700.0)], "--commit ccc");
    sandbox.pipa("merge first edited --run sum --commit ddd");
    folded(&sandbox, "last", &[("work", 200.0)], "--commit eee");
    let page = sandbox.pipa("report -o -").stdout;
    assert!(page.contains(r#""commits":["aaa","eee"]"#) && page.contains(r#""weights":[100,200]"#));
}

#[test]
fn unrelated_benchmarks_and_other_testbeds_are_never_each_others_base() {
    let sandbox = Sandbox::new();
    for (commit, benchmark, host, cost) in [
        ("aaa", "parse", "small", 1000.0),
        ("bbb", "render", "small", 9000.0),
        ("aaa", "sort", "small", 8000.0),
        ("bbb", "sort", "small", 8000.0),
        ("aaa", "sort", "large", 2000.0),
        ("bbb", "sort", "large", 6000.0),
        ("ccc", "paint", "small", 9000.0),
    ] {
        let flags = format!("--commit {commit} --benchmark {benchmark} --host {host}");
        folded(&sandbox, &format!("{commit}-{benchmark}-{host}"), &[("work", cost)], &flags);
    }
    let ran = sandbox.pipa("diff commit=aaa commit=bbb --save both");
    assert!(ran.stdout.starts_with("Slower in sort on large: samples +200.0%"), "{}", ran.stdout);
    assert_eq!(
        sandbox.rows("SELECT benchmark, testbed, outcome FROM comparisons ORDER BY 2"),
        [json!(["sort", "large", "slower"]), json!(["sort", "small", "noise"])]
    );
    assert!(sandbox.refusal("diff commit=aaa commit=ccc --fail-above 2").contains("no benchmark in common"));
    sandbox.pipa("diff aaa-parse-small ccc-paint-small");
}
