//! Heap profilers, on a program whose allocations are known, and against the profilers' own reports.

use crate::support::{Sandbox, Value, json};

/// `churn` allocates 3,000,000 bytes in small blocks, `keep` holds 500,000 to the end, and `burst` adds 2,000,000.
const PROGRAM: &str = "#include <stdlib.h>
void *volatile sink;
__attribute__((noinline)) void churn(int n) {
  for (int i = 0; i < n; i++) { sink = malloc(1000); free(sink); }
}
static inline __attribute__((always_inline)) void *grab(void) { return malloc(100000); }
__attribute__((noinline)) void keep(void) {
  for (int i = 0; i < 5; i++) sink = grab();
}
__attribute__((noinline)) void burst(void) {
  sink = calloc(1, 2000000); free(sink);
}
int main(void) { churn(3000); keep(); burst(); return 0; }
";

const HEAPTRACK: &str = "heaptrack -o recording ./app >/dev/null 2>&1; mv recording.* profile";
const RAW_HEAPTRACK: &str = "heaptrack --raw -o recording ./app >/dev/null 2>&1; mv recording.* profile";
const MASSIF: &str = "valgrind -q --tool=massif --massif-out-file=profile ./app";
const DHAT: &str = "valgrind -q --tool=dhat --dhat-out-file=profile ./app";

fn built(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", source);
    sandbox.sh("gcc -O1 -g app.c -o app");
    sandbox
}

fn weights(sandbox: &Sandbox, run: &str, event: &str) -> Value {
    let rows = sandbox.rows(&format!(
        "SELECT function, self_weight FROM function_nodes WHERE run = '{run}' AND event = '{event}' AND module = 'app'
         AND self_weight > 0 ORDER BY 1"
    ));
    rows.into()
}

#[test]
fn every_profiler_finds_the_same_bytes_on_the_same_lines() {
    let sandbox = built(PROGRAM);
    for (run, record) in [("heaptrack", HEAPTRACK), ("raw", RAW_HEAPTRACK), ("massif", MASSIF), ("dhat", DHAT)] {
        sandbox.sh(&format!("{record}; $PIPA ingest -q profile --run {run}"));
        assert_eq!(weights(&sandbox, run, "in_use_bytes"), json!([["burst", 2_000_000], ["keep", 500_000]]), "{run}");
        let lines = sandbox.objects(&format!("top {run} --by line --event in_use_bytes"));
        assert_eq!([&lines[0]["line"], &lines[1]["line"]], [11, 6], "{run}");
        assert!(lines[0]["source"].as_str().unwrap().contains("calloc"), "{run}");
        if run != "massif" {
            assert_eq!(weights(&sandbox, run, "allocations"), json!([["burst", 1], ["churn", 3000], ["keep", 5]]));
            assert_eq!(weights(&sandbox, run, "allocated_bytes")[1], json!(["churn", 3_000_000]));
            assert_eq!(weights(&sandbox, run, "leaked_bytes"), json!([["keep", 500_000]]));
        }
        for view in ["top", "annotate keep", "callgraph", "flamegraph -o f.svg", "report -o r.html"] {
            let shown = sandbox.pipa(&format!("{view} {run}")).stdout;
            assert!(view != "top" || shown.contains("MiB") && !shown.contains("samples"), "{shown}");
        }
    }
    assert_eq!(sandbox.cell("SELECT sum(partial) FROM runs"), 0);
    assert_eq!(sandbox.number("SELECT sum(abs(delta)) FROM diff('massif', 'dhat')"), 0.0);
    sandbox.pipa("check");
}

#[test]
fn totals_are_those_of_heaptrack_print_and_ms_print() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.cpp",
        "#include <map>\n#include <string>\n#include <vector>\nstd::map<int, std::string> *kept;
         int main() { kept = new std::map<int, std::string>; std::vector<std::string> all;
           for (int i = 0; i < 3000; i++) { all.emplace_back(20 + i % 300, 'x'); if (i % 3) (*kept)[i % 700] = all.back() + \"y\"; } }",
    );
    sandbox.sh("g++ -O1 -g app.cpp -o app; heaptrack -o h ./app >/dev/null 2>&1; $PIPA ingest -q h.* --run h");
    let total = |run: &str, event: &str| {
        sandbox.number(&format!("SELECT weight FROM events WHERE run = '{run}' AND event = '{event}'"))
    };
    for (cost, event) in [
        ("allocations", "allocations"),
        ("temporary", "temporary_allocations"),
        ("peak", "in_use_bytes"),
        ("leaked", "leaked_bytes"),
    ] {
        let by_heaptrack = sandbox.sh(&format!(
            "heaptrack_print h.* --flamegraph-cost-type {cost} -F stacks >/dev/null; awk '{{ sum += $NF }} END {{ print sum }}' stacks"
        ));
        // heaptrack takes the release of the very first block for a temporary allocation.
        let allowed = if cost == "temporary" { 1.0 } else { 0.0 };
        assert!(
            (total("h", event) - by_heaptrack.trim().parse::<f64>().unwrap()).abs() <= allowed,
            "{event}: {by_heaptrack}"
        );
    }
    assert_eq!(
        sandbox.cell("SELECT count(*) FROM function_nodes WHERE function LIKE 'operator new%' AND self_weight > 0"),
        0
    );
    let by_ms_print = sandbox.sh(&format!(
        "{MASSIF}; $PIPA ingest -q profile --run m; ms_print profile >listing
         awk -v peak=$(grep -o '[0-9]* (peak)' listing | cut -d' ' -f1) 'NF == 6 && $1 == peak {{ print $4 }}' listing | tr -d ,"
    ));
    assert_eq!(total("m", "in_use_bytes"), by_ms_print.trim().parse::<f64>().unwrap());
}

