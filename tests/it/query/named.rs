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
    assert_eq!(column(&sandbox.objects("runs"), "run"), ["real", "counts", "odd", "b", "a"]);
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
