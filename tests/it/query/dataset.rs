//! Parquet datasets in a folder.

use super::fixture::assert_machines_keep_their_results;
use super::fixture::{assert_hosts_share, assert_named_queries_agree, assert_relations_agree, history, query};
use crate::support::{RECORD, Sandbox, Value, json};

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
}

#[test]
fn small_runs_share_files() {
    let sandbox = Sandbox::new();
    sandbox.sh("for n in {1..210}; do echo \"main;work$n $n\" > $n.folded; done; $PIPA ingest -q {1..207}.folded");
    sandbox.pipa(EXPORT);
    sandbox.sh(&format!(
        "for n in 208 209 210; do $PIPA --db $n.db ingest $n.folded --run r$n; $PIPA --db $n.db {EXPORT}; done"
    ));
    assert_eq!(sandbox.sh("ls set/samples/part-* | wc -l; ls -A set/_pipa/staging"), "2\n");
    assert_eq!(sandbox.sh("stat --format %s $(ls set/samples/part-* | tail -n 1)"), "16384\n");
    assert_eq!(cell(&sandbox, "select sum(weight) from samples"), 210 * 211 / 2);
    assert_eq!(sandbox.pipa("export r209 --format folded --dataset set").stdout, "main;work209 209\n");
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
    // So many stacks get files of their own.
    sandbox.write("large.folded", (0..40_000).map(|n| format!("f{};g{} 1\n", n / 200, n % 200)).collect::<String>());
    sandbox.sh(&format!(
        "$PIPA {EXPORT}; $PIPA --db large.db ingest large.folded --run large; $PIPA --db large.db {EXPORT}"
    ));
    assert_eq!(cell(&sandbox, "select count(*) from stack_frames where stack_id like 'large:%'"), 80_000);
    sandbox.sh("echo damaged > $(ls set/samples/part-* | tail -n 1)");
    assert_eq!(cell(&sandbox, "select sum(weight) from samples where run in ('b', 'odd', 'absent')"), 806);
    sandbox.pipa("query hot-functions -p run=b --dataset set");
    sandbox.refusal(&query("select sum(weight) from samples", "--dataset set"));
}

#[test]
fn a_writer_that_is_killed_at_any_step_has_changed_all_or_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sh("for n in 1 2; do echo \"main;work$n $n\" | $PIPA --db $n.db ingest - --run a --commit c$n; done");
    sandbox.sh(&format!("$PIPA --db 1.db {EXPORT}; mv set before"));
    let state = "select string_agg(name, ' ' order by name) from (select function as name from samples
        union all select function from functions where function <> 'main' union all select commit_sha from runs
        union all select function from function_history where function <> 'main') names";
    let mut seen = Vec::new();
    for renames in (1..).step_by(4) {
        let kill = format!("strace -f -o /dev/null -e trace=/^rename -e inject=/^rename:signal=KILL:when={renames}");
        let ended = sandbox
            .sh(&format!("rm -rf set; cp -r before set; {kill} $PIPA --db 2.db {EXPORT} --replace || echo killed"));
        seen.push(cell(&sandbox, state));
        // The next writer, even with nothing to add, completes the work.
        sandbox.try_pipa(&format!("--db 1.db {EXPORT}"));
        assert_eq!(
            (&cell(&sandbox, state), sandbox.sh("ls -A set/_pipa/staging").as_str()),
            (seen.last().unwrap(), "")
        );
        if ended.is_empty() {
            break;
        }
    }
    seen.dedup();
    assert_eq!(seen, ["c1 work1 work1 work1", "c2 work2 work2 work2"]);
}

#[test]
fn a_reader_keeps_to_the_revision_that_it_opened() {
    let sandbox = Sandbox::new();
    sandbox.sh(
        "for n in 1 2; do echo \"main $n\" | $PIPA ingest - --run r$n; done; $PIPA export r1 --format parquet -o set",
    );
    // The reader is held when it has read `runs`, and not yet `function_nodes`.
    let held = |reader: &str, writer: &str| {
        sandbox.sh(&format!(
            "rm -f trace; strace -f -o trace -P $(realpath set/runs/part-*) -e trace=close -e inject=close:signal=STOP:when=1 \
               $PIPA {reader} --dataset set --format csv & 
             until grep -qs 'stopped by' trace; do sleep 0.05; done
             $PIPA {writer}
             while kill -CONT $(head -n 1 trace | cut -d ' ' -f 1) 2>/dev/null; do sleep 0.05; done; wait"
        ))
    };
    let totals =
        "query 'select (select count(*) from runs) as runs, (select sum(self_weight) from function_nodes) as weight'";
    assert_eq!(held(totals, EXPORT), "runs,weight\n1,1\n");
    assert_eq!(held(totals, "rm r1 --dataset set"), "runs,weight\n1,2\n");
    sandbox.sh("echo 'other 7' | $PIPA ingest - --run r2 --replace");
    assert!(held("top r2", &format!("{EXPORT} --replace")).contains("other"));
}

#[test]
fn a_comparison_is_found_by_its_name() {
    let sandbox = history();
    sandbox.pipa(EXPORT);
    for relation in ["comparisons", "comparison_rows"] {
        let sql = format!("select count(*) from {relation} where comparison = 'change'");
        assert!(cell(&sandbox, &sql) == sandbox.cell(&sql) && sandbox.cell(&sql) != 0);
    }
}

