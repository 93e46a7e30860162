//! Set algebra.

use super::fixture::{Program, columns, folded};
use crate::support::Sandbox;

#[test]
fn operations_on_functions_and_edges() {
    let sandbox = Sandbox::new();
    folded(&sandbox, "a", &[("main;x", 1.0), ("main;y", 2.0)], "");
    folded(&sandbox, "b", &[("main;y;z", 5.0)], "");
    folded(&sandbox, "c", &[("main;y", 9.0)], "");
    let functions = |arguments: &str| columns(&sandbox.objects(&format!("set {arguments}")), "function").join(" ");
    assert_eq!(functions("union a b"), "main x y z");
    assert_eq!(functions("intersect a b"), "main y");
    assert_eq!(functions("except a b"), "x");
    assert_eq!(functions("except b a"), "z");
    assert_eq!(functions("xor a b"), "x z");
    assert_eq!(columns(&sandbox.objects("set xor a b --by edge"), "caller callee"), ["main x", "y z"]);
    for (sides, expected) in
        [("a a", "equal 0 3 0"), ("c a", "subset 0 2 1"), ("b c", "superset 1 2 0"), ("a b", "neither 1 2 1")]
    {
        assert_eq!(
            columns(&sandbox.objects(&format!("set compare {sides}")), "relation only_a shared only_b"),
            [expected]
        );
    }
}

#[test]
fn operations_on_lines() {
    let sandbox = Sandbox::new();
    let program = Program::build(&sandbox, "app", "volatile int v;\nint main(void) {\nv = 1;\nv = 2;\nv = 3;\n}\n", "");
    program.ingest(&sandbox, "a", &[1.0], &[("v = 1", 1), ("v = 2", 1)], "");
    program.ingest(&sandbox, "b", &[1.0], &[("v = 2", 1), ("v = 3", 1)], "");
    assert_eq!(
        columns(&sandbox.objects("set xor a-0 b-0 --by line"), "module function line"),
        ["app main 3", "app main 5"]
    );
}
