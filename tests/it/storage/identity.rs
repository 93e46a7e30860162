//! Which runs and comparisons are the same, and which must be kept apart.

use crate::support::{Sandbox, json};

/// Exact counts, which two commits can share.
fn counted() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("out.folded", "main;parse 1000\n");
    sandbox.write("slow.folded", "main;parse 2000\n");
    sandbox
}

#[test]
fn equal_bytes_are_two_runs_if_the_user_tells_them_apart() {
    for flag in ["--commit ", "--branch ", "--benchmark ", "--host ", "--label size="] {
        let sandbox = counted();
        // Once in one database, and once in a database each.
        sandbox.sh(&format!(
            "for value in aaa bbb aaa; do
               $PIPA ingest out.folded {flag}$value; $PIPA ingest out.folded {flag}$value --db $value.db
             done
             $PIPA ingest out.folded; $PIPA ingest out.folded {flag}bbb --replace
             $PIPA ingest aaa.db bbb.db; $PIPA ingest aaa.db bbb.db --db pool.db"
        ));
        let names = "query 'SELECT run FROM runs ORDER BY 1'";
        assert_eq!(sandbox.objects(names).len(), 2, "{flag}");
        assert_eq!(sandbox.objects(&format!("{names} --db pool.db")), sandbox.objects(names), "{flag}");
    }
}

#[test]
fn pooling_tells_runs_of_one_name_apart_by_their_commits() {
    let sandbox = counted();
    sandbox.sh("$PIPA ingest out.folded --db job.db
                for commit in aaa bbb bbb aaa; do $PIPA ingest job.db --commit $commit; done
                $PIPA ingest out.folded --run named --commit aaa; $PIPA ingest out.folded --run named --commit bbb --db named.db");
    assert_eq!(
        sandbox.rows("SELECT commit_sha FROM runs WHERE run <> 'named' ORDER BY 1"),
        [json!(["aaa"]), json!(["bbb"])]
    );
    assert!(sandbox.refusal("ingest named.db").contains("a run of commit aaa"));
}

#[test]
fn each_benchmark_and_testbed_keeps_its_comparison_and_its_history() {
    let sandbox = counted();
    sandbox.sh("job() {
                  $PIPA ingest out.folded --commit aaa --benchmark $1 --host $2 --db $1-$2.db
                  $PIPA ingest $3.folded --commit bbb --benchmark $1 --host $2 --branch main --db $1-$2.db
                  $PIPA history --save --db $1-$2.db
                }
                job api arm slow; job api x86 out; job worker arm out");
    for flags in ["", "", "--replace"] {
        sandbox.pipa(&format!("ingest api-arm.db api-x86.db worker-arm.db {flags}"));
        let expected = [json!(["api", "arm", 2000.0]), json!(["api", "x86", 1000.0]), json!(["worker", "arm", 1000.0])];
        assert_eq!(sandbox.rows("SELECT benchmark, testbed, head_weight FROM comparisons ORDER BY 1, 2"), expected);
        let history = "SELECT benchmark, testbed, self_weight FROM function_history
                       WHERE function = 'parse' AND branch = 'main' ORDER BY 1, 2";
        assert_eq!(sandbox.rows(history), expected);
    }
    sandbox.pipa("history --save");
    assert_eq!(sandbox.cell("SELECT count(*) FROM comparisons"), 3);
}

#[test]
fn a_comparison_goes_when_one_of_its_runs_is_replaced_by_another() {
    let replacements = [
        ("$PIPA ingest out.folded --run b --replace", 0),
        ("$PIPA ingest slow.folded --run b --replace --commit ccc", 0),
        ("$PIPA merge a b --run b --replace", 0),
        ("$PIPA ingest out.folded --run b --db other.db; $PIPA ingest other.db --replace", 0),
        ("$PIPA ingest slow.folded --run b --replace", 1),
        ("$PIPA rm b; $PIPA merge a a --run b; $PIPA ingest out.folded --run b --replace", 1),
    ];
    for (script, left) in replacements {
        let sandbox = counted();
        sandbox.sh("$PIPA ingest out.folded --run a; $PIPA ingest slow.folded --run b; $PIPA diff a b --save change");
        sandbox.sh(&format!("{script}; $PIPA check"));
        assert_eq!(sandbox.cell("SELECT count(*) FROM comparisons"), left, "{script}");
        assert_eq!(sandbox.cell("SELECT count(*) FROM comparison_runs"), 2 * left, "{script}");
    }
}

#[test]
fn a_comparison_without_runs_is_pooled_with_its_metrics_and_observations() {
    let sandbox = counted();
    sandbox.sh("$PIPA ingest out.folded --db job.db; $PIPA rm --older-than 0s --db job.db
                sqlite3 job.db \"
                  INSERT INTO _comparisons (id, comparison, event, paired, verdict, saved_at) VALUES (7, 'quick', 'cpu_time', 1, 'noise', '2026');
                  INSERT INTO _comparison_metrics (comparison_id, position, metric, delta_pct) VALUES (7, 0, 'cpu_time', 0.5);
                  INSERT INTO _comparison_observations (comparison_id, position, side, metric, value) VALUES (7, 0, 'head', 'cpu_time', 12)\"
                $PIPA ingest job.db job.db; $PIPA check");
    let joined =
        "SELECT comparison, m.delta_pct, side, value FROM comparison_metrics m JOIN observations USING (comparison)";
    assert_eq!(sandbox.rows(joined), [json!(["quick", 0.5, "head", 12.0])]);
    sandbox.sh("sqlite3 job.db \"UPDATE _comparisons SET saved_at = '2027'\"");
    assert!(sandbox.refusal("ingest job.db").contains("add --replace"));
    sandbox.sh("$PIPA rm --comparison quick; $PIPA check");
    assert_eq!(sandbox.cell("SELECT count(*) FROM observations"), 0);
}
