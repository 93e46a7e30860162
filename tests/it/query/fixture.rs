//! One small history that has every kind of run, and ways to compare engines on it.

use std::sync::LazyLock;

use itertools::Itertools;

use crate::counters::{SAR, STAT_TEXT};
use crate::formats::oprofile::sample_file;
use crate::support::perf_file::{CYCLES, INSTRUCTIONS, PerfFile};
use crate::support::{RECORD, Sandbox, Value};

const PROGRAM: &str = "volatile unsigned long sink;
static inline void step(unsigned long i) { sink += i * i; }
__attribute__((noinline)) void hot(void) { for (unsigned long i = 0; i < 30000000; i++) step(i); }
__attribute__((noinline)) void warm(void) { for (unsigned long i = 0; i < 9000000; i++) sink ^= i; }
__attribute__((noinline)) void cold(void) { sink = 1; }
int main(void) { hot(); warm(); cold(); return 0; }
";
const FILES: [&str; 6] = ["pipa.db", "work", "work.c", "a.data", "b.data", "odd.folded"];

/// A sandbox whose database has these runs, oldest first:
///
/// - `real`, recorded by perf, with counters that give every finding; `counts`, from gcov; `odd`, folded stacks with awkward names;
/// - `labelled`, a pprof profile; `histogram`, an OProfile session;
/// - `b` (commit bbb222, label fleet=yes): cycles 500 in `hot` and 300 in `cold`;
/// - `a` (commit aaa111, label fleet=yes): cycles 600 in `hot` on thread 100 and 200 in `warm` on thread 101,
///   instructions 300 and 400. `main` calls them all.
///
/// The comparison `change` is of `b` and `a`. `work`, its source and the recordings `a.data` and `b.data` are there too.
pub fn history() -> Sandbox {
    static CONTENTS: LazyLock<[Vec<u8>; 6]> = LazyLock::new(|| {
        let sandbox = record();
        FILES.map(|name| std::fs::read(sandbox.path(name)).unwrap())
    });
    let sandbox = Sandbox::new();
    FILES.iter().zip(&*CONTENTS).for_each(|(name, content)| sandbox.write(name, content));
    sandbox
}

fn record() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("work.c", PROGRAM);
    sandbox
        .sh("gcc -O1 -g -fno-omit-frame-pointer -no-pie work.c -o work; gcc --coverage work.c -o counted; ./counted");
    let address = |name| u64::from_str_radix(&sandbox.sh(&format!("nm work | grep ' {name}$'"))[..16], 16).unwrap();
    let [hot, warm, cold, main] = ["hot", "warm", "cold", "main"].map(address);
    let constructed = |name: &str, events: &[(u32, u64)], samples: &[(u64, u32, u64, u64)]| {
        let mut file = PerfFile::new(events);
        file.comm("work").mmap(0x40_0000, 0x1_0000, 0, sandbox.path("work").to_str().unwrap());
        for &(event, tid, leaf, period) in samples {
            file.event = event;
            file.task(100, tid).sample(&[leaf, main + 9], period);
        }
        sandbox.write(name, file.bytes());
    };
    let a = [(0, 100, hot, 250), (0, 100, hot, 350), (0, 101, warm, 200), (1, 100, hot, 300), (1, 101, warm, 400)];
    constructed("a.data", &[CYCLES, INSTRUCTIONS], &a);
    constructed("b.data", &[CYCLES], &[(0, 100, hot, 500), (0, 100, cold, 300)]);
    sandbox.write("odd.folded", "main;it's \"quoted\", é 3\nmain;=cmd|x 2\nMain;main;Main 1\n");
    let image = "session/samples/current/{root}/work/{dep}/{root}/work";
    let [hot, main] = [hot, main].map(|address| address - 0x40_0000);
    sandbox.write(&format!("{image}/CYCLES.1000.0.all.all.all"), sample_file(false, 72, &[(hot, 7)]));
    sandbox.write(
        &format!("{image}/{{cg}}/{{root}}/work/CYCLES.1000.0.all.all.all"),
        sample_file(false, 72, &[(main << 32 | hot, 5)]),
    );
    sandbox.write("sar.txt", SAR);
    sandbox.write("stat.txt", STAT_TEXT.replace("2,000.00", "0.20"));
    sandbox.sh(&format!(
        "{RECORD} -g -o real.data ./work
         $PIPA ingest real.data --run real
         $PIPA ingest sar.txt --into real; $PIPA ingest stat.txt --into real
         $PIPA ingest counted-work.gcda --run counts
         $PIPA export real --format pprof -o real.pb.gz; $PIPA ingest real.pb.gz --run labelled
         $PIPA ingest session --run histogram --symfs .
         $PIPA ingest odd.folded --run odd
         $PIPA ingest b.data --run b --commit bbb222 --label fleet=yes
         $PIPA ingest a.data --run a --commit aaa111 --label fleet=yes
         $PIPA diff b a --save change"
    ));
    sandbox
}

