//! Code keeps its identity from one build to the next.

use super::fixture::{PERIOD, Program, UNSTEADY, columns, sorted};
use crate::support::Sandbox;

const BASE: &str = "#define KEEP __attribute__((noinline))
volatile long sink;
static inline __attribute__((always_inline)) void mix(long n) {
    for (long i = 0; i < n; i++)
        sink += i * 3;
}
KEEP void encode(long n) {
    sink = n + 11;
    mix(n);
}
KEEP void scan(long n) {
    sink ^= n << 2;
}
KEEP void old_name(long n) {
    sink |= n + 77;
}
KEEP void dropped(void) {
    sink = 5;
}
KEEP void rare(long n) {
    sink &= n;
}
int main(int count, char **words) {
    encode(count);
    scan(count);
    return 0;
}
";

fn head_source() -> String {
    BASE.replace("volatile long sink;", "volatile long sink;\n/* Two more\n   lines. */")
        .replace("i * 3;", "i * 3 / (n - i);")
        .replace("old_name", "new_name")
        .replace("dropped(void) {\n    sink = 5;", "fresh(long n) {\n    sink -= n * n;")
}

/// Five unsteady runs a side, on a machine that is 10% slower for the head. `mix` costs twice as much there.
fn planted(flags: &str) -> (Sandbox, [Program; 2]) {
    let sandbox = Sandbox::new();
    let base = Program::build(&sandbox, "old/app", BASE, "-O1");
    let head = Program::build(&sandbox, "new/app", &head_source(), "-O1");
    let shared = [("n + 11 < encode(count)", 100), ("n << 2 < scan(count)", 500), ("n + 77", 200)];
    let costs = [&shared[..], &[("i * 3 < encode(count)", 200), ("sink = 5", 1), ("sink &= n", 1)]].concat();
    base.ingest(&sandbox, "base", &UNSTEADY, &costs, flags);
    let costs = [&shared[..], &[("i * 3 < encode(count)", 400), ("n * n", 1)]].concat();
    head.ingest(&sandbox, "head", &UNSTEADY.map(|speed| speed * 1.1), &costs, flags);
    sandbox.sh("rm -r old new");
    (sandbox, [base, head])
}

#[test]
fn a_planted_slowdown_is_named_at_every_level() {
    let (sandbox, [base, head]) = planted("");
    let by = |level: &str| sandbox.objects(&format!("diff side=base side=head --by {level}"));

    let functions = by("function");
    assert_eq!(
        columns(&functions[..1], "function base_weight head_weight delta"),
        ["encode 300000000 550000000 250000000"]
    );
    assert!((functions[0]["net_delta"].as_f64().unwrap() / PERIOD as f64 - 200.0).abs() < 2.0, "{}", functions[0]);
    let expected = [
        "dropped removed noise null",
        "encode changed slower null",
        "fresh added noise null",
        "new_name renamed noise old_name",
        "rare same noise null",
        "scan same noise null",
    ];
    assert_eq!(sorted(columns(&functions, "function status verdict base_function")), expected);
    assert_eq!(columns(&by("inline")[..1], "function status verdict"), ["mix changed slower"]);
    assert_eq!(columns(&by("module"), "module function status"), ["app null changed"]);
    assert_eq!(columns(&by("edge")[..1], "caller function verdict"), ["main encode slower"]);
    assert_eq!(columns(&by("function --cost total")[..2], "function verdict"), ["main slower", "encode slower"]);

    let lines = by("line");
    let paired = |text: &str, rest: &str| format!("{} {} {rest}", base.line(text), head.line(text));
    let expected = [paired("i * 3", "changed slower"), paired("n << 2", "same noise"), paired("n + 77", "same noise")];
    assert_eq!(columns(&lines[..3], "base_line head_line status verdict"), expected);
    assert_eq!(lines[0]["source"], "        sink += i * 3 / (n - i);");
    assert_eq!(lines[0]["base_source"], "        sink += i * 3;");

    let instructions = columns(&by("instruction"), "base_address head_address status");
    for text in ["i * 3", "n << 2", "n + 77"] {
        assert_ne!(base.address(text), head.address(text));
        let expected = format!("{} {} ", base.address(text), head.address(text));
        assert!(instructions.iter().any(|row| row.starts_with(&expected)), "{text}: {instructions:?}");
    }

    // The slowdown is 200 of 1,002 samples.
    assert_eq!(sandbox.try_pipa("diff side=base side=head --fail-above 19").status, Some(1));
    assert_eq!(sandbox.try_pipa("diff side=base side=head --fail-above 21").status, Some(0));
    assert_eq!(sandbox.try_pipa("diff side=head side=base --fail-above 0").status, Some(0));
    let comment = sandbox.pipa("diff side=base side=head --format markdown").stdout;
    let top = &comment[..comment.find("| module").unwrap()];
    assert!(top.starts_with("### Slower: cpu-clock +20.0% ("), "{comment}");
    assert!(top.contains(&format!("new/app.c:{}", head.line("i * 3"))), "{comment}");
    let edited = top.lines().filter(|line| line.starts_with(['-', '+'])).map(|line| line.split(';').next().unwrap());
    let edited: Vec<String> = edited.map(|line| line.replace(' ', "")).filter(|line| line.contains("i*3")).collect();
    assert!(top.contains("```diff\n@@ -") && edited == ["-sink+=i*3", "+sink+=i*3/(n-i)"], "{comment}");

    // Only the first runs sampled `rare`, so these differ in luck alone.
    for level in ["function", "inline", "line", "instruction", "module", "edge"] {
        let rows = sandbox.objects(&format!("diff base-0,base-1 base-2,base-3,base-4 --by {level}"));
        assert!(columns(&rows, "status verdict").iter().all(|row| row == "same noise"), "{level}: {rows:?}");
    }

    let history = sandbox.objects("history old_name");
    assert_eq!(columns(&history[..1], "function weight"), ["new_name 160000000"]);
    assert_eq!(sandbox.objects("history mix").len(), 10);
}

