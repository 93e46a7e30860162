//! A run that was stored with `--no-source` stays without text, whatever else the database holds.

use super::recorded;
use crate::support::Sandbox;

const SECRET: &str = "only on the right";

/// All that the commands print about a run.
fn shown(sandbox: &Sandbox, run: &str) -> String {
    sandbox.sh(&format!(
        "$PIPA annotate right {run}; $PIPA annotate right {run} --focus right; $PIPA query hot-lines -p run={run} --format csv
         $PIPA query \"SELECT source FROM epm WHERE run = '{run}'\" --format csv; $PIPA diff {run} {run} --by line --format csv"
    ))
}

fn file_has_text(sandbox: &Sandbox) -> bool {
    let bytes = std::fs::read(sandbox.path("pipa.db")).unwrap();
    sandbox.cell("SELECT count(*) FROM _texts") != 0 || memchr::memmem::find(&bytes, SECRET.as_bytes()).is_some()
}

#[test]
fn it_never_shows_the_text_of_another_run_of_its_build() {
    let [open, closed] = ["$PIPA ingest b.data --run open", "$PIPA ingest b.data --run closed --no-source"];
    let pooled = "$PIPA ingest b.data --run closed --db other.db; $PIPA ingest other.db --no-source";
    for script in [format!("{open}; {closed}"), format!("{closed}; {open}"), format!("{open}; {pooled}")] {
        let sandbox = recorded();
        sandbox.sh(&format!("{script}; $PIPA symbolize; $PIPA merge open closed --run merged"));
        assert!(shown(&sandbox, "open").contains(SECRET), "{script}");
        assert!(!(shown(&sandbox, "closed") + &shown(&sandbox, "merged")).contains(SECRET), "{script}");
        assert_eq!(sandbox.cell("SELECT count(*) FROM diagnostics WHERE run = 'closed' AND kind = 'no_source'"), 1);
        sandbox.sh("$PIPA rm open; $PIPA check");
        assert!(!file_has_text(&sandbox), "{script}");
    }
}

#[test]
fn symbolize_gives_it_lines_and_no_text() {
    let sandbox = recorded();
    sandbox
        .sh("mv app away; $PIPA ingest b.data --run closed --no-source; mv away app; $PIPA symbolize --source-dir .");
    assert_eq!(sandbox.cell("SELECT line FROM line_costs WHERE self_weight = 100"), 3);
    assert!(!file_has_text(&sandbox));
}

#[test]
fn replacing_runs_without_source_takes_the_text_from_their_comparison() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --run a; $PIPA ingest b.data --run b; $PIPA diff a b --save change");
    let quoted = "SELECT count(source) > 0 FROM comparison_rows";
    assert_eq!(sandbox.cell(quoted), 1);
    sandbox.sh("for run in a b; do $PIPA ingest $run.data --run $run --replace --no-source; done");
    assert_eq!((sandbox.cell(quoted), sandbox.cell("SELECT count(*) FROM comparisons")), (0.into(), 1.into()));
    assert!(!file_has_text(&sandbox));
}
