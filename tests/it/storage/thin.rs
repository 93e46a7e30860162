//! `thin`: what is left of a run, and that it lasts.

use super::*;

fn sums(sandbox: &Sandbox, database: &str) -> Vec<String> {
    let is_sum = |row: &String| !["samples ", "stacks ", "stack_frames ", "runs "].iter().any(|it| row.starts_with(it));
    dump(sandbox, database).into_iter().filter(is_sum).collect()
}

#[test]
fn every_sum_and_its_views_stay_and_the_others_say_why_not() {
    let sandbox = ingested();
    let views = ["top a", "top a --by line", "annotate left a", "diff a b --by line", "callgraph a", "history left"];
    let shown = || views.map(|view| sandbox.pipa(view).stdout);
    let (before, shown_before) = (sums(&sandbox, "pipa.db"), shown());
    assert_eq!(sandbox.pipa("thin --older-than 0s -n").stdout, "a\nb\n");
    assert!(sandbox.pipa("thin --older-than 30d").stderr.contains("0 runs thinned"));
    sandbox.sh("$PIPA thin a; $PIPA check; $PIPA report a -o a.html");
    assert_eq!(
        sandbox.rows("SELECT run, thinned, (SELECT count(*) FROM samples s WHERE s.run = r.run) FROM runs r"),
        [json!(["a", 1, 0]), json!(["b", 0, 2])]
    );
    assert_same(&sums(&sandbox, "pipa.db"), &before);
    assert_eq!(shown(), shown_before);
    assert!(sandbox.read("a.html").contains("was thinned"));
    for needs_stacks in [
        "flamegraph a -o a.svg",
        "flamegraph b --base a -o a.svg",
        "top a --focus left",
        "top a --by file --total",
        "export a --format folded",
        "export a --format pprof -o a.pb",
        "merge a b --run sum",
        "query flame-rows -p run=a",
    ] {
        assert_refused(&sandbox, needs_stacks, &["run a was thinned"]);
    }
    assert_eq!(sandbox.try_pipa("thin").status, Some(2));
}

#[test]
fn the_sums_survive_pooling() {
    let sandbox = ingested();
    sandbox.sh("$PIPA thin a; echo 'x;y 1' | $PIPA --db pool.db ingest - --run other; $PIPA --db pool.db ingest b.data --run b --branch next
        $PIPA --db pool.db ingest pipa.db; $PIPA --db pool.db rm other; $PIPA --db pool.db check");
    assert_same(&sums(&sandbox, "pool.db"), &sums(&sandbox, "pipa.db"));
}

#[test]
fn a_thinned_run_keeps_its_names_when_its_binary_gets_better_ones() {
    let sandbox = recorded();
    sandbox.sh("mkdir full; mv app full; strip -g full/app -o app; $PIPA ingest a.data --run a; $PIPA thin a");
    let costs =
        || sandbox.rows("SELECT function, self_weight, total_weight FROM function_nodes WHERE run = 'a' ORDER BY 1");
    sandbox.sh("$PIPA ingest b.data --run b --debug-dir full; $PIPA symbolize --debug-dir full; $PIPA check");
    assert_eq!(costs(), [json!(["left", 30, 30]), json!(["main", 5, 35])]);
    assert_eq!(
        sandbox.rows("SELECT caller, callee, weight FROM call_edges WHERE run = 'a'"),
        [json!(["main", "left", 30])]
    );
    assert_eq!(sandbox.cell("SELECT line FROM line_costs WHERE function = 'right'"), 3);
}