#[test]
fn a_stripped_program_gets_its_lines_from_a_debug_file() {
    let sandbox = built(PROGRAM);
    sandbox.sh("mkdir debug; objcopy --only-keep-debug app debug/app.debug; strip app");
    for (run, record) in [("heaptrack", HEAPTRACK), ("massif", MASSIF), ("dhat", DHAT)] {
        sandbox.sh(&format!("{record}; $PIPA ingest -q profile --run {run} --debug-dir debug"));
        let first = sandbox.objects(&format!("top {run} --by line --event in_use_bytes")).swap_remove(0);
        assert_eq!((&first["function"], &first["line"]), (&json!("burst"), &json!(11)), "{run}");
    }
}

#[test]
fn a_gate_fails_on_more_bytes_and_names_the_edit() {
    let sandbox = Sandbox::new();
    for (run, size) in [("base", "1000"), ("head", "1100")] {
        sandbox.write("app.c", PROGRAM.replace("malloc(1000)", &format!("malloc({size})")));
        sandbox.sh(&format!("gcc -O1 -g app.c -o app; {DHAT}; $PIPA ingest -q profile --run {run}"));
    }
    let compared = sandbox.try_pipa("diff base head --fail-above 2");
    assert_eq!(compared.status, Some(1), "{}", compared.stdout);
    assert!(compared.stdout.contains("app.c:4") && compared.stdout.contains("KiB"), "{}", compared.stdout);
    assert!(compared.stdout.starts_with("More memory: allocated_bytes +5.45%"), "{}", compared.stdout);
    assert!(compared.stdout.contains("adds bytes in churn"), "{}", compared.stdout);
    assert_eq!(
        sandbox.try_pipa("diff base head --fail-above allocations=0 --fail-above in_use_bytes=0").status,
        Some(0)
    );
    assert_eq!(sandbox.try_pipa("diff base head --event allocations --fail-above alloc_space=2").status, Some(1));
    assert_eq!(sandbox.try_pipa("diff base head --event allocations --fail-above 0").status, Some(0));
}

#[test]
fn a_file_that_is_cut_short_is_partial_or_refused() {
    let sandbox = built(PROGRAM);
    sandbox.sh(&format!("{HEAPTRACK}; (zstd -dc profile || gzip -dc profile) >whole; head -n 200 whole >h; {MASSIF}; head -n -2 profile >m"));
    for file in ["h", "m"] {
        sandbox.pipa(&format!("ingest {file} --run {file}"));
    }
    assert_eq!(sandbox.cell("SELECT sum(partial) FROM runs"), 2);
    sandbox.sh(&format!("{DHAT}; head -n -3 profile >d; sed '1s/ 3$/ 9/' whole >new"));
    assert!(sandbox.refusal("ingest d").contains("incomplete"));
    assert!(sandbox.refusal("ingest new").contains("version 9"));
}

#[test]
fn a_heap_that_only_grows_has_its_last_size() {
    let sandbox = built(
        "#include <stdlib.h>\nvoid *volatile sink;\nint main(void) { for (int i = 0; i < 15; i++) sink = malloc(4000); }",
    );
    sandbox.sh(&format!("{MASSIF}; $PIPA ingest -q profile"));
    assert_eq!(sandbox.cell("SELECT weight FROM events"), 60_000);
}

#[test]
fn node_and_go_answer_to_the_common_names() {
    let sandbox = Sandbox::new();
    sandbox.write("app.js", "globalThis.kept = [];\nfunction keep() { for (let i = 0; i < 400; i++) kept.push(new Array(10000).fill(i)); }\nkeep();");
    sandbox.sh("node --heap-prof --heap-prof-interval 32768 --heap-prof-name profile app.js; $PIPA ingest -q profile --run node");
    let first = sandbox.objects("top node --event in_use_bytes").swap_remove(0);
    assert_eq!(first["function"], "keep");
    assert!((25e6..40e6).contains(&first["self_weight"].as_f64().unwrap()), "{first}");

    sandbox.write(
        "main.go",
        "package main\nimport (\"os\"; \"runtime\"; \"runtime/pprof\")\nvar kept []byte\nfunc main() {
         for i := 0; i < 62500; i++ { kept = make([]byte, 64) }
         runtime.GC(); file, _ := os.Create(\"profile\"); pprof.Lookup(\"allocs\").WriteTo(file, 0) }\n",
    );
    sandbox.sh("go build -o app main.go; ./app; $PIPA ingest -q profile --run go");
    let rows = sandbox.rows("SELECT common_name, event, evidence FROM events WHERE run = 'go' ORDER BY 1 LIMIT 2");
    assert_eq!(
        rows,
        [json!(["allocated_bytes", "alloc_space", "scaled"]), json!(["allocations", "alloc_objects", "scaled"])]
    );
    // One allocation in 512 KiB is sampled, which is one in 8,192 of these.
    assert_eq!(sandbox.number("SELECT sample_weight FROM events WHERE event = 'alloc_space'"), 524_288.0);
    assert!(sandbox.number("SELECT sample_weight FROM events WHERE event = 'alloc_objects'") > 4000.0);
    assert_eq!(sandbox.objects("top go --event allocated_bytes"), sandbox.objects("top go --event alloc_space"));
}
