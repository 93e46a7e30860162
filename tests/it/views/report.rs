//! The HTML report. The steps that Chromium takes are in `tests/browser/report.mjs`.

use super::{HOSTILE, demo, folded};
use crate::support::{Sandbox, project};

/// Runs one of the browser's scenarios on the sandbox's `report.html`.
pub fn drive(sandbox: &Sandbox, scenario: &str) {
    assert!(project("target/browser/node_modules").is_dir(), "run scripts/setup/browser first");
    sandbox.sh(&format!("node '{}' {scenario} report.html", project("tests/browser/report.mjs").display()));
}

#[test]
fn works_by_mouse_and_by_keyboard() {
    let (sandbox, _) = demo::recorded();
    sandbox.sh("rm -r old");
    sandbox.pipa("report");
    drive(&sandbox, "mouse,keyboard,themes");
}

#[test]
fn a_base_adds_the_changed_line_and_the_history() {
    let sandbox = demo::recorded_twice();
    sandbox.pipa("report after --base before");
    drive(&sandbox, "compared");
}

#[test]
fn boxes_too_narrow_to_draw_are_bundled() {
    let tiny: String = (0..500).map(|index| format!("main;tiny{index} 1\n")).collect();
    let sandbox = folded(&[("a", &format!("main;big 4500\n{tiny}"))]);
    sandbox.pipa("report");
    drive(&sandbox, "narrow");
}

#[test]
fn names_stay_text() {
    let sandbox = folded(&[("a", &format!("main;{} 10\nmain;<!--<script> 5\n", HOSTILE.replace(';', "")))]);
    sandbox.pipa("ingest a.folded --run '<img src=y>\"DATA\"' --label '<b>=<i>'");
    sandbox.pipa("report");
    drive(&sandbox, "hostile");
}

#[test]
fn a_profile_of_many_long_names_stays_under_ten_megabytes() {
    let name = |index: usize| format!("f{index}<{}>", "a<b>".repeat(450));
    let stacks: String = (0..3000).map(|index| format!("main;{} {}\n", name(index), index + 1)).collect();
    let sandbox = folded(&[("a", &stacks)]);
    sandbox.pipa("report");
    let page = sandbox.read("report.html");
    assert!(page.len() < 10_000_000 && page.contains("f2999"), "{}", page.len());
}

#[test]
fn open_starts_the_desktop_opener() {
    let sandbox = folded(&[("a", "main 1\n")]);
    sandbox.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" > opened\n");
    sandbox.sh("chmod +x bin/xdg-open; mkfifo opened");
    let opened = sandbox.sh("PATH=$PWD/bin $PIPA report -o r.html --open; timeout 60 cat opened");
    assert!(opened.trim().ends_with("/r.html"), "{opened}");
    assert!(sandbox.refusal("report -o missing/r.html").contains("missing/r.html"));
}
