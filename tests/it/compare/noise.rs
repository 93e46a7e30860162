//! Verdicts, bounds and the gate.

use super::fixture::{PERIOD, Program, UNSTEADY, columns, folded, folded_repeats, repository};
use crate::support::perf_file::{CPU_CLOCK, Fields, PerfFile};
use crate::support::{Sandbox, json, project};

const PROFILE: [(&str, f64); 4] = [("main;a", 4000.0), ("main;b", 3000.0), ("main;c", 2000.0), ("main;d", 1000.0)];

fn gate(sandbox: &Sandbox, arguments: &str) -> Option<i32> {
    sandbox.try_pipa(&format!("diff {arguments} --fail-above 2")).status
}

#[test]
fn drift_leaves_the_gate_undecided_and_twice_the_work_fails_it() {
    let sandbox = Sandbox::new();
    folded_repeats(&sandbox, "base", &[1.0, 1.01, 0.99], &PROFILE);
    folded_repeats(&sandbox, "drifted", &[1.25, 1.26, 1.24], &PROFILE);
    folded_repeats(&sandbox, "doubled", &[2.0, 2.02, 1.98], &PROFILE);
    let rows = sandbox.objects("diff side=base side=drifted");
    assert_eq!(
        columns(&rows[..1], "function base_weight head_weight delta delta_pct verdict"),
        ["a 4000 5000 1000 25.0 noise"]
    );
    for row in &rows {
        let [low, delta, high] = ["delta_low", "delta", "delta_high"].map(|name| row[name].as_f64().unwrap());
        assert!(low < 0.0 && delta <= high, "{row}");
    }
    assert_eq!(gate(&sandbox, "side=base side=drifted"), Some(3));
    assert_eq!(gate(&sandbox, "side=base side=drifted --max-drift 0"), Some(1));
    assert_eq!(columns(&sandbox.objects("diff side=base side=doubled"), "verdict"), ["slower"; 4]);
    assert_eq!(columns(&sandbox.objects("diff side=doubled side=base"), "verdict"), ["faster"; 4]);
    assert_eq!(gate(&sandbox, "side=base side=doubled --normalize"), Some(0));
}

#[test]
fn a_recording_that_was_cut_short_neither_passes_nor_fails_the_gate() {
    let sandbox = Sandbox::new();
    let recording = std::fs::read(project("examples/grid/grid.data")).unwrap();
    sandbox.write("whole.data", &recording);
    sandbox.write("cut.data", &recording[..recording.len() / 2]);
    sandbox.pipa("ingest whole.data --run whole");
    sandbox.pipa("ingest cut.data --run cut");
    for sides in ["whole cut", "cut whole"] {
        let ran = sandbox.try_pipa(&format!("diff {sides} --fail-above 2"));
        assert_eq!(ran.status, Some(3), "{}", ran.stderr);
        assert!(ran.stdout.starts_with("Inconclusive") && !ran.stdout.contains("drift"), "{}", ran.stdout);
        assert!(ran.stderr.contains("undecided: run cut was cut short"), "{}", ran.stderr);
    }
    assert_eq!(gate(&sandbox, "whole cut --normalize"), Some(0));
}

#[test]
fn a_head_that_lost_many_samples_does_not_pass_the_gate() {
    let sandbox = Sandbox::new();
    for (run, kept, lost) in [("base", 1000, 0), ("few", 990, 10), ("many", 900, 100)] {
        let samples = (0..kept).map(|at| format!("app 7/7 1.{at:06}: 1000 cpu-clock: 1000 work (/app)\n"));
        let loss = (lost > 0).then(|| format!("app 7/7 2.000000: PERF_RECORD_LOST lost {lost}\n"));
        sandbox.write("script.txt", samples.chain(loss).collect::<String>());
        sandbox.pipa(&format!("ingest script.txt --run {run}"));
    }
    assert_eq!(gate(&sandbox, "base few"), Some(0));
    let ran = sandbox.try_pipa("diff base many --fail-above 2");
    assert!(ran.status == Some(3) && ran.stderr.contains("lost 10% of its samples"), "{}", ran.stderr);
}

