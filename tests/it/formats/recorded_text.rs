//! What the real `perf script` prints, against `perf report` and the recording itself.

use super::{diagnosed, stacks};
use crate::support::{RECORD, Sandbox, json};

const PROGRAM: &str = r#"#include <sys/prctl.h>
volatile long sink;
static inline __attribute__((always_inline)) void inner(long n) { for (long i = 0; i < n; i++) sink += i; }
__attribute__((noinline)) void leaf(long n) { volatile char frame[64]; frame[0] = 0; inner(n); }
__attribute__((noinline)) void caller(void) {
  leaf(15000000);
  sink = 0;
}
int main(int count, char **names) {
  for (int i = 1; i < count; i++) { prctl(PR_SET_NAME, names[i]); caller(); }
}
"#;

fn recorded(flags: &str, names: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.c", PROGRAM);
    // With `--show-round-events`, perf does not sort by time, and misses a mapping that another CPU recorded.
    let on_one_cpu = "taskset -c $(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)";
    sandbox.sh(&format!("gcc -O0 -g -no-pie p.c -o p && {on_one_cpu} {RECORD} -o perf.data {flags} ./p {names}"));
    sandbox
}

/// The samples of the whole recording, and of `leaf`.
fn reported(sandbox: &Sandbox) -> (i64, i64) {
    let report = sandbox.sh("perf report -i perf.data -q -n --no-children -g none --sort sym");
    let rows = report.lines().filter_map(|line| Some((line.split_whitespace().nth(1)?.parse::<i64>().ok()?, line)));
    let rows: Vec<_> = rows.collect();
    (rows.iter().map(|(count, _)| count).sum(), rows.iter().find(|(_, line)| line.contains("] leaf")).unwrap().0)
}

const COLUMNS: [&str; 17] = [
    "",
    "--header --ns",
    "--show-mmap-events --show-task-events --show-switch-events --show-round-events --show-lost-events",
    "-F +pid,+misc,+srcline",
    "-F +tod,+insn,+insnlen",
    "-F +srccode",
    "-F comm,pid,tid,cpu,time,event,ip,sym,dso",
    "-F comm,tid,time,ip,sym",
    "-F comm,tid,period,event,ip,sym,dso --header",
    "-F comm,event,ip,sym,symoff",
    "-F event,ip,sym,dso",
    "-F comm,tid,period,ip,sym,dso",
    "-F comm,pid,ip,sym,dso,srcline --header",
    "-F comm,ip,sym",
    "-F tid,ip,sym",
    "-F ip,sym",
    "-F time,period,ip,sym,dso --reltime",
];

fn every_choice_of_columns_gives_the_same_samples(flags: &str) {
    let names = ["x 1 [2] y", "#1: 2.000000:", "", "dd"];
    let sandbox =
        recorded(&format!("{flags} --sample-cpu -k mono --switch-events"), "'x 1 [2] y' '#1: 2.000000:' '' dd");
    let (all, in_leaf) = reported(&sandbox);
    for (run, columns) in COLUMNS.iter().enumerate() {
        sandbox.sh(&format!("perf script -i perf.data {columns} | $PIPA ingest - --run {run} --no-source --epm none"));
        let has = |column| !columns.starts_with("-F") || columns.contains('+') || columns.contains(column);
        let weight = if has("period") { all * 1_000_000 } else { all };
        let totals = sandbox.rows(&format!("SELECT samples, weight FROM events WHERE run = '{run}'"));
        assert_eq!(totals, [json!([all, weight])], "{flags} {columns}");
        let sql = format!("SELECT comm, count(*) FROM samples WHERE run = '{run}' AND function = 'leaf' GROUP BY 1");
        let threads = sandbox.rows(&sql);
        assert_eq!(threads.iter().map(|row| row[1].as_i64().unwrap()).sum::<i64>(), in_leaf, "{flags} {columns}");
        if has("comm") && has("id") {
            assert_eq!(threads.len(), names.len(), "{flags} {columns}: {threads:?}");
            assert!(threads.iter().all(|row| names.contains(&row[0].as_str().unwrap())), "{columns}: {threads:?}");
        }
        assert_eq!(diagnosed(&sandbox, "rejected_line"), json!(null), "{flags} {columns}");
    }
    sandbox.pipa("check");
}