#[test]
fn without_source_lines_are_matched_within_their_function() {
    let (sandbox, [base, head]) = planted("--no-source");
    let rows = sandbox.objects("diff side=base side=head --by line");
    assert_eq!(columns(&rows[..1], "base_line head_line"), [format!("{} {}", base.line("i * 3"), head.line("i * 3"))]);
    assert!(sandbox.pipa("diff side=base side=head --by line").stderr.contains("no source text"));
}

#[test]
fn what_only_one_run_of_a_build_sampled_is_the_same() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", BASE, "-O1");
    program.ingest(&sandbox, "a", &[1.0], &[("n << 2", 50), ("sink = 5", 30)], "");
    program.ingest(&sandbox, "b", &[1.0], &[("n << 2", 50), ("i * 3", 30)], "");
    for level in ["function", "inline", "line", "instruction"] {
        assert_eq!(columns(&sandbox.objects(&format!("diff a-0 b-0 --by {level}")), "status"), ["same"; 3], "{level}");
    }
}

#[test]
fn cost_that_moves_within_a_function_does_not_trip_the_gate() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", BASE, "-O1");
    program.ingest(&sandbox, "base", &[1.0], &[("i * 3", 100), ("n + 11", 400), ("n << 2", 500)], "");
    program.ingest(&sandbox, "head", &[1.0], &[("i * 3", 400), ("n + 11", 100), ("n << 2", 500)], "");
    let rows = sandbox.objects("diff base-0 head-0 --by line --fail-above 2");
    assert_eq!(columns(&rows, "delta verdict"), ["300000000 noise", "-300000000 noise", "0 noise"]);
}

#[test]
fn inlining_is_no_saving_and_no_slowdown() {
    let sandbox = Sandbox::new();
    let called = BASE.replace("inline __attribute__((always_inline))", "KEEP");
    let costs = [("i * 3", 400), ("n + 11", 100), ("n << 2", 500)];
    Program::build(&sandbox, "old/app", &called, "-O1").ingest(&sandbox, "called", &UNSTEADY, &costs, "");
    let inlined = Program::build(&sandbox, "new/app", BASE, "-O1");
    inlined.ingest(&sandbox, "inlined", &UNSTEADY, &costs, "");
    for sides in ["side=called side=inlined", "side=inlined side=called"] {
        let by = |level: &str| sandbox.objects(&format!("diff {sides} --by {level} --fail-above 0"));
        let expected = ["encode changed noise", "mix inlined noise", "scan same noise"];
        assert_eq!(sorted(columns(&by("function"), "function status verdict")), expected);
        assert_eq!(columns(&by("inline"), "delta"), ["0"; 3]);
        assert_eq!(columns(&by("line"), "delta"), ["0"; 3]);
        assert!(columns(&by("instruction"), "verdict").iter().all(|verdict| verdict == "noise"));
    }
    inlined.ingest(&sandbox, "worse", &UNSTEADY, &[("i * 3", 700), ("n + 11", 100), ("n << 2", 500)], "");
    let rows = sandbox.objects("diff side=called side=worse --significant");
    assert_eq!(columns(&rows, "function verdict"), ["encode slower"]);
    assert!((rows[0]["net_delta"].as_f64().unwrap() / PERIOD as f64 - 300.0).abs() < 1.0, "{rows:?}");
}

