//! The SQL that the manual shows.

use regex::Regex;

use crate::support::{Sandbox, project};

#[test]
fn every_example_runs_on_a_database_with_several_runs_events_and_testbeds() {
    let sandbox = Sandbox::new();
    sandbox.write("run.folded", "main;parse_row 30\n");
    sandbox.sh(&format!(
        "git init -q -b main; git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m start
         $PIPA ingest run.folded --run counted --benchmark counts --commit earlier --host arm
         $PIPA ingest '{0}' --run old --commit earlier --branch main; $PIPA ingest '{0}' --run new --commit HEAD
         $PIPA diff old new --save topic",
        project("examples/grid/grid.data").display()
    ));
    let example = Regex::new(r#"(?s)```sql\n(.*?)```|pipa-db query "((?i:select) [^"]*)""#).unwrap();
    let pages =
        sandbox.sh(&format!("find '{}' '{}' -name '*.md'", project("README.md").display(), project("docs").display()));
    let mut count = 0;
    for page in pages.lines().map(|path| std::fs::read_to_string(path).unwrap()) {
        for (_, [sql]) in example.captures_iter(&page).map(|found| found.extract()) {
            sandbox.pipa(&format!("query -- {}", shlex::try_quote(sql).unwrap()));
            count += 1;
        }
    }
    assert!(count >= 7, "{count}");
}
