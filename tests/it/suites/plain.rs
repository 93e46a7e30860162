//! Commands in no harness that is known.

use super::{assert_status, edit, in_repository, repository};
use crate::support::json;

fn names_the_line(file: &str, source: &str, added: &str, command: &str) {
    let sandbox = repository(&[(file, source)]);
    edit(&sandbox, file, "  return x", &format!("{added}\n  return x"));
    let ran = in_repository(&sandbox, &format!("ab main . --fail-above 25 -- {command}"));
    assert_status(&ran, &[1]);
    assert_eq!(
        sandbox.rows("SELECT cause_file, cause_line FROM comparisons"),
        [json!([file, 3])],
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn python_gets_its_line() {
    let source = "def mix(x):\n  for i in range(300_000): x = (x * 31 + i) % 1009\n  return x\nprint(mix(1) >= 0)\n";
    let python = crate::support::project("target/harnesses/python/bin/python");
    names_the_line(
        "app.py",
        source,
        "  for j in range(2_000_000): x = (x + j) % 7",
        &format!("{} app.py", python.display()),
    );
}

#[test]
fn node_gets_its_line() {
    let source = "function mix(x) {\n  for (let i = 0; i < 3e6; i++) x = (x * 31 + i) % 1009;\n  return x;\n}\nconsole.log(mix(1) >= 0);\n";
    names_the_line("app.js", source, "  for (let j = 0; j < 3e7; j++) x = (x * 3 + j) % 1013;", "node app.js");
}

/// It fills a quarter of a second of CPU time, so no load on the machine hides that.
#[test]
fn a_command_that_fills_a_fixed_time_never_passes() {
    let source = "#include <stdio.h>\n#include <time.h>\nint main(void) {\n  long n = 0;\n  \
        for (; clock() < CLOCKS_PER_SEC / 4; n++) for (volatile int i = 0; i < 1000; i++);\n  printf(\"%ld\\n\", n);\n}\n";
    let sandbox = repository(&[("spin.c", source), ("run", "echo 'BenchmarkA-2 100 12.5 ns/op'")]);
    edit(&sandbox, "spin.c", "1000", "3000");
    for command in ["--build 'cc spin.c' -- ./a.out", "-- sh run"] {
        let ran = in_repository(&sandbox, &format!("ab main . --fail-above 50 {command}"));
        assert_status(&ran, &[3]);
        assert!(ran.stderr.contains("seems to fill a fixed time"), "{}", ran.stderr);
    }
    assert_status(&in_repository(&sandbox, "ab main . --fail-above 100 --harness none -- sh run"), &[0]);
}
