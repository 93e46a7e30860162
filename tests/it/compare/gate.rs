//! The script of docs/ci.md, against a real repository.

use super::ab::BENCH;
use super::fixture::repository;
use crate::support::{Sandbox, json, project};

/// The page's code block that has a comment which starts with the file's name.
pub fn documented_file(name: &str) -> String {
    let page = std::fs::read_to_string(project("docs/ci.md")).unwrap();
    let block = page.split("```").find(|block| block.contains(&format!("\n# {name}"))).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}

/// A repository whose trunk is fast, with the page's scripts.
fn checkout() -> Sandbox {
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    ["ci/profile", "ci/history"].iter().for_each(|name| sandbox.write(name, documented_file(name)));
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
    let commits = sandbox.sh("export PATH=$(dirname $PIPA):$PATH; sed -i 's/every=10/every=2/' ci/history
         printf '%s\\n' \"build = 'make bench'\" \"command = './bench'\" \"max-time = '1ms'\" > pipa.toml
         commit() { git commit -q --allow-empty -m $1; git rev-parse HEAD; }
         commit one; sh ci/history >&2; commit two; commit three; sh ci/history >&2");
    let measured = "SELECT b.position, h.commit_sha FROM comparisons
        JOIN commits b ON b.commit_sha = base_commit JOIN commits h ON h.commit_sha = head_commit ORDER BY saved_at";
    let [one, two, three] = commits.lines().collect::<Vec<_>>()[..] else { panic!("{commits}") };
    // `two` is the repository's fourth commit, and so is anchored too.
    assert_eq!(sandbox.rows(measured), [json!([1, one]), json!([2, two]), json!([1, two]), json!([3, three])]);
}