#[test]
fn a_function_that_dominates_is_not_its_own_yardstick() {
    let sandbox = Sandbox::new();
    folded_repeats(&sandbox, "base", &UNSTEADY, &[("main;hot", 19000.0), ("main;rest", 1000.0)]);
    folded_repeats(&sandbox, "head", &UNSTEADY, &[("main;hot", 19000.0 * 1.15), ("main;rest", 1000.0)]);
    assert_eq!(columns(&sandbox.objects("diff side=base side=head"), "function verdict"), ["hot slower", "rest noise"]);
    assert_eq!(gate(&sandbox, "side=base side=head"), Some(1));
}

#[test]
fn a_verdict_allows_for_the_number_of_rows() {
    let sandbox = Sandbox::new();
    let names: Vec<String> = (0..2000).map(|index| format!("f{index}")).collect();
    // 100 against 160 is 3.7 standard errors: rare in two rows, but not in two thousand.
    for (run, first) in [("base", 100.0), ("head", 160.0)] {
        folded(&sandbox, &format!("few-{run}"), &[("first", first), ("rest", 200_000.0)], "");
        let many = names.iter().map(|name| (name.as_str(), 100.0)).chain([("first", first)]);
        folded(&sandbox, &format!("many-{run}"), &many.collect::<Vec<_>>(), "");
    }
    assert_eq!(columns(&sandbox.objects("diff few-base few-head -n 1"), "function verdict"), ["first slower"]);
    assert_eq!(columns(&sandbox.objects("diff many-base many-head -n 1"), "function verdict"), ["first noise"]);
}

#[test]
fn weights_can_be_shares_or_per_unit_of_a_label() {
    let sandbox = Sandbox::new();
    folded(&sandbox, "base", &[("a", 300.0), ("b", 100.0)], "--label requests=10 --label size=large");
    folded(&sandbox, "head", &[("a", 1200.0), ("b", 1200.0)], "--label requests=40");
    let weights = |flag: &str| columns(&sandbox.objects(&format!("diff {flag}")), "function base_weight head_weight");
    assert_eq!(weights("--normalize base head"), ["a 75 50", "b 25 50"]);
    assert_eq!(weights("base head --normalize=requests"), ["b 10 30", "a 30 30"]);
    assert_eq!(weights("base head --normalize requests"), ["b 10 30", "a 30 30"]);
    assert!(sandbox.refusal("diff base head --normalize=size").contains("is large, not a positive number"));
    assert!(sandbox.refusal("diff base head --normalize=bytes").contains("run base has no label bytes"));
}

#[test]
fn names_stay_text_and_a_closed_pipe_keeps_the_gate_shut() {
    let sandbox = Sandbox::new();
    let name = "<img src=x>|`\u{1b}[31m";
    folded(&sandbox, "base", &[(name, 1000.0), ("b", 1000.0)], "");
    folded(&sandbox, "head", &[(name, 3000.0), ("b", 1000.0)], "");
    let comment = sandbox.pipa("diff base head --format markdown").stdout;
    let unfolded =
        ["<details><summary>", "</summary>", "</details>"].iter().fold(comment, |text, tag| text.replacen(tag, "", 1));
    assert!(unfolded.contains("went to &lt;img") && !unfolded.contains(['<', '\u{1b}']), "{unfolded}");
    assert!(!sandbox.pipa("diff base head").stdout.contains('\u{1b}'));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = sandbox.command(crate::support::PIPA);
    let ran = command.args(["diff", "base", "head", "--fail-above", "2"]).stdout(writer).output().unwrap();
    assert_eq!(ran.status.code(), Some(1));
}

#[test]
fn with_nothing_to_measure_the_machine_by_a_slowdown_must_exceed_its_drift() {
    let sandbox = Sandbox::new();
    for (side, samples) in [("base", 5000.0), ("drifted", 6000.0), ("slow", 8000.0)] {
        folded_repeats(&sandbox, side, &[0.9, 1.1, 1.0, 0.95, 1.05], &[("only", samples)]);
    }
    assert_eq!(gate(&sandbox, "side=base side=drifted"), Some(3));
    assert_eq!(gate(&sandbox, "side=base side=slow"), Some(1));

    // One run a side has Poisson's error: the root of 5,000 + 6,000, by the normal quantile for two tests.
    let row = &sandbox.objects("diff base-2 drifted-2")[0];
    assert!((row["delta_low"].as_f64().unwrap() - (1000.0 - 2.241 * 104.88)).abs() < 2.0, "{row}");
}

