//! The result files that harnesses write are read by `ingest`.

use crate::support::{Sandbox, Value, json, project};

const GO: &str = "goos: linux
goarch: arm64
pkg: example.com/codec
BenchmarkEncode/size-1024-8   \t    1000\t      1500 ns/op\t 682.67 MB/s\t      64 B/op\t       2 allocs/op
BenchmarkEncode/size-1024-8   \t    1000\t      1510.5 ns/op\t 677.90 MB/s\t      64 B/op\t       2 allocs/op
BenchmarkChatty-8   \thello
      20\t      7 ns/op
--- FAIL: BenchmarkBroken
PASS
pkg: example.com/other
BenchmarkChatty-8   \t30\t9 ns/op\t3 misses/op
BenchmarkCut-8   \t30\t
";

fn values(sandbox: &Sandbox, metric: &str) -> Value {
    let rounded = "SELECT benchmark, round(value, 3), unit, iterations FROM observations";
    sandbox.rows(&format!("{rounded} WHERE metric = '{metric}' ORDER BY benchmark, round")).into()
}

fn ingested(content: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("results", content);
    sandbox.pipa("ingest results --run r");
    sandbox.pipa("check");
    sandbox
}

#[test]
fn go_text_is_read_however_it_was_saved() {
    let utf16 = [0xff, 0xfe].into_iter().chain(GO.encode_utf16().flat_map(u16::to_le_bytes)).collect();
    let titled = format!("Nightly run\n\n{}", GO.replace('\t', "  "));
    for content in [GO.into(), GO.replace('\n', "\r\n").into_bytes(), titled.into_bytes(), utf16] {
        let sandbox = ingested(content);
        assert_eq!(
            values(&sandbox, "wall_time"),
            json!([
                ["example.com/codec.BenchmarkChatty", 7.0, "nanoseconds", 20],
                ["example.com/codec.BenchmarkEncode/size-1024", 1500.0, "nanoseconds", 1000],
                ["example.com/codec.BenchmarkEncode/size-1024", 1510.5, "nanoseconds", 1000],
                ["example.com/other.BenchmarkChatty", 9.0, "nanoseconds", 30],
            ])
        );
        assert_eq!(sandbox.number("SELECT sum(value) FROM observations WHERE metric = 'allocations'"), 4.0);
        assert_eq!(sandbox.rows("SELECT DISTINCT format, testbed FROM runs"), [json!(["go-benchmark", "aarch64"])]);
        assert_eq!(
            sandbox.rows("SELECT kind, count FROM diagnostics ORDER BY 1"),
            [json!(["failed_benchmark", 1]), json!(["rejected_line", 1])]
        );
    }
}

#[test]
fn a_file_is_stored_once() {
    let sandbox = Sandbox::new();
    sandbox.write("go.txt", GO);
    assert!(sandbox.pipa("ingest go.txt").stderr.contains("the results of 3 benchmarks, stored"));
    assert!(sandbox.pipa("ingest go.txt").stderr.contains("already there"));
    sandbox.pipa("ingest go.txt --replace");
    assert_eq!(sandbox.number("SELECT count(*) FROM runs"), 3.0);
    assert!(sandbox.refusal("ingest go.txt --run x --benchmark b").contains("names of their own"));
}

