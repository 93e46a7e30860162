//! `benchmark_history`: a trend that follows the code, on runners whose speed varies.

use super::fixture::{columns, folded, repository};
use crate::support::{Sandbox, json};

const RUNNER_SPEEDS: [f64; 7] = [1.0, 1.3, 0.85, 1.2, 0.9, 1.28, 1.05];

/// A paired comparison as `ab` stores it, with the figures chosen here.
pub struct Paired<'a> {
    commits: [&'a str; 2],
    branch: &'a str,
    testbed: &'a str,
    pct: f64,
    margin: f64,
}

impl<'a> Paired<'a> {
    pub fn on_main(base: &'a str, head: &'a str, pct: f64) -> Self {
        Self { commits: [base, head], branch: "main", testbed: "ci", pct, margin: 0.5 }
    }
}

fn store(sandbox: &Sandbox, comparisons: &[Paired<'_>]) {
    write_job(sandbox, comparisons);
    sandbox.sh("$PIPA ingest job.db; $PIPA check");
}

/// Makes `job.db`. Each comparison comes from a runner of another speed.
pub fn write_job(sandbox: &Sandbox, comparisons: &[Paired<'_>]) {
    sandbox.sh("rm -f job.db; echo 'main 1' | $PIPA ingest - --run none --db job.db; $PIPA rm none --db job.db");
    let job = rusqlite::Connection::open(sandbox.path("job.db")).unwrap();
    for (id, Paired { commits: [base, head], branch, testbed, pct, margin }) in comparisons.iter().enumerate() {
        let value = 1e6 * RUNNER_SPEEDS[id % RUNNER_SPEEDS.len()];
        let inserts = format!(
            "INSERT INTO _comparisons (id, comparison, benchmark, event, base_commit, head_commit, paired, verdict, saved_at, testbed, branch)
             VALUES ({id}, '{base}..{head} {pct}', 'app', 'cpu_time', '{base}', '{head}', 1, 'noise', '2026-01-01T00:00:{id:02}Z', '{testbed}', '{branch}');
             INSERT INTO _comparison_metrics (comparison_id, position, metric, unit, base_value, head_value, delta_pct, low_pct, high_pct)
             VALUES ({id}, 0, 'cpu_time', 'nanoseconds', {value}, {value} * (1 + {pct} / 100.0), {pct}, {pct} - {margin}, {pct} + {margin})"
        );
        job.execute_batch(&inserts).unwrap();
    }
}

fn at(sandbox: &Sandbox, commit: &str, column: &str) -> f64 {
    sandbox.number(&format!(
        "SELECT round({column}, 1) FROM benchmark_history WHERE commit_sha = '{commit}' AND testbed = 'ci'"
    ))
}

#[test]
fn small_paired_changes_add_up_to_a_drift_whatever_the_runner() {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 24);
    let steps = commits.windows(2).rev().map(|pair| Paired { margin: 2.0, ..Paired::on_main(&pair[0], &pair[1], 1.5) });
    store(&sandbox, &Vec::from_iter(steps));
    // 1.015 to the power of 23, with the margin of one step times the root of 23.
    let last = ["chained_pct", "chained_low_pct", "chained_high_pct", "delta_pct"]
        .map(|column| at(&sandbox, &commits[23], column));
    assert_eq!(last, [40.8, 28.1, 54.8, 1.5]);
    assert_eq!(
        columns(&sandbox.objects("history"), "benchmark verdict kind commits paired"),
        ["app slower drift 24 23"]
    );
    assert_eq!(columns(&sandbox.objects("history app"), "commit_sha"), commits);
}

#[test]
fn a_second_measurement_counts_by_its_precision_and_a_long_one_anchors_the_chain() {
    let sandbox = Sandbox::new();
    let weak = Paired { margin: 20.0, ..Paired::on_main("a", "b", 30.0) };
    store(&sandbox, &[Paired::on_main("a", "b", 2.0), weak, Paired::on_main("b", "c", 2.0)]);
    assert_eq!((at(&sandbox, "b", "delta_pct"), at(&sandbox, "c", "chained_pct")), (2.0, 4.1));
    store(&sandbox, &[Paired { margin: 0.01, ..Paired::on_main("a", "c", 3.0) }]);
    assert_eq!(
        ["delta_pct", "chained_pct", "chained_high_pct"].map(|column| at(&sandbox, "c", column)),
        [1.5, 3.0, 3.0]
    );
}

#[test]
fn comparisons_without_bounds_do_not_add_up_and_details_have_no_history() {
    let sandbox = Sandbox::new();
    store(&sandbox, &[["a", "b"], ["b", "c"], ["c", "d"]].map(|[base, head]| Paired::on_main(base, head, -10.0)));
    sandbox.sh("sqlite3 job.db \"UPDATE _comparison_metrics SET low_pct = NULL, high_pct = NULL, base_value = 100, head_value = 90;
                  INSERT INTO _comparison_metrics (comparison_id, position, metric, head_value) VALUES (0, 1, 'minor_faults', 7)\"
                $PIPA ingest job.db --replace");
    let last = "SELECT metric, paired, round(chained_pct) FROM benchmark_history WHERE commit_sha = 'd' OR metric <> 'cpu_time'";
    assert_eq!(sandbox.rows(last), [json!(["cpu_time", 0, -10.0])]);
}

#[test]
fn neither_a_pull_request_nor_another_testbed_bends_the_main_line() {
    let sandbox = Sandbox::new();
    let request = |base, pct| Paired { branch: "feature", ..Paired::on_main(base, "p", pct) };
    let elsewhere = Paired { testbed: "arm", ..Paired::on_main("a", "b", 70.0) };
    let comparisons = [
        Paired::on_main("a", "b", 10.0),
        request("b", 50.0),
        request("a", 5.0),
        elsewhere,
        Paired::on_main("b", "c", 0.0),
    ];
    store(&sandbox, &comparisons);
    let main = "SELECT testbed, commit_sha, previous_sha, round(chained_pct) FROM benchmark_history WHERE branch = 'main' AND paired ORDER BY 1, 2";
    assert_eq!(
        sandbox.rows(main),
        [json!(["arm", "b", "a", 70.0]), json!(["ci", "b", "a", 10.0]), json!(["ci", "c", "b", 10.0])]
    );
    assert_eq!(
        columns(&sandbox.objects("history --by benchmark"), "testbed kind commit_sha"),
        ["arm step b", "ci step b"]
    );
}

#[test]
fn without_git_a_branch_starts_at_the_commit_that_it_was_compared_with() {
    let sandbox = Sandbox::new();
    let request = Paired { branch: "topic", ..Paired::on_main("c", "p", 1.0) };
    store(&sandbox, &[Paired::on_main("a", "b", 10.0), Paired::on_main("b", "c", 10.0), request]);
    assert_eq!((at(&sandbox, "p", "delta_pct"), at(&sandbox, "p", "chained_pct")), (1.0, 22.2));
}

#[test]
fn runs_that_were_recorded_apart_fill_the_gaps_and_functions_follow_the_chain() {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 3);
    // The second runner is 30% slower. Between the last two commits parse doubles, on one runner.
    for (index, [parse, emit]) in [[400, 600], [520, 780], [1040, 780]].into_iter().enumerate() {
        sandbox.write("run.json", json!({
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "shared": {"frames": [{"name": "parse"}, {"name": "emit"}]},
            "profiles": [{"type": "sampled", "name": "main", "unit": "milliseconds", "startValue": 0, "endValue": parse + emit,
                          "samples": [[0], [1]], "weights": [parse, emit]}]
        }).to_string());
        sandbox.pipa(&format!("ingest run.json --commit {} --benchmark app --host ci", commits[index]));
    }
    store(&sandbox, &[Paired::on_main(&commits[0], &commits[1], 0.0)]);
    sandbox.sh("sqlite3 job.db \"UPDATE _comparison_metrics SET metric = '$(sqlite3 pipa.db \"SELECT min(metric) FROM _points\")'\"; $PIPA ingest job.db --replace");
    let rows =
        sandbox.rows("SELECT paired, round(value / 1e6), round(chained_pct) FROM benchmark_history ORDER BY position");
    assert_eq!(rows, [json!([0, 1000.0, 0.0]), json!([1, 1300.0, 0.0]), json!([0, 1820.0, 40.0])]);
    let parse = "SELECT round(chained_weight / 1e6) FROM function_history WHERE function = 'parse' ORDER BY position";
    assert_eq!(sandbox.rows(parse), [json!([400.0]), json!([400.0]), json!([800.0])]);
    let chained = sandbox.objects("history parse").into_iter().map(|row| row["chained_pct"].as_f64().unwrap().round());
    assert_eq!(Vec::from_iter(chained), [0.0, 0.0, 100.0]);
    let trend = sandbox.objects("query trend -p function=parse").into_iter();
    assert_eq!(Vec::from_iter(trend.map(|row| row["chained_pct"].as_f64().unwrap().round())), [0.0, 0.0, 100.0]);
}

#[test]
fn a_function_that_creeps_is_named_and_a_varying_runner_is_not() {
    let sandbox = Sandbox::new();
    for (index, commit) in repository(&sandbox, 20).iter().enumerate() {
        let costs =
            [("parse", 3000.0 * 1.015_f64.powi(index as i32)), ("check", 3000.0), ("plan", 2500.0), ("emit", 2000.0)];
        let costs = costs.map(|(name, samples)| (name, samples * RUNNER_SPEEDS[index % RUNNER_SPEEDS.len()]));
        folded(&sandbox, &format!("run{index}"), &costs, &format!("--commit {commit}"));
    }
    assert_eq!(columns(&sandbox.objects("history"), "function step kind"), ["parse slower drift"]);
    // Nothing is paired here, so the chain holds the last runner's speed too.
    let chained = sandbox.objects("history")[0]["chained_pct"].as_f64().unwrap();
    assert_eq!(chained.round(), (100.0 * (1.015_f64.powi(19) * RUNNER_SPEEDS[19 % RUNNER_SPEEDS.len()] - 1.0)).round());
}

#[test]
fn a_ci_job_on_a_detached_commit_knows_its_branch() {
    let sandbox = Sandbox::new();
    repository(&sandbox, 2);
    sandbox.sh("git checkout -q --detach; export CI_COMMIT_SHA=$(git rev-parse HEAD) CI_COMMIT_REF_NAME=topic
                unset CI_COMMIT_TAG TAG_NAME GITHUB_REF_TYPE
                $PIPA record --run job -- true; git checkout -q HEAD~1; $PIPA record --run other -- true");
    assert_eq!(
        sandbox.rows("SELECT run, branch FROM runs ORDER BY 1"),
        [json!(["job", "topic"]), json!(["other", null])]
    );
}
