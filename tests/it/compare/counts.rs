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
fn counts_with_decimals_are_converted_or_refused_and_never_added_to_whole_ones() {
    let sandbox = Sandbox::new();
    sandbox.sh("printf 'parse 100\\nsort 50\\n' | $PIPA ingest - --run a; printf 'parse 100.25\\nsort 50\\n' | $PIPA ingest - --run b");
    let deltas = sandbox.objects("query function-delta -p base=a -p head=b");
    assert_eq!(Vec::from_iter(deltas.iter().map(|row| row["delta"].as_f64())), [Some(0.25), Some(0.0)]);
    assert!(sandbox.refusal("query hot-functions -p run=a,b").contains("in count and run b in count/100"));
}
