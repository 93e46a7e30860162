//! Users' own SQL, on each engine that reads the file.

use super::fixture::{history, query};
use crate::support::json;

const ENGINES: &[&str] = if cfg!(feature = "datafusion") { &["sqlite", "datafusion"] } else { &["sqlite"] };

#[test]
fn nothing_is_written() {
    let sandbox = history();
    let state = || sandbox.sh("ls -A; sha256sum pipa.db");
    let before = state();
    for engine in ENGINES {
        for sql in [
            "delete from _runs",
            "select 1; drop view runs",
            "create temp table t (x int)",
            "attach 'other.db' as other",
            "vacuum into 'copy.db'",
            "pragma user_version = 9",
            "explain pragma query_only = 0",
            "explain analyze copy runs to 'runs.csv'",
            "create external table t stored as csv location 'odd.folded'",
            "set datafusion.execution.batch_size = 1",
        ] {
            let line = sandbox.refusal(&query(sql, &format!("--engine {engine}")));
            assert!(line.contains("read-only"), "{engine}: {sql}: {line}");
        }
        for sql in
            ["select 1 into t", "select * from 'odd.folded'", "with x as (select 1) insert into _endings select 9, 'x'"]
        {
            sandbox.refusal(&query(sql, &format!("--engine {engine}")));
        }
    }
    assert_eq!(state(), before);
}

#[test]
fn wrong_names_get_suggestions() {
    let sandbox = history();
    for engine in ENGINES {
        for (sql, advice) in [
            ("select * from function_node", "did you mean function_nodes"),
            ("select e.mnemonik from epm e", "did you mean mnemonic"),
            ("select \"wieght\" from samples", "did you mean weight"),
            ("select zzz from run_labels", "the columns are run, key, value"),
            ("selct 1", "syntax error at selct"),
            ("/* nothing */", "no SQL"),
        ] {
            let line = sandbox.refusal(&query(sql, &format!("--engine {engine}")));
            assert!(line.contains(advice), "{engine}: {sql}: {line}");
        }
    }
}

#[test]
fn mathematics_is_there() {
    let sandbox = history();
    let sql = "select sqrt(16), ln(1), power(2.0, 10), floor(2.5), stddev_pop(weight), regexp_like(max(function), '^h')
               from samples where run = 'b'";
    for engine in ENGINES {
        let csv = sandbox.pipa(&query(sql, &format!("--engine {engine} --format csv"))).stdout;
        assert_eq!(csv.lines().last(), Some("4.0,0.0,1024.0,2.0,100.0,1"), "{engine}");
    }
    assert_eq!(sandbox.rows("select sqrt(-1), ln(0), sqrt(null)"), [json!([null, null, null])]);
}

#[test]
fn sql_comes_from_a_file_or_standard_input() {
    let sandbox = history();
    sandbox.write(
        "mine.sql",
        "\u{feff}-- Mine.\r\n-- :run run  Which.\r\n\r\nSELECT ':run' AS plain, :note AS note, :n + 1 AS n, count(*) AS samples\r\n\
         FROM samples WHERE run = :run; -- done\r\n",
    );
    let expected = "plain,note,n,samples\n:run,x' or 1; --,8,2\n";
    let flags = "--format csv -p run=commit=bbb -p \"note=x' or 1; --\" -p n=7";
    for source in ["-f mine.sql", "< mine.sql", "-f - < mine.sql"] {
        assert_eq!(sandbox.sh(&format!("$PIPA query {flags} {source}")), expected, "{source}");
    }
    assert_eq!(sandbox.pipa("query 'select 1 as a; select 2 as b;' --format jsonl").stdout, "{\"a\":1}\n{\"b\":2}\n");
    assert!(sandbox.refusal("query 'select 1; select 2' --format json").contains("one result"));
    assert!(sandbox.refusal("query -f missing.sql").contains("missing.sql"));
}

#[test]
fn flags_that_do_not_fit_are_refused() {
    let sandbox = history();
    for (flags, advice) in [
        ("--engine trino", "--server"),
        ("--server http://127.0.0.1:1", "--engine trino"),
        ("--engine sqlite --dataset x", "datafusion"),
        #[cfg(not(feature = "datafusion"))]
        ("--dataset x", "datafusion feature"),
    ] {
        assert!(sandbox.refusal(&query("select 1", flags)).contains(advice), "{flags}");
    }
}
