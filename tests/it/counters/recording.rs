//! Counters from the installed perf and sysstat.

use super::rows_of;
use crate::support::{Sandbox, json};

const PROGRAM: &str = "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
volatile long sink;
__attribute__((noinline)) void compute(void) { for (long i = 0; i < 150000000; i++) sink += i; }
__attribute__((noinline)) void touch(long bytes) { volatile char *p = malloc(bytes); for (long i = 0; i < bytes; i += 4096) p[i] = 1; }
int main(int count, char **words) { compute(); usleep(250000); touch(atol(words[1]) << 20); usleep(50000); }";

fn with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", PROGRAM);
    sandbox.sh("gcc -O1 -g app.c -o app");
    sandbox
}

#[test]
fn one_recording_of_perf_stat_gives_equal_rows_in_each_form_and_locale() {
    let sandbox = with_program();
    sandbox.sh("localedef -i de_DE -f UTF-8 ./de_DE.UTF-8");
    for flags in ["", "-I 100", "-a -A", "-a -A -I 100"] {
        sandbox.sh(&format!(
            "perf stat record {flags} -e page-faults,context-switches -o stat.data ./app 20 2>text
             $PIPA ingest -q stat.data --run binary --replace; $PIPA ingest -q text --run text --replace"
        ));
        assert!(
            sandbox.number("SELECT sum(value) FROM counters WHERE run = 'binary' AND counter = 'page-faults'") > 10.0
        );
        assert_eq!(rows_of(&sandbox, "text"), rows_of(&sandbox, "binary"), "{flags}");
        for (locale, form) in
            [("C", "-x,"), ("C", "-j"), ("de_DE.UTF-8", ""), ("de_DE.UTF-8", "-x,"), ("de_DE.UTF-8", "-j")]
        {
            let by_cpu = if flags.contains("-A") { "-A" } else { "" };
            sandbox.sh(&format!(
                "LOCPATH=$PWD LC_ALL={locale} perf stat {form} report {by_cpu} -i stat.data 2>form; $PIPA ingest -q form --run form --replace"
            ));
            assert_eq!(
                rows_of(&sandbox, "form"),
                rows_of(&sandbox, "binary"),
                "{flags} {locale} {form}: {}",
                sandbox.read("form")
            );
        }
    }
}

#[test]
fn one_recording_of_sysstat_gives_equal_rows_in_each_form() {
    let sandbox = Sandbox::new();
    sandbox.sh("/usr/lib/sysstat/sadc -S XALL 1 3 sa; localedef -i de_DE -f UTF-8 ./de_DE.UTF-8; export LOCPATH=$PWD
        LC_ALL=C sar -A -f sa >text; LC_ALL=de_DE.UTF-8 sar -A -f sa >german; sadf -d sa -- -A >csv; sadf -j sa -- -A >json
        for form in sa text german csv json; do $PIPA ingest -q $form --run $form; done");
    let expected = rows_of(&sandbox, "text");
    assert!(expected.len() > 500);
    for form in ["sa", "german", "csv", "json"] {
        let found = rows_of(&sandbox, form);
        let differing: Vec<_> = found
            .iter()
            .filter(|row| !expected.contains(row))
            .chain(expected.iter().filter(|row| !found.contains(row)))
            .collect();
        assert!(differing.is_empty(), "{form}: {differing:?}");
    }
    assert_eq!(sandbox.number("SELECT count(*) FROM diagnostics"), 0.0);
    let said = sandbox.sh("PATH= $PIPA ingest sa 2>&1 || [ $? = 2 ]");
    assert!(said.contains("install the package sysstat"), "{said}");
}

#[test]
fn record_keeps_the_programs_own_usage_and_memory_can_gate() {
    let sandbox = with_program();
    sandbox.sh("for size in 2 200; do $PIPA record -q --benchmark app --run $size -- ./app $size; done");
    let value = |run: &str, counter: &str| {
        sandbox.number(&format!("SELECT value FROM counters WHERE run = '{run}' AND counter = '{counter}'"))
    };
    assert!((2e6..8e6).contains(&value("2", "peak_memory")), "{}", value("2", "peak_memory"));
    assert!((209e6..220e6).contains(&value("200", "peak_memory")));
    assert!(value("2", "wall_time") > 300e6 + value("2", "user_time") / 2.0);
    assert!(value("2", "minor_faults") < 2000.0 && value("2", "voluntary_switches") >= 2.0);
    let gated = sandbox.try_pipa("diff 2 200 --fail-above peak_memory=10");
    assert_eq!(gated.status, Some(1));
    assert!(gated.stderr.contains("peak_memory is up"), "{}", gated.stderr);
    assert_eq!(sandbox.try_pipa("diff 200 2 --fail-above peak_memory=10").status, Some(0));
    assert!(sandbox.refusal("diff 2 200 --fail-above peak_memry=10").contains("peak_memory"));
}

#[test]
fn counters_that_were_collected_beside_a_profile_are_on_its_clock() {
    let sandbox = with_program();
    sandbox.sh("$PIPA record -q --counters --sar --run r -- ./app 400");
    assert_eq!(
        sandbox.rows("SELECT DISTINCT source FROM counters ORDER BY 1"),
        [json!(["perf-stat"]), json!(["rusage"]), json!(["sar"])]
    );
    assert_eq!(sandbox.cell("SELECT benchmark FROM runs"), "app 400");
    assert_eq!(sandbox.number("SELECT count(*) FROM diagnostics WHERE kind = 'unaligned_counters'"), 0.0);
    let faulting = sandbox.objects("query hot-functions-when -p counter=page-faults -p above=150");
    assert!(!faulting.is_empty() && faulting.iter().all(|row| row["function"] != "compute"), "{faulting:?}");
    assert!(
        sandbox
            .objects("query hot-functions-when -p counter=task-clock -p above=0")
            .iter()
            .any(|row| row["function"] == "compute")
    );
}

#[test]
fn a_signal_to_record_ends_the_recorder_and_the_program_and_leaves_no_file() {
    for signal in ["TERM", "HUP", "KILL"] {
        // Under nohup, the tests would pass on an ignored SIGHUP.
        Sandbox::new().sh(&format!(
            "mkdir scratch; export TMPDIR=$PWD/scratch
             env --default-signal=HUP $PIPA record -- sh -c 'echo $$ $PPID >pids; exec sleep 100' >/dev/null 2>&1 &
             until [ -s pids ]; do sleep 0.05; done; kill -{signal} $!
             is_running() {{ for pid in $(cat pids); do grep -qs '^State:.[^Z]' /proc/$pid/status && return; done; }}
             for _ in $(seq 200); do is_running || [ \"$(ls -A scratch)\" ] || exit 0; sleep 0.05; done; exit 1"
        ));
    }
}
