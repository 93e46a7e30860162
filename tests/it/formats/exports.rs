//! pprof, folded and dot files, read again by us and by their own tools.

use super::{ingested, stacks};
use crate::support::{RECORD, Sandbox, shared};

const PROGRAM: &str = "volatile long sink;
static inline __attribute__((always_inline)) void inner(void) { for (long i = 0; i < 10000000; i++) sink += i; }
void descend(int depth) { inner(); if (depth) descend(depth - 1); }
int main(void) { descend(3); }
";

fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("p.c", PROGRAM);
    sandbox.sh(&format!("gcc -O0 -g p.c -o p && {RECORD} -o perf.data -e task-clock:u -g ./p && $PIPA ingest --run r"));
    sandbox
}

fn costs(sandbox: &Sandbox, columns: &str, condition: &str) -> Vec<crate::support::Value> {
    let sums = "sum(self_weight), sum(total_weight)";
    sandbox.rows(&format!(
        "SELECT {columns}, {sums} FROM function_nodes WHERE {condition} GROUP BY {columns} ORDER BY {columns}"
    ))
}

#[test]
fn pprof_comes_back_whole_and_pprof_reads_it() {
    let sandbox = recorded();
    sandbox.sh("$PIPA export r --format pprof -o r.pb.gz && $PIPA ingest r.pb.gz --run again && $PIPA check");
    // A pprof sample has a value for every event, so a stack that one event missed comes back with a zero.
    let [first, again] = ["run = 'r'", "run = 'again'"].map(|run| {
        let sql = format!("SELECT event, tid, comm, address, sum(weight) FROM samples WHERE {run} AND module = 'p' AND weight > 0 GROUP BY 1, 2, 3, 4");
        (costs(&sandbox, "event, module, function", &format!("{run} AND total_weight <> 0")), sandbox.rows(&sql))
    });
    assert_eq!(first, again);
    let top = sandbox.sh("go tool pprof -symbolize=none -top -unit=ns -sample_index=cpu-clock r.pb.gz");
    let own = sandbox
        .cell("SELECT self_weight FROM inline_nodes WHERE run = 'r' AND event = 'cpu-clock' AND function = 'inner'");
    let row = top.lines().find(|line| line.ends_with("inner (inline)")).expect(&top);
    assert!(row.trim_start().starts_with(&format!("{own}ns")), "{own}: {top}");
}

#[test]
fn folded_comes_back_with_equal_costs() {
    let sandbox = recorded();
    sandbox.sh("$PIPA export r --format folded --event task-clock | $PIPA ingest - --run again");
    let named = |run| costs(&sandbox, "function", &format!("{run} AND function <> '[unknown]'"));
    assert_eq!(named("run = 'again'"), named("run = 'r' AND event = 'task-clock'"));
    assert_eq!(sandbox.number("SELECT count(DISTINCT weight) FROM events WHERE event <> 'cpu-clock'"), 1.0);
}

#[test]
fn a_name_cannot_break_a_folded_line() {
    let sandbox = ingested("java 1 1.0: 7 cycles:\n\t  10 LBusy;::main (/tmp/perf-1.map)\n\t  20 a\x1bb 3 (/x)\n");
    sandbox.sh("$PIPA export --format folded | $PIPA ingest - --run again");
    assert_eq!(stacks(&sandbox, "run = 'again'", "function"), super::weights([("a\\u{1b}b 3;LBusy:::main", 7)]));
}

#[test]
fn graphviz_draws_clusters_and_names_stay_text() {
    let sandbox = ingested(
        "a 1 1.0: 3 cycles:\n\t1 say \"\\N\" &lt; <b> (/lib.so)\n\t2 main (/app)\na 1 2.0: 1 cycles:\n\t2 main (/app)\n\t2 main (/app)\n",
    );
    let svg = sandbox.sh("$PIPA export --format dot | dot -Tsvg");
    assert_eq!(
        ["class=\"cluster\"", "class=\"node\"", "class=\"edge\""].map(|class| svg.matches(class).count()),
        [2, 2, 2]
    );
    assert!(svg.contains(">say &quot;\\N&quot; &amp;lt; &lt;b&gt;</text>"), "{svg}");
    assert!(svg.contains("self 25.00%, total 100.00%") && svg.contains("75.00%"), "{svg}");
}

#[test]
fn a_large_graph_keeps_its_heaviest_part_and_says_so() {
    let sandbox = ingested((1..=500).map(|n| format!("main;f{n} {n}\n")).collect::<String>());
    let dot = sandbox.pipa("export --format dot").stdout;
    assert!(dot.contains("100 of 501 functions") && dot.contains("\"f402\\n") && !dot.contains("\"f401\\n"), "{dot}");
}

#[test]
fn a_histogram_exports_its_leaves_and_arcs() {
    let Some(folder) = shared("corpus/oprofile") else { return };
    let sandbox = Sandbox::new();
    sandbox.pipa(&format!("ingest '{0}/session-user.tar.gz' --symfs '{0}/root' --run r", folder.display()));
    for format in ["folded", "pprof"] {
        sandbox.sh(&format!("$PIPA export r --format {format} | $PIPA ingest - --run {format}"));
        assert_eq!(sandbox.cell(&format!("SELECT weight FROM events WHERE run = '{format}'")), 1_269_000_000);
    }
    assert!(sandbox.sh("$PIPA export r --format dot | dot -Tsvg").contains("class=\"edge\""));
}
