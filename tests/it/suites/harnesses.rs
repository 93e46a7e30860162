//! Each real harness is gated as it is. The slowdowns are large and the limits loose, so that a busy machine passes.

use super::{assert_status, compared, edit, in_repository, repository, suite};
use crate::support::{json, project, skip};

/// One of two benchmarks does twice the work, and the set-up of both is doubled too, which costs far more.
fn finds_the_planted_line(harness: &str, slower: &str) {
    let sandbox = suite(harness, "2 100 10");
    let ran = in_repository(&sandbox, "ab main . --fail-above 25");
    assert_status(&ran, &[1]);
    let failed = sandbox.rows("SELECT benchmark, delta_pct, cause_source FROM comparisons WHERE gate = 'failed'");
    assert_eq!((failed.len(), compared(&sandbox).len()), (1, 2), "{}", ran.stdout);
    assert_eq!(failed[0][0], slower);
    assert!((60.0..150.0).contains(&failed[0][1].as_f64().unwrap()), "{}", ran.stdout);
    assert!(failed[0][2].as_str().is_some_and(|line| line.ends_with("planted")), "{}{}", ran.stdout, ran.stderr);
    let sampled = "SELECT count(*) FROM function_nodes WHERE lower(function) LIKE '%prepare%' AND self_samples > 2";
    assert_eq!(sandbox.number(sampled), 0.0, "set-up is in the profile");
    // An iteration takes microseconds, and its process a tenth of a second.
    assert!(sandbox.number("SELECT max(value) FROM observations WHERE metric = 'cpu_time' AND iterations > 0") < 5e6);
}

#[test]
fn google_benchmark() {
    if !project("target/harnesses/benchmark").is_dir() {
        return skip("Google Benchmark 1.9 needs micromamba");
    }
    finds_the_planted_line("google", "b1");
}

#[test]
fn google_benchmark_that_cannot_fix_its_iterations() {
    finds_the_planted_line("google-1.7", "b1");
}

#[test]
fn go() {
    finds_the_planted_line("go", "example.com/suite/work.BenchmarkAll/b1");
}

#[test]
fn criterion() {
    finds_the_planted_line("criterion", "b1");
}

#[test]
fn divan() {
    finds_the_planted_line("divan", "suite::b1");
}

#[test]
fn pytest_benchmark() {
    finds_the_planted_line("pytest", "test_suite.py::test_b1");
}

#[test]
fn go_packages_filters_and_allocations() {
    let test = "package PACKAGE
import \"testing\"
var kept []*[64]byte
func BenchmarkKeep(b *testing.B) {
	for _, name := range []string{\"size-1\", \"a+b (2)\", \"other\"} {
		b.Run(name, func(b *testing.B) {
			kept = make([]*[64]byte, 2)
			for i := 0; i < b.N; i++ { kept[0] = new([64]byte) }
		})
	}
}
";
    let [one, two] = ["one", "two"].map(|package| test.replace("PACKAGE", package));
    let sandbox = repository(&[("go.mod", "module m\ngo 1.19\n"), ("one/a_test.go", &one), ("two/a_test.go", &two)]);
    edit(&sandbox, "two/a_test.go", "kept[0] = ", "kept[1] = new([64]byte); kept[0] = ");
    let ran =
        in_repository(&sandbox, "ab main . --fail-above allocations=0 --max-time 25 -- go test -bench Keep/[12] ./...");
    assert_status(&ran, &[1]);
    assert_eq!(
        sandbox.rows("SELECT benchmark, head_value, gate = 'failed' FROM comparison_metrics WHERE metric = 'allocations' ORDER BY 1"),
        [
            json!(["m/one.BenchmarkKeep/a+b_(2)", 1.0, 0]),
            json!(["m/one.BenchmarkKeep/size-1", 1.0, 0]),
            json!(["m/two.BenchmarkKeep/a+b_(2)", 2.0, 1]),
            json!(["m/two.BenchmarkKeep/size-1", 2.0, 1]),
        ]
    );
    assert!(
        ran.stdout.contains("Own code edited: m/two.BenchmarkKeep/size-1, m/two.BenchmarkKeep/a+b_(2)\n"),
        "{}",
        ran.stdout
    );
}

/// The input of every iteration is made by the function whose cost the head doubles.
#[test]
fn set_up_for_each_iteration_is_not_counted() {
    let criterion = (
        "b.iter(|| suite::work0(black_box(x)))",
        "b.iter_batched(|| suite::work1(black_box(x)), suite::work0, criterion::BatchSize::PerIteration)",
    );
    let divan = (
        "bencher.bench(|| suite::work0(black_box(x)))",
        "bencher.with_inputs(|| suite::work1(black_box(x))).bench_values(suite::work0)",
    );
    for (harness, (old, new)) in [("criterion", criterion), ("divan", divan)] {
        let sandbox = suite(harness, "2 300 0");
        edit(&sandbox, "benches/suite.rs", old, new);
        let ran = in_repository(&sandbox, "ab main . --fail-above 25 --filter b0 --from-head benches");
        assert_status(&ran, &[0]);
        assert!(sandbox.number("SELECT abs(delta_pct) FROM comparison_metrics WHERE metric = 'cpu_time'") < 25.0);
        assert!(!ran.stdout.contains("edited"), "{}", ran.stdout);
    }
}
