//! The script of docs/ci.md, against a real repository and the real perf.

use super::fixture::repository;
use crate::support::{Sandbox, project};

/// Spins for a fixed CPU time, which holds on a busy machine.
const BENCH: &str = "#include <time.h>
#define SPIN(ms) for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;) for (volatile int i = 0; i < 99999; i++)
void steady(void) { SPIN(30); }
void guilty(void) {
    SPIN(10);
}
int main(void) { steady(); guilty(); }
";

#[test]
fn the_documented_script_stops_a_slow_commit() {
    let page = std::fs::read_to_string(project("docs/ci.md")).unwrap();
    let script = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    sandbox.write("ci/profile", script);
    sandbox.write("bench.c", BENCH);
    sandbox.write("Makefile", "CFLAGS = -g\nbench: bench.c\n");
    let status = sandbox.sh("export PATH=$(dirname $PIPA):$PATH
         git add . && git commit -qm fast && git checkout -qb topic
         sed -i 's/SPIN(10)/SPIN(50)/' bench.c && git commit -qam slow
         sh ci/profile trunk >&2 || echo $?");
    assert_eq!(status, "1\n");
    let comment = sandbox.read("comment.md");
    assert!(comment.starts_with("### Slower: guilty") && comment.contains("- SPIN(10);\n+ SPIN(50);"), "{comment}");
}