#[test]
fn a_rise_that_may_be_drift_is_inconclusive() {
    let sandbox = Sandbox::new();
    for (side, samples) in [("base", 5000.0), ("head", 6300.0)] {
        folded_repeats(&sandbox, side, &[0.99, 1.01, 1.0], &[("only", samples)]);
    }
    let ran = sandbox.try_pipa("diff side=base side=head --fail-above 2 --save doubtful");
    assert!(
        ran.stdout.starts_with("Inconclusive: samples +26.0% (") && ran.stdout.contains("pipa-db ab "),
        "{}",
        ran.stdout
    );
    assert!(ran.status == Some(3) && ran.stderr.contains("settle it with: pipa-db ab "), "{}", ran.stderr);
    assert_eq!(
        sandbox.rows("SELECT outcome, gate, limit_pct, headline FROM comparisons"),
        [json!(["inconclusive", "undecided", 2.0, ran.stdout.lines().next()])]
    );
    assert_eq!(gate(&sandbox, "side=base side=head --allow-undecided"), Some(0));
    assert_eq!(gate(&sandbox, "side=head side=base"), Some(0));
    assert_eq!(gate(&sandbox, "side=base side=head --max-drift 0"), Some(1));
}

#[test]
fn a_side_with_no_samples_does_not_pass_the_gate() {
    let sandbox = Sandbox::new();
    folded(&sandbox, "base", &[("main;old", 1000.0), ("main;rest", 1000.0)], "");
    folded(&sandbox, "head", &[("main;new", 9000.0), ("main;rest", 1000.0)], "");
    assert_eq!(gate(&sandbox, "base head --focus old"), Some(2));
    assert!(sandbox.pipa("diff base head --focus new").stdout.contains("where the base has nothing"));
}

#[test]
fn weights_that_are_uneven_periods_are_not_taken_for_counts_of_samples() {
    let sandbox = Sandbox::new();
    let names: Vec<String> = (0..30).map(|index| format!("f{index}")).collect();
    for (run, hot_samples) in [("base", 20.0), ("lucky", 25.0), ("slow", 200.0)] {
        let once = names.iter().zip(0..).map(|(name, index)| (name.as_str(), 250_000.0 + f64::from(index)));
        folded(&sandbox, run, &once.chain([("hot", hot_samples * 250_001.0)]).collect::<Vec<_>>(), "");
    }
    assert_eq!((gate(&sandbox, "base lucky"), gate(&sandbox, "base slow")), (Some(0), Some(1)));
}

#[test]
fn savings_offset_slowdowns_and_the_rows_shown_do_not_matter() {
    let sandbox = Sandbox::new();
    folded_repeats(&sandbox, "base", &[1.0, 1.01, 0.99], &PROFILE);
    folded_repeats(
        &sandbox,
        "head",
        &[1.0, 1.01, 0.99],
        &[("main;a", 2200.0), ("main;b", 3000.0), ("main;c", 2000.0), ("main;d", 1400.0)],
    );
    for by in ["function", "line", "module", "edge"] {
        let said = sandbox.pipa(&format!("diff side=base side=head --fail-above 0 --by {by}")).stdout;
        assert!(said.starts_with("Faster: samples -14.0%"), "{said}");
        assert_eq!(gate(&sandbox, &format!("side=head side=base --by {by}")), Some(1));
    }
}

#[test]
fn a_side_with_a_longer_period_has_more_sampling_error() {
    let sandbox = Sandbox::new();
    let ingest = |run: &str, period: u32, counts: [u32; 2], flags: &str| {
        let functions = ["f", "g"].into_iter().zip(counts).flat_map(|(name, count)| (0..count).map(move |_| name));
        let line = |(at, name)| format!("app 1 {}.000000: {period} instructions: 401000 {name} (/app)\n", at + 1);
        sandbox.write("run.txt", functions.enumerate().map(line).collect::<String>());
        sandbox.pipa(&format!("ingest run.txt --run {run} {flags}"));
    };
    (0..8).for_each(|run| ingest(&format!("base{run}"), 100_000, [1000 + run, 1000 - run], "--label side=base"));
    // 115 of an expected 100 samples is one and a half standard errors, and 160 is six.
    ingest("lucky", 1_000_000, [115, 100], "");
    ingest("slow", 1_000_000, [160, 100], "");
    assert_eq!(columns(&sandbox.objects("diff side=base lucky"), "verdict"), ["noise", "noise"]);
    assert_eq!(columns(&sandbox.objects("diff side=base slow"), "verdict"), ["slower", "noise"]);
}

