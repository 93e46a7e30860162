//! Runs that are not samples: gcov's counts and OProfile's histograms.

use super::fixture::{columns, sorted};
use crate::support::Sandbox;

const SOURCE: &str = "volatile int sink;
void step(int n) {
    sink += n;
}
void spare(void) {
    sink = 0;
}
int main(void) {
    for (int i = 0; i < 100; i++)
        step(i);
    return 0;
}
";

#[test]
fn gcov_counts_are_exact_and_follow_moved_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("old/app.c", SOURCE);
    sandbox.write(
        "new/app.c",
        format!("\n\n{}", SOURCE.replace("100", "101").replace("return 0", "spare();\n    return 0")),
    );
    sandbox.sh("for side in old new; do (cd $side && gcc --coverage app.c -o app && ./app); $PIPA ingest $side --run $side; done");
    let lines = sandbox.objects("diff old new --by line");
    let described = columns(&lines, "base_line head_line status verdict base_weight head_weight");
    for expected in
        ["3 5 same slower 100 101", "9 11 changed slower 101 102", "null 13 added slower 0 1", "11 14 same noise 1 1"]
    {
        assert!(described.iter().any(|row| row == expected), "{expected}: {described:?}");
    }
    let functions = sorted(columns(&sandbox.objects("diff old new"), "module function status delta"));
    assert_eq!(functions, ["app.c main changed 3", "app.c spare same 3", "app.c step same 3"]);
    assert_eq!(columns(&sandbox.objects("diff old new --by module"), "module status delta"), ["app.c changed 9"]);
    assert_eq!(columns(&sandbox.objects("set except new old"), "function"), ["spare"]);
    assert_eq!(columns(&sandbox.objects("set compare old new"), "relation"), ["subset"]);
    assert_eq!(
        columns(&sandbox.objects("set intersect old new --by line"), "function line"),
        ["main 10", "main 11", "step 4"]
    );
    assert!(sandbox.refusal("diff old new --by edge").contains("gcov runs have no"));
    assert!(sandbox.refusal("diff old new --cost total").contains("no total cost"));
}

#[test]
fn histograms_are_compared_by_their_own_cost() {
    let Some(folder) = crate::support::shared("corpus/oprofile") else { return };
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "for name in user full; do tar xf '{0}'/session-$name.tar.gz; $PIPA ingest session-$name --run $name --symfs '{0}/root'; done",
        folder.display()
    ));
    let total = sandbox.number("SELECT max(weight) FROM events WHERE run = 'full'");
    for level in ["function", "inline", "line", "instruction", "module"] {
        let rows = sandbox.objects(&format!("diff full full --by {level}"));
        assert_eq!(rows.iter().map(|row| row["head_weight"].as_f64().unwrap()).sum::<f64>(), total, "{level}");
    }
    let rows = sandbox.objects("diff user full");
    assert!(columns(&rows, "status").iter().all(|status| status == "same"), "{rows:?}");
    assert!(!sandbox.objects("set intersect user full").is_empty());
    assert!(sandbox.refusal("diff user full --cost total").contains("no total cost"));
}

#[test]
fn counts_with_decimals_have_the_unit_of_whole_ones() {
    let sandbox = Sandbox::new();
    sandbox.sh(r"add() { printf 'parse %s\nsort %s\n' $2 $3 | $PIPA ingest - --run $1; }
                 add whole 100 50; add large 110.25 50; add small 0.25 0.5; add smaller 0.125 0.5");
    assert_eq!(
        sandbox.rows("SELECT DISTINCT unit FROM events WHERE event = 'samples'"),
        [crate::support::json!(["count"])]
    );
    assert_eq!(sandbox.number("SELECT count FROM diagnostics WHERE run = 'large' AND kind = 'adjusted_weight'"), 1.0);
    let hottest = sandbox.objects("query hot-functions -p run=whole,large");
    assert_eq!(columns(&hottest, "function self_weight"), ["parse 210", "sort 100"]);
    let delta = |runs: &str| sandbox.objects(&format!("query function-delta {runs}"))[0]["delta"].as_f64();
    assert_eq!(delta("-p base=whole -p head=large"), Some(10.0));
    assert_eq!(delta("-p base=smaller -p head=small"), Some(0.125));
}
