//! DataFusion on the database file gives SQLite's rows.

use itertools::Itertools;

use super::fixture::{assert_named_queries_agree, assert_relations_agree, history, query};
use crate::support::Sandbox;

fn assert_same(sandbox: &Sandbox, sql: &str) {
    let expected = sandbox.objects(&query(sql, ""));
    assert!(!expected.is_empty(), "{sql}");
    assert_eq!(sandbox.objects(&query(sql, "--engine datafusion")), expected, "{sql}");
}

#[test]
fn every_relation_and_named_query_agrees() {
    let sandbox = history();
    let run = |command: &str| sandbox.objects(&format!("{command} --engine datafusion"));
    assert_relations_agree(&sandbox, run);
    assert_named_queries_agree(&sandbox, run);
}

#[test]
fn filters_and_limits_keep_their_meaning() {
    let sandbox = history();
    for relation in ["samples", "epm"] {
        for condition in [
            "run = 'a' and weight > 250",
            "run not in ('a', 'real', 'x', 'y') or weight between 300 and 350",
            "not (function = 'hot' or address is null)",
            "function = 'it''s \"quoted\", é' or 250 = weight",
            "weight > 299.5 and weight <> -1",
        ] {
            assert_same(&sandbox, &format!("select count(*) as n, sum(weight) as w from {relation} where {condition}"));
        }
    }
    assert_same(&sandbox, "select * from stack_frames where stack_id in (1, 2) order by stack_id, depth");
    for relation in ["samples", "stack_frames", "functions"] {
        assert_same(&sandbox, &format!("select count(*) as n from (select * from {relation} limit 3 offset 1) t"));
    }
    let like = query("select distinct function from function_nodes where function like 'M%'", "--engine datafusion");
    assert_eq!(sandbox.objects(&like).len(), 1, "DataFusion's LIKE minds case");
}

#[test]
fn projection_filter_and_limit_reach_sqlite() {
    let explain = query("explain select line from epm where run = 'a' and weight > 5 limit 2", "--engine datafusion");
    let plan = history().objects(&explain).iter().map(|row| row["plan"].as_str().unwrap()).join("\n");
    assert!(plan.contains(r#"projection=[line], filter=["run" = 'a' AND "weight" > 5], limit=2"#), "{plan}");
}

#[test]
fn a_run_that_is_split_among_threads_keeps_its_rows() {
    let sandbox = history();
    let lines = (0..45_000).map(|n| format!("main;f{};g{} {}\n", n % 211, n / 211, n % 7 + 1));
    sandbox.write("many.folded", lines.collect::<String>());
    sandbox.pipa("ingest many.folded --run many");
    assert_same(
        &sandbox,
        "select f.function, f.depth, count(*) as n, sum(s.weight) as w, max(s.function) as leaf
         from samples s join stack_frames f on f.stack_id = s.stack_id group by 1, 2 order by 1, 2",
    );
}
