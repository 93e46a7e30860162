//! `ab` measures a command as the user runs it: with its input, its children, its threads and its memory.

use std::process::Stdio;

use super::ab::{BUILD, checkout};
use crate::support::{PIPA, Sandbox, json};

/// Edits the program of [`checkout`] in the working tree, and measures that against the commit.
fn measure_edit(script: &str, flags: &str) -> (Sandbox, crate::support::Ran) {
    let sandbox = checkout();
    sandbox.sh(&format!("sed -i {} bench.c", shlex::try_quote(script).unwrap()));
    let ran = sandbox.try_pipa(&format!("ab HEAD . -q {BUILD} {flags} -- ./bench"));
    (sandbox, ran)
}

fn least(sandbox: &Sandbox, metric: &str, side: &str) -> f64 {
    sandbox.number(&format!("SELECT min(value) FROM observations WHERE metric = '{metric}' AND side = '{side}'"))
}

#[test]
fn a_child_that_nobody_waits_for_is_counted() {
    let (sandbox, ran) =
        measure_edit("s/^    guilty();/    if (fork()) return 0; usleep(100000); SPIN(50);/", "--fail-above 20");
    assert_eq!(ran.status, Some(1), "{}{}", ran.stdout, ran.stderr);
    assert!(least(&sandbox, "cpu_time", "head") >= 78e6);
}

#[test]
fn a_brief_peak_of_memory_is_seen_and_our_own_size_is_not() {
    let fill = "s/^    guilty();/& static volatile char table[8 << 20]; for (int i = 0; i < 8 << 20; i += 4096) table[i] = 1;/";
    let (sandbox, ran) = measure_edit(fill, "--fail-above peak_memory=20");
    assert!(ran.status == Some(1) && ran.stderr.contains("peak_memory is up"), "{}", ran.stderr);
    assert!(least(&sandbox, "peak_memory", "head") >= f64::from(8 << 20));
    assert!(least(&sandbox, "peak_memory", "base") < f64::from(4 << 20));
    assert_eq!(
        sandbox.rows("SELECT metric, limit_pct FROM comparison_metrics WHERE gate = 'failed'"),
        [json!(["peak_memory", 20.0])]
    );
    assert!(
        sandbox
            .refusal("ab -q --base-command true --head-command true --fail-above peak_memry=1")
            .contains("peak_memory")
    );
}

#[test]
fn work_that_only_several_cores_bring_out_is_judged_there() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return crate::support::skip("it needs two cores");
    }
    let sandbox = checkout();
    sandbox.sh("gcc -g bench.c -o bench");
    let pool = |worker: &str| format!("'if [ $(nproc) -gt 1 ]; then {worker} & fi; ./bench; wait'");
    let ran = sandbox.try_pipa(&format!(
        "ab --base-command {} --head-command {} --fail-above 20",
        pool(":"),
        pool("./bench")
    ));
    assert!(
        ran.status == Some(1) && ran.stderr.contains("only the rounds on all cores"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    assert_eq!(sandbox.rows("SELECT DISTINCT cores FROM observations WHERE judged"), [json!(["all"])]);
}

#[test]
fn a_head_that_skips_its_work_is_not_called_faster() {
    let (sandbox, ran) = measure_edit(
        "s/^    steady();/    return !write(2, \"no table\\\\n\", 9);/",
        "--fail-above 20 --max-time 2 --save x",
    );
    assert!(ran.status == Some(3) && ran.stderr.contains("printed \"no table\" on standard error"), "{}", ran.stderr);
    assert_eq!(
        sandbox.rows("SELECT outcome, doubt LIKE '%skipped its work%' FROM comparisons"),
        [json!(["inconclusive", 1])]
    );
    assert_eq!(sandbox.try_pipa("diff x-base x-head --fail-above 20").status, Some(3));
}

#[test]
fn every_run_gets_the_whole_input_and_an_unread_one_is_left_alone() {
    let sandbox = Sandbox::new();
    let seen = sandbox.sh(r#"ab() { $PIPA ab -q --max-time 1ms --base-command "$1" --head-command "$1" >&2; }
         seq 100000 > input
         ab 'cksum >> sums' < input; cat input | ab 'cksum >> sums'; cksum < input >> sums; sort -u sums | wc -l
         yes | ab 'head -1 >> heads' || true; sort -u heads
         echo kept | { ab true; cat; }"#);
    assert_eq!(seen, "1\ny\nkept\n");

    let mut command = sandbox.command(PIPA);
    command.args(["ab", "-q", "--max-time", "1ms", "--base-command", "true", "--head-command", "true"]);
    let mut ab = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let _held_open = ab.stdin.take();
    assert!(ab.wait().unwrap().success());
}

#[test]
fn the_log_tells_each_build_and_round() {
    let (_, ran) = measure_edit("s/SPIN(10)/SPIN(11)/", "--max-time 1ms -vv");
    assert!(
        ["] git ", "] HEAD: building in ", "] round 1 on shared"].iter().all(|it| ran.stderr.contains(it)),
        "{}",
        ran.stderr
    );
}
