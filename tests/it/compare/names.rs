//! One function under different symbols, in real recordings.

use super::fixture::columns;
use crate::support::{Sandbox, shared};

#[test]
fn clones_twins_and_manglings_are_one_function() {
    let Some(make) = shared("cases/names-across-builds/make.sh") else { return };
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "bash {} . && for data in *.data; do $PIPA ingest $data --run ${{data%.data}}; done",
        make.display()
    ));
    // The functions that have a fifth of each side.
    let shared_functions = |sides: &str| {
        let mut rows = sandbox.objects(&format!("diff {sides} --normalize"));
        rows.retain(|row| ["base_weight", "head_weight"].iter().all(|side| row[side].as_f64().unwrap() > 20.0));
        super::fixture::sorted(columns(&rows, "function verdict"))
    };
    assert_eq!(shared_functions("clone-a clone-b"), ["split noise", "tuned noise"]);
    assert_eq!(shared_functions("statics statics"), ["helper [left.c] noise", "helper [right.c] noise"]);
    assert_eq!(shared_functions("icf-one icf-two").len(), 1);
    for sides in ["rust-a rust-b", "rust-a rust-v0", "rust-v0 rust-a"] {
        assert_eq!(shared_functions(sides), ["demo::crunch noise"], "{sides}");
    }
}
