//! `ab` and `bisect` on real programs, with effects so large that a busy machine cannot hide them.

use std::time::{Duration, Instant};

use super::fixture::{columns, repository};
use crate::support::{PIPA, Sandbox, json};

/// Spins for a fixed CPU time, which holds on a busy machine.
pub const BENCH: &str = "#include <time.h>
#include <unistd.h>
#define SPIN(ms) for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;) for (volatile int i = 0; i < 99999; i++)
void steady(void) { SPIN(30); }
void guilty(void) {
    SPIN(10);
}
int main(void) {
    steady();
    guilty();
}
";
pub const BUILD: &str = "--build 'gcc -g bench.c -o bench && echo built >> $HOME/builds'";

pub fn checkout() -> Sandbox {
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    sandbox.write("bench.c", BENCH);
    sandbox.sh("printf '*\n!*.c\n' > .gitignore; git add bench.c; git commit -qm fast");
    sandbox
}

#[test]
fn the_working_tree_is_measured_against_a_commit_and_left_alone() {
    let sandbox = checkout();
    sandbox.sh("sed -i 's/SPIN(10)/SPIN(50)/' bench.c");
    let state =
        || sandbox.sh("git status --porcelain; git worktree list; find .git -type f | sort; ls bench 2>&1 || true");
    let before = state();
    let ran =
        sandbox.try_pipa(&format!("ab HEAD . {BUILD} --fail-above 20 --save try --by line --format json -- ./bench"));
    assert_eq!(ran.status, Some(1), "{}", ran.stderr);
    assert_eq!(state(), before);
    let rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(columns(&rows[..1], "function verdict head_line"), ["guilty slower 6"]);
    assert_eq!(rows, sandbox.objects("diff try-base try-head --by line"));
    let stored = "SELECT benchmark, paired, verdict, delta_pct BETWEEN 70 AND 120, cause_file, cause_line, cause_source FROM comparisons";
    assert_eq!(sandbox.rows(stored), [json!(["bench", 1, "slower", 1, "bench.c", 6, "    SPIN(50);"])]);
    assert_eq!(
        sandbox.rows("SELECT DISTINCT series FROM runs JOIN run_labels USING (run) WHERE key = 'dirty'"),
        [json!(["try-head"])]
    );
    let outcome = "SELECT outcome, gate, limit_pct, headline, head_commit, testbed FROM comparisons";
    let said = sandbox.try_pipa("diff try-base try-head --fail-above 20");
    assert_eq!(
        sandbox.rows(outcome),
        [json!(["slower", "failed", 20.0, said.stdout.lines().next(), null, std::env::consts::ARCH])]
    );
    assert_eq!(said.status, Some(1));
    assert!(sandbox.pipa("diff try-head try-base --fail-above 20").stdout.starts_with("Faster: cpu-clock -"));
    // The program spins for 40 ms in the base, and for 80 ms in the head.
    let observed =
        "SELECT side, min(value) >= iif(side = 'base', 39e6, 79e6), count(*) >= 7, count(run) FROM observations
                    WHERE metric = 'cpu_time' AND judged GROUP BY 1 ORDER BY 1";
    assert_eq!(sandbox.rows(observed), [json!(["base", 1, 1, 0]), json!(["head", 1, 1, 0])]);
    assert_eq!(sandbox.cell("SELECT count(DISTINCT run) = (SELECT count(*) FROM runs) FROM observations"), 1);
    sandbox.pipa("check");

    assert!(sandbox.refusal(&format!("ab HEAD . {BUILD} --save try -- ./bench")).contains("--replace"));
    sandbox.pipa(&format!("ab HEAD . {BUILD} --save try --replace --max-time 1ms -- ./bench"));
    assert_eq!((sandbox.read("builds").lines().count(), sandbox.cell("SELECT count(*) FROM runs")), (2, json!(2)));
}

