//! A function has one name, whether it is inlined or called.

use super::{Recording, column};
use crate::support::{Sandbox, json};

fn local_functions_have_one_name(compiler: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("locals.cpp", include_str!("programs/locals.cpp"));
    sandbox.sh(&format!("{compiler} -O1 -g locals.cpp -o app"));
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    recording.file.sample(&[app.at("inlining")], 1);
    recording.save("perf.data");
    sandbox.pipa("ingest");
    let inlined = "SELECT DISTINCT inlined_function FROM instructions WHERE file LIKE '%locals.cpp' AND inlined_function IS NOT NULL";
    assert_eq!(sandbox.rows(inlined).len(), 18);
    let unmatched = column(&sandbox, &format!("{inlined} EXCEPT SELECT function FROM functions"));
    assert_eq!(
        unmatched,
        json!([]),
        "{:#}",
        column(&sandbox, "SELECT function FROM functions WHERE function NOT LIKE '%keep<%'")
    );
}

#[test]
fn local_cpp_functions_by_gcc() {
    local_functions_have_one_name("g++");
}

#[test]
fn local_cpp_functions_by_clang() {
    local_functions_have_one_name("clang++");
}
