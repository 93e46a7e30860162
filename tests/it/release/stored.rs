//! What a release wrote opens whole. Stock `sqlite3` on an untouched copy says what it holds.

use itertools::Itertools;

use crate::support::{Sandbox, Value, json, project};

const FORMATS: [&str; 3] = ["v1", "v2", "v3"];

pub fn unpacked(format: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let archive = project(&format!("tests/it/release/{format}/stored.tar.xz"));
    sandbox.sh(&format!("tar xf '{}'; cp pipa.db untouched.db", archive.display()));
    sandbox
}

/// Reals are rounded, as programs print them to different lengths.
fn sorted(rows: &[Value]) -> Vec<String> {
    let cell = |(name, value): (&String, &Value)| match value.as_f64() {
        Some(real) if value.is_f64() => format!("{name}={real:.11e}"),
        _ => format!("{name}={value}"),
    };
    rows.iter().map(|row| row.as_object().unwrap().iter().map(cell).join(" ")).sorted().collect()
}

/// `source` is the flags that tell `query` where to read. A stack's id is good only for joins, so it is tested by one.
pub fn assert_whole(sandbox: &Sandbox, source: &str) {
    let sqlite = |mode: &str, sql: &str| {
        sandbox.sh(&format!("sqlite3 -readonly {mode} untouched.db {}", shlex::try_quote(sql).unwrap()))
    };
    let relations = sqlite("", "SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'");
    let whole = |relation: &str| {
        let columns = sqlite("", &format!("SELECT name FROM pragma_table_info('{relation}') WHERE name <> 'stack_id'"));
        let relation = if source.contains("postgres") { crate::query::fixture::reachable(relation) } else { relation };
        format!("SELECT {} FROM {relation}", columns.lines().map(|name| format!("\"{name}\"")).join(", "))
    };
    let joined =
        "SELECT s.run, s.time_ns, f.depth, f.function FROM samples s JOIN stack_frames f ON f.stack_id = s.stack_id";
    let mut filled = 0;
    for sql in relations.lines().map(whole).chain([joined.to_owned()]) {
        let expected: Vec<Value> = serde_json::from_str(&sqlite("-json", &sql)).unwrap_or_default();
        let found = sandbox.objects(&format!("query {source} {}", shlex::try_quote(&sql).unwrap()));
        assert_eq!(sorted(&found), sorted(&expected), "{sql}");
        filled += usize::from(!found.is_empty());
    }
    assert!(filled > 25, "{filled}");
}

