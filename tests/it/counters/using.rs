//! Metrics, findings and comparisons, from constructed reports.

use super::{SAR, STAT_CSV, STAT_TEXT, ingested, rows_of};
use crate::support::{Sandbox, json, project};

#[test]
fn metrics_follow_their_formulas_and_need_their_inputs() {
    let metrics = |sandbox: Sandbox| sandbox.rows("SELECT metric, value FROM run_metrics ORDER BY 1");
    let expected = [
        ("cache_miss_rate", 25.0),
        ("cpi", 0.5),
        ("cpu_time", 2e9),
        ("cpus_utilised", 0.5),
        ("cycles_per_transaction", 6e6),
        ("frequency", 3.0),
        ("ipc", 2.0),
        ("path_length", 12e6),
        ("throughput", 250.0),
        ("wall_time", 4e9),
    ];
    assert_eq!(metrics(ingested(STAT_TEXT, "--label transactions=1000")), expected.map(|pair| json!(pair)));
    let expected = [("busiest_disk_utilisation", 27.0), ("cpu_utilisation", 80.0), ("wall_time", 40e9)];
    assert_eq!(metrics(ingested(SAR, "")), expected.map(|pair| json!(pair)));
}

#[test]
fn findings_come_with_their_evidence_and_have_thresholds() {
    let rules = |sandbox: &Sandbox, flags: &str| {
        let rows = sandbox.objects(&format!("counters {flags}"));
        let found = rows.iter().filter(|row| row["kind"] == "finding");
        itertools::join(found.map(|row| row["source"].as_str().unwrap().trim_start_matches("finding-")), " ")
    };
    let sandbox = ingested(SAR, "");
    assert_eq!(rules(&sandbox, ""), "cpu-bound saturated-disk steal swapping uneven-cores");
    assert_eq!(
        rules(&sandbox, "-p steal.percent=11 -p finding-swapping.pages=201"),
        "cpu-bound saturated-disk uneven-cores"
    );
    let text = sandbox.pipa("counters").stdout;
    assert!(text.contains("%util of sda is 99.0%") && text.contains("█▂"), "{text}");
    assert_eq!(rules(&ingested(STAT_TEXT, ""), ""), "multiplexing");
    assert_eq!(rules(&ingested(STAT_TEXT.replace("2,000.00", "20.00"), ""), ""), "idle multiplexing");
    assert!(sandbox.refusal("top").contains("pipa-db counters"));
}

#[test]
fn a_diff_splits_the_change_and_history_finds_the_step() {
    let sandbox = Sandbox::new();
    let slower =
        STAT_TEXT.replace("12,000,", "18,000,").replace(" 6,000,", "10,800,").replace(" 2,000.00", " 3,600.00");
    for (commit, report) in ["a", "b", "c", "d"].into_iter().zip([STAT_TEXT, STAT_TEXT, &slower, &slower]) {
        sandbox.write("report", report.repeat(3));
        sandbox.pipa(&format!("ingest report --run {commit} --commit release-{commit}"));
    }
    let ran = sandbox.try_pipa("diff b c --fail-above 5 --save step");
    assert_eq!(ran.status, Some(1), "{}", ran.stderr);
    assert!(ran.stdout.starts_with("Slower: cpu_time +80.0%"), "{}", ran.stdout);
    assert!(ran.stdout.contains("It ran 50.0% more instructions, and each took 20.0% more cycles."), "{}", ran.stdout);
    let verdicts = sandbox.rows("SELECT counter, verdict, delta FROM diff('b', 'c', 'counter') WHERE counter IN ('instructions', 'cache-misses') ORDER BY 1");
    assert_eq!(verdicts, [json!(["cache-misses", "noise", 0.0]), json!(["instructions", "slower", 6e9])]);
    assert_eq!(sandbox.try_pipa("diff a b --fail-above 0 --fail-above instructions=0").status, Some(0));
    let steps: Vec<_> = sandbox.objects("history instructions").iter().map(|row| row["step"].clone()).collect();
    assert_eq!(steps, [json!(null), json!(null), json!("slower"), json!(null)]);
    assert!(sandbox.objects("history --by counter").iter().all(|row| row["commit_sha"] == "release-c"));
}

#[test]
fn counters_join_a_run_and_survive_pooling_thinning_and_export() {
    let sandbox = ingested(STAT_CSV, "");
    let expected = rows_of(&sandbox, "r");
    sandbox.pipa(&format!("--db other.db ingest {} --run grid", project("examples/grid/grid.data").display()));
    sandbox.pipa("ingest other.db");
    assert!(sandbox.pipa("--db other.db ingest report --into grid").stderr.contains("unaligned_counters"));
    assert!(sandbox.refusal("--db other.db ingest report --into grid").contains("--replace"));
    sandbox.pipa("--db other.db ingest report --into grid --replace");
    sandbox.sh("$PIPA ingest other.db; $PIPA thin grid; $PIPA check; $PIPA export grid --format csv -o tables");
    assert_eq!(rows_of(&sandbox, "grid"), expected);
    assert_eq!(sandbox.read("tables/counters.csv").lines().count(), 1 + expected.len());
    sandbox.pipa("rm grid r");
    assert_eq!(sandbox.sh("sqlite3 pipa.db 'SELECT count(*) FROM _counter_blocks'").trim(), "0");
}

#[test]
fn merge_adds_counts_and_says_what_it_leaves_out() {
    let sandbox = ingested(STAT_CSV, "");
    sandbox.write("sar", SAR);
    sandbox.sh("$PIPA ingest sar --into r; $PIPA ingest report --run other");
    let said = sandbox.pipa("merge r other --weights 1,2 --run sum").stderr;
    assert!(said.contains("leaves out %user"), "{said}");
    assert_eq!(
        sandbox.rows("SELECT scope, value FROM counters WHERE run = 'sum' ORDER BY 1"),
        [json!(["cpu0", 4.2e9]), json!(["cpu1", 3e8])]
    );
}
