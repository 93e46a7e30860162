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

    // Runs with so many frames get files of their own, which the workers share out.
    let callers = (0..100).map(|depth| format!("f{depth};")).collect::<String>();
    sandbox.write("large.folded", (0..700).map(|leaf| format!("{callers}g{leaf} 1\n")).collect::<String>());
    sandbox.sh("export PIPA_DB=large.db; for run in x y; do $PIPA ingest large.folded --run $run; done; $PIPA export --format parquet -o set");
    let scan = "select count(function) as larger from samples";
    run(&query(scan, ""));
    let readers = format!(
        "select distinct t.node_id from system.runtime.tasks t join system.runtime.queries q on q.query_id = t.query_id
         where q.query = '{scan}' and t.raw_input_rows > 0 order by 1"
    );
    assert_eq!(column(&run(&query(&readers, "")), "node_id"), ["worker1", "worker2"]);
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn tables_that_were_declared_for_an_older_format_are_brought_up_to_date() {
    let sandbox = crate::release::stored::unpacked("v2");
    let (coordinator, schema) = (super::server("PIPA_TEST_TRINO"), format!("older_{}", std::process::id()));
    let table = |name: &str, columns: &str| {
        let folder = sandbox.path("dataset").canonicalize().unwrap().join(name);
        let files = format!("format = 'PARQUET', external_location = 'file://{}'", folder.display());
        format!("CREATE TABLE hive.{schema}.{name} ({columns}) WITH ({files})")
    };
    let older = [table("runs", "run varchar, recorded_at varchar"), table("events", "run varchar")];
    for statement in [format!("CREATE SCHEMA hive.{schema}")].iter().chain(&older) {
        sandbox.write("statement.sql", statement);
        sandbox.sh(&format!(
            r#"ask() {{ curl --silent --fail --noproxy '*' -H 'X-Trino-User: test' "$@" | sed -nE 's/.*"nextUri":"([^"]*)".*/\1/p'; }}
               next=$(ask --data-binary @statement.sql {coordinator}/v1/statement)
               while [[ $next ]]; do next=$(ask $next); done"#
        ));
    }
    // Only a table's owner may change it.
    let server = format!("--server {}/hive/{schema}", coordinator.replace("://", "://test@"));
    assert!(
        sandbox
            .refusal(&query("select recorded_at, testbed from runs", &format!("--engine trino {server}")))
            .contains("testbed")
    );
    assert!(sandbox.refusal(&format!("register dataset {server}")).contains("older format"));
    sandbox.sh(&format!("$PIPA export folded --format parquet -o dataset; $PIPA register dataset {server}"));
    let sql = "select r.run, recorded_at, testbed, weight from runs r join events e on e.run = r.run order by 1, 4";
    assert_eq!(sandbox.objects(&query(sql, &format!("--engine trino {server}"))), sandbox.objects(&query(sql, "")));
}

/// A query can fail in the moment in which a file is replaced, and is then repeated. None may give wrong rows.
#[test]
#[ignore = "needs scripts/test-fleet"]
fn the_cluster_sees_each_row_once_while_runs_are_added() {
    let sandbox = crate::support::Sandbox::new();
    let server = format!("--server {}/hive/written_{}", super::server("PIPA_TEST_TRINO"), std::process::id());
    let add = |run: usize| {
        let export = "export --format parquet -o set";
        sandbox
            .sh(&format!("export PIPA_DB={run}.db; echo 'main {run}' | $PIPA ingest - --run r{run}; $PIPA {export}"));
    };
    add(1);
    sandbox.pipa(&format!("register set {server}"));
    let read = query("select weight from samples order by 1", &format!("--engine trino {server} --format csv"));
    std::thread::scope(|scope| {
        let (writer, mut seen) = (scope.spawn(|| (2..=20).for_each(add)), 1);
        while !writer.is_finished() {
            let ran = sandbox.try_pipa(&read);
            if ran.status == Some(0) {
                let weights: Vec<usize> = ran.stdout.lines().skip(1).map(|line| line.parse().unwrap()).collect();
                assert_eq!(weights, Vec::from_iter(1..=weights.len().max(seen)));
                seen = weights.len();
            }
        }
    });
    assert_eq!(sandbox.pipa(&read).stdout.lines().skip(1).count(), 20);
}
