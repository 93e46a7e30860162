//! The script of docs/ci.md, against a real repository.

use super::ab::BENCH;
use super::fixture::repository;
use crate::support::{Sandbox, project};

/// A repository whose trunk is fast, with the page's scripts.
fn checkout() -> Sandbox {
    let page = std::fs::read_to_string(project("docs/ci.md")).unwrap();
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    for (name, block) in ["profile", "history"].into_iter().zip(page.split("```sh\n").skip(1)) {
        sandbox.write(&format!("ci/{name}"), block.split("```").next().unwrap());
    }
    sandbox.write("bench.c", BENCH);
    sandbox.write("Makefile", "CFLAGS = -g\nbench: bench.c\n");
    sandbox.sh("git add . && git commit -qm fast");
    sandbox
}

#[test]
fn the_documented_script_stops_a_slow_commit() {
    let sandbox = checkout();
    let status = sandbox.sh("export PATH=$(dirname $PIPA):$PATH
         git checkout -qb topic; sed -i 's/SPIN(10)/SPIN(50)/' bench.c; git commit -qam slow
         sh ci/profile trunk >&2 || echo $?");
    assert_eq!(status, "1\n");
    let comment = sandbox.read("comment.md");
    let (shown, _) = comment.split_once("<details>").unwrap();
    assert!(
        shown.starts_with("### Slower: cpu-clock +")
            && ["\n-    SPIN(10); ", "\n+    SPIN(50); "].iter().all(|line| shown.contains(line)),
        "{comment}"
    );
    assert!(shown.lines().count() < 20, "{comment}");
}

#[test]
fn the_documented_history_catches_up_on_commits_whose_jobs_were_cancelled() {
    let sandbox = checkout();
    let commits = sandbox.sh("export PATH=$(dirname $PIPA):$PATH; sed -i 's/30s/1ms/' ci/history
         commit() { git commit -q --allow-empty -m $1; git rev-parse HEAD; }
         commit one; sh ci/history >&2; commit two; commit three; sh ci/history >&2");
    let measured = sandbox.pipa("query --format tsv 'select head_commit from comparisons order by saved_at'").stdout;
    assert_eq!(measured, format!("head_commit\n{commits}"));
}