#[test]
fn any_columns_without_call_chains() {
    every_choice_of_columns_gives_the_same_samples("");
}

#[test]
fn any_columns_with_call_chains() {
    every_choice_of_columns_gives_the_same_samples("-g");
}

#[test]
fn text_gives_the_instructions_and_call_sites_of_its_recording() {
    for (flags, forms) in [
        ("", ["", "-F comm,tid,time,period,ip,dso", "-F comm,tid,time,period,ip,dso --show-mmap-events"]),
        ("-g", ["", "-F comm,tid,time,period,ip,dso", "-F comm,tid,time,period,ip,sym,dso"]),
        ("--call-graph dwarf", ["", "--header -F +srcline,+uregs", "--no-inline"]),
    ] {
        let sandbox = recorded(flags, "p");
        sandbox.sh("perf buildid-list -i perf.data > ids && $PIPA ingest perf.data --run data");
        let epm = |run: &str| {
            let columns = "build_id, address, mnemonic, line, source, weight";
            sandbox.rows(&format!("SELECT {columns} FROM epm WHERE run = '{run}' AND function = 'leaf' ORDER BY 2"))
        };
        assert!(epm("data").len() > 5);
        let call = sandbox.sh("objdump -d p | sed -n 's/ *\\(.*\\):.*call.*<leaf>/0x\\1/p'");
        for form in forms {
            sandbox.sh(&format!(
                "perf script -i perf.data {form} | $PIPA ingest - --run text --replace --buildid-list ids"
            ));
            assert_eq!(epm("text"), epm("data"), "{flags} {form}");
            let callers = sandbox.rows(&format!(
                "SELECT DISTINCT f.line, f.address - {call} BETWEEN 0 AND 4 FROM samples s JOIN stack_frames f USING (stack_id)
                 WHERE s.run = 'text' AND s.function = 'leaf' AND f.function = 'caller'"
            ));
            assert_eq!(callers, if flags.is_empty() { vec![] } else { vec![json!([6, 1])] }, "{flags} {form}");
        }
    }
}

#[test]
fn overloads_that_perf_prints_alike_stay_apart() {
    let sandbox = Sandbox::new();
    let body = "{ for (volatile int i = 0; i < n; i = i + 1); }";
    sandbox.write(
        "p.cc",
        format!("void f(int n) {body}\nvoid f(long n) {body}\nint main() {{ f(30000000); f(30000000L); }}\n"),
    );
    sandbox.sh(&format!("g++ -g p.cc -o p && {RECORD} -o perf.data ./p && $PIPA ingest --run data"));
    sandbox.sh("perf script -i perf.data | $PIPA ingest - --run text");
    let epm = |run| {
        sandbox.rows(&format!("SELECT function, address, weight FROM epm WHERE run = '{run}' AND function LIKE 'f%' AND module = 'p' ORDER BY 2"))
    };
    assert!(epm("data").iter().any(|row| row[0] == "f(long)"));
    assert_eq!(epm("text"), epm("data"));
}

#[test]
fn without_the_binary_the_text_keeps_its_lines_and_inlined_frames() {
    let sandbox = recorded("--call-graph dwarf", "p");
    sandbox.sh("perf script -i perf.data -F +srcline > text && rm p && $PIPA ingest text");
    let found = stacks(&sandbox, "function = 'leaf'", "function || ':' || coalesce(line, '') || iif(inlined, '*', '')");
    let (heaviest, _) = found.iter().max_by_key(|(_, weight)| **weight).unwrap();
    assert!(heaviest.ends_with("main:10;caller:6;leaf:4;inner:3*"), "{heaviest}");
}