pub fn query(sql: &str, flags: &str) -> String {
    format!("query {} {flags}", shlex::try_quote(sql).unwrap())
}

/// The texts of one column.
pub fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().unwrap().to_owned()).collect()
}

pub fn relations(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.objects("schema"), "relation").into_iter().dedup().collect()
}

/// SQL to follow FROM. A histogram's frames belong to no row of `stacks`, so not every export has them.
pub fn reachable(relation: &str) -> &str {
    if relation == "stack_frames" { "stack_frames where stack_id in (select stack_id from stacks)" } else { relation }
}

/// A command for each named query, with values under which it finds rows in `history`.
pub fn named_queries(sandbox: &Sandbox) -> Vec<String> {
    let command = |query: &Value| {
        let (name, parameters) = (query["name"].as_str().unwrap(), query["parameters"].as_str().unwrap());
        let value = |parameter: &str| match (parameter.split_once('=').unwrap().0, name) {
            ("run", "cycles-per-instruction") | ("a" | "head", _) => Some("a"),
            ("percent", "finding-idle" | "finding-multiplexing") => Some("100"),
            ("percent" | "repeats" | "above", _) => Some("0"),
            ("counter", _) => Some("%user"),
            ("run", "time-per-execution" | "hot-functions-when") => Some("real"),
            ("run", _) if name.starts_with("finding-") => Some("real"),
            ("run", _) => Some("fleet=yes"),
            ("b" | "base", _) => Some("b"),
            ("coverage", _) => Some("counts"),
            ("function", "callees") => Some("main"),
            ("function", "callers" | "caller-paths" | "trend") => Some("hot"),
            _ => None,
        };
        let given = parameters.split(' ').filter_map(|it| Some(format!("-p {}={}", it.split_once('=')?.0, value(it)?)));
        format!("query {name} {}", given.format(" "))
    };
    sandbox.objects("queries").iter().map(command).collect()
}

/// `run` takes a command's arguments and gives its rows from another engine.
pub fn assert_named_queries_agree(sandbox: &Sandbox, run: impl Fn(&str) -> Vec<Value>) {
    for command in named_queries(sandbox) {
        assert_eq!(comparable(run(&command)), comparable(sandbox.objects(&command)), "{command}");
    }
}

/// Stack ids differ in a dataset, so the relations that have them are compared through joins.
pub fn assert_relations_agree(sandbox: &Sandbox, run: impl Fn(&str) -> Vec<Value>) {
    let whole = relations(sandbox).into_iter().map(|relation| format!("select * from {}", reachable(&relation)));
    let joined = [
        "select s.run, s.time_ns, s.weight, f.* from samples s join stack_frames f on f.stack_id = s.stack_id",
        "select k.*, s.time_ns from samples s join stacks k on k.stack_id = s.stack_id",
    ];
    for sql in whole.chain(joined.map(str::to_owned)) {
        let [ours, theirs] = [sandbox.objects(&query(&sql, "")), run(&query(&sql, ""))].map(|mut rows| {
            rows.iter_mut().for_each(|row| drop(row.as_object_mut().unwrap().shift_remove("stack_id")));
            comparable(rows).into_iter().sorted().collect_vec()
        });
        assert_eq!(theirs, ours, "{sql}");
        // No run has these: they need a branch recorder, a JIT, a merge, value profiling, a symbol with two names,
        // measured rounds and an edit.
        let is_unfilled = ["branches", "tier_costs", "run_origins", "coverage_values", "function_aliases"]
            .iter()
            .chain(&["observations", "comparison_causes"])
            .any(|name| sql.ends_with(name));
        assert!(is_unfilled || !ours.is_empty(), "{sql} compares nothing with nothing");
    }
}

