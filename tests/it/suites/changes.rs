//! A pull request may change the suite itself.

use super::{assert_status, commit, compared, edit, in_repository, pytest, repository, suite};
use crate::support::json;

#[test]
fn added_removed_and_crashing_benchmarks_leave_the_others_reported() {
    let test = |name: &str, body: &str| format!("def test_{name}(benchmark):\n    {body}\n");
    let all = |tests: &[(&str, &str)]| tests.iter().map(|(name, body)| test(name, body)).collect::<String>();
    let sum = "benchmark(sum, range(100))";
    let base =
        all(&[("kept", sum), ("old", sum), ("raises", sum), ("aborts", sum), ("skips", sum), ("mended", "1 / 0")]);
    let sandbox = repository(&[("test_a.py", &base)]);
    let head = all(&[
        ("new", sum),
        ("kept", sum),
        ("raises", "raise ValueError('<b>no</b>')"),
        ("aborts", "__import__('os').abort()"),
        ("skips", "__import__('pytest').skip('no disk')"),
        ("mended", sum),
    ]);
    sandbox.write("repo/test_a.py", head);
    let ran = in_repository(
        &sandbox,
        &format!("ab main . --fail-above 50 --format markdown -- env PYTHONPATH=src {}", pytest()),
    );
    assert_status(&ran, &[2]);
    assert_eq!(compared(&sandbox), [json!("test_a.py::test_kept")]);
    assert!(ran.stderr.contains("test_a.py::test_raises, test_a.py::test_aborts fail in the head"), "{}", ran.stderr);
    for expected in [
        "### Error. 7 benchmarks: 2 crashed",
        "test_raises: ValueError: &lt;b&gt;no&lt;/b&gt;",
        "**Added:** test_a.py::test_new\n",
        "**Removed:** test_a.py::test_old\n",
        "**Skipped in the head:** test_a.py::test_skips (Skipped: no disk)",
        "**Runs only in the head:** test_a.py::test_mended (ZeroDivisionError",
    ] {
        assert!(ran.stdout.contains(expected), "{expected}\n{}", ran.stdout);
    }
}

#[test]
fn a_panic_in_go_hides_none_of_the_benchmarks_after_it() {
    let sandbox = suite("go", "2 0 0");
    edit(&sandbox, "work/work.go", "return x // end0", "panic(\"broken\")");
    let ran = in_repository(&sandbox, "ab main . --fail-above 50");
    assert_status(&ran, &[2]);
    assert!(ran.stdout.contains("Crashed in the head: example.com/suite/work.BenchmarkAll/b0"), "{}", ran.stdout);
    assert!(ran.stdout.contains("panic: broken") && !ran.stdout.contains("Removed"), "{}", ran.stdout);
    assert_eq!(compared(&sandbox), [json!("example.com/suite/work.BenchmarkAll/b1")]);
}

#[test]
fn a_new_make_target_fails_nothing() {
    let sandbox = repository(&[("Makefile", "all:\n")]);
    sandbox.write("repo/Makefile", "suite:\n\tg++ suite.cc -lbenchmark -o suite\n");
    let source = "#include <benchmark/benchmark.h>\nvoid idle(benchmark::State& s) { for (auto _ : s); }\nBENCHMARK(idle);\nBENCHMARK_MAIN();";
    sandbox.write("repo/suite.cc", source);
    let ran = in_repository(&sandbox, "ab main . --fail-above 2 --build 'make suite' -- ./suite");
    assert_status(&ran, &[0]);
    assert_eq!(ran.stdout, "Passed. 1 benchmark: 1 added\n\nAdded: idle\n");
    // Any other failure of the base's build may hide a slowdown.
    assert_status(&in_repository(&sandbox, "ab main . --fail-above 2 --build 'test -f suite.cc' -- true"), &[2]);
}

#[test]
fn the_comment_on_a_thousand_benchmarks_fits() {
    let sandbox = crate::support::Sandbox::new();
    for (side, factor) in [("base", 1), ("head", 9)] {
        let name = "LongName/".repeat(20);
        let line = |n: usize| {
            format!("Benchmark{name}{n}x 10 {} ns/op\n", if n.is_multiple_of(2) { 100 * factor } else { 100 })
        };
        sandbox.write(side, (0..1000).map(line).collect::<String>());
        sandbox.pipa(&format!("ingest {side} --run {side}"));
    }
    let ran = sandbox.try_pipa("diff base head --fail-above 2 --format markdown");
    assert_status(&ran, &[1]);
    assert!(
        ran.stdout.starts_with("### Failed. 1000 benchmarks: 500 slower, 500 unchanged\n"),
        "{}",
        &ran.stdout[..500]
    );
    assert!(ran.stdout.len() < 65_536 && ran.stdout.ends_with(" more\n\n</details>\n"));
}

#[test]
fn bisect_follows_one_benchmark() {
    let sandbox = suite("go", "2 0 0");
    for (old, new) in
        [("return x // end0", "return Work1(Work1(x))"), ("i < 10000 + 1;", "i < 30000;"), ("// end1", "")]
    {
        edit(&sandbox, "work/work.go", old, new);
        commit(&sandbox);
    }
    let ran = in_repository(&sandbox, "bisect main~3 main --filter b1 --fail-above 25");
    assert_status(&ran, &[1]);
    assert!(
        ran.stdout.contains(&format!("The culprit is {}", sandbox.sh("git -C repo rev-parse main~1").trim())),
        "{}",
        ran.stdout
    );
}