#[test]
fn a_released_database_opens_whole_and_takes_more_work() {
    for format in FORMATS {
        let sandbox = unpacked(format);
        assert_whole(&sandbox, "");
        assert!(sandbox.pipa("annotate sum_by_columns recorded").stdout.contains("sum += grid[row][column];"));
        sandbox.pipa(&format!("ingest '{}' --run new", project("examples/grid/grid.data").display()));
        sandbox.sh("$PIPA diff recorded new --by line --fail-above 0.1; $PIPA export counts --format gcda -o counters
                    $PIPA merge merged folded --run more; $PIPA rm pprof; $PIPA check");
        let weights = sandbox.rows("SELECT run, weight FROM events WHERE run IN ('histogram', 'more') ORDER BY run");
        assert_eq!(weights, [json!(["histogram", 7 * 1000]), json!(["more", (2 + 3 + 1) * (3 + 4)])]);
    }
}

#[test]
fn a_released_database_can_be_pooled() {
    for format in FORMATS {
        let sandbox = unpacked(format);
        sandbox.sh("$PIPA ingest pipa.db --db pooled.db; $PIPA check --db pooled.db; cmp pipa.db untouched.db");
        let totals = "query 'SELECT run, event, samples, weight FROM events ORDER BY 1, 2'";
        assert_eq!(sandbox.objects(&format!("{totals} --db pooled.db")), sandbox.objects(totals));
    }
}

#[cfg(feature = "datafusion")]
#[test]
fn a_released_dataset_opens_whole_and_takes_more_runs() {
    for format in FORMATS {
        let sandbox = unpacked(format);
        assert_whole(&sandbox, "--dataset dataset");
        sandbox.write("new.folded", "main 9\n");
        sandbox.sh("$PIPA ingest new.folded --run new; $PIPA export --format parquet -o dataset");
        let weights =
            "SELECT run, sum(weight) AS weight FROM samples WHERE run IN ('folded', 'new') GROUP BY 1 ORDER BY 1";
        assert_eq!(
            sandbox.objects(&format!("query --dataset dataset \"{weights}\"")),
            [json!({"run": "folded", "weight": 3 + 4}), json!({"run": "new", "weight": 9})]
        );
    }
}

#[test]
fn reading_leaves_an_older_file_as_it_is_and_the_first_write_migrates_it_whole() {
    for (format, stored_version) in [("v1", "1\n"), ("v2", "2\n")] {
        let sandbox = unpacked(format);
        let version = || sandbox.sh("sqlite3 -readonly pipa.db 'PRAGMA user_version'");
        let newer = [
            "SELECT * FROM runs",
            "SELECT * FROM commits",
            "SELECT * FROM function_history ORDER BY event, function_key, position",
        ];
        let before = newer.map(|sql| sandbox.rows(sql));
        assert!(before.iter().all(|rows| !rows.is_empty()));
        sandbox.sh("mkdir kept; cp pipa.db kept; chmod -R a-w kept; export PIPA_DB=kept/pipa.db
                $PIPA top recorded --focus main; $PIPA diff recorded recorded; $PIPA history; $PIPA report recorded; $PIPA check
                $PIPA export --format csv -o tables; $PIPA query \"SELECT * FROM diff('recorded', 'recorded')\"");
        assert_eq!(sandbox.sh("cmp kept/pipa.db untouched.db; ls -A kept; chmod u+w kept"), "pipa.db\n");
        sandbox.refusal("rm absent");
        assert_eq!(version(), stored_version);
        sandbox.pipa("diff recorded recorded --save again");
        assert_eq!((version(), newer.map(|sql| sandbox.rows(sql))), ("3\n".to_owned(), before));
        sandbox.pipa("rm --comparison again");
        assert_whole(&sandbox, "");
    }
}

#[test]
fn a_comparison_of_format_2_gets_its_testbed_outcome_metrics_and_runs() {
    let sandbox = unpacked("v2");
    sandbox.sh("sqlite3 pipa.db \"UPDATE _comparisons SET wall_verdict = 'slower', wall_delta_pct = 12.5;
                                  UPDATE _runs SET host = 'bench-7' WHERE name IN ('folded', 'thinned')\"");
    assert_eq!(
        sandbox.rows("SELECT run, testbed FROM runs WHERE run IN ('folded', 'recorded', 'thinned') ORDER BY 1"),
        [json!(["folded", "bench-7"]), json!(["recorded", "x86_64"]), json!(["thinned", "bench-7"])]
    );
    assert_eq!(
        sandbox.rows("SELECT testbed, branch, outcome, headline FROM comparisons"),
        [json!(["bench-7", "main", "slower", "Slower: cpu-clock +0.0%, wall time +12.5%"])]
    );
    assert_eq!(
        sandbox.rows("SELECT metric, delta_pct FROM comparison_metrics ORDER BY 1"),
        [json!(["cpu_time", 0.0]), json!(["wall_time", 12.5])]
    );
    assert_eq!(
        sandbox.rows("SELECT side, run FROM comparison_runs JOIN runs USING (run, digest) ORDER BY 1"),
        [json!(["base", "recorded"]), json!(["head", "thinned"])]
    );
}

#[cfg(feature = "datafusion")]
#[test]
fn an_older_dataset_shows_the_newer_relations_before_and_after_an_export() {
    let sandbox = unpacked("v1");
    let commands = [
        "top recorded",
        "query 'SELECT * FROM commits'",
        "query 'SELECT * FROM function_history ORDER BY event, function_key, position'",
    ];
    let expected = commands.map(|command| sandbox.objects(command));
    let files = || sandbox.sh("find dataset -type f -printf '%p %T@\\n' | sort");
    let before = files();
    assert_eq!(commands.map(|command| sandbox.objects(&format!("{command} --dataset dataset"))), expected);
    assert_eq!(sandbox.objects("query --engine datafusion 'SELECT * FROM commits'"), expected[1]);
    assert_eq!(files(), before);
    sandbox.sh("$PIPA export folded --format parquet -o dataset; cmp pipa.db untouched.db");
    assert_eq!(commands.map(|command| sandbox.objects(&format!("{command} --dataset dataset"))), expected);
    assert_whole(&sandbox, "--dataset dataset");
}
