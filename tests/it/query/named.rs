//! The named queries, and the commands that say what there is.

use super::fixture::{column, history, named_queries, relations};
use crate::support::{Sandbox, Value, json};

fn picked(sandbox: &Sandbox, command: &str, columns: &[&str]) -> Value {
    let rows = sandbox.objects(command);
    rows.iter().map(|row| columns.iter().map(|&name| row[name].clone()).collect::<Value>()).collect()
}

#[test]
fn they_give_the_constructed_costs() {
    let sandbox = history();
    let rows = |command: &str, columns: &[&str]| picked(&sandbox, &format!("query {command}"), columns);
    assert_eq!(
        rows("hot-functions", &["function", "self_weight", "self_pct", "total_weight"]),
        json!([["hot", 600, 75.0, 600], ["warm", 200, 25.0, 200], ["main", 0, 0.0, 800]])
    );
    assert_eq!(rows("hot-functions -p event=instructions -p limit=1", &["function"]), json!([["warm"]]));
    assert_eq!(rows("hot-functions -p run=fleet=yes -p limit=1", &["self_weight", "self_pct"]), json!([[1100, 68.75]]));
    assert_eq!(rows("hot-lines", &["line", "self_weight"]), json!([[3, 600], [4, 200]]));
    assert_eq!(rows("hot-instructions -p function=warm", &["line", "weight"]), json!([[4, 200]]));
    assert_eq!(rows("callers -p function=hot -p run=commit=bbb", &["caller", "weight"]), json!([["main", 500]]));
    assert_eq!(rows("callees -p function=main", &["callee", "pct"]), json!([["hot", 75.0], ["warm", 25.0]]));
    assert_eq!(rows("cost-by-module", &["module", "self_weight"]), json!([["work", 800]]));
    assert_eq!(rows("cost-by-thread", &["tid", "samples", "weight"]), json!([[100, 2, 600], [101, 1, 200]]));
    assert_eq!(rows("cycles-per-instruction", &["function", "cpi"]), json!([["hot", 2.0], ["warm", 0.5]]));
    let by_mnemonic = sandbox.objects("query cost-by-mnemonic");
    assert_eq!(by_mnemonic.iter().map(|row| row["weight"].as_i64().unwrap()).sum::<i64>(), 800);
}

#[test]
fn each_finds_rows_and_prints_sql_that_stock_sqlite_runs() {
    let sandbox = history();
    for command in named_queries(&sandbox) {
        let rows = sandbox.objects(&command).len();
        assert!(rows > 0, "{command}");
        let printed = sandbox.sh(&format!("$PIPA {command} --print-sql | sqlite3 -bail -readonly pipa.db"));
        assert_eq!(printed.lines().count(), rows, "{command}");
    }
    let offline = Sandbox::new().pipa("query callers --print-sql -p \"function=it's\"").stdout;
    assert!(offline.contains("'it''s'") && offline.contains(":run") && offline.contains("LIMIT 20"), "{offline}");
}

#[test]
fn wrong_names_and_values_are_explained() {
    let sandbox = history();
    for (command, advice) in [
        ("query hot-funtions", "did you mean hot-functions"),
        ("query hot-functions -p limt=1", "did you mean limit"),
        ("query hot-functions -p limit=many", "whole number"),
        ("query hot-functions -p run=reall", "real"),
        ("query hot-functions -p event=cycle", "cycles"),
        ("query callers", "--param function="),
        ("query function-union -p a=a", "--param b="),
        ("query report.sql", "-f report.sql"),
        ("schema sample", "did you mean samples"),
        ("runs nothing", "no run"),
    ] {
        let line = sandbox.refusal(command);
        assert!(line.contains(advice), "{command}: {line}");
    }
}

#[test]
fn runs_and_schema_describe_the_file() {
    let sandbox = history();
    assert_eq!(column(&sandbox.objects("runs"), "run"), ["real", "counts", "labelled", "histogram", "odd", "b", "a"]);
    assert_eq!(
        picked(&sandbox, "runs fleet=yes", &["run", "commit_sha", "events", "samples", "labels"]),
        json!([["b", "bbb222", "cycles", 2, "fleet=yes"], ["a", "aaa111", "cycles,instructions", 3, "fleet=yes"]])
    );
    for relation in relations(&sandbox) {
        let stock = sandbox.sh(&format!("sqlite3 pipa.db \"select name from pragma_table_info('{relation}')\""));
        assert_eq!(column(&sandbox.objects(&format!("schema {relation}")), "column"), Vec::from_iter(stock.lines()));
    }
    assert!(Sandbox::new().pipa("schema epm").stdout.contains("as objdump prints it"));
}

#[test]
fn a_function_may_be_named_without_its_namespaces() {
    let sandbox = Sandbox::new();
    sandbox.write("run.folded", "a;text::count(int) 3\nb;crate::count 2\nc;text::recount(int) 1\n");
    sandbox.pipa("ingest run.folded");
    let callers: Vec<_> =
        sandbox.objects("query callers -p function=count").iter().map(|row| row["caller"].clone()).collect();
    assert_eq!(callers, ["a", "b"]);
}

