//! Parquet datasets in a folder.

use std::time::Duration;

use super::fixture::{assert_hosts_share, assert_named_queries_agree, assert_relations_agree, history, query};
use crate::support::{PIPA, Sandbox, Value, json};

const EXPORT: &str = "export --format parquet -o set";

fn cell(sandbox: &Sandbox, sql: &str) -> Value {
    let rows = sandbox.objects(&query(sql, "--dataset set --db none.db"));
    rows[0].as_object().unwrap().values().next().unwrap().clone()
}

#[test]
fn it_has_the_rows_of_the_database() {
    let sandbox = history();
    sandbox.pipa(EXPORT);
    let run = |command: &str| sandbox.objects(&format!("{command} --dataset set --db none.db"));
    assert_relations_agree(&sandbox, run);
    assert_named_queries_agree(&sandbox, run);
    assert_eq!(run("runs"), sandbox.objects("runs"));
    assert_eq!(run("query hot-functions"), sandbox.objects("query hot-functions"));
    assert_eq!(cell(&sandbox, "select min(stack_id) from samples where run = 'b'"), "b:0");
}

#[test]
fn exporting_again_writes_only_what_is_new() {
    let sandbox = history();
    sandbox.pipa("export a --format parquet -o set");
    let files = || sandbox.sh("find set -name '*.parquet' -printf '%p %i %T@\\n' | sort");
    let before = files();
    assert!(sandbox.pipa("export a --format parquet -o set").stderr.contains("already"));
    assert_eq!(files(), before);
    sandbox.pipa("export fleet=yes --format parquet -o set");
    let after = files();
    // The history follows from all runs together.
    let mut of_runs =
        before.lines().filter(|file| !file.starts_with("set/commits/") && !file.starts_with("set/function_history/"));
    assert!(of_runs.all(|file| after.contains(file)) && after.len() > before.len());
}

#[test]
fn hosts_export_at_the_same_time() {
    assert_hosts_share(&history(), "set", "");
}

