//! The filters that choose samples by task, time and module.

use super::{columns, folded};
use crate::support::perf_file::{CYCLES, PerfFile};
use crate::support::{Sandbox, json, shared};

const SECOND: u64 = 1_000_000_000;
const APP: u64 = 0x1100;
const LIBZ: u64 = 0x2100;

/// One sample a second from 10 s on the clock. Each weighs another power of two, so a total tells which passed.
///
/// | Weight | pid | tid | Thread | CPU | Module |
/// |---|---|---|---|---|---|
/// | 1 | 100 | 100 | server | 0 | app |
/// | 2 | 100 | 101 | pool-1 | 1 | app |
/// | 4 | 100 | 102 | pool-2 | 2 | libz.so |
/// | 8 | 200 | 200 | client | 3 | app |
/// | 16 | 200 | 201 | pool-3 | 0 | libz.so |
/// | 32 | 100 | 101 | renamed | 1 | app |
/// | 64 | 300 | 300 | | 5 | app |
fn recorded() -> Sandbox {
    let mut file = PerfFile::new(&[CYCLES]);
    let samples = [
        (100, 100, "server", 0, APP),
        (100, 101, "pool-1", 1, APP),
        (100, 102, "pool-2", 2, LIBZ),
        (200, 200, "client", 3, APP),
        (200, 201, "pool-3", 0, LIBZ),
        (100, 101, "renamed", 1, APP),
        (300, 300, "", 5, APP),
    ];
    for pid in [100, 200, 300] {
        file.task(pid, pid).mmap(0x1000, 0x1000, 0, "/gone/app").mmap(0x2000, 0x1000, 0, "/gone/libz.so.1.3");
    }
    for (index, (pid, tid, name, cpu, address)) in samples.into_iter().enumerate() {
        file.task(pid, tid);
        if !name.is_empty() {
            file.comm(name);
        }
        (file.cpu, file.time) = (cpu, (10 + index as u64) * SECOND);
        file.sample(&[address, APP + 1], 1 << index);
    }
    let sandbox = Sandbox::new();
    sandbox.write("perf.data", file.bytes());
    sandbox.pipa("ingest --run all");
    sandbox
}

fn total(sandbox: &Sandbox, filters: &str) -> i64 {
    sandbox.objects(&format!("top {filters}")).iter().map(|row| row["self_weight"].as_i64().unwrap()).sum()
}

#[test]
fn values_are_alternatives_kinds_must_all_pass_and_exclusion_wins() {
    let sandbox = recorded();
    for (filters, expected) in [
        ("--cpu 0", 1 + 16),
        ("--cpu 2-3,5", 4 + 8 + 64),
        ("--cpu 0-2 --exclude-cpu 1", 1 + 4 + 16),
        ("--pid 200 --include-pid 300", 8 + 16 + 64),
        ("--pids 100,200 --exclude-pid 100", 8 + 16),
        ("--tid 101", 2 + 32),
        ("--exclude-tid 101,300", 1 + 4 + 8 + 16),
        ("--include-process-name erv", 1 + 2 + 4 + 32),
        ("--exclude-process-name '^server$'", 8 + 16),
        ("--comm pool", 2 + 4 + 16),
        ("--include-thread-name pool --comm client --exclude-thread-name '2$'", 2 + 8 + 16),
        ("--exclude-thread-name pool", 1 + 8 + 32),
        ("--comm pool --pid 100 --cpu 2", 4),
        ("--module libz.so", 4 + 16),
        ("--dso /usr/lib/libz.so.1", 4 + 16),
        ("--exclude-module libz.so --pid 200", 8),
    ] {
        assert_eq!(total(&sandbox, filters), expected, "{filters}");
    }
    let shares = columns(&sandbox, "top --by module --tid 100,102", &["module", "self_pct", "total_pct"]);
    assert_eq!(shares, json!([["libz.so", 80.0, 80.0], ["app", 20.0, 100.0]]));
}