#[test]
fn paths_flames_files_and_outliers_are_those_that_were_constructed() {
    let sandbox = Sandbox::new();
    let deep = "r;".repeat(70);
    sandbox
        .write("a.folded", format!("main;b;x 3\nmain;a;x 2\nmain;a 1\nmain;a;y;x 4\nidle 5\n{deep}p 6\n{deep}q 7\n"));
    sandbox.pipa("ingest a.folded");
    let flames = picked(&sandbox, "query flame-rows", &["level", "label", "value", "self"]);
    let flames = flames.as_array().unwrap();
    let expected = json!([
        [0, "total", 28, 0],
        [1, "idle", 5, 5],
        [1, "main", 10, 0],
        [2, "a", 7, 1],
        [3, "x", 2, 2],
        [3, "y", 4, 0],
        [4, "x", 4, 4],
        [2, "b", 3, 0],
        [3, "x", 3, 3]
    ]);
    assert_eq!(json!(flames[..9]), expected);
    assert_eq!(json!(flames[78..]), json!([[70, "r", 13, 0], [71, "p", 6, 6], [71, "q", 7, 7]]));
    assert_eq!(
        picked(&sandbox, "query caller-paths -p function=x -p depth=2", &["path", "weight"]),
        json!([["a > y > x", 4], ["main > b > x", 3], ["main > a > x", 2]])
    );
    assert_eq!(picked(&sandbox, "top --total -n 2", &["function", "total_weight"]), json!([["r", 13], ["main", 10]]));

    for (run, weight) in [100, 102, 98, 150].into_iter().enumerate() {
        sandbox.write("r.folded", format!("main {weight}\n"));
        sandbox.pipa(&format!("ingest r.folded --run r{run} --commit abc"));
    }
    assert_eq!(picked(&sandbox, "query outlying-runs", &["run", "median_weight"]), json!([["r3", 101.0]]));

    let sandbox = history();
    let file = sandbox.cell("SELECT file FROM source_lines WHERE file LIKE '%work.c' LIMIT 1");
    assert_eq!(picked(&sandbox, "top --by file", &["file", "self_weight", "total_weight"]), json!([[file, 800, 800]]));
    assert_eq!(
        picked(&sandbox, "query cost-by-folder", &["folder", "self_weight"]),
        json!([[file.as_str().unwrap().strip_suffix("work.c"), 800]])
    );
    assert_eq!(
        picked(&sandbox, "set xor a b", &["function", "a_weight", "b_weight"]),
        json!([["cold", null, 300.0], ["warm", 200.0, null]])
    );
}

#[test]
fn they_read_gcov_runs_as_far_as_counts_allow() {
    let sandbox = history();
    assert_eq!(
        picked(&sandbox, "query function-set -p a=counts -p b=counts -p operation=intersect", &["function"]),
        json!([["cold"], ["hot"], ["main"], ["step"], ["warm"]])
    );
    for engine in ["sqlite", "datafusion"].into_iter().take(if cfg!(feature = "datafusion") { 2 } else { 1 }) {
        // The loop's condition is tested once more than its body runs.
        let hottest = picked(
            &sandbox,
            &format!("query hot-functions -p run=counts -p limit=1 --engine {engine}"),
            &["function", "self_weight"],
        );
        assert_eq!(hottest, json!([["hot", 30_000_001]]));
    }
    assert!(sandbox.refusal("query callers -p run=counts -p function=hot").contains("has no call_edges"));
}

#[test]
fn one_rule_finds_a_function_everywhere_and_a_wrong_value_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("a.folded", "main;void ns::sort<int>(int*) 3\nother;ns::sort(int*)::{lambda()#1}::operator()() const 2\nmain;pkg.Checksum 1\n");
    sandbox.pipa("ingest a.folded");
    assert_eq!(picked(&sandbox, "query callers -p function=sort", &["caller", "weight"]), json!([["main", 3]]));
    assert_eq!(picked(&sandbox, "history Checksum", &["weight"]), json!([[1]]));
    assert_eq!(sandbox.objects("callgraph --symbols Checksum")[0]["block_function"], "pkg.Checksum");
    assert!(sandbox.refusal("annotate Checksum").contains("addresses for pkg.Checksum"));
    assert!(sandbox.refusal("query callers -p function=srot").contains("did you mean sort?"));
    assert!(sandbox.refusal("query function-set -p a=* -p b=* -p operation=intersection").contains("intersect?"));

    sandbox.write(
        "app.c",
        "volatile int sink; void release(void) { for (int i = 0; i < 30000000; i++) sink++; }
        void let_go(void) __attribute__((alias(\"release\"))); int main(void) { release(); }",
    );
    sandbox.sh(&format!("gcc -g app.c -o app; {} -g -o perf.data ./app; $PIPA ingest", crate::support::RECORD));
    for name in ["release", "let_go"] {
        assert_eq!(
            picked(&sandbox, &format!("query callers -p function={name} -p limit=1"), &["caller"]),
            json!([["main"]])
        );
    }
}

#[test]
fn stddev_and_median_work_over_windows() {
    let sql = "WITH t (x) AS (VALUES (1), (3), (5), (13)) SELECT median(x) OVER w AS m, round(stddev(x) OVER w, 3) AS s FROM t WINDOW w AS (ORDER BY x ROWS 2 PRECEDING)";
    assert_eq!(json!(history().rows(sql)), json!([[1.0, null], [2.0, 1.414], [3.0, 2.0], [5.0, 5.292]]));
}