#[test]
fn a_sleep_is_found_in_wall_time_also_where_both_cannot_run_at_once() {
    let sandbox = checkout();
    sandbox.sh("gcc -g bench.c -o old; mkdir new; sed 's/^    guilty();/&\\n    usleep(300000);/' bench.c > new/bench.c; gcc -g new/bench.c -o new/bench");
    let alone = |program: &str| format!("'mkdir lock && {program} && rmdir lock'");
    let ran = sandbox.try_pipa(&format!(
        "ab --base-command {} --head-command {} --fail-above 50",
        alone("./old"),
        alone("new/bench")
    ));
    assert!(ran.status == Some(1) && ran.stdout.starts_with("Slower: wall time +"), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(
        sandbox.rows("SELECT wall_verdict, trim(cause_source) FROM comparisons"),
        [json!(["slower", "usleep(300000);"])]
    );

    sandbox.sh("$PIPA record -q --repeat 3 --run old -- ./old; $PIPA record -q --repeat 3 --run new -- new/bench");
    let ran = sandbox.try_pipa("diff old new --fail-above 50");
    assert!(ran.status == Some(1) && ran.stdout.contains("+    usleep(300000);"), "{}", ran.stdout);
}

#[test]
fn a_failed_build_or_command_shows_its_output_and_stores_nothing() {
    let sandbox = checkout();
    for (arguments, said) in [
        ("ab HEAD HEAD --build 'echo no compiler; exit 3' -- true", "no compiler\npipa-db: the build of HEAD failed"),
        (
            "ab --base-command true --head-command 'echo no input >&2; false'",
            "no input\npipa-db: the head's command failed",
        ),
        ("ab HEAD trunks -- true", "no revision trunks"),
        ("bisect HEAD HEAD~1 -- true", "not an ancestor"),
    ] {
        let ran = sandbox.try_pipa(arguments);
        assert!(ran.status == Some(2) && ran.stderr.contains(said), "{arguments}: {}", ran.stderr);
    }
    assert!(!sandbox.path("pipa.db").exists());
}

#[test]
fn no_signal_leaves_a_process_behind_and_the_next_call_clears_the_files() {
    let wait_until = |what: &str, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(60), "{what}");
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    for signal in ["INT", "TERM", "KILL"] {
        let sandbox = Sandbox::new();
        // The daemon keeps nothing by which it could be found: not our session, our parent or our environment.
        let script = "(env -i setsid sleep 1000 &); touch started; sleep 1000";
        let mut ab = sandbox
            .command(PIPA)
            .args(["ab", "--base-command", script, "--head-command", script])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_until("it starts", &|| sandbox.path("started").exists());
        sandbox.sh(&format!("kill -{signal} {}", ab.id()));
        assert!(!ab.wait().unwrap().success());
        // Whatever it started runs in the sandbox's folder.
        let folder = sandbox.path(".").canonicalize().unwrap();
        let is_ours =
            |process: std::fs::DirEntry| process.path().join("cwd").read_link().is_ok_and(|cwd| cwd == folder);
        wait_until(signal, &|| !std::fs::read_dir("/proc").unwrap().flatten().any(is_ours));
        sandbox.pipa("ab --base-command true --head-command true --max-time 1ms");
        assert_eq!(sandbox.sh("ls .cache/pipa-db/ab"), "");
    }
}

#[test]
fn bisect_skips_what_does_not_build_and_ends_with_the_culprits_edit() {
    let sandbox = checkout();
    let listed = sandbox.sh("commit() { git commit -qa --allow-empty -m $1; git rev-parse HEAD; }
         git rev-parse HEAD; commit one
         sed -i 's/SPIN(10)/SPIN(50)/' bench.c; commit slow
         echo broken >> bench.c; commit broken
         sed -i '$d' bench.c; commit mended");
    let commits: Vec<&str> = listed.lines().collect();
    sandbox.sh("git commit -q --allow-empty -m last");
    let ran = sandbox.pipa(&format!("bisect {} HEAD {BUILD} --format json -- ./bench", commits[0]));
    assert!(ran.stderr.contains(&format!("{}: skipped", &commits[3][..12])), "{}", ran.stderr);
    let rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    let culprits: Vec<_> = rows.into_iter().filter(|row| row["culprit"] == 1).collect();
    assert_eq!(columns(&culprits, "commit_sha verdict"), [format!("{} slower", commits[2])]);
    let last = format!("SELECT trim(cause_source) FROM comparisons WHERE base_commit = '{}'", commits[1]);
    assert_eq!(sandbox.cell(&last), "SPIN(50);");
}

#[test]
fn bisect_measures_an_old_branch_from_where_it_forked() {
    let sandbox = checkout();
    let listed = sandbox.sh("commit() { git commit -qa --allow-empty -m $1; git rev-parse HEAD; }
         sed -i 's/SPIN(30)/SPIN(90)/' bench.c; commit start >/dev/null; git branch topic
         sed -i 's/SPIN(90)/SPIN(10)/' bench.c; commit good
         git checkout -q topic; commit notes >/dev/null
         sed -i 's/^    guilty();/&\\n    SPIN(60);/' bench.c; commit slow; commit more >/dev/null
         git checkout -q trunk; git merge -q --no-edit topic >/dev/null");
    let commits: Vec<&str> = listed.lines().collect();
    let ran = sandbox.pipa(&format!("bisect {} HEAD {BUILD} --format json -- ./bench", commits[0]));
    let rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    let culprits: Vec<_> = rows.into_iter().filter(|row| row["culprit"] == 1).collect();
    assert_eq!(columns(&culprits, "commit_sha"), [commits[1]]);
}

#[test]
fn what_could_not_be_measured_is_undecided() {
    let sandbox = checkout();
    sandbox.sh("sed -i 's/SPIN(10)/SPIN(50)/' bench.c; git commit -qam slow");
    let hurried = format!("HEAD~1 HEAD {BUILD} --max-time 1ms");
    let ran = sandbox.try_pipa(&format!("ab {hurried} --fail-above 2 --format markdown -- ./bench"));
    assert!(ran.status == Some(3) && ran.stderr.contains("a longer --max-time"), "{}", ran.stderr);
    assert!(ran.stdout.contains("**Undecided:** cpu-clock has had too few rounds"), "{}", ran.stdout);
    assert_eq!(
        sandbox.rows("SELECT outcome, gate, low_pct FROM comparisons"),
        [json!(["inconclusive", "undecided", null])]
    );
    sandbox.pipa(&format!("ab {hurried} --fail-above 2 --allow-undecided -- ./bench"));

    let ran = sandbox.try_pipa(&format!("bisect {hurried} --format json -- ./bench"));
    assert!(ran.status == Some(3) && ran.stderr.contains("cannot tell whether HEAD is slower"), "{}", ran.stderr);
    let rows: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(columns(&rows, "verdict culprit"), ["inconclusive 0"]);
}