#[test]
fn a_time_range_has_its_start_and_not_its_end() {
    let sandbox = recorded();
    assert_eq!(sandbox.cell("SELECT min(time_ns) FROM samples"), 0);
    for (range, expected) in
        [("1..3", 2 + 4), ("..1001ms", 1 + 2), ("5s..", 32 + 64), ("0.5-1.5", 2), ("0,1 --time 6..7", 1 + 64)]
    {
        assert_eq!(total(&sandbox, &format!("--time {range}")), expected, "{range}");
    }
}

#[test]
fn a_filter_file_has_ranges_for_all_for_processes_and_for_threads() {
    let sandbox = recorded();
    let with = |lines: &str| {
        sandbox.write("ranges", format!("CLOCK perf\n{}\n", lines.replace('s', "000000000").replace("; ", "\n")));
        "--filter-file ranges"
    };
    for (lines, expected) in [
        ("GLOBAL_BEGIN 11s; GLOBAL_END 13s; GLOBAL_BEGIN 16s", 2 + 4 + 64),
        ("GLOBAL_END 9s; GLOBAL_BEGIN 10s; GLOBAL_BEGIN 11s; GLOBAL_END 12s; GLOBAL_END 15s", 1 + 2),
        ("GLOBAL_BEGIN 13s; GLOBAL_END 14s; GLOBAL_BEGIN 11s; GLOBAL_END 15s", 2 + 4 + 8 + 16),
        ("PROCESS_BEGIN 100 11s; PROCESS_BEGIN 200 14s; PROCESS_END 100 15s", 2 + 4 + 16),
        ("THREAD_BEGIN 101 0; THREAD_BEGIN 201 0; PROCESS_BEGIN 100 0; GLOBAL_BEGIN 12s", 32),
    ] {
        assert_eq!(total(&sandbox, with(lines)), expected, "{lines}");
    }
    assert!(sandbox.pipa(&format!("top {}", with("GLOBAL_BEGIN 0; GLOBAL_EDN 1s"))).stderr.contains("ignored line 3"));
    for (lines, said) in [
        ("GLOBAL_BEGIN 12s; GLOBAL_END 12s", "line 3: GLOBAL_END at 12000000000 is not after"),
        ("GLOBAL_BEGIN 1.5", "line 2: 1.5 is not a whole number"),
        ("THREAD_BEGIN 12s", "THREAD_BEGIN ID NANOSECONDS"),
        ("GLOBAL_END 1", "has no range"),
        ("GLOBAL_BEGIN 17s", "from 10000000000 to 16000000000 ns"),
    ] {
        let refusal = sandbox.refusal(&format!("top {}", with(lines)));
        assert!(refusal.contains(said), "{refusal}");
    }
    sandbox.write(
        "ranges",
        "\u{feff}clock Perf\r\n\r\n# start-up\r\n global_begin\t11000000000 \r\nGlobal_End 12000000000",
    );
    assert_eq!(total(&sandbox, "--filter-file ranges"), 2);
    sandbox.write("ranges", "GLOBAL_BEGIN 0\n");
    assert!(sandbox.refusal("top --filter-file ranges").contains("clock is perf, and the filter file's is monotonic"));
}

#[test]
fn aggregated_threads_take_the_pattern_and_the_first_reported_ids() {
    let sandbox = recorded();
    let threads =
        |flags: &str| columns(&sandbox, &format!("top --by thread {flags}"), &["pid", "tid", "comm", "self_weight"]);
    let grouped =
        threads("--comm pool --aggregate-threads pool --aggregate-threads 'pool-[13]' --aggregate-threads 'p.*'");
    assert_eq!(grouped, json!([[100, 101, "pool-[13]", 2 + 16], [100, 102, "p.*", 4]]));
    let late = threads("--comm 'pool-[23]' --aggregate-threads 'pool-.'");
    assert_eq!(late, json!([[100, 102, "pool-.", 4 + 16]]));
}

