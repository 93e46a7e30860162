//! Cost per commit, and its steps.

use super::fixture::{columns, folded, repository};
use crate::support::Sandbox;

const SPEEDS: [f64; 12] = [1.0, 1.15, 0.85, 1.1, 0.9, 1.2, 0.8, 1.05, 1.0, 1.18, 0.9, 1.1];

fn ingest(sandbox: &Sandbox, index: usize, commit: &str, [parse, emit]: [f64; 2]) {
    let costs = [
        ("main;ns::parse(int)", parse),
        ("main;emit", emit),
        ("main;a", 3000.0),
        ("main;b", 2000.0),
        ("main;c", 900.0),
    ];
    let costs = costs.map(|(stack, samples)| (stack, samples * SPEEDS[index]));
    folded(sandbox, &format!("run{index}"), &costs, &format!("--commit {commit}"));
}

#[test]
fn steps_are_found_among_noise_in_the_order_of_the_repository() {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 12);
    for index in [7, 2, 11, 0, 5, 9, 1, 4, 10, 3, 8, 6] {
        let costs = [if index < 7 { 2000.0 } else { 2700.0 }, if index == 3 { 2000.0 } else { 500.0 }];
        ingest(&sandbox, index, &commits[index], costs);
    }
    let rows = sandbox.objects("history parse");
    assert_eq!(columns(&rows, "commit_sha"), commits);
    assert_eq!(columns(&rows[6..9], "weight step"), ["1600 null", "2835 slower", "2700 null"]);
    let steps = super::fixture::sorted(columns(&sandbox.objects("history"), "function step commit_sha"));
    let expected = [("emit faster", 4), ("emit slower", 3), ("ns::parse(int) slower", 7)];
    assert_eq!(steps, expected.map(|(what, at)| format!("{what} {}", commits[at])));
    assert!(sandbox.pipa("history emit").stdout.starts_with("▃▃▂█▂▃▂▃▃▃▂▃  emit"));
    assert!(sandbox.refusal("history emitt").contains("did you mean emit?"));
}

#[test]
fn without_a_repository_the_order_is_that_of_recording_and_repeats_are_one_point() {
    let sandbox = Sandbox::new();
    for (index, (commit, day)) in [("bbb", 3), ("aaa", 1), ("bbb", 4), ("ccc", 2)].into_iter().enumerate() {
        sandbox.write("run.folded", format!("work {}\n", 100 * day));
        sandbox.sh(&format!(
            "touch -d 2024-01-0{day} run.folded && $PIPA ingest run.folded --run r{index} --commit {commit}"
        ));
    }
    assert_eq!(
        columns(&sandbox.objects("history work"), "commit_sha runs weight"),
        ["aaa 1 100", "ccc 1 200", "bbb 2 350"]
    );
    assert!(sandbox.pipa("history --runs commit=aaa").stdout.contains("Only one commit has runs"));
}

#[test]
fn merged_runs_and_those_of_an_edited_checkout_are_no_part_of_a_commit() {
    let sandbox = Sandbox::new();
    folded(&sandbox, "clean", &[("work", 100.0)], "--commit aaa");
    folded(&sandbox, "edited", &[("work", 900.0)], "--commit aaa --label dirty=yes");
    folded(&sandbox, "next", &[("work", 200.0)], "--commit bbb --label dirty=yes");
    sandbox.pipa("merge clean next");
    assert_eq!(columns(&sandbox.objects("history work"), "commit_sha weight"), ["aaa 100", "bbb 200"]);
}
