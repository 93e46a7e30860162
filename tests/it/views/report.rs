//! The HTML report. The steps that the browsers take are in `tests/browser`.

use super::{HOSTILE, demo, folded};
use crate::support::perf_file::{CPU_CLOCK, CYCLES, Fields, PerfFile};
use crate::support::{Sandbox, project};

/// Runs scenarios on the sandbox's `report.html`, in Chromium.
pub fn drive(sandbox: &Sandbox, scenarios: &str) {
    drive_in("chromium", sandbox, scenarios, "report.html");
}

pub fn drive_both(sandbox: &Sandbox, scenarios: &str) {
    ["chromium", "firefox"].into_iter().for_each(|browser| drive_in(browser, sandbox, scenarios, "report.html"));
}

fn drive_in(browser: &str, sandbox: &Sandbox, scenarios: &str, file: &str) {
    assert!(project("target/browser/node_modules").is_dir(), "run scripts/setup/browser first");
    sandbox.sh(&format!("node '{}' {browser} {scenarios} {file}", project("tests/browser/drive.mjs").display()));
}

#[test]
fn works_by_mouse_and_by_keyboard() {
    let (sandbox, _) = demo::recorded();
    sandbox.sh("rm -r old");
    sandbox.pipa("report");
    drive(&sandbox, "themes");
    drive_both(&sandbox, "mouse,keyboard,lines,address,stacked");
    sandbox.sh("$PIPA thin before; $PIPA report");
    drive(&sandbox, "thinned");
}

#[test]
fn a_base_adds_the_changed_line_and_the_history() {
    let sandbox = demo::recorded_twice();
    sandbox.pipa("report after --base before");
    drive_both(&sandbox, "compared");
}

#[test]
fn a_removed_function_shows_its_old_code_and_dirty_runs_stay_out_of_the_history() {
    let sandbox = demo::recorded_twice();
    let source =
        demo::SOURCE.replace("long middle(", "static inline long unused(").replace("middle(count)", "leaf(count)");
    let build = demo::Build::new(&sandbox, "gone", &source.replace("leaf(n) + 1", "0"), "");
    let mut file = PerfFile::new(&[CYCLES]);
    file.comm("demo").mmap(0x40_0000, 0x4000, 0, sandbox.path("gone/demo").to_str().unwrap());
    file.sample(&[build.first_address("MIX")], 500_000);
    sandbox.write("gone.data", file.bytes());
    sandbox.pipa("ingest gone.data --run gone --commit bbbb2222 --label dirty=yes");
    sandbox.pipa("report gone --base before");
    drive(&sandbox, "dirty,removed");
}

#[test]
fn a_thread_and_a_stretch_of_time_have_the_figures_of_the_command_line() {
    let sandbox = Sandbox::new();
    demo::Build::new(&sandbox, "old", demo::SOURCE, "").ingest_varied(&sandbox);
    sandbox.write("stat.csv", "0.500000000,500000,,cycles,1000,100.00,,\n1.000000000,1500000,,cycles,1000,100.00,,\n");
    sandbox.pipa("ingest stat.csv --into varied");
    sandbox.pipa("report");
    drive_both(&sandbox, "dragging,stretching");
    sandbox.pipa("report --time 500ms..520ms");
    drive(&sandbox, "filtered");
    sandbox.sh("mv pipa.db other.db");
    sandbox.pipa("report --time 100ms..300ms --time 420ms..811ms --tid 100-101 --remove-method middle --db other.db");
    drive(&sandbox, "keptFilters");
}

#[test]
fn the_command_of_a_selection_holds_for_every_event_and_kind_of_thread() {
    const SWITCH: u32 = 14;
    let sandbox = Sandbox::new();
    let mut file = PerfFile::new(&[CPU_CLOCK]);
    file.mmap(0x1000, 0x1000, 0, "/none/app");
    for (tid, name, samples) in [(100, "main", 1), (101, "pool-1", 2), (102, "pool-2", 4), (u32::MAX, "", 8)] {
        file.task(100, tid).comm(name);
        for _ in 0..samples {
            file.sample(&[0x1100], 1000).time += 1000;
        }
    }
    file.task(100, 100).record(SWITCH, 0x2000, Fields::default()).time += 5000;
    file.record(SWITCH, 0, Fields::default());
    sandbox.write("app.data", file.bytes());
    sandbox.pipa("ingest app.data --run 'my run'");
    for flags in ["", "--event off-cpu", "--event cpu-clock --tid 100-102 --aggregate-threads pool-.*"] {
        sandbox.pipa(&format!("report {flags}"));
        drive(&sandbox, "everyCommand");
    }
}

