//! `pipa.toml`.

use super::{assert_status, edit, in_repository, repository, suite};
use crate::support::json;

#[test]
fn limits_are_by_benchmark_and_suites_share_one_comparison() {
    let sandbox = suite("go", "2 100 0");
    let settings = "\u{feff}fail-above = '30%'\r\n[limits]\r\n'b1$' = { time = 400, allocations = 0 }\r\n\
        [[suite]]\r\nname = 'go'\r\ncommand = ['go', 'test', '-bench', '.', './...']\r\n\
        [[suite]]\r\nname = 'nap'\r\ncommand = 'cat go.mod && sleep 0.02'\r\nfail-above = 300\r\n";
    sandbox.write("repo/pipa.toml", settings);
    assert_status(&in_repository(&sandbox, "ab main ."), &[0]);
    assert_eq!(
        sandbox.rows("SELECT benchmark, limit_pct FROM comparisons ORDER BY 1"),
        [
            json!(["go: example.com/suite/work.BenchmarkAll/b0", 30.0]),
            json!(["go: example.com/suite/work.BenchmarkAll/b1", 400.0]),
            json!(["nap", 300.0]),
        ]
    );
    assert_eq!(sandbox.number("SELECT count(DISTINCT comparison) FROM comparisons"), 1.0);
    edit(&sandbox, "pipa.toml", "name = 'nap'", "name = 'nap'\nfrom-head = '../elsewhere'");
    assert!(in_repository(&sandbox, "ab main . --filter nap").stderr.contains("a path inside the repository"));
}

#[test]
fn mistakes_are_refused_with_the_remedy() {
    let sandbox = repository(&[("README", "")]);
    assert!(in_repository(&sandbox, "ab main .").stderr.contains("give a command after --"));
    for (settings, remedy) in [
        ("command = 'true'\nfail_above = 2", "unknown key fail_above; did you mean fail-above?"),
        ("[[suite]]\ncomand = 'true'", "suite 1: unknown key comand; did you mean command?"),
        ("[[suite]]\ncommand = 'true'\nmax-time = 9", "max-time belongs at the top"),
        ("[suite]\ncommand = 'true'", "[[suite]]"),
        ("[limits]\nsort = 2\ncommand = 'true'", "command belongs above [limits]"),
        ("command = 'true'\nharness = 'critrion'", "did you mean criterion?"),
        ("command = 'true'\nfail-above = -1", "fail-above: expected a percentage"),
        ("command = 'true'\nmax-time = 'soon'", "max-time: expected a time"),
        ("build = 'make'", "no command"),
        ("command = 'true'\nbuild = make", "line 2"),
    ] {
        sandbox.write("repo/pipa.toml", settings);
        let ran = in_repository(&sandbox, "ab main .");
        assert_status(&ran, &[2]);
        assert!(ran.stderr.contains("pipa.toml") && ran.stderr.contains(remedy), "{settings}: {}", ran.stderr);
    }
}
