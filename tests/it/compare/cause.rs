//! Which edit is blamed, where the costs are constructed.

use super::fixture::{Program, UNSTEADY};
use crate::support::{Sandbox, Value, json};

const SOURCE: &str = "#define KEEP __attribute__((noipa))
#define WIDTH 8
volatile long sink;
int verify = 0;
KEEP void leaf(long n) {
    sink += n * 3;
}
KEEP void check(long n) {
    sink ^= n << 2;
}
KEEP void row(long n) {
    for (int i = 0; i < WIDTH; i++)
        leaf(i);
    if (verify)
        check(n);
}
KEEP void table(long n) {
    long rows = n * 4;
    sink = 0;
    for (long at = 0; at < rows; at++)
        row(at);
}
KEEP void other(long n) {
    sink |= n + 77;
}
int main(int count, char **words) {
    table(count);
    other(count);
    return 0;
}
";
const LEAF: &str = "n * 3 < leaf(i) < row(at < table(count";
const CHECK: &str = "n << 2 < check(n) < row(at < table(count";

/// The head has these replacements and flags, and 600 samples more in `slower`. Gives the cause's sentence and source.
fn blamed(edits: &[(&str, &str)], flags: &str, slower: &str) -> (String, Value) {
    let sandbox = Sandbox::new();
    let costs = [(LEAF, 300), (CHECK, 20), ("n + 77 < other(count", 900)];
    Program::build(&sandbox, "old/app", SOURCE, "-O1").ingest(&sandbox, "base", &UNSTEADY, &costs, "");
    let source = edits.iter().fold(SOURCE.to_owned(), |source, (old, new)| source.replace(old, new));
    Program::build(&sandbox, "new/app", &source, flags).ingest(
        &sandbox,
        "head",
        &UNSTEADY,
        &[&costs[..], &[(slower, 600)]].concat(),
        "",
    );
    sandbox.pipa("diff side=base side=head --save it --max-drift 0");
    (
        sandbox.cell("SELECT cause FROM comparisons").as_str().unwrap().to_owned(),
        sandbox.cell("SELECT trim(cause_source) FROM comparisons"),
    )
}

/// Edits that the slowdown has nothing to do with, though one is on its path.
const HARMLESS: [(&str, &str); 3] =
    [("n + 77;", "n + 77 + 1;"), ("table(count);", "table(count + 0);"), ("volatile", "/* A note. */\nvolatile")];

#[test]
fn an_edit_in_a_caller_a_macro_or_a_flag_is_told_from_harmless_ones() {
    for (edit, slower) in [
        (("at < rows;", "at < rows * 3;"), LEAF),
        (("rows = n * 4", "rows = n * 12"), LEAF),
        (("WIDTH 8", "WIDTH 24"), LEAF),
        (("verify = 0", "verify = 1"), CHECK),
    ] {
        let (sentence, source) = blamed(&[&HARMLESS[..], &[edit]].concat(), "-O1", slower);
        assert!(source.as_str().is_some_and(|source| source.contains(edit.1)), "{edit:?}: {sentence}");
    }
}

#[test]
fn the_deepest_edit_is_blamed_and_not_a_call_or_a_name_that_changed_with_it() {
    let with_parameter = [
        ("void row(long n)", "void row(long n, int step)"),
        ("row(at);", "row(at, 1);"),
        ("i < WIDTH; i++", "i < 3 * WIDTH; i += step"),
    ];
    let (sentence, source) = blamed(&with_parameter, "-O1", LEAF);
    assert_eq!(source, "for (int i = 0; i < 3 * WIDTH; i += step)", "{sentence}");
    let (sentence, source) = blamed(&[("rows", "height"), ("WIDTH 8", "WIDTH 24")], "-O1", LEAF);
    assert_eq!(source, "#define WIDTH 24", "{sentence}");
    let (sentence, source) = blamed(&[("rows", "height")], "-O1", LEAF);
    assert_eq!((sentence.starts_with("No edit"), source), (true, json!(null)), "{sentence}");
}

#[test]
fn without_an_edit_the_flags_or_the_layout_are_named_or_nothing() {
    let (sentence, source) = blamed(&[], "-O0", LEAF);
    assert!(sentence.contains("the compiler flags changed from -O1 to -O0") && source.is_null(), "{sentence}");
    let (sentence, _) =
        blamed(&[("KEEP void leaf", "KEEP int unused(void) { return 9; }\nKEEP void leaf")], "-O1", LEAF);
    assert!(sentence.contains("only moved") && sentence.contains("-falign-functions"), "{sentence}");
    let (sentence, source) = blamed(&[], "-O1", LEAF);
    assert_eq!((sentence.starts_with("No edit"), source), (true, json!(null)), "{sentence}");
}
