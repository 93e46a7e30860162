//! A dataset on a coordinator and two workers.

use crate::query::fixture::{assert_named_queries_agree, assert_relations_agree, column, history, query};

#[test]
#[ignore = "needs scripts/test-fleet"]
fn the_cluster_gives_the_rows_of_the_database() {
    let sandbox = history();
    let server =
        format!("--server {}/hive/history_{} --db none.db", super::server("PIPA_TEST_TRINO"), std::process::id());
    let trino = format!("--engine trino {server}");
    let run = |command: &str| sandbox.objects(&format!("{command} {trino}"));
    assert!(sandbox.refusal(&format!("runs {trino}")).contains("pipa-db register"));

    // Runs that come after `register` are seen too.
    sandbox.pipa("export b --format parquet -o set");
    sandbox.pipa(&format!("register set {server}"));
    sandbox.pipa("export --format parquet -o set");
    sandbox.pipa(&format!("register set {server}"));
    sandbox.pipa("export b --format parquet -o other");
    assert!(sandbox.refusal(&format!("register other {server}")).contains("reads other files"));

    let scan = "select count(function) as n from samples";
    assert_eq!(run(&query(scan, "")), sandbox.objects(&query(scan, "")));
    let readers = format!(
        "select distinct t.node_id from system.runtime.tasks t join system.runtime.queries q on q.query_id = t.query_id
         where q.query = '{scan}' and t.raw_input_rows > 0 order by 1"
    );
    assert_eq!(column(&run(&query(&readers, "")), "node_id"), ["worker1", "worker2"]);

    for (sql, advice) in [
        ("select wieght from samples", "did you mean weight"),
        ("select * from sample", "did you mean samples"),
        ("select 1 / (weight - 500) from samples", "Division by zero"),
        ("drop table samples", "read-only"),
    ] {
        let line = sandbox.refusal(&query(sql, &trino));
        assert!(line.contains(advice), "{sql}: {line}");
    }
    assert_relations_agree(&sandbox, run);
    assert_named_queries_agree(&sandbox, run);
}