#[test]
fn counts_of_millions_are_shown_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("count.out", "events: Ir\nfl=count.c\nfn=main\n2 123456789\n");
    sandbox.sh("$PIPA ingest count.out; $PIPA report");
    drive(&sandbox, "millions");
    sandbox.write("count.c", "int main(void) {\n  for (int i = 0; i < 123456788; i++)\n    asm(\"\");\n}\n");
    sandbox.sh("gcc --coverage count.c -o count; ./count; $PIPA ingest count.gcda; $PIPA report");
    drive(&sandbox, "millions");
}

#[test]
fn back_returns_to_the_middle_of_a_long_function() {
    let sandbox = Sandbox::new();
    let filler = |range: std::ops::Range<u32>| range.map(|number| format!("  n += {number};\n")).collect::<String>();
    let body = format!("{}  n += leaf(n); /* CALL */\n{}", filler(0..500), filler(500..900));
    let source = format!(
        "long leaf(long n) {{ return n; }} /* LEAF */\nint main(int n, char **words) {{\n{body}  return n;\n}}\n"
    );
    let build = demo::Build::new(&sandbox, "long", &source, "");
    let mut file = PerfFile::new(&[CYCLES]);
    file.comm("demo").mmap(0x40_0000, 0x8000, 0, sandbox.path("long/demo").to_str().unwrap());
    let in_main = build.instructions.iter().filter(|(_, line, _)| (3..900).contains(line));
    in_main.for_each(|(address, ..)| _ = file.sample(&[*address], 1));
    file.sample(&[build.first_address("CALL")], 100).sample(&[build.first_address("LEAF")], 1);
    sandbox.write("long.data", file.bytes());
    sandbox.pipa("ingest long.data");
    sandbox.pipa("report");
    drive_both(&sandbox, "long");

    let mut file = PerfFile::new(&[CYCLES]);
    file.comm("demo").mmap(0x40_0000, 0x8000, 0, sandbox.path("long/demo").to_str().unwrap());
    file.sample(&[build.first_address("CALL")], 100).sample(&[build.first_address("LEAF")], 1);
    sandbox.write("folded.data", file.bytes());
    sandbox.sh("$PIPA ingest folded.data; $PIPA report");
    drive_both(&sandbox, "folds");
}

#[test]
fn the_history_marks_the_step_with_its_subject_and_cause() {
    let sandbox = Sandbox::new();
    let builds = [("old", demo::SOURCE.to_owned()), ("new", demo::edited())];
    let [old, new] = builds.map(|(folder, source)| demo::Build::new(&sandbox, folder, &source, ""));
    sandbox.sh("git init -q");
    let commits = [("Start", &old, 60), ("Tidy", &old, 60), ("Mix <b>harder</b>", &new, 260), ("Rest", &new, 260)];
    for (number, (subject, build, on_mix)) in commits.into_iter().enumerate() {
        sandbox.sh(&format!(
            "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m '{subject}'"
        ));
        build.ingest(&sandbox, on_mix, &format!("--run demo{number} --commit HEAD --benchmark demo"));
        for weight in [990, 1010] {
            sandbox.sh(&format!(
                "echo 'main {weight}' | $PIPA ingest - --run other{number}-{weight} --commit HEAD --benchmark other"
            ));
        }
    }
    sandbox.pipa("report --history");
    drive_both(&sandbox, "project");
    assert!(sandbox.refusal("report --history --tid 1").contains("no filter"));
}

#[test]
fn names_are_told_apart_and_found_as_they_are_printed() {
    let long = "scale(std::vector<double, std::allocator<double> > const&, double)";
    let sandbox =
        folded(&[("a", &format!("{long} 150\ngithub.com/example/project/internal/store.(*Index).Lookup 50\n"))]);
    sandbox.pipa("report");
    drive(&sandbox, "names");

    let mut file = PerfFile::new(&[CYCLES]);
    file.mmap(0x1000, 0x1000, 0, "/none/one")
        .mmap(0x2000, 0x1000, 0, "/none/two")
        .sample(&[0x1100], 2)
        .sample(&[0x2100], 1);
    sandbox.write("bare.data", file.bytes());
    sandbox.pipa("ingest bare.data --run bare");
    sandbox.pipa("report bare");
    drive(&sandbox, "unnamed");
}

#[test]
fn the_svg_finds_text_that_is_no_pattern() {
    let sandbox = folded(&[("a", "operator<<(int) 3\nother 1\n")]);
    sandbox.pipa("flamegraph -o flames.svg");
    drive_in("chromium", &sandbox, "svg", "flames.svg");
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
    assert!(sandbox.refusal("report -o r.html/r.html").contains("r.html/r.html"));
}