#[test]
fn google_benchmarks_statistics_are_not_rounds() {
    let row = |name: &str, more: &str| {
        format!(r#"{{"name": "{name}", "iterations": 5, "real_time": 3, "cpu_time": 2, "time_unit": "us", {more}}}"#)
    };
    let rows = [
        row("a", r#""ratio": NaN"#),
        row("a_mean", r#""run_name": "a", "aggregate_name": "mean""#),
        row("b_mean", r#""run_name": "b", "aggregate_name": "mean""#),
        row("b_stddev", r#""run_name": "b", "aggregate_name": "stddev""#),
        row("c", r#""error_occurred": true, "error_message": "no disk""#),
    ];
    let sandbox = ingested(format!(r#"{{"context": {{}}, "benchmarks": [{}]}}"#, rows.join(",")));
    assert_eq!(
        values(&sandbox, "cpu_time"),
        json!([["a", 2000.0, "nanoseconds", 5], ["b", 2000.0, "nanoseconds", null]])
    );
    assert!(sandbox.cell("SELECT message FROM diagnostics").as_str().unwrap().contains("c: no disk"));
}

#[test]
fn jmh_and_bencher_get_the_common_metrics() {
    let sandbox = ingested(
        json!([{
            "benchmark": "org.example.Sort.run", "mode": "thrpt", "params": {"size": "10"},
            "primaryMetric": {"score": 3.0, "scoreError": "NaN", "scoreUnit": "ops/ms", "rawData": [[2.0], [4.0]]},
            "secondaryMetrics": {"gc.alloc.rate.norm": {"score": 16.0, "scoreUnit": "B/op", "rawData": [[16.0], [16.0]]}},
        }])
        .to_string(),
    );
    let name = "org.example.Sort.run/size=10";
    assert_eq!(
        values(&sandbox, "wall_time"),
        json!([[name, 5e5, "nanoseconds", null], [name, 2.5e5, "nanoseconds", null]])
    );
    assert_eq!(values(&sandbox, "allocated_bytes")[1], json!([name, 16.0, "bytes", null]));

    let bencher = json!({"sort": {"latency": {"value": 88.0, "lower_value": 87.0}, "file-size": {"value": 9}}});
    let sandbox = ingested(serde_json::to_string_pretty(&bencher).unwrap());
    assert_eq!(values(&sandbox, "wall_time"), json!([["sort", 88.0, "nanoseconds", null]]));
    assert_eq!(values(&sandbox, "file_size"), json!([["sort", 9.0, "bytes", null]]));
}

#[test]
fn criterions_latest_results_are_taken_unless_a_baseline_is_named() {
    let sandbox = Sandbox::new();
    for (folder, time) in [("new", 30), ("base", 20)] {
        let samples = json!({"sampling_mode": "Linear", "iters": [1.0, 2.0], "times": [time, 2 * time]});
        sandbox.write(&format!("criterion/g/f/{folder}/sample.json"), samples.to_string());
        sandbox.write(&format!("criterion/g/f/{folder}/benchmark.json"), r#"{"full_id": "g/f"}"#);
    }
    sandbox.pipa("ingest criterion --run latest");
    sandbox.pipa("ingest criterion/g/f/base --run baseline");
    assert_eq!(
        sandbox.rows("SELECT run, benchmark, avg(value), sum(iterations) FROM observations GROUP BY 1, 2 ORDER BY 1"),
        [json!(["baseline-1", "g/f", 20.0, 3]), json!(["latest-1", "g/f", 30.0, 3])]
    );
}

/// Each tool times a sleep of 10 ms, which can take longer but not less.
#[test]
fn the_files_of_the_real_tools_are_read() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "test_nap.py",
        "import time\ndef test_nap(benchmark): benchmark.pedantic(time.sleep, (0.01,), rounds=2)",
    );
    sandbox.sh(&format!(
        "PATH={}:$PATH
         hyperfine --shell none --runs 2 --export-json hyperfine.json 'sleep 0.01'
         pytest --quiet --benchmark-json pytest.json
         pyperf timeit --name nap -p 1 -n 2 -l 1 -w 0 -o pyperf.json -s 'import time' 'time.sleep(0.01)'
         $PIPA ingest hyperfine.json pytest.json pyperf.json",
        project("target/harnesses/python/bin").display()
    ));
    assert_eq!(
        sandbox.rows(
            "SELECT benchmark, count(*), min(value) >= 1e7 AND max(value) < 1e10 FROM observations
             WHERE metric = 'wall_time' GROUP BY 1 ORDER BY 1"
        ),
        [json!(["nap", 2, 1]), json!(["sleep 0.01", 2, 1]), json!(["test_nap.py::test_nap", 2, 1])]
    );
}

#[test]
fn bad_files_are_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    for (content, cause) in [
        (r#"{"context": {}, "benchmarks": []}"#, "no results"),
        (r#"{"context": {}, "benchmarks": [{"name": "a", "#, "damaged or incomplete"),
        (r#"{"context": {}, "benchmarks": [{"name": "a", "real_time": 1}]}"#, "gives a no cpu_time"),
        (r#"{"a": {"latency": {"value": -1}}}"#, "impossible wall_time"),
        ("BenchmarkA 1 NaN ns/op\n", "impossible wall_time"),
    ] {
        sandbox.write("bad", content);
        let message = sandbox.refusal("ingest bad");
        assert!(message.contains("bad") && message.contains(cause), "{content}: {message}");
    }
}

#[test]
fn diff_takes_the_rounds_of_a_file_as_repeats() {
    let sandbox = Sandbox::new();
    for (run, time, allocations) in
        [("old", 100, 2), ("same", 100, 2), ("leaky", 100, 3), ("warm", 110, 2), ("slow", 300, 2)]
    {
        let line = |jitter: i32| format!("BenchmarkA 10 {} ns/op {allocations} allocs/op\n", time + jitter);
        sandbox.write(run, [-1, 0, 1, 0, -1, 1].map(line).concat());
        sandbox.pipa(&format!("ingest {run} --run {run}"));
    }
    for (head, status) in [("same", 0), ("leaky", 1), ("warm", 3), ("slow", 1)] {
        let ran = sandbox.try_pipa(&format!("diff old {head} --fail-above 2 --fail-above allocations=0"));
        assert_eq!(ran.status, Some(status), "{head}: {}{}", ran.stdout, ran.stderr);
    }
}