#[test]
fn better_debug_information_replaces_worse_and_not_the_reverse() {
    let sandbox = history();
    sandbox.sh("mkdir bare full; mv work full; strip -g full/work -o bare/work
        $PIPA --db late.db ingest a.data --run a --debug-dir bare; cp late.db poor.db");
    let lines = "select count(line) from instructions where function = 'hot'";
    let weight_with_lines = "select sum(weight) from epm where line is not null";
    sandbox.pipa(&format!("--db poor.db {EXPORT}"));
    assert_eq!((cell(&sandbox, lines), cell(&sandbox, weight_with_lines)), (json!(0), Value::Null));
    sandbox.pipa("--db late.db symbolize --debug-dir full");
    for (database, said) in [("late.db", "replaced"), ("poor.db", "better debug information")] {
        assert!(sandbox.pipa(&format!("--db {database} {EXPORT}")).stderr.contains(said), "{database}");
        assert_eq!(cell(&sandbox, lines), sandbox.cell(lines));
        assert_eq!(cell(&sandbox, weight_with_lines), 1500);
        assert_eq!(cell(&sandbox, "select sum(has_lines) from modules"), 1);
    }
}

#[test]
fn a_taken_name_is_refused_and_the_other_runs_go_on() {
    let sandbox = history();
    sandbox.pipa("export a --format parquet -o set");
    sandbox.sh("$PIPA --db other.db ingest b.data --run a; $PIPA --db other.db ingest odd.folded --run '../A b:c'");
    let ran = sandbox.try_pipa(&format!("--db other.db {EXPORT}"));
    assert!(ran.status == Some(2) && ran.stderr.contains("different recording"), "{}", ran.stderr);
    assert!(sandbox.refusal("export a --event cycles --format parquet -o set").contains("other filters"));
    assert_eq!(cell(&sandbox, "select sum(weight) from samples where run = 'a'"), 1500);
    assert_eq!(cell(&sandbox, "select sum(weight) from samples where run = '../A b:c'"), 6);
    assert_eq!(cell(&sandbox, "select count(*) > 0 from stack_frames where stack_id = '../A b:c:0'"), 1);
}

#[test]
fn only_the_runs_asked_for_are_read() {
    let sandbox = history();
    sandbox.pipa(EXPORT);
    sandbox.sh("for file in set/*/part-real-*; do echo damaged > $file; done");
    assert_eq!(cell(&sandbox, "select sum(weight) from samples where run in ('b', 'odd', 'absent')"), 806);
    sandbox.pipa("query hot-functions -p run=b --dataset set");
    sandbox.refusal(&query("select sum(weight) from samples", "--dataset set"));
}

#[test]
fn a_killed_export_reads_and_is_completed() {
    let sandbox = history();
    for files in [1, 20, 45, 60] {
        let mut export =
            sandbox.command(PIPA).args(EXPORT.split(' ')).stderr(std::process::Stdio::null()).spawn().unwrap();
        let entries = || walkdir::WalkDir::new(sandbox.path("set")).into_iter().flatten();
        while entries().filter(|entry| entry.path().extension().is_some_and(|it| it == "parquet")).count() < files {
            if export.try_wait().unwrap().is_some() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        export.kill().and_then(|()| export.wait()).unwrap();
        let sampled = "select sum(weight) from events where run <> 'counts'";
        assert_eq!(cell(&sandbox, "select sum(weight) from samples"), cell(&sandbox, sampled));
    }
    sandbox.pipa(EXPORT);
    assert_relations_agree(&sandbox, |command| sandbox.objects(&format!("{command} --dataset set")));
}

#[test]
fn what_is_not_a_dataset_of_ours_is_refused() {
    let sandbox = history();
    sandbox.write("notes/mine.txt", "");
    sandbox.write("newer/_pipa/format.json", r#"{"format": "pipa-db dataset", "version": 99}"#);
    for (location, advice) in [("notes", "not a dataset"), ("newer", "upgrade"), ("work.c", "is a file")] {
        for command in ["query 'select 1' --dataset", "export --format parquet -o"] {
            let line = sandbox.refusal(&format!("{command} {location}"));
            assert!(line.contains(advice) && line.contains(location), "{line}");
        }
    }
    assert!(sandbox.refusal("runs --dataset absent").contains("no such dataset"));
    assert_eq!(sandbox.sh("ls notes; ls newer"), "mine.txt\n_pipa\n");
}

#[test]
fn sorts_groups_and_joins_spill_under_the_memory_limit() {
    let sandbox = history();
    sandbox.pipa("export b --format parquet -o set");
    let many = "(select value * 2 + length(function) % 2 as n from samples, range(600000))";
    let limited = "--dataset set --memory-limit 12M";
    let grouped = format!("select count(*) as n from (select n, count(*) from {many} a group by n) g");
    let joined = format!("select count(*) as n from {many} a join {many} b on a.n = b.n");
    for sql in [&grouped, &joined] {
        assert_eq!(sandbox.objects(&query(sql, limited)), [json!({"n": 1_200_000})], "{sql}");
    }
    let plan = sandbox.pipa(&query(&format!("explain analyze {grouped}"), &format!("{limited} --format csv"))).stdout;
    assert!(regex::Regex::new("spill_count=[1-9]").unwrap().is_match(&plan), "{plan}");
}

#[test]
fn a_run_is_replaced_or_removed_with_all_that_only_it_used() {
    let sandbox = Sandbox::new();
    let ingest = |run: &str, commit: &str, stacks: &str| {
        sandbox.sh(&format!("echo '{stacks}' | $PIPA ingest - --run {run} --commit {commit} --replace"));
    };
    let trend = "select string_agg(cast(cast(self_weight as int) as varchar), ' ' order by position) from function_history where function = 'work'";
    ingest("old", "c1", "main;work 3");
    ingest("new", "c2", "main;work;more 1\nmain;work 5");
    sandbox.sh(&format!("$PIPA diff old new --save it; $PIPA {EXPORT}"));
    ingest("new", "c2", "main;work;more 1\nmain;work 7");
    assert!(sandbox.try_pipa(EXPORT).stderr.contains("add --replace"));
    assert_eq!(cell(&sandbox, trend), "3 5");
    sandbox.pipa(&format!("{EXPORT} --replace"));
    assert_eq!(cell(&sandbox, trend), "3 7");
    sandbox.sh(&format!("$PIPA thin old; $PIPA {EXPORT}"));
    assert_eq!(cell(&sandbox, "select count(*) from samples where run = 'old'"), 1);

    sandbox.pipa("rm commit=c2 --dataset set --db none.db");
    assert_eq!(cell(&sandbox, trend), "3");
    assert_eq!(cell(&sandbox, "select count(*) from functions"), 2);
    sandbox.pipa("rm old --comparison it --dataset set --db none.db");
    assert_eq!(sandbox.sh("find set -name 'part-*' -not -path 'set/commits/*'"), "");
    sandbox.pipa(EXPORT);
    assert_eq!(cell(&sandbox, trend), "3 7");
}