#[test]
fn a_filter_that_leaves_nothing_or_is_malformed_says_why() {
    let sandbox = recorded();
    for (filters, said) in [
        ("--pid 7", "(--pid 7) leave no samples of run all: none is of a chosen process; the pids are 100, 200, 300"),
        ("--comm sever", "did you mean server?"),
        ("--module zlib", "the modules are app, libz.so"),
        ("--time 7..", "the last sample is at 6.000s"),
        ("--pid 300 --module libz.so", "none that passes the other filters is in a chosen module"),
        ("--remove-method .", "none has a frame left"),
        ("--cpu 3-1", "CPU 3-1: the range ends before it starts"),
        ("--exclude-tid main", "tid main: expected a number"),
        ("--time 5", "--time 5: expected FROM..TO"),
        ("--time 2..1", "must end after it starts"),
        ("--focus 'f(x'", "--focus 'f(x': not a regular expression: unclosed group"),
        ("--filter-file absent", "absent: No such file"),
    ] {
        let refusal = sandbox.refusal(&format!("top {filters}"));
        assert!(refusal.contains(said), "{filters}: {refusal}");
    }
}

#[test]
fn a_filter_that_the_format_cannot_answer_says_why() {
    let sandbox = folded(&[("a", "main;f 10\n")]);
    for (filter, lacking) in [
        ("--cpu 0", "CPUs"),
        ("--exclude-pid 1", "process ids"),
        ("--comm x", "thread names"),
        ("--aggregate-threads x", "thread names"),
        ("--time 0..1", "times"),
    ] {
        assert!(sandbox.refusal(&format!("top {filter}")).contains(&format!("folded profile has no {lacking}")));
    }
    sandbox.sh("echo 'int main() {}' > a.c; gcc --coverage a.c; ./a.out; $PIPA ingest a.gcda");
    assert!(sandbox.refusal("top --focus main").contains("execution counts have no samples to filter"));
}

#[test]
fn a_histogram_is_filtered_by_module_and_not_by_stack_or_time() {
    let Some(corpus) = shared("corpus/oprofile") else { return };
    let sandbox = Sandbox::new();
    sandbox.pipa(&format!("ingest {0}/session-user.tar.gz --symfs {0}/root", corpus.display()));
    let own = "SELECT function, self_samples FROM function_nodes WHERE module = 'opdemo' ORDER BY 2 DESC LIMIT 2";
    assert_eq!(columns(&sandbox, "top --module opdemo -n 2", &["function", "self_samples"]), json!(sandbox.rows(own)));
    let rows = sandbox.objects("callgraph --module opdemo");
    let callees: Vec<_> = rows.iter().filter(|row| row["role"] == "callee").collect();
    assert!(!callees.is_empty() && callees.iter().all(|row| row["module"] == "opdemo"));
    assert!(sandbox.refusal("top --focus main").contains("a histogram has no stacks"));
    assert!(sandbox.refusal("top --time 0..1").contains("a histogram has no times"));
    assert!(sandbox.refusal("top --cpu 0").contains("--separate-cpu"));
}

#[test]
fn an_export_keeps_the_times_and_says_that_it_is_filtered() {
    let sandbox = recorded();
    assert!(sandbox.pipa("export --tid 101 --format csv -o tables").stderr.contains("filters: --tid 101"));
    let read = |table: &str, sql: &str| {
        sandbox.sh(&format!("sqlite3 :memory: '.import --csv tables/{table}.csv t' \"{sql}\""))
    };
    assert_eq!(read("samples", "SELECT time_ns, weight FROM t"), "1000000000|2\n5000000000|32\n");
    assert_eq!(read("run_labels", "SELECT key, ltrim(value, char(39)) FROM t"), "filters|--tid 101\n");
    assert_eq!(read("diagnostics", "SELECT count FROM t WHERE kind = 'dropped_samples'"), "5\n");
}

#[cfg(feature = "datafusion")]
#[test]
fn a_filtered_dataset_does_not_pass_for_the_whole_run() {
    let sandbox = recorded();
    sandbox.pipa("export --tid 101 --format parquet -o set");
    let sql = "SELECT value, sum(weight) AS weight FROM samples JOIN stack_frames USING (stack_id)
               JOIN run_labels USING (run) WHERE depth = 0 AND key = 'filters' GROUP BY value";
    let found = columns(&sandbox, &format!("query \"{sql}\" --dataset set"), &["value", "weight"]);
    assert_eq!(found, json!([["--tid 101", 2 + 32]]));
    assert!(sandbox.refusal("export --format parquet -o set").contains("other filters (--tid 101)"));
}