#[test]
fn a_function_that_was_renamed_edited_and_moved_is_found_by_its_source() {
    let body = |name: &str, last: u32| {
        format!(
            "KEEP void {name}(long n) {{\n  sink += n * 5;\n  sink ^= n + 9;\n  sink -= n / 7;\n  sink |= 12;\n  sink *= {last};\n}}\n"
        )
    };
    let sandbox = Sandbox::new();
    let base = Program::build(
        &sandbox,
        "app-old",
        &BASE.replace("KEEP void encode", &(body("first", 3) + "KEEP void encode")),
        "-O1",
    );
    let head = Program::build(&sandbox, "app-new", &(BASE.to_owned() + &body("second", 1001)), "-O1");
    base.ingest(&sandbox, "base", &[1.0], &[("n / 7", 50), ("n << 2", 60)], "");
    head.ingest(&sandbox, "head", &[1.0], &[("n / 7", 52), ("n << 2", 60)], "");
    let rows = sandbox.objects("diff base-0 head-0");
    let expected = ["app-new app-old second first renamed", "app-new app-old scan null same"];
    assert_eq!(columns(&rows, "module base_module function base_function status"), expected);
    let rows = sandbox.objects("diff base-0 head-0 --by line");
    let expected = ["n / 7", "n << 2"].map(|text| format!("{} {} same", base.line(text), head.line(text)));
    assert_eq!(columns(&rows, "base_line head_line status"), expected);
}

#[test]
fn a_namesake_may_come_and_go() {
    let sandbox = Sandbox::new();
    let source = BASE.replace("KEEP void scan", "static KEEP void scan");
    sandbox.write(
        "other.c",
        "static __attribute__((noipa)) int scan(int n) { return n * 9; }\nint other(int n) { return scan(n) + 1; }",
    );
    Program::build(&sandbox, "app", &source, "-O1").ingest(&sandbox, "alone", &[1.0], &[("n << 2", 50)], "");
    sandbox.sh("gcc -O1 -c other.c");
    Program::build(&sandbox, "app", &source, "-O1 other.o").ingest(&sandbox, "both", &[1.0], &[("n << 2", 50)], "");
    assert_eq!(columns(&sandbox.objects("diff alone-0 both-0"), "function status delta"), ["scan [app.c] same 0"]);
    assert_eq!(columns(&sandbox.objects("set compare alone-0 both-0"), "relation"), ["equal"]);
}

#[test]
fn unlike_sides_are_warned_of() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", BASE, "-O1");
    program.ingest(&sandbox, "full", &[1.0], &[("n << 2 < scan(count)", 50)], "");
    sandbox.sh("gcc -no-pie -O1 -Wl,--build-id=0xabcdef0123456789 app.c -o app");
    let mut file = crate::support::perf_file::PerfFile::new(&[crate::support::perf_file::CPU_CLOCK]);
    file.comm("app").mmap(0x40_0000, 0x10_0000, 0, sandbox.path("app").to_str().unwrap());
    file.sample(&[program.address("n << 2"), 0xdead_0000], PERIOD);
    file.record(2, 0, file.fields().words(&[1, 7]));
    sandbox.write("poor.data", file.bytes());
    sandbox.pipa("ingest poor.data --run poor");
    sandbox.sh("sqlite3 pipa.db \"UPDATE _runs SET host = name\"");
    let warnings = sandbox.pipa("diff full-0 poor").stderr;
    for expected in [
        "understates the noise",
        "host: full-0 in the base, poor in the head",
        "lost samples make the weights too low: 0 in the base, 7 in the head",
        "complete stacks",
        "debug information for app: full in the base, symbols only in the head",
    ] {
        assert!(warnings.contains(expected), "{expected}: {warnings}");
    }
}

#[test]
fn the_edit_is_named_where_the_time_went_to_code_that_did_not_change() {
    let sandbox = Sandbox::new();
    for (side, call, samples) in [("base", "mix(n);", 200), ("head", "mix(n * 3);", 600)] {
        let program = Program::build(&sandbox, &format!("{side}/app"), &BASE.replace("mix(n);", call), "-O1");
        let costs = [("i * 3; < encode(count)", samples), ("n << 2 < scan(count)", 500)];
        program.ingest(&sandbox, side, &UNSTEADY, &costs, "");
    }
    let finding = sandbox.pipa("diff side=base side=head").stdout;
    let lines: Vec<&str> = finding.lines().map(str::trim).collect();
    assert_eq!(lines[1], "The edit at head/app.c:9 adds time in encode.");
    let edited = lines.iter().filter(|line| line.contains(" mix(n")).map(|line| line.replace(' ', ""));
    assert_eq!(edited.collect::<Vec<_>>(), ["-mix(n);│200.00ms", "+mix(n*3);│600.00ms"], "{finding}");
    assert!(lines.contains(&"head/app.c:5 in encode went from 200.00 ms to 600.00 ms:"), "{finding}");
}