#[test]
fn source_text_goes_only_as_far_as_it_is_asked_to() {
    let sandbox = Sandbox::new();
    let program = |top: &str, rounds: &str| {
        format!(
            "{top}static const char *key = \"secret\";\nvolatile long sink;\nint main(void) {{\n  \
             for (long i = 0; i < {rounds}; i++) sink += i;\n  return !key;\n}}\n"
        )
    };
    for (run, top, rounds) in [("old", "", "40000000"), ("new", "// one\n// two\n", "90000000")] {
        sandbox.write("main.c", program(top, rounds));
        sandbox.sh(&format!(
            "gcc -O1 -g main.c -o app; {RECORD} -o {run}.data ./app; $PIPA ingest {run}.data --run {run}"
        ));
    }
    sandbox.pipa("--db bare.db ingest new.data --run bare --no-source");
    let found = |word: &str| {
        let script = format!(
            "import duckdb, glob
print(any('{word}' in str(duckdb.read_parquet(file).fetchall()) for file in glob.glob('set/**/part-*', recursive=True)
          if file.split('/')[1] not in ['runs', 'commits', 'comparisons']))"
        );
        sandbox.write("find.py", script);
        sandbox.sh(&format!("'{}' find.py", super::bi_tools::tool("python"))) == "True\n"
    };
    let diff = "diff old new --by line --format csv";
    sandbox.sh(&format!("$PIPA {EXPORT}; $PIPA --db bare.db {EXPORT}"));
    assert!(found("sink += i") && !found("secret"));
    assert_eq!(sandbox.pipa(&format!("{diff} --dataset set")).stdout, sandbox.pipa(diff).stdout);
    assert!(!sandbox.pipa("annotate main new --dataset set").stdout.contains('‹'));
    assert!(!sandbox.pipa("annotate main bare --dataset set").stdout.contains("sink += i"));

    sandbox.pipa("export new --format parquet -o set --source-files");
    assert!(found("secret"));
    assert_eq!(sandbox.pipa(&format!("{diff} --dataset set")).stdout, sandbox.pipa(diff).stdout);
    sandbox.pipa("rm old new --dataset set");
    assert!(found("main") && !found("sink += i") && !found("secret") && !found("‹"));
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
    assert_eq!(cell(&sandbox, "select count(*) from comparisons"), 0);
    sandbox.pipa("diff old old --save it --replace");
    sandbox.pipa(EXPORT);
    sandbox.pipa("rm old --comparison it --dataset set --db none.db");
    assert_eq!(sandbox.pipa(EXPORT).stderr.matches("was removed from").count(), 2);
    assert_eq!(sandbox.sh("find set -name 'part-*' -not -path 'set/_pipa/states/*'"), "");
    sandbox.pipa("export old new --format parquet -o set");
    assert_eq!(cell(&sandbox, trend), "3 7");
}

#[test]
fn machines_keep_their_results() {
    assert_machines_keep_their_results(&Sandbox::new(), "--format parquet -o set", "--dataset set");
}

#[test]
fn comparisons_of_different_hosts_runs_are_saved_in_the_dataset() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "for n in 1 2 3; do
           echo \"main;work ${{n}}000\" | $PIPA --db $n.db ingest - --run r$n --commit c$n --benchmark app; $PIPA --db $n.db {EXPORT}
         done"
    ));
    assert!(sandbox.pipa("history --save --dataset set").stderr.contains("2 comparisons saved"));
    assert!(sandbox.pipa("history --save --dataset set").stderr.contains("0 comparisons saved"));
    sandbox.sh("for twice in 1 2; do $PIPA diff r1 r2 --save topic --dataset set; done");
    assert!(sandbox.refusal("diff r1 r3 --save topic --dataset set").contains("add --replace"));
    sandbox.pipa("diff r1 r3 --save topic --replace --dataset set");
    let saved = "select string_agg(comparison || ' ' || run || ' ' || cast(cast(delta as int) as varchar), ', ' order by comparison)
        from comparison_rows join comparison_runs using (comparison) where side = 'head' and level = 'function' and function = 'work'";
    assert_eq!(cell(&sandbox, saved), "c1..c2 r2 1000, c2..c3 r3 1000, topic r3 2000");
}

#[test]
fn duckdb_sees_each_row_once_while_runs_are_added() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "watch.py",
        "import duckdb, os
seen = 1
while True:
    is_last = os.path.exists('done')
    try:
        weights = [row[0] for row in duckdb.connect().sql(\"select weight from 'set/samples/**/*.parquet' order by 1\").fetchall()]
    except duckdb.Error:
        continue
    assert weights == list(range(1, len(weights) + 1)) and len(weights) >= seen, weights
    seen = len(weights)
    if is_last:
        break
print(seen)",
    );
    let seen = sandbox.sh(&format!(
        "add() {{ echo \"main $1\" | $PIPA --db $1.db ingest - --run r$1 >&2; $PIPA --db $1.db {EXPORT}; }}
         add 1; timeout 300 '{}' watch.py & for n in {{2..12}}; do add $n; done; touch done; wait $!",
        super::bi_tools::tool("python")
    ));
    assert_eq!(seen, "12\n");
}