/// Engines may add up reals in another order.
fn comparable(rows: Vec<Value>) -> Vec<String> {
    let cell = |(name, value): (&String, &Value)| match value.as_f64() {
        Some(real) if value.is_f64() => format!("{name}={real:.11e}"),
        _ => format!("{name}={value}"),
    };
    rows.iter().map(|row| row.as_object().unwrap().iter().map(cell).join(" ")).collect()
}

/// Six hosts, which know different functions of one binary, export to `location` at once. Two of them
/// also hold one same run. `environment` is what bash must export first.
#[cfg(feature = "datafusion")]
pub fn assert_hosts_share(sandbox: &Sandbox, location: &str, environment: &str) {
    sandbox.sh(&format!(
        "{environment}
         for host in 1 2 3; do
           for data in a b; do $PIPA --db $data$host.db ingest $data.data --run $data$host --debug-dir . --source-dir .; done
         done
         $PIPA --db a1.db ingest odd.folded --run both; $PIPA --db b3.db ingest odd.folded --run both
         for database in [ab]?.db; do $PIPA --db $database export --format parquet -o {location} & pids+=($!); done
         for pid in ${{pids[@]}}; do wait $pid; done"
    ));
    let rows = |sql: &str| {
        let csv =
            sandbox.sh(&format!("{environment}\n$PIPA {}", query(sql, &format!("--dataset {location} --format csv"))));
        csv.lines().skip(1).join(" ")
    };
    assert_eq!(rows("select run from runs order by 1"), "a1 a2 a3 b1 b2 b3 both");
    assert_eq!(rows("select count(*) from modules where module = 'work'"), "1");
    assert_eq!(rows("select distinct function from instructions where function <> 'main' order by 1"), "cold hot warm");
    for key in ["address from instructions", "address, symbol from functions", "file, line from source_lines"] {
        let repeated = format!(
            "select count(*) - (select count(*) from (select distinct build_id, {key}) d) from (select {key}) t"
        );
        assert_eq!(rows(&repeated), "0", "{key}");
    }
    let through_stacks =
        "select f.function, sum(s.weight) from samples s join stack_frames f on f.stack_id = s.stack_id
        where s.event = 'cycles' group by 1 order by 1";
    assert_eq!(rows(through_stacks), "cold,900 hot,3300 main,4800 warm,600");
}

/// Two machines export results and a comparison of one name. `export` and `read` are the flags that name the place.
pub fn assert_machines_keep_their_results(sandbox: &Sandbox, export: &str, read: &str) {
    sandbox.write("bench.txt", "goos: linux\nBenchmarkParse-2 \t 10\t 5 ns/op\nBenchmarkParse-2 \t 10\t 7 ns/op\n");
    sandbox.sh(&format!(
        "for host in small large; do
           export PIPA_DB=$host.db
           $PIPA ingest bench.txt --host $host
           for side in 1 2; do echo \"main;$host $side\" | $PIPA ingest - --run $host$side --host $host --benchmark app; done
           $PIPA diff ${{host}}1 ${{host}}2 --save nightly; $PIPA rm ${{host}}1 ${{host}}2; $PIPA export {export}
         done"
    ));
    let rows = |sql: &str| sandbox.pipa(&query(sql, &format!("{read} --format csv"))).stdout.lines().skip(1).join(" ");
    assert_eq!(
        rows("select testbed, value from observations order by 1, 2"),
        "large,5.0 large,7.0 small,5.0 small,7.0"
    );
    let functions = "select testbed, function from comparison_rows where comparison = 'nightly' and level = 'function' and delta > 0";
    assert_eq!(rows(&format!("{functions} order by 1")), "large,large small,small");
    sandbox.pipa(&format!("rm host=large {}", read.replace("--engine postgres --server", "--postgres")));
    assert_eq!(rows("select distinct testbed from observations"), "small");
}