const FOUR_FUNCTIONS: &str = "volatile int v;
void a(void) { v += 1; }
void b(void) { v += 2; }
void c(void) { v += 3; }
void d(void) { v += 4; }
int main(void) { a(); b(); c(); d(); }
";

#[test]
fn on_a_slower_machine_only_changed_code_that_stands_out_fails_the_gate() {
    let sandbox = Sandbox::new();
    let steady = [1.0, 1.01, 0.99, 1.0, 1.0];
    let costs = |d: u32| [("+= 1", 1000), ("+= 2", 1000), ("+= 3", 1000), ("void d", d)];
    let program = Program::build(&sandbox, "app", FOUR_FUNCTIONS, "-O1");
    program.ingest(&sandbox, "base", &steady, &costs(200), "");
    program.ingest(&sandbox, "more-work", &steady, &costs(400), "");
    program.ingest(&sandbox, "uneven", &steady.map(|speed| speed * 1.25), &costs(400), "");
    let edited = Program::build(&sandbox, "app", &FOUR_FUNCTIONS.replace("v += 4", "v /= 7"), "-O1");
    edited.ingest(&sandbox, "edited", &steady.map(|speed| speed * 1.25), &costs(400), "");
    for (head, status) in [("more-work", 1), ("uneven", 3), ("edited", 1)] {
        assert_eq!(gate(&sandbox, &format!("side=base side={head}")), Some(status), "{head}");
    }
}

#[test]
fn a_commit_that_changes_no_binary_is_not_blamed_for_an_unsteady_machine() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", FOUR_FUNCTIONS, "-O1");
    for (side, d) in [("base", 1000), ("uneven", 1900), ("far-slower", 6000)] {
        let costs = [("+= 1", 1000), ("+= 2", 1000), ("+= 3", 1000), ("void d", d)];
        program.ingest(&sandbox, side, &UNSTEADY, &costs, &format!("--commit {side}"));
    }
    assert_eq!(gate(&sandbox, "side=base side=uneven"), Some(3));
    assert_eq!(gate(&sandbox, "side=base side=far-slower"), Some(1));
}

#[test]
fn a_drop_that_may_be_drift_has_no_cause_and_is_no_step_where_no_binary_changed() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", FOUR_FUNCTIONS, "-O1");
    let commits = repository(&sandbox, 2);
    for (side, commit, [a, b, c, d]) in
        [("base", &commits[0], [1000, 1000, 1000, 100]), ("head", &commits[1], [760, 760, 760, 200])]
    {
        let costs = [("+= 1", a), ("+= 2", b), ("+= 3", c), ("void d", d)];
        program.ingest(&sandbox, side, &[0.92, 1.08, 1.0, 0.94, 1.06], &costs, &format!("--commit {commit}"));
    }
    let said = sandbox.pipa("diff side=base side=head").stdout;
    assert!(said.starts_with("Inconclusive: cpu-clock -") && !said.contains("time went to"), "{said}");
    assert!(columns(&sandbox.objects("history"), "function step").contains(&"d slower".to_owned()));
    let page = sandbox.pipa("report --history -o -").stdout;
    assert!(page.contains(r#""outcome":"inconclusive""#) && !page.contains(r#""functionStep":{"#));
}

#[test]
fn the_command_that_settles_a_doubt_runs_each_revisions_own_program() {
    for (recorded, suggested) in
        [("./app --size 9", "./app --size 9"), ("/opt/app", "COMMAND"), ("./app $(date)", "COMMAND")]
    {
        let sandbox = Sandbox::new();
        for (commit, samples) in [("base", 5000), ("head", 6300)] {
            let mut file = PerfFile::new(&[CPU_CLOCK]);
            let words = ["perf", "record"].into_iter().chain(recorded.split(' ')).collect::<Vec<_>>();
            let with_word = |section: Fields, word: &&str| section.u32(16).raw(format!("{word:\0<16}").as_bytes());
            file.features.push((11, words.iter().fold(file.fields().u32(words.len() as u32), with_word).bytes));
            for _ in 0..samples {
                file.sample(&[0x1000], PERIOD);
            }
            sandbox.write("perf.data", file.bytes());
            sandbox.pipa(&format!("ingest --run {commit} --commit {commit} --benchmark large"));
        }
        let said = sandbox.pipa("diff base head").stdout;
        assert!(said.contains(&format!("pipa-db ab base head --build BUILD -- {suggested}\n")), "{said}");
    }
}
