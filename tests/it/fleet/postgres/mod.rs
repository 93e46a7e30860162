//! Publishing to a PostgreSQL server. `psql` is the independent reader.

mod tls;

use itertools::Itertools;

use super::model;
use crate::query::fixture::assert_machines_keep_their_results;
use crate::query::fixture::{assert_named_queries_agree, assert_relations_agree, history, named_queries, query};
use crate::release::stored::{assert_whole, unpacked};
use crate::support::{Sandbox, project};

/// A new database on the server.
struct Published {
    url: String,
    port: String,
    name: String,
}

impl Published {
    fn new(sandbox: &Sandbox, test: &str) -> Self {
        let (port, name) = (super::server("PIPA_TEST_POSTGRES_PORT"), format!("{test}_{}", std::process::id()));
        let server = format!("postgresql://owner:test-secret@127.0.0.1:{port}");
        sandbox.sh(&format!("psql -X {server}/postgres -c 'create database {name}'"));
        Self { url: format!("{server}/{name}"), port, name }
    }

    fn export(&self) -> String {
        format!("export --format postgres -o {}", self.url)
    }

    fn engine(&self) -> String {
        format!("--engine postgres --server {} --db none.db", self.url)
    }

    /// The rows, with `|` between cells and a space between rows.
    fn psql(&self, sandbox: &Sandbox, sql: &str) -> String {
        sandbox.write("psql.sql", sql);
        sandbox.sh(&format!("psql -XqAt -v ON_ERROR_STOP=1 {} -f psql.sql", self.url)).lines().join(" ")
    }
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn the_server_gives_the_rows_of_the_database() {
    let sandbox = history();
    let server = Published::new(&sandbox, "rows");
    let run = |command: &str| sandbox.objects(&format!("{command} {}", server.engine()));
    let psql = |sql: &str| server.psql(&sandbox, sql);
    assert!(sandbox.refusal(&query("select 1", &server.engine())).contains("nothing is published"));

    sandbox.pipa(&server.export());
    assert_eq!(psql("select to_regclass('pipa.samples') is null"), "t");
    assert!(sandbox.refusal(&format!("query flame-rows {}", server.engine())).contains("--samples"));
    assert_eq!(run("query trend -p function=hot"), sandbox.objects("query trend -p function=hot"));
    assert!(sandbox.pipa(&format!("{} --samples", server.export())).stderr.contains("a: replaced in"));
    let again = sandbox.pipa(&server.export()).stderr;
    assert_eq!(again.matches("already in").count(), 7, "{again}");
    assert!(!again.contains("secret"));

    assert_relations_agree(&sandbox, run);
    assert_named_queries_agree(&sandbox, run);
    for command in named_queries(&sandbox) {
        let printed = sandbox.pipa(&format!("{command} --engine postgres --print-sql")).stdout;
        let count = psql(&format!("select count(*) from ({printed}) as printed"));
        assert_eq!(count, sandbox.objects(&command).len().to_string(), "{command}");
    }
    assert_eq!(psql("select pg_typeof(ingested_at) from pipa.runs limit 1"), "timestamp with time zone");
    let undescribed = "select count(*) from pg_attribute join pg_class c on c.oid = attrelid
        where relnamespace = 'pipa'::regnamespace and relkind = 'r' and relname !~ '^_' and attnum > 0
          and col_description(attrelid, attnum) is null";
    assert_eq!(psql(undescribed), "0");
    for (sql, advice) in [
        ("select wieght from samples", "did you mean weight"),
        ("select * from sample", "did you mean samples"),
        ("with gone as (delete from runs returning run) select * from gone", "must not contain data-modifying"),
    ] {
        let line = sandbox.refusal(&query(sql, &server.engine()));
        assert!(line.contains(advice), "{sql}: {line}");
    }
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn jobs_publish_at_once_and_share_binaries_and_a_history() {
    let sandbox = history();
    let server = Published::new(&sandbox, "jobs");
    let psql = |sql: &str| server.psql(&sandbox, sql);
    sandbox.sh(&format!(
        "for job in 1 2 3 4; do
           for data in a b; do $PIPA --db $data$job.db ingest $data.data --run $data$job --commit $data$data$data --debug-dir . --source-dir .; done
         done
         for database in [ab]?.db; do for twice in 1 2; do $PIPA --db $database {} & pids+=($!); done; done
         for pid in ${{pids[@]}}; do wait $pid; done",
        server.export()
    ));
    assert_eq!(psql("select count(*), sum(weight) from pipa.events where event = 'cycles'"), "8|6400");
    assert_eq!(
        psql("select distinct function from pipa.instructions where function <> 'main' order by 1"),
        "cold hot warm"
    );
    let hot = "select commit_sha, runs, self_weight from pipa.function_history where event = 'cycles' and function = 'hot' order by 1";
    assert_eq!(psql(hot), "aaa|4|600 bbb|4|500");

    psql("delete from pipa.runs where run like 'b%' or run = 'a4'");
    sandbox.pipa(&format!("--db a1.db {}", server.export()));
    assert_eq!(psql(hot), "aaa|3|600");
    assert_eq!(psql("select count(distinct run) from pipa.epm"), "3");

    sandbox.sh(
        "$PIPA --db rival.db ingest b.data --run a1 --commit aaa --debug-dir .; $PIPA --db rival.db ingest odd.folded --run later",
    );
    let rival = sandbox.try_pipa(&format!("--db rival.db {}", server.export()));
    assert!(rival.stderr.contains("add --replace") && rival.stderr.contains("later: added"), "{}", rival.stderr);
    sandbox.pipa(&format!("--db rival.db {} --replace", server.export()));
    assert_eq!(psql("select self_weight from pipa.function_nodes where run = 'a1' and function = 'cold'"), "300");
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn a_killed_export_leaves_whole_runs_and_the_next_completes_it() {
    let sandbox = history();
    let server = Published::new(&sandbox, "killed");
    let psql = |sql: &str| server.psql(&sandbox, sql);
    sandbox.pipa(&format!("{} odd", server.export()));
    // The lock holds the export in the middle of the run `b`.
    sandbox.sh(&format!(
        "url={}
         coproc psql -XqAt $url; echo 'begin; lock pipa.epm; select 1;' >&${{COPROC[1]}}; read -u ${{COPROC[0]}}
         $PIPA {} b & job=$!
         until [[ $(psql -XAt $url -c \"select count(*) from pg_locks where not granted and relation = 'pipa.epm'::regclass\") = 1 ]]; do sleep 0.1; done
         kill -KILL $job; echo '\\q' >&${{COPROC[1]}}; wait",
        server.url,
        server.export()
    ));
    assert_eq!(psql("select run from pipa.runs union select run from pipa.events"), "odd");
    sandbox.pipa(&format!("{} b", server.export()));
    assert_eq!(psql("select sum(weight) from pipa.epm where run = 'b'"), "800");
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn it_logs_in_as_libpq_does_and_no_refusal_shows_a_password() {
    let sandbox = history();
    let server = Published::new(&sandbox, "login");
    let Published { port, name, .. } = &server;
    let certificate = super::server("PIPA_TEST_POSTGRES_CERTIFICATE");
    let with = |variables: &str, url: &str| {
        sandbox.sh(&format!(
            "PGUSER=owner PGPORT={port} PGDATABASE={name} {variables} $PIPA export b --format postgres -o '{url}' 2>&1 || echo status $?"
        ))
    };
    sandbox.sh(&format!("echo 'localhost:{port}:*:owner:test-secret' | tee passwords open-passwords; chmod 600 passwords; chmod 644 open-passwords"));
    let verified = format!("PGPASSFILE=passwords PGSSLMODE=verify-full PGSSLROOTCERT={certificate}");
    assert!(with(&verified, "postgresql://localhost").contains("b: added"));
    let encrypted = query("select ssl from pg_stat_ssl where pid = pg_backend_pid()", &server.engine());
    assert_eq!(sandbox.objects(&encrypted)[0]["ssl"], 1);
    server.psql(&sandbox, &format!("create role {name} login password 'weak-secret'"));

    for (variables, url, cause) in [
        ("", "postgresql://owner:wrong-secret@127.0.0.1", "password authentication failed"),
        ("", "postgresql://owner:test-secret@127.0.0.1/none", "does not exist"),
        ("PGPASSFILE=none", "postgresql://127.0.0.1", "wants a password"),
        ("PGPASSFILE=open-passwords", "postgresql://localhost", "chmod 600"),
        (&verified, "postgresql://127.0.0.1", "certificate"),
        ("PGPASSFILE=passwords PGSSLMODE=verify-full", "postgresql://localhost", "certificate"),
        ("", &format!("postgresql://{name}:weak-secret@127.0.0.1"), "permission denied"),
    ] {
        let said = with(variables, url);
        assert!(said.contains(cause) && said.ends_with("status 2\n") && said.lines().count() == 2, "{url}: {said}");
        assert!(!said.contains("secret"), "{said}");
    }
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn other_tables_are_left_alone_and_names_stay_text() {
    let sandbox = history();
    let server = Published::new(&sandbox, "foreign");
    let psql = |sql: &str| server.psql(&sandbox, sql);
    psql("create schema pipa; create table pipa.events as select 'mine' as run");
    assert!(sandbox.refusal(&server.export()).contains("events that pipa-db did not create"));
    assert_eq!(psql("select run from pipa.events; select count(*) from pg_tables where schemaname = 'pipa'"), "mine 1");

    let long = (0..2000).map(|number| format!("{:x}", number * 7919)).join("_");
    sandbox.write("names.folded", format!("main;a'), (\\.\\N 1\nmain;{long} 2\n"));
    sandbox.pipa("ingest names.folded --run \"it's\\\\\" --commit ccc");
    let export = format!("{} --schema 'A \"b\"; --'", server.export());
    sandbox.pipa(&export);
    let names = r#"select function from "A ""b""; --".function_nodes where run = 'it''s\' and self_weight > 0 order by self_weight"#;
    assert_eq!(psql(names), format!("a'), (\\.\\N {long}"));

    psql(r#"update "A ""b""; --"._pipa_db set format = 99"#);
    assert!(sandbox.refusal(&export).contains("format 99"));
}

#[test]
fn a_server_that_is_not_there_or_says_nothing_is_one_line() {
    let sandbox = Sandbox::new();
    sandbox.write("one.folded", "main 1\n");
    sandbox.pipa("ingest one.folded");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgresql://ci:secret@{}/runs?connect_timeout=1", silent.local_addr().unwrap());
    let export = format!("export --format postgres -o {url}");
    assert!(sandbox.refusal(&export).contains("did not answer within 1 s"));
    drop(silent);
    let line = sandbox.refusal(&export);
    assert!(line.contains("refused") && line.contains("127.0.0.1") && !line.contains("secret"), "{line}");
    let url = url.split('?').next().unwrap();
    for misplaced in ["export --format pprof -o", "export --format postgres", "runs --dataset"] {
        assert!(!sandbox.refusal(&format!("{misplaced} {url}")).contains("secret"), "{misplaced}");
    }
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn the_dashboards_panels_find_their_rows() {
    let sandbox = history();
    let server = Published::new(&sandbox, "panels");
    sandbox.sh(
        "for i in 1 2 3; do $PIPA ingest b.data --run b$i --commit ccc --benchmark built --debug-dir . --source-dir .
                  printf 'hot 8999\\nmain 1' | $PIPA ingest - --run old$i --commit ddd --benchmark made
                  printf 'hot 26999\\nmain 1' | $PIPA ingest - --run new$i --commit eee --benchmark made; done
                $PIPA diff commit=ddd commit=eee --save tripled",
    );
    sandbox.pipa(&format!("{} --samples", server.export()));
    let run = |columns: &str, sql: &str, benchmark: &str| {
        let variables = [("benchmark", benchmark), ("function", "hot"), ("run", "b1"), ("event", "cycles")];
        let fill = |sql: String, (name, value): &(&str, &str)| {
            sql.replace(&format!("${{{name}:sqlstring}}"), &format!("'{value}'"))
        };
        server.psql(
            &sandbox,
            &format!("select {columns} from ({}) as panel", variables.iter().fold(sql.to_owned(), fill)),
        )
    };
    let panel = |name: &str| std::fs::read_to_string(project(&format!("dashboards/panels/{name}.sql"))).unwrap();
    assert_eq!(
        run(
            "commit, round(cost)",
            &format!("select * from ({}) as costs where function = 'hot'", panel("cost-by-commit")),
            "made"
        ),
        "ddd|8999 eee|26999"
    );
    assert_eq!(run("commit, round(chained_pct)", &panel("benchmarks"), "made"), "ddd|0 eee|200");
    assert_eq!(
        run("commit, function, round(chained_pct)", &panel("function-changes"), "made"),
        "ddd|hot|0 eee|hot|200"
    );
    assert_eq!(run("commit, delta_pct", &panel("regressions"), "made"), "eee|200");
    assert_eq!(run("function, self_pct::float8", &panel("functions"), "built"), "hot|62.5 cold|37.5");
    assert_eq!(run("place, self_pct::float8", &panel("lines"), "built"), "work.c:3|62.5");
    let flame = sandbox.sh(r"$PIPA query flame-rows --engine postgres --print-sql --db none.db | sed -E 's/:(run|event)\b/${\1:sqlstring}/g'");
    assert_eq!(run("level, label, value", &flame, ""), "0|total|800 1|main|800 2|cold|300 2|hot|500");
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn random_writers_and_kills_end_as_some_serial_order() {
    let sandbox = Sandbox::new();
    let server = Published::new(&sandbox, "model");
    let place = model::Place {
        export: Some(format!("--format postgres --samples -o {}", server.url)),
        write: format!("--postgres {}", server.url),
        read: server.engine(),
        environment: String::new(),
    };
    model::check(&sandbox, &place);
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn what_a_release_published_opens_whole_before_and_after_a_write() {
    for (format, runs) in [(2, 7), (3, 28)] {
        assert_published_opens_whole(format, runs);
    }
}

fn assert_published_opens_whole(released: u32, runs: u32) {
    let sandbox = unpacked(&format!("v{released}"));
    let server = Published::new(&sandbox, &format!("released_{released}"));
    let psql = |sql: &str| server.psql(&sandbox, sql);
    let dump = project(&format!("tests/it/release/v{released}/postgres.sql.xz"));
    sandbox.sh(&format!("xzcat '{}' | psql -Xq -v ON_ERROR_STOP=1 {}", dump.display(), server.url));
    psql("create view mine as select run from pipa.runs");
    let outcome = query("select outcome, verdict from comparisons order by comparison", "");
    for format in [released, 3] {
        assert_whole(&sandbox, &server.engine());
        assert_eq!(sandbox.objects(&format!("{outcome} {}", server.engine())), sandbox.objects(&outcome));
        assert_eq!(psql("select format from pipa._pipa_db; select count(*) from mine"), format!("{format} {runs}"));
        sandbox.pipa(&format!("{} folded", server.export()));
    }

    let comparisons = psql("select distinct '--comparison=' || comparison from pipa.comparisons");
    sandbox.pipa(&format!("rm --older-than 1s {comparisons} --postgres {}", server.url));
    sandbox.pipa(&server.export());
    let tables = psql("select tablename from pg_tables where schemaname = 'pipa' and tablename !~ '^_'");
    let counts = tables.split(' ').map(|table| format!("(select count(*) from pipa.{table})")).join(" + ");
    assert_eq!(psql(&format!("select {counts}")), "0");
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn machines_keep_their_results() {
    let sandbox = Sandbox::new();
    let server = Published::new(&sandbox, "machines");
    assert_machines_keep_their_results(&sandbox, &format!("--format postgres -o {}", server.url), &server.engine());
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn a_schema_keeps_its_history_up_to_date() {
    let sandbox = Sandbox::new();
    let server = Published::new(&sandbox, "steps");
    let (export, write) = (Some(format!("--format postgres -o {}", server.url)), format!("--postgres {}", server.url));
    super::history::check(&sandbox, &model::Place { export, write, read: server.engine(), ..Default::default() });
}

/// The files of docs/ci.md, on a Go suite in which one commit doubles the work of `b1`.
#[test]
#[ignore = "needs scripts/test-fleet"]
fn the_documented_recipe_leads_from_a_suite_to_the_dashboard() {
    let sandbox = Sandbox::new();
    let server = Published::new(&sandbox, "recipe");
    sandbox.sh(&format!("{} go repo 2 100 0", project("bench/suites/make").display()));
    for name in ["pipa.toml", "ci/history", "ci/publish"] {
        sandbox.write(&format!("repo/{name}"), crate::compare::gate::documented_file(name));
    }
    sandbox.sh(&format!(
        "cd repo; export PATH=$(dirname $PIPA):$PATH GOCACHE={} PROFILES_URL={}
         commit() {{ git -c user.name=t -c user.email=t@example.invalid commit -q \"$@\"; }}
         commit -am 'Do twice the work'; git checkout -q --detach
         sh ci/history >&2; sh ci/publish; python3 {} $PROFILES_URL -o ../dashboard.zip",
        project("target/harnesses/go-cache").display(),
        server.url,
        project("dashboards/superset.py").display()
    ));
    // The queries as Superset gets them.
    let panel = |name: &str| {
        let read =
            "import json, sys, zipfile; print(json.load(zipfile.ZipFile('dashboard.zip').open(sys.argv[1]))['sql'])";
        sandbox.sh(&format!("python3 -c \"{read}\" pipa-db/datasets/pipa-db/{name}.yaml"))
    };
    let grown = format!(
        "select right(benchmark, 2), testbed, subject from ({}) as panel where metric = 'cpu_time' and chained_pct > 50",
        panel("benchmarks")
    );
    assert_eq!(server.psql(&sandbox, &grown), "b1|ci|Do twice the work");
    let blamed =
        format!("select right(benchmark, 2), branch from ({}) as panel where delta_pct > 50", panel("regressions"));
    assert_eq!(server.psql(&sandbox, &blamed), "b1|main");
}
